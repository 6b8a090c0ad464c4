"""The rows of a series run of format 1: each value beside its lags, with every row counted as a step."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.data.series.backtest import LAST_VALUE
from mlplab.data.series.reading import only_date, read_target
from mlplab.data.table.files import MIN_ROWS, FileDataModule, FileRows, named_column, read_times, usable_rows
from mlplab.errors import UserError
from mlplab.nn.forecasting import WindowScaler
from mlplab.nn.heads import Outcome
from mlplab.nn.model import Part
from mlplab.tables import limits
from mlplab.tables.description import Line
from mlplab.tables.schema import Column, Schema, numeric_columns
from mlplab.tables.schema import Series as SeriesSchema


class Lags(FileDataModule):
    def __init__(self, *file_and_target: Any, window: int = 24, **settings: Any) -> None:
        super().__init__(*file_and_target, **settings)
        self.window = window

    def load(self) -> FileRows:
        frame = self.read()
        target, values = read_target(frame, self.targets, self.options)
        name = named_column(self.time, frame, "dataset.time") or only_date(frame, self.options, format_1=True)
        time, times = (None, np.arange(float(frame.height))) if name is None else read_times(frame[name], self.options)
        order = _oldest_first(times)
        limits.check_size(Path(self.path or ""), len(order), self.window)
        windows = _lagged(values[order], self.window)

        kept, left_out = usable_rows(values[:, None], times)
        usable = np.isin(order, kept) & ~np.isnan(windows[:, -1])
        if usable.sum() < MIN_ROWS:
            raise UserError(
                f"dataset.window={self.window} needs {self.window + MIN_ROWS} values, and {target.name!r} has "
                f"{len(kept)}. Shorten the window, or add rows."
            )
        lags = numeric_columns(f"{target.name}_lag_{steps}" for steps in range(1, self.window + 1))
        schema = Schema(lags, (target,), file_columns=tuple(frame.columns), series=SeriesSchema(time))
        task = ("task", f"forecast {target.name} one row ahead from its last {self.window} values")
        return FileRows(
            schema,
            torch.from_numpy(windows[usable]),
            torch.from_numpy(values[order][usable, None]),
            numbers=order[usable],
            times=times[order][usable],
            lines=[self.file_line(frame), task, _order_line(time, times[order]), *left_out],
        )

    def preprocessor(self) -> Part:
        return Part(WindowScaler)

    def references(self, test: Outcome) -> dict[str, Outcome]:
        last = self.rows.inputs[self.test_rows, :1]
        return {LAST_VALUE: Outcome(last, last, test.targets)}


def _lagged(values: np.ndarray, window: int) -> np.ndarray:
    """Return each value's lags, the latest first. A blank takes the value before it."""
    past = pl.Series(np.append(np.full(window, np.nan), values), nan_to_null=True).forward_fill().to_numpy()
    return np.lib.stride_tricks.sliding_window_view(past, window)[:-1, ::-1].copy()


def _oldest_first(times: np.ndarray) -> np.ndarray:
    """Sort the rows that have a time. Ties keep their order, or reverse it if the whole file runs backwards."""
    rows = np.flatnonzero(~np.isnan(times))
    steps = np.diff(times[rows])
    rows = rows[::-1] if (steps <= 0).all() and steps.any() else rows
    return rows[np.argsort(times[rows], kind="stable")]


def _order_line(time: Column | None, times: np.ndarray) -> Line:
    if time is None:
        return "order", "as in the file, taken to be the oldest first; dataset.time=COLUMN sorts the rows"
    shared = "; several rows share a time and count as steps of ONE series" if (np.diff(times) == 0).any() else ""
    return "order", f"by {time.name}{shared}"
