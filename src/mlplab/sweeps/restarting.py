"""Restarting a sweep in its folder. A stored run belongs to a job only if its config and its data match."""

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
from mlplab.runs.settings import FILE_KEYS, spelled
from mlplab.sweeps.planning import PlannedJob, key_without

Identity = tuple[str, str | None]


def identity(config: Config, data_hash: str | None) -> Identity:
    return key_without(config, "speed", "report", "search", "logger", "groups.logger", *FILE_KEYS), data_hash


def _stored_identity(folder: RunFolder) -> Identity:
    return identity(load_config(folder), folder.read_result().data_hash)


def earlier_defaults(sweep: RunFolder) -> list[str]:
    """Return the overrides with which a sweep of format 1 goes on under the defaults that it began with."""
    for folder in (RunFolder(file.parent) for file in sweep.path.glob("*/config.yaml")):
        with suppress(UserError):
            if folder.read_result().format_version == 1:
                config = load_config(folder)
                table = ["+dataset.format_1=true"] if config.dataset.import_path == "mlplab.data.Table" else []
                return [f"calibrate={spelled(config.calibrate)}", *table]
    return []


def refuse_other_run(folder: RunFolder, config: Config, data_hash: str | None) -> None:
    if folder.holds_run() and _stored_identity(folder) != identity(config, data_hash):
        raise UserError(f"{folder.path} holds a run with other settings or data. Choose another hydra.sweep.dir.")


def find_folders(jobs: Sequence[PlannedJob], sweep: RunFolder) -> None:
    """Give each job the numbered folder that holds its run; failing that its own number, or the next free one."""
    numbered = sorted((path for path in sweep.path.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))
    taken = [folder for folder in map(RunFolder, numbered) if folder.holds_run()]
    held: dict[Identity, list[RunFolder]] = defaultdict(list)
    for folder in taken:
        with suppress(UserError):  # a damaged run is left as it is
            held[_stored_identity(folder)].append(folder)
    occupied, displaced = set(taken), []
    for job in jobs:
        if taken and not job.error and (matches := held[identity(job.config, job.data_hash)]):
            job.folder = matches.pop(0)
        elif job.folder in occupied:
            displaced.append(job)
        occupied.add(job.folder)
    folders = (RunFolder(sweep.path / str(number)) for number in itertools.count())
    for job, folder in zip(displaced, (folder for folder in folders if folder not in occupied), strict=False):
        job.folder = folder


def final_result(folder: RunFolder) -> RunResult | None:
    """Return the result of a run that is done. One that diverged would only do so again."""
    result = folder.read_result() if folder.holds_run() else None
    saved = result and result.status == "finished" and folder.model.is_dir()
    return result if result and (saved or result.status == "diverged") else None


def record_refusal(folder: RunFolder, error: str) -> RunResult:
    """Record a job that never started. A run already in its folder is another job's, and is kept."""
    result = RunResult("failed", error)
    if not folder.holds_run():
        with suppress(OSError):
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.write_result(result)
    return result


@contextmanager
def recording_interruptions() -> Iterator[set[RunFolder]]:
    """Yield a set for the folders of started jobs. Those still in it at the end are recorded as interrupted."""
    started: set[RunFolder] = set()
    try:
        yield started
    finally:
        for folder in started:
            record_unfinished(folder, None)


def record_unfinished(folder: RunFolder, error: str | None) -> RunResult:
    """Record a job whose process ended without a result. Without an error it was interrupted."""
    unfinished = RunResult("failed" if error else "interrupted", error)
    if not folder.holds_run():
        return record_refusal(folder, error) if error else unfinished
    with suppress(UserError, OSError), folder.locked():  # someone else may be training in it
        result = folder.read_result()
        if result.status in ("running", "failed") or (error and result.status != "finished"):
            folder.write_result(replace(result, status=unfinished.status, error=error))
    return unfinished
