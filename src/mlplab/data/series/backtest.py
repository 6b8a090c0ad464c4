"""Which windows train, validate and test. Each split ends at one time for all series, and sees nothing after it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mlplab.errors import UserError
from mlplab.tables.panel import Panel

LAST_VALUE, SEASONAL_NAIVE = "repeat last value", "seasonal naive"
ENOUGH_FORECASTS = 200  # origins times series, for a score that is more than luck
MAX_SHARE = 0.2  # of a series' length, for each of the test and the validation
MAX_SCORED_VALUES = 500_000
MAX_CELLS = 2**25  # of the training windows, of which a preprocessor may be fitted on all at once
MIN_WINDOWS, MAX_WINDOWS = 80_000, 300_000

Size = float | str  # a share of the length, a count of steps, or "auto"


class Origins(NamedTuple):
    positions: np.ndarray
    visible: np.ndarray  # how many steps after each one its split may see


@dataclass(frozen=True)
class Backtest:
    """The steps, counted from the panel's earliest, at which the validation and the test begin."""

    val_from: int
    test_from: int
    end: int

    @classmethod
    def of(cls, panel: Panel, val_size: Size, test_size: Size) -> Self:
        horizon, has_values = panel.series.horizon, panel.lengths > 0
        lengths = panel.lengths[has_values]
        ends = panel.first_steps[has_values] + lengths
        end = int(np.quantile(ends, 0.9, method="higher"))  # so that one long series does not decide
        length, series = int(np.quantile(lengths[ends >= end], 0.9, method="higher")), int((ends >= end).sum())
        origins = math.ceil(ENOUGH_FORECASTS / series)

        def steps(size: Size, of: int, wanted: int) -> int:
            if isinstance(size, str):
                return max(min(max(wanted, origins + horizon - 1), round(MAX_SHARE * length)), 1)
            return int(size) if size >= 1 else max(round(size * of), int(size > 0))

        test = steps(test_size, length, 2 * horizon)
        val = steps(val_size, length - test, horizon)
        if test + val > length - 2:
            raise UserError(
                f"dataset.test_size and dataset.val_size take {test + val:,} of the series' {length:,} steps. "
                "Lower them, or add rows."
            )
        return cls(end - test - val, end - test, end)


def _within(panel: Panel, first: np.ndarray, counts: np.ndarray, limit: float) -> Origins:
    """List each series' `counts` origins from `first` that have a value before them, and one within their sight."""
    counts = counts.clip(0)
    positions = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    owners = panel.owners(positions)
    visible = np.minimum(
        np.minimum(limit - 1 - panel.steps(positions), panel.ends[owners] - positions), panel.series.horizon
    )
    visible = visible.astype(np.int64)
    has_past = panel.latest[positions] >= np.maximum(panel.starts[owners], positions - panel.series.window + 1)
    usable = has_past & (panel.latest[positions + visible] > positions)
    return Origins(positions[usable], visible[usable])


def training_origins(panel: Panel, until: float, width: int) -> Origins:
    """Choose origins whose values lie before the step `until`. Of too many, recent ones are the likeliest to stay."""
    starts = panel.starts[:-1]
    last = np.minimum(panel.ends, starts + until - 1 - panel.first_steps).astype(np.int64) - 1
    counts = (last - starts + 1).clip(0)
    most = max(min(max(counts.sum() // 20, MIN_WINDOWS), MAX_WINDOWS, MAX_CELLS // width), 1000)
    recent = max(10 * panel.series.horizon, 2 * panel.series.season, 3 * most // len(panel))
    counts = np.minimum(counts, recent)
    origins = _within(panel, last - counts + 1, counts, until)
    if len(origins.positions) <= most:
        return origins
    ages = (last[panel.owners(origins.positions)] - origins.positions) / recent
    kept = np.sort(np.argpartition(np.random.default_rng(0).random(len(ages)) * (1 + 2 * ages), most)[:most])
    return Origins(origins.positions[kept], origins.visible[kept])


def scored_origins(panel: Panel, start: int, end: int) -> Origins:
    """Choose the origins for the steps from `start` to before `end`: each with its whole horizon if that fits."""
    horizon, span = panel.series.horizon, end - start
    reach = horizon if span >= horizon + 2 or span == horizon else math.ceil(span / 2)
    first = np.maximum(panel.starts[:-1] + start - 1 - panel.first_steps, panel.starts[:-1])
    last = np.minimum(panel.starts[:-1] + end - 1 - reach - panel.first_steps, panel.ends - 1)
    origins = _within(panel, first, (last - first + 1) * (span > 0), end)
    most = max(MAX_SCORED_VALUES // horizon, 1000)
    kept = np.sort(np.random.default_rng(0).permutation(len(origins.positions))[:most])
    return Origins(origins.positions[kept], origins.visible[kept])
