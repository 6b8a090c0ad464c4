"""A sweep over every combination, on any launcher."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Override, RangeSweep
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher

from mlplab.analysis.comparison import StoredRun, load_run
from mlplab.errors import UserError, describe
from mlplab.plurals import counted
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.sweeps.display import print_results, restart_hint
from mlplab.sweeps.planning import Sweep, refuse_if_none_can_run

MAX_JOBS = 100_000


def run_grid(sweep: Sweep, arguments: Sequence[str], launcher: Launcher) -> None:
    batch = _combinations(sweep.parse(arguments))
    if sweep.study_file.exists():  # jobs would take the folders of its next trials
        raise UserError(f"{sweep.folder.path} holds a search. Choose another hydra.sweep.dir.")
    if not hasattr(launcher, "engine"):  # other launchers would refuse each job in turn, on a cluster after a wait
        refuse_if_none_can_run(sweep.plan(batch))
        if sweep.config.hydra.launcher.get("tasks_per_node", 1) * sweep.config.hydra.launcher.get("nodes", 1) > 1:
            raise UserError("A job is one process. Leave hydra.launcher.tasks_per_node and nodes at 1.")
    with restart_hint(sweep.folder), sweep.locked():
        returns = launcher.launch(batch, initial_job_idx=0)
    print_results(list(map(_stored_run, returns)), sweep.folder)
    if failed := sum(returned.status != JobStatus.COMPLETED for returned in returns):
        raise UserError(f"{failed:,} of {counted(len(returns), 'job')} failed.")


def _combinations(overrides: Sequence[Override]) -> list[tuple[str, ...]]:
    axes = {override.get_key_element(): choices(override) for override in overrides}
    if math.prod(map(len, axes.values())) > MAX_JOBS:
        raise UserError(f"This sweep has more than {MAX_JOBS:,} jobs. Narrow it, or sample it with search=optuna.")
    return list(itertools.product(*axes.values()))


def choices(override: Override) -> list[str]:
    """Expand an override into one override for each of its values."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} is a range to search. Add search=optuna, or list the values.")
    values = list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
    if not values:
        raise UserError(f"{override.input_line} has no values. Give it at least one.")
    if len(values) > MAX_JOBS:
        raise UserError(f"{override.input_line} has more than {MAX_JOBS:,} values. Narrow it, or search an interval.")
    if isinstance(span := override.value(), RangeSweep) and float in map(type, (span.start, span.stop, span.step)):
        values = [repr(float(f"{float(value):.12g}")) for value in values]  # or 0.3 would be 0.30000000000000004
    return [f"{override.get_key_element()}={value}" for value in values]


def _stored_run(returned: JobReturn) -> StoredRun:
    path = returned.hydra_cfg.hydra.runtime.output_dir if returned.hydra_cfg else str(returned.working_dir)
    folder = RunFolder(Path(path))
    run = load_run(folder)
    if returned.status != JobStatus.COMPLETED and not (run.result.error and run.settings):  # it wrote no run
        return StoredRun(folder, RunResult("failed", describe(returned._return_value)), {})
    return run
