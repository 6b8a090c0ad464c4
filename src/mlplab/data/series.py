"""One column of the user's table, forecast a step ahead from a sliding window of its past."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.data.table.files import MIN_ROWS, FileDataModule, FileRows, named_column, read_times, usable_rows
from mlplab.errors import UserError
from mlplab.nn.forecasting import WindowScaler
from mlplab.nn.heads import Outcome
from mlplab.nn.model import Part
from mlplab.tables import limits
from mlplab.tables.dates import has_newer_form
from mlplab.tables.description import Line
from mlplab.tables.encoding import encode_targets
from mlplab.tables.kinds import as_date, as_number
from mlplab.tables.labelled import find_targets
from mlplab.tables.names import listed
from mlplab.tables.notation import Notation
from mlplab.tables.numbers import plain_numbers
from mlplab.tables.schema import Column, Schema, numeric_columns
from mlplab.tables.schema import Series as SeriesSchema
from mlplab.tables.windows import lagged

BASELINE = "repeat last value"


class Series(FileDataModule):
    def __init__(self, *file_and_target: Any, window: int = 24, **settings: Any) -> None:
        super().__init__(*file_and_target, **settings)
        self.window = window

    def load(self) -> FileRows:
        frame = self.read()
        target, values = self._read_target(frame)
        name = named_column(self.time, frame, "dataset.time") or self._only_date(frame)
        time, times = (None, np.arange(float(frame.height))) if name is None else read_times(frame[name], self.options)
        order = _oldest_first(times)
        limits.check_size(Path(self.path or ""), len(order), self.window)
        windows = lagged(values[order], self.window)[0]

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

    def _read_target(self, frame: pl.DataFrame) -> tuple[Column, np.ndarray]:
        name, *others = find_targets(self.targets, frame.columns)
        if others or (column := as_number(frame[name])) is None:
            raise UserError("dataset=series forecasts one column of numbers. Name one, or use dataset=table.")
        notation = Notation(self.options)
        values = encode_targets(Schema((), (column,)), frame, notation)[:, 0]
        return notation.remember(column, values), values

    def _only_date(self, frame: pl.DataFrame) -> str | None:
        """Find the only date column. It orders the rows by default, since a file may list its newest row first."""
        others = (cells for cells in frame.head(1000) if plain_numbers(cells) is None and not cells.dtype.is_nested())
        dates = [cells.name for cells in others if as_date(cells, self.options)]
        days = [name for name in dates if not has_newer_form(frame[name])]
        dates = days if days or self.format_1 else dates  # a day before its quarter
        if len(dates) > 1:
            raise UserError(f"Name the column that orders the rows with dataset.time: one of {listed(dates)}.")
        return dates[0] if dates else None

    def preprocessor(self) -> Part:
        return Part(WindowScaler)

    def references(self, test: Outcome) -> dict[str, Outcome]:
        last = self.rows.inputs[self.test_rows, :1]
        return {BASELINE: Outcome(last, last, test.targets)}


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
