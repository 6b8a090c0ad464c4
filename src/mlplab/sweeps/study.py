"""A search's Optuna study in a SQLite file, which only the main process opens."""

import json
import math
import sqlite3
import statistics
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlplab.errors import UserError
from mlplab.extras import import_extra
from mlplab.runs.migrations import NEWER_KEYS, NEWER_SETTINGS, migrate_targets
from mlplab.runs.result import RunResult
from mlplab.runs.settings import FILE_KEYS
from mlplab.sweeps.engine import Halted

TRIALS_BEFORE_PRUNING = 5


def quiet_optuna() -> Any:
    optuna = import_extra("optuna", "search")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna


@contextmanager
def plain_storage_errors(file: Path) -> Iterator[None]:
    """Turn SQLite's error, which SQLAlchemy and Optuna wrap, into a UserError."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, sqlite3.Error):
            cause = cause.__cause__
        if isinstance(cause, sqlite3.OperationalError):
            raise Halted(f"{file} cannot be written ({cause}). Check its permissions and the free space.") from error
        if cause:
            raise damaged(file) from error
        raise


def damaged(file: Path) -> UserError:
    return UserError(
        f"{file} is damaged. `mlplab compare` still ranks the finished trials; to search on, choose another "
        "hydra.sweep.dir."
    )


def _comparable(definition: list[Any]) -> list[Any]:
    """Upgrade a definition of format 1, which had other class names, fewer settings, and the data's paths."""
    settings, *rest = definition
    newer = {f"{group}.{key}": value for (group, _), keys in NEWER_KEYS.items() for key, value in keys.items()}
    migrated = newer | NEWER_SETTINGS | migrate_targets(json.loads(settings))
    return [{key: value for key, value in migrated.items() if key not in (*FILE_KEYS, "dataset.format_1")}, *rest]


class Study:
    def __init__(self, file: Path, monitor: str, lower_is_better: bool, seed: int, definition: list[Any]) -> None:
        """Open the study. `definition` says what is being searched, and must stay the same."""
        optuna = self._optuna = quiet_optuna()
        self.monitor, self._lower_is_better = monitor, lower_is_better
        # In a URL, a `?` or `%` of the path would be misread.
        connection = {"creator": lambda: sqlite3.connect(file)}
        storage = optuna.storages.RDBStorage(f"sqlite:///{file.name}", engine_kwargs=connection)
        direction = "minimize" if lower_is_better else "maximize"
        self._study = optuna.create_study(
            storage=storage, study_name="search", direction=direction, load_if_exists=True
        )
        if self.trials() and _comparable(self._study.user_attrs["question"]) != _comparable(definition):
            raise UserError(
                f"{file.parent} holds a search with other settings or data. Choose another hydra.sweep.dir."
            )
        self._study.set_user_attr("question", definition)
        # With its first seed, a continued search would draw its first trials again.
        self._study.sampler = optuna.samplers.TPESampler(seed=(seed + len(self.trials())) % 2**32)

    def trials(self, *states: str) -> list[Any]:
        wanted = [self._optuna.trial.TrialState[state] for state in states]
        return self._study.get_trials(deepcopy=False, states=wanted or None)

    def unfinished(self) -> list[Any]:
        """Return the trials that an earlier start of the search began."""
        return [self._optuna.Trial(self._study, trial._trial_id) for trial in self.trials("RUNNING")]

    def ask(self) -> Any:
        return self._study.ask()

    def tell(self, trial: Any, result: RunResult, curve: Mapping[int, float]) -> None:
        for stage, score in curve.items():
            trial.report(score, stage)
        if result.status == "finished" and self.monitor in result.val:
            self._study.tell(trial, result.val[self.monitor])
        elif result.status in ("pruned", "diverged"):  # the sampler learns to avoid these, and ignores failures
            self._study.tell(trial, state=self._optuna.trial.TrialState.PRUNED)
        else:
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)

    def best_score(self) -> float | None:
        return (min if self._lower_is_better else max)((trial.value for trial in self.trials("COMPLETE")), default=None)

    def pruning_thresholds(self) -> dict[int, float]:
        """Find for each stage the score that three in four finished trials had reached by then."""
        curves = [trial.intermediate_values for trial in self.trials("COMPLETE")]
        thresholds = {}
        for stage in {stage for curve in curves for stage in curve}:
            scores = [curve[stage] for curve in curves if math.isfinite(curve.get(stage, math.nan))]
            if len(scores) >= TRIALS_BEFORE_PRUNING:
                thresholds[stage] = statistics.quantiles(scores, n=4)[-1 if self._lower_is_better else 0]
        return thresholds
