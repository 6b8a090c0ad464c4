"""Many series on their regular steps, one after another. A step without a row is a blank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import steps
from mlplab.tables.cells import BadCell, as_text, bad_cell, tidy
from mlplab.tables.encoding import select
from mlplab.tables.schema import Column, Series

OFF_STEP = 0.2  # of a step: a time may be so far from its place, as after a change of the clock
MAX_STEPS_PER_ROW, MIN_MAX_STEPS = 20, 10**6


@dataclass
class Panel:
    """Positions count through the steps of all the series. An origin is the position of a forecast's latest input."""

    series: Series
    names: pl.Series | None  # each series' id, as it was written
    starts: np.ndarray  # each series' first position, and then the end of the last
    first_times: np.ndarray
    days: np.ndarray  # for steps of months: each series' day of the month
    values: np.ndarray  # the target, by position
    varying: np.ndarray  # (positions, known and past columns)
    constant: np.ndarray  # (series, constant columns)
    positions: np.ndarray  # of the file's rows; -1 for one without a time

    def __len__(self) -> int:
        return len(self.first_times)

    def owners(self, positions: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(positions, "right") - 1

    @cached_property
    def latest(self) -> np.ndarray:
        """For each position, the last one up to it that has a value; just before its series if there is none."""
        own = np.where(np.isnan(self.values), -1, np.arange(len(self.values)))
        own[self.starts[:-1]] = np.maximum(own[self.starts[:-1]], self.starts[:-1] - 1)
        return np.maximum.accumulate(own, out=own)

    @property
    def ends(self) -> np.ndarray:
        """Each series' last position that has a value."""
        return self.latest[self.starts[1:] - 1]

    @property
    def lengths(self) -> np.ndarray:
        """Each series' steps up to its last value; 0 for one without any."""
        return self.ends - self.starts[:-1] + 1

    @cached_property
    def first_steps(self) -> np.ndarray:
        """When each series starts, in steps from the earliest."""
        earliest = np.full(len(self), self.first_times.min())
        return steps.steps_between(self.series.step, earliest, self.first_times).round().astype(np.int64)

    def steps(self, positions: np.ndarray) -> np.ndarray:
        """Count from the earliest step of all the series."""
        owners = self.owners(positions)
        return positions - self.starts[owners] + self.first_steps[owners]

    def times(self, owners: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return steps.later(
            self.series.step, self.first_times[owners], positions - self.starts[owners], self.days[owners]
        )

    def time_cells(self, owners: np.ndarray, positions: np.ndarray) -> pl.Series:
        """Give the times as a column of the user's, or without those the steps from 1."""
        time, step = self.series.time, self.series.step
        if time is None or step.unit == "rows":
            return pl.Series("step", positions - self.starts[owners] + 1)
        return steps.as_cells(time.name, self.times(owners, positions), step, time.kind == "date", time.zone)

    def keys(self, owners: np.ndarray, positions: np.ndarray) -> list[pl.Series]:
        """Return the id, if there is one, and the time."""
        return [*([] if self.names is None else [self.names.gather(owners)]), self.time_cells(owners, positions)]

    def write(self, positions: np.ndarray, values: np.ndarray) -> None:
        self.values[positions] = values
        vars(self).pop("latest", None)

    def name_of(self, owner: int) -> str:
        return "" if self.names is None else f"{self.names.name} {self.names[int(owner)]}"


def number_series(frame: pl.DataFrame, group: str | None) -> tuple[pl.Series | None, np.ndarray]:
    """Return the ids in the order of their first rows, and each row's series."""
    if group is None:
        return None, np.zeros(frame.height, dtype=np.int64)
    (cells,) = select(frame, [Column(group)])
    spellings = (text := as_text(cells)).unique(maintain_order=True)
    if (keys := tidy(spellings)).has_nulls():
        raise bad_cell(text.fill_null(""), tidy(cells).is_null(), 0, "is no id. Name each row's series, or remove it.")
    numbers = keys.replace_strict(distinct := keys.unique(maintain_order=True), pl.int_range(len(distinct), eager=True))
    owners = text.replace_strict(spellings, numbers).to_numpy().astype(np.int64)
    return cells.gather(pl.Series(owners).arg_unique()).alias(group), owners


def arrange(
    series: Series,
    frame: pl.DataFrame,
    numbered: tuple[pl.Series | None, np.ndarray],
    times: np.ndarray | None,
    values: np.ndarray,
    others: np.ndarray,
    room: int = 0,
) -> Panel:
    """Put the rows in their places, with `room` for further steps. `others` has `series.others`, encoded."""
    names, owners = numbered
    rows = np.arange(len(values)) if times is None else np.flatnonzero(~np.isnan(times))
    owners, count = owners[rows], 1 if names is None else len(names)
    days = np.zeros(count, dtype=np.int64)
    first_times, own_times = np.zeros(count), None if times is None else times[rows]
    if own_times is None or series.step.unit == "rows":
        offsets = _ranks(owners, own_times)
    else:
        first_times = np.full(count, own_times.max(initial=-np.inf))
        np.minimum.at(first_times, owners, own_times)
        if series.step.unit == "months":
            days = steps.usual_days(own_times, owners, count)
        offsets = _offsets(series, frame, rows, steps.steps_between(series.step, first_times[owners], own_times))
    lengths = np.ones(count, dtype=np.int64)
    np.maximum.at(lengths, owners, offsets + 1)
    if times is not None and len(asking := np.flatnonzero(np.isnan(times) & np.isnan(values))):
        own = numbered[1][asking]  # a row with neither a time nor a value stands for the next step
        rows, owners, offsets = (
            np.append(rows, asking),
            np.append(owners, own),
            np.append(offsets, lengths[own] + _ranks(own, None)),
        )
        np.maximum.at(lengths, owners, offsets + 1)
    starts = np.append(0, (lengths + room).cumsum())
    positions = np.full(len(values), -1)
    positions[rows] = places = starts[owners] + offsets
    if lengths.sum() > max(MAX_STEPS_PER_ROW * len(rows), MIN_MAX_STEPS):
        raise _stray_time(series, frame, rows, owners == lengths.argmax(), offsets)
    if (repeats := np.bincount(places)[places] > 1).any():
        cure = "If the file holds several series, train with dataset.group=COLUMN to tell them apart."
        if series.group:
            cure = f"Give each {series.group} one row for each time, in a column of that name."
        elif times is not None and len(np.unique(times[rows[repeats]])) == repeats.sum():
            cure = "For uneven steps, train with dataset.step=row."
        of = "" if names is None else f" of {series.group} {names[int(owners[repeats.argmax()])]}"
        raise _bad_time(series, frame, rows[repeats], f"shares its step with another row{of}. {cure}")

    varying = len(series.known) + len(series.past)
    panel = Panel(
        series,
        names,
        starts,
        first_times,
        days,
        np.full(starts[-1], np.nan),
        np.full((starts[-1], varying), np.nan),
        np.full((count, len(series.constant)), np.nan),
        positions,
    )
    panel.values[places], panel.varying[places] = values[rows], others[rows, :varying]
    for constant, column in zip(panel.constant.T, others[rows, varying:].T, strict=True):
        constant[owners[~np.isnan(column)]] = column[~np.isnan(column)]
    return panel


def _ranks(owners: np.ndarray, times: np.ndarray | None) -> np.ndarray:
    """Number each series' rows by time. Ties keep their order, or reverse it if the whole file runs backwards."""
    ties = np.arange(len(owners))
    if times is not None and (np.diff(times) <= 0).all() and np.diff(times).any():
        ties = -ties
    order = np.lexsort([ties, *([] if times is None else [times]), owners])
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - owners[order].searchsorted(owners[order])
    return ranks


def _offsets(series: Series, frame: pl.DataFrame, rows: np.ndarray, exact: np.ndarray) -> np.ndarray:
    offsets = exact.round()
    if (between := np.abs(exact - offsets) > OFF_STEP).any():
        problem = (
            f"lies between two steps of {steps.describe_step(series.step)}. Correct it, add the rows up to regular "
            "steps, or train with dataset.step=row to count each row as a step."
        )
        raise _bad_time(series, frame, rows[between], problem)
    return offsets.clip(max=2**40).astype(np.int64)


def _stray_time(
    series: Series, frame: pl.DataFrame, rows: np.ndarray, own: np.ndarray, offsets: np.ndarray
) -> UserError:
    farthest = np.abs(offsets[own] - np.median(offsets[own])).argmax()
    problem = f"lies so far from the others that nearly every step of {steps.describe_step(series.step)} is missing."
    return _bad_time(series, frame, rows[own][[farthest]], f"{problem} Correct it, or remove the row.")


def _bad_time(series: Series, frame: pl.DataFrame, rows: np.ndarray, problem: str) -> BadCell:
    assert series.time
    return bad_cell(select(frame, [series.time])[0], pl.Series(np.isin(np.arange(frame.height), rows[:1])), 0, problem)
