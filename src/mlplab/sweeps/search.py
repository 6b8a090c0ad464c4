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
from mlplab.config.arguments import key_of
from mlplab.config.checks import validate
from mlplab.config.schema import SearchConfig
from mlplab.errors import UserError
from mlplab.runs.folder import RunFolder
from mlplab.runs.settings import flatten
from mlplab.sweeps.display import note, print_results, progress_bar, telling_how_to_continue
from mlplab.sweeps.engine import Engine, Lost, Task, ended
from mlplab.sweeps.launching import load_data
from mlplab.sweeps.planning import PlannedJob, Sweep, refuse_if_none_can_run
from mlplab.sweeps.restarting import identity, record_loss, record_refusal, recording_losses
from mlplab.sweeps.space import Space
from mlplab.sweeps.stacking import JobGroup, fixed_threads
from mlplab.sweeps.study import Study, damaged, plain_storage_errors


def run_search(sweep: Sweep, arguments: Sequence[str], launcher: Any) -> None:
    if not hasattr(launcher, "engine"):
        raise UserError(
            f"search=optuna cannot run under hydra/launcher={sweep.launcher}. Use the default, or hydra/launcher=ray; "
            "hydra.launcher.cores=1 runs the trials in turn."
        )
    validate(SearchConfig, OmegaConf.to_container(sweep.config.search, resolve=True), "search.")
    last = {key_of(argument): argument for argument in arguments}
    given = sweep.parse(list(last.values()))
    typed = [override for override in given if override.key_or_group.partition(".")[0] != "search"]
    for override in given:
        if override.is_sweep_override() and override not in typed:
            raise UserError(f"{override.key_or_group} is a setting of the search itself. Give it one value.")
    fixed = [str(override.input_line) for override in typed if not override.is_sweep_override()]
    space = Space([override for override in typed if override.is_sweep_override()])
    (recipe,) = sweep.plan([fixed])
    refuse_if_none_can_run([recipe])
    refuse_if_none_can_run([plan for drawn in space.examples() for plan in sweep.plan([[*fixed, *drawn]])])

    with telling_how_to_continue(sweep.folder), plain_storage_errors(sweep.study_file), sweep.locked():
        with recording_losses() as begun, launcher.engine() as engine:
            load_data([recipe], engine)
            refuse_if_none_can_run([recipe])
            search = Search.of(sweep, engine, recipe, space)
            search.run(begun)
        search.print_outcome()


@dataclass
class Search:
    sweep: Sweep
    engine: Engine
    study: Study
    recipe: PlannedJob  # the job with nothing drawn
    space: Space
    starts_with_recipe: bool

    @classmethod
    def of(cls, sweep: Sweep, engine: Engine, recipe: PlannedJob, typed: Space) -> "Search":
        if not (recipe.size and all(val for _, val in recipe.size.split_rows)):
            raise UserError("A search selects on validation rows, and there are none. Raise dataset.val_size.")
        open_keys = flatten(recipe.config.to_dict()).keys() - set(map(key_of, recipe.overrides))
        default = sweep.parse([line for line in sweep.config.search.space if key_of(line) in open_keys])
        space = typed if typed.ranges else Space(default)
        if not space.ranges:
            raise UserError(
                "There is nothing left to search. Give a range, such as 'optimizer.lr=interval(0.001,0.1)'."
            )
        metrics = recipe.config.metrics
        definition = [*identity(recipe.config, recipe.data_hash), sorted(str(o.input_line) for o in space.ranges)]
        lower_is_better = metrics.monitor in metrics.lower_is_better
        file, has_runs = sweep.study_file, any(sweep.folder.path.glob("*/config.yaml"))
        if has_runs and not file.exists():
            raise UserError(f"{sweep.folder.path} holds runs of another sweep. Choose another hydra.sweep.dir.")
        study = Study(file, metrics.monitor, lower_is_better, sweep.config.search.seed, definition)
        if has_runs and not study.trials():
            raise damaged(file)
        return cls(sweep, engine, study, recipe, space, starts_with_recipe=not typed.ranges)

    def run(self, begun: set[RunFolder]) -> None:
        budget = self.sweep.config.search
        deadline = time.monotonic() + 60 * (budget.minutes or math.inf)
        unfinished, drawn = self.study.unfinished(), len(self.study.trials())
        done, at_once = drawn - len(unfinished), self._trials_at_once()
        running: dict[Task, tuple[Any, PlannedJob]] = {}
        best = self.study.best_score()
        note(f"Searching {', '.join(o.key_or_group for o in self.space.ranges)} on validation {self.study.monitor}.")

        def has_budget() -> bool:
            return bool(unfinished) or (drawn < budget.trials and (time.monotonic() < deadline or not drawn))

        with progress_bar("Trials", max(budget.trials, drawn)) as show:
            while running or has_budget():
                while len(running) < at_once and has_budget():
                    drawn += not unfinished
                    trial = unfinished.pop(0) if unfinished else self.study.ask()
                    plan = self._plan(trial)
                    if plan.error:
                        self.study.tell(trial, record_refusal(plan.folder, plan.error), {})
                        done += 1
                    else:
                        begun.add(plan.folder)
                        running[self._start(plan, at_once)] = trial, plan
                for task, result in ended(self.engine) if running else ():
                    trial, plan = running.pop(task)
                    if isinstance(result, Lost):
                        result = record_loss(plan.folder, result.cause), {}
                    begun.remove(plan.folder)
                    self.study.tell(trial, *result)
                    done, best = done + 1, self.study.best_score()
                show(done, sum(task.progress for task in running), "" if best is None else f"best {best:.4f}")

    def _trials_at_once(self) -> int:
        if JobGroup([self.recipe]).on_gpu:
            return max(self.engine.gpus, 1)
        return max(self.engine.cores // (fixed_threads(self.recipe.config) or 1), 1)

    def _plan(self, trial: Any) -> PlannedJob:
        if "overrides" not in trial.user_attrs:
            drawn = [] if trial.number == 0 and self.starts_with_recipe else self.space.draw(trial)
            trial.set_user_attr("overrides", [*self.recipe.overrides, *drawn])
        (plan,) = self.sweep.plan([trial.user_attrs["overrides"]], trial.number)
        return plan

    def _start(self, plan: PlannedJob, at_once: int) -> Task:
        from mlplab.sweeps.pruning import train_trial

        stack = JobGroup(
            [self.recipe], max(self.engine.cores // at_once, 1)
        )  # near enough, for sharing out the machine
        thresholds = self.study.pruning_thresholds() if self.sweep.config.search.prune else {}
        task = Task(train_trial, (plan, stack.threads, thresholds), stack.threads, stack.on_gpu, stack.memory)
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
        pinned = (
            [f"speed.threads={best.result.execution['threads']}"] if best.settings["speed.threads"] == "auto" else []
        )
        program = ["python", sys.argv[0]] if Path(sys.argv[0]).name == "train.py" else ["mlplab", "train"]
        places = [f"--config-dir={path}" for path in self.sweep.command_line.config_dirs[:1]]
        name = [] if (own := self.sweep.command_line.config_name) == "config" else [f"--config-name={own}"]
        command = shlex.join([*program, *places, *name, *overrides[best.folder], *pinned])
        print(f"The best run is {comparison.name(best)}. To train it again:\n{command}")
