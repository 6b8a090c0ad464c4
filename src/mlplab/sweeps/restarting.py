"""What a sweep's folder holds already. A run belongs to a job only if its config and its data match."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from mlplab.config.checks import load_config
from mlplab.config.schema import Config
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.sweeps.planning import PlannedJob, alike_but_for

Identity = tuple[str, str | None]


def identity(config: Config, data_hash: str | None) -> Identity:
    return alike_but_for(config, "speed", "report", "search", "logger", "groups.logger"), data_hash


def held_by(folder: RunFolder) -> Identity:
    return identity(load_config(folder), folder.read_result().data_hash)


def refuse_other_run(folder: RunFolder, config: Config, data_hash: str | None) -> None:
    if folder.holds_run() and held_by(folder) != identity(config, data_hash):
        raise UserError(f"{folder.path} holds a run with other settings or data. Choose another hydra.sweep.dir.")


def find_folders(plans: Sequence[PlannedJob], sweep: RunFolder) -> None:
    """Give each job the numbered folder that holds its run; failing that its own number, or the next free one."""
    numbered = sorted((path for path in sweep.path.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))
    taken = [folder for folder in map(RunFolder, numbered) if folder.holds_run()]
    held: dict[Identity, list[RunFolder]] = defaultdict(list)
    for folder in taken:
        with suppress(UserError):  # a damaged run is left as it is
            held[held_by(folder)].append(folder)
    occupied, homeless = set(taken), []
    for plan in plans:
        if taken and not plan.error and (matches := held[identity(plan.config, plan.data_hash)]):
            plan.folder = matches.pop(0)
        elif plan.folder in occupied:
            homeless.append(plan)
        occupied.add(plan.folder)
    folders = (RunFolder(sweep.path / str(number)) for number in itertools.count())
    for plan, folder in zip(homeless, (folder for folder in folders if folder not in occupied), strict=False):
        plan.folder = folder


def final_result(folder: RunFolder) -> RunResult | None:
    """Return the result of a run that is done. One that diverged would only do so again."""
    result = folder.read_result() if folder.holds_run() else None
    saved = result and result.status == "finished" and folder.model.is_dir()
    return result if result and (saved or result.status == "diverged") else None


def record_refusal(folder: RunFolder, error: str) -> RunResult:
    """Record a job that never began. Any run in its folder is another's, and stays."""
    result = RunResult("failed", error)
    if not folder.holds_run():
        with suppress(OSError):
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.write_result(result)
    return result


@contextmanager
def recording_losses() -> Iterator[set[RunFolder]]:
    """Yield a set for the jobs that are under way. Those left in it at the end were interrupted."""
    begun: set[RunFolder] = set()
    try:
        yield begun
    finally:
        for folder in begun:
            record_loss(folder, None)


def record_loss(folder: RunFolder, error: str | None) -> RunResult:
    """Record a job whose process ended without a result. Without an error it was interrupted."""
    lost = RunResult("failed" if error else "interrupted", error)
    if not folder.holds_run():
        return record_refusal(folder, error) if error else lost
    with suppress(UserError, OSError), folder.locked():  # someone else may be training in it
        result = folder.read_result()
        if result.status in ("running", "failed") or (error and result.status != "finished"):
            folder.write_result(replace(result, status=lost.status, error=error))
    return lost
