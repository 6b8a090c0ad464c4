"""`search=optuna`: trials are drawn, trained side by side and told to the study, until the budget is spent."""

import math
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from mlplab.analysis.comparison import load_run
from mlplab.analysis.wording import score_table
from mlplab.config.arguments import key_of
from mlplab.config.checks import validate
from mlplab.config.schema import SearchConfig
from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.runs.folder import RunFolder
from mlplab.runs.settings import FILE_KEYS, flatten
from mlplab.summary import print_table, shown
from mlplab.sweeps.display import note, print_results, progress_bar, restart_hint
from mlplab.sweeps.engine import Engine, Failure, Task, ended_tasks
from mlplab.sweeps.launching import load_data
from mlplab.sweeps.planning import PlannedJob, Sweep, refuse_if_none_can_run
from mlplab.sweeps.restarting import identity, record_refusal, record_unfinished, recording_interruptions
from mlplab.sweeps.space import Space
from mlplab.sweeps.stacking import JobGroup, fixed_threads
from mlplab.sweeps.study import Study, damaged, plain_storage_errors

JOINABLE = ("mlplab.nn.mlp.MLP", "mlplab.nn.table_mlp.TableMLP", "mlplab.nn.network_ensemble.TableEnsemble")


def run_search(sweep: Sweep, arguments: Sequence[str], launcher: Any) -> None:
    if not hasattr(launcher, "engine"):
        raise UserError(
            f"search=optuna cannot run under hydra/launcher={sweep.launcher}. Use the default, or hydra/launcher=ray; "
            "hydra.launcher.cores=1 runs the trials in turn."
        )
    validate(SearchConfig, OmegaConf.to_container(sweep.config.search, resolve=True), "search.")
    last = {key_of(argument): argument for argument in arguments}
    given = sweep.parse(list(last.values()))
    from_user = [override for override in given if override.key_or_group.partition(".")[0] != "search"]
    for override in given:
        if override.is_sweep_override() and override not in from_user:
            raise UserError(f"{override.key_or_group} is a setting of the search itself. Give it one value.")
    fixed = [str(override.input_line) for override in from_user if not override.is_sweep_override()]
    space = Space([override for override in from_user if override.is_sweep_override()])
    (base_job,) = sweep.plan([fixed])
    refuse_if_none_can_run([base_job])
    refuse_if_none_can_run([job for drawn in space.examples() for job in sweep.plan([[*fixed, *drawn]])])

    with restart_hint(sweep.folder), plain_storage_errors(sweep.study_file), sweep.locked():
        with recording_interruptions() as started, launcher.engine() as engine:
            load_data([base_job], engine)
            refuse_if_none_can_run([base_job])
            search = Search.of(sweep, engine, base_job, space)
            search.run(started)
        search.print_outcome()


@dataclass
class Search:
    sweep: Sweep
    engine: Engine
    study: Study
    base_job: PlannedJob  # with the fixed overrides only
    space: Space
    starts_with_base_job: bool

    @classmethod
    def of(cls, sweep: Sweep, engine: Engine, base_job: PlannedJob, from_user: Space) -> "Search":
        if not (base_job.size and all(val for _, val in base_job.size.split_rows)):
            raise UserError("A search selects on validation rows, and there are none. Raise dataset.val_size.")
        if sweep.config.search.ensemble and base_job.config.model.import_path not in JOINABLE:
            raise UserError("search.ensemble joins networks of model=mlp, table or table_ensemble. Leave it out.")
        if sweep.config.search.ensemble and base_job.size.schema and base_job.size.schema.series:
            raise UserError("search.ensemble does not take a series. Leave it out.")
        open_keys = flatten(base_job.config.to_dict()).keys() - set(map(key_of, base_job.overrides))
        default = sweep.parse([line for line in sweep.config.search.space if key_of(line) in open_keys])
        space = from_user if from_user.ranges else Space(default)
        if not space.ranges:
            raise UserError(
                "There is nothing left to search. Give a range, such as 'optimizer.lr=interval(0.001,0.1)'."
            )
        metrics = base_job.config.metrics
        definition = [*identity(base_job.config, base_job.data_hash), sorted(str(o.input_line) for o in space.ranges)]
        lower_is_better = metrics.monitor in metrics.lower_is_better
        file, has_runs = sweep.study_file, any(sweep.folder.path.glob("*/config.yaml"))
        if has_runs and not file.exists():
            raise UserError(f"{sweep.folder.path} holds runs of another sweep. Choose another hydra.sweep.dir.")
        study = Study(file, metrics.monitor, lower_is_better, sweep.config.search.seed, definition)
        if has_runs and not study.trials():
            raise damaged(file)
        return cls(sweep, engine, study, base_job, space, starts_with_base_job=not from_user.ranges)

    def run(self, started: set[RunFolder]) -> None:
        budget = self.sweep.config.search
        deadline = time.monotonic() + 60 * (budget.minutes or math.inf)
        unfinished, drawn = self.study.unfinished(), len(self.study.trials())
        done, concurrency = drawn - len(unfinished), self._concurrency()
        running: dict[Task, tuple[Any, PlannedJob]] = {}
        best = self.study.best_score()
        note(f"Searching {', '.join(o.key_or_group for o in self.space.ranges)} on validation {self.study.monitor}.")

        def has_budget() -> bool:
            return bool(unfinished) or (drawn < budget.trials and (time.monotonic() < deadline or not drawn))

        with progress_bar("Trials", max(budget.trials, drawn)) as show:
            while running or has_budget():
                while len(running) < concurrency and has_budget():
                    if not unfinished:
                        drawn += 1
                    trial = unfinished.pop(0) if unfinished else self.study.ask()
                    job = self._plan(trial)
                    if job.error:
                        self.study.tell(trial, record_refusal(job.folder, job.error), {})
                        done += 1
                    else:
                        started.add(job.folder)
                        running[self._start(job, concurrency)] = trial, job
                for task, outcome in ended_tasks(self.engine) if running else ():
                    trial, job = running.pop(task)
                    if isinstance(outcome, Failure):
                        outcome = record_unfinished(job.folder, outcome.cause), {}
                    started.remove(job.folder)
                    self.study.tell(trial, *outcome)
                    done, best = done + 1, self.study.best_score()
                show(done, sum(task.progress for task in running), "" if best is None else f"best {best:.4f}")

    def _concurrency(self) -> int:
        if JobGroup([self.base_job]).on_gpu:
            return max(self.engine.gpus, 1)
        return max(self.engine.cores // (fixed_threads(self.base_job.config) or 1), 1)

    def _plan(self, trial: Any) -> PlannedJob:
        if "overrides" not in trial.user_attrs:
            drawn = [] if trial.number == 0 and self.starts_with_base_job else self.space.draw(trial)
            trial.set_user_attr("overrides", [*self.base_job.overrides, *drawn])
        (job,) = self.sweep.plan([self._with_current_files(trial.user_attrs["overrides"])], trial.number)
        return job

    def _with_current_files(self, overrides: Sequence[str]) -> list[str]:
        """Update a stored trial's overrides, since the data may have moved after it was drawn."""
        files = [override for override in self.base_job.overrides if key_of(override) in FILE_KEYS]
        return [*(override for override in overrides if key_of(override) not in FILE_KEYS), *files]

    def _start(self, job: PlannedJob, concurrency: int) -> Task:
        from mlplab.sweeps.pruning import train_trial

        # The base job's size is close enough to the trial's for scheduling.
        stack = JobGroup([self.base_job], max(self.engine.cores // concurrency, 1))
        thresholds = self.study.pruning_thresholds() if self.sweep.config.search.prune else {}
        task = Task(train_trial, (job, stack.threads, thresholds), stack.threads, stack.on_gpu, stack.memory)
        self.engine.submit(task)
        return task

    def print_outcome(self) -> None:
        drawn = {trial.number: trial.user_attrs.get("overrides") for trial in self.study.trials()}
        overrides = {self.sweep.folder_of(own, number): own for number, own in drawn.items() if own is not None}
        comparison = print_results(list(map(load_run, overrides)), self.sweep.folder)
        if not self.study.trials("COMPLETE") or not comparison.rankings:
            raise UserError("No trial finished with a validation score.")
        best = comparison.rankings[0].rows[0].runs[0]
        # The number of threads changes the rounding.
        is_auto = best.settings["speed.threads"] == "auto"
        pinned = [f"speed.threads={best.result.execution['threads']}"] if is_auto else []
        program = ["python", sys.argv[0]] if Path(sys.argv[0]).name == "train.py" else ["mlplab", "train"]
        own = self._with_current_files(overrides[best.folder])
        command = shlex.join([*program, *self.sweep.command_line.config_arguments(), *own, *pinned])
        print(f"The best run is {comparison.name(best)}. To train it again:\n{command}")
        if self.sweep.config.search.ensemble:
            self._print_ensemble([run.folder for row in comparison.rankings[0].rows for run in row.runs])

    def _print_ensemble(self, trials: Sequence[RunFolder]) -> None:
        from mlplab.sweeps.ensembling import save_ensemble

        folder = RunFolder(self.sweep.folder.path / "ensemble")
        result = save_ensemble([trial for trial in trials if trial.model.is_dir()], folder)
        print(f"\nAn ensemble of {counted(result.used_networks, 'network')} from the trials:")
        print_table(score_table(result))
        print(f"Run folder: {shown(folder)}")
