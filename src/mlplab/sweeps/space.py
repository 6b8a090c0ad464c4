"""Hydra's sweep syntax as Optuna's distributions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from mlplab.errors import UserError
from mlplab.sweeps.grid import choices
from mlplab.sweeps.study import quiet_optuna

# Scores on other rows, or of another kind, cannot be compared; and the best seed is only the luckiest.
NOT_SEARCHABLE = {
    *("seed", "dataset.split_seed", "dataset.data_seed", "dataset.val_size", "dataset.test_size", "folds"),
    *("dataset", "dataset.path", "dataset.target", "experiment", "task", "metrics", "metrics.monitor"),
    *("dataset.size", "dataset.noise", "dataset.coefficients", "dataset.group", "dataset.time"),
}


@dataclass(frozen=True)
class Space:
    ranges: Sequence[Override]

    def __post_init__(self) -> None:
        for override in self.ranges:
            if override.key_or_group in NOT_SEARCHABLE:
                raise UserError(
                    f"{override.key_or_group} cannot be searched: the scores would not be comparable, or only luck. "
                    "Give it one value. For steadier scores use folds=5."
                )

    def examples(self, count: int = 16) -> list[list[str]]:
        """Draw examples outside the real study, to check the ranges before the search starts."""
        optuna = quiet_optuna()
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        return [self.draw(study.ask()) for _ in range(count)]

    def draw(self, trial: Any) -> list[str]:
        return [f"{override.get_key_element()}={_draw(override, trial)}" for override in self.ranges]


def _draw(override: Override, trial: Any) -> object:
    key, sweep = override.key_or_group, override.value()
    try:
        if isinstance(sweep, IntervalSweep):
            low, high = cast(tuple[float, float], (sweep.start, sweep.end))
            is_whole = isinstance(low, int) and isinstance(high, int)
            suggest = trial.suggest_int if is_whole else trial.suggest_float
            value = suggest(key, low, high, log="log" in sweep.tags)
            # Three digits are enough, and keep the table and the printed command short.
            return value if is_whole else min(max(float(f"{value:.3g}"), low), high)
        values = [choice.partition("=")[2] for choice in choices(override)]
        if isinstance(sweep, RangeSweep):  # these have an order, which the sampler can use
            return values[trial.suggest_int(key, 0, len(values) - 1)]
        return trial.suggest_categorical(key, values)
    except ValueError as error:
        raise UserError(f"{override.input_line} cannot be searched: {error}") from error
