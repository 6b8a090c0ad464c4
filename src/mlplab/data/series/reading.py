"""From a long table to a panel: which column orders the rows, the step, and what the other columns are."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mlplab.data.table.files import named_column, read_times
from mlplab.errors import UserError
from mlplab.tables import zones
from mlplab.tables.dates import has_newer_form
from mlplab.tables.description import Line, left_out
from mlplab.tables.encoding import encode_columns, encode_targets
from mlplab.tables.kinds import Unused, are_compact_dates, as_date, as_number
from mlplab.tables.labelled import Choices, find_targets, label_table, narrow_vocabularies
from mlplab.tables.names import find_columns, listed
from mlplab.tables.notation import Notation
from mlplab.tables.numbers import plain_numbers
from mlplab.tables.options import ReadOptions
from mlplab.tables.panel import Panel, arrange, number_series
from mlplab.tables.schema import Column, Schema, Series, Step
from mlplab.tables.steps import infer_step

USUAL_BLANKS = 0.1  # in a column with more, a blank has a meaning
MAX_CATEGORIES, MAX_OTHERS = 30, 50
SAMPLE_ROWS = 200_000  # from which the step is inferred


@dataclass(frozen=True)
class SeriesChoices:
    targets: tuple[str, ...]
    time: str | None
    group: str | None
    known: tuple[str, ...]
    drop: tuple[str, ...]
    categories: tuple[str, ...]
    by_row: bool  # each row is a step, whatever its time
    uses_others: bool


def read_panel(frame: pl.DataFrame, choices: SeriesChoices, options: ReadOptions) -> tuple[Column, Panel, list[Line]]:
    target, values = read_target(frame, choices.targets, options)
    group = named_column(choices.group, frame, "dataset.group")
    time = named_column(choices.time, frame, "dataset.time")
    dropped = find_columns(_named(choices.drop, frame), frame.columns, "dataset.drop")
    time = time or only_date(frame.drop({target.name, *filter(None, [group]), *dropped}), options)
    if target.name in (group, time) or (group and group == time):
        raise UserError("dataset.target, dataset.group and dataset.time must be three different columns.")
    names, owners = number_series(frame, group)
    series, times = Series(group=group), None
    if time is not None:
        series, times = _with_times(series, frame[time], owners, choices.by_row, options)
    others, lines = np.empty((frame.height, 0)), list[Line]()
    if choices.uses_others:
        series, others, lines = _with_others(series, frame, target.name, owners, ~np.isnan(values), choices, options)
    untimed = 0 if times is None else int((np.isnan(times) & ~np.isnan(values)).sum())
    lines += [("left out", f"rows with no time: {untimed:,}")] if untimed else []
    return target, arrange(series, frame, (names, owners), times, values, others), lines


def read_target(frame: pl.DataFrame, wanted: tuple[str, ...], options: ReadOptions) -> tuple[Column, np.ndarray]:
    name, *others = find_targets(wanted, frame.columns)
    if others or (column := as_number(frame[name])) is None:
        raise UserError("dataset=series forecasts one column of numbers. Name one, or use dataset=table.")
    notation = Notation(options)
    values = encode_targets(Schema((), (column,)), frame, notation)[:, 0]
    return notation.remember(column, values), values


def only_date(frame: pl.DataFrame, options: ReadOptions, format_1: bool = False) -> str | None:
    """Find the only date column. It orders the rows by default, since a file may list its newest row first."""
    flat = [cells for cells in frame.head(1000) if not cells.dtype.is_nested()]
    others = [cells for cells in flat if plain_numbers(cells) is None or (not format_1 and are_compact_dates(cells))]
    dates = [cells.name for cells in others if as_date(cells, options)]
    days = [name for name in dates if not has_newer_form(frame[name])]
    dates = days if days or format_1 else dates  # a day before its quarter
    if len(dates) > 1:
        raise UserError(f"Name the column that orders the rows with dataset.time: one of {listed(dates)}.")
    return dates[0] if dates else None


def _with_times(
    series: Series, cells: pl.Series, owners: np.ndarray, by_row: bool, options: ReadOptions
) -> tuple[Series, np.ndarray]:
    time, times = read_times(cells, options)
    if np.isnan(times).all():
        raise UserError(f"dataset.time={cells.name} is blank in every row. Choose another column.")
    step = Step() if by_row else _step_of(times, owners, time)
    if time.kind == "date" and zones.offsets(cells.head(1000)) is not None:
        # Days follow the local clock. Hours stay in UTC, which has no gap in spring and no repeat in autumn.
        is_local = step.unit != "days" or step.size > 0.9
        time = replace(time, zone=zones.infer_zone(cells, options) if is_local else "UTC")
        times = encode_columns([time], cells.to_frame(), Notation(options))[:, 0]
        step = Step() if by_row else _step_of(times, owners, time)
    return replace(series, time=time, step=step), times


def _step_of(times: np.ndarray, owners: np.ndarray, time: Column) -> Step:
    enough = np.bincount(owners).cumsum().searchsorted(SAMPLE_ROWS)
    rows = np.flatnonzero((owners <= enough) & ~np.isnan(times))
    rows = rows[np.lexsort([times[rows], owners[rows]])]
    gaps = np.diff(times[rows])[np.diff(owners[rows]) == 0]
    return infer_step(times[~np.isnan(times)], gaps[gaps > 0], time.kind == "date")


def _with_others(
    series: Series,
    frame: pl.DataFrame,
    target: str,
    owners: np.ndarray,
    has_value: np.ndarray,
    choices: SeriesChoices,
    options: ReadOptions,
) -> tuple[Series, np.ndarray, list[Line]]:
    """Sort the other columns into known, past and constant ones, and encode them in that order."""
    known = find_columns(_named(choices.known, frame), frame.columns, "dataset.known")
    dropped = find_columns(_named(choices.drop, frame), frame.columns, "dataset.drop")
    taken = {target, series.group, series.time.name if series.time else None, *dropped}
    if clash := taken.intersection(known):
        raise UserError(
            f"dataset.known cannot name {clash.pop()}, which is the target, the group, the time or dropped."
        )
    categories = find_columns(_named(choices.categories, frame), frame.columns, "dataset.categories")
    rest = [name for name in frame.columns if name not in taken]
    if not rest:
        return series, np.empty((frame.height, 0)), []
    categories += [
        name for name in rest if frame[name].has_nulls() and frame[name].n_unique() == 2
    ]  # a mark or a blank
    kinds = Choices((target,), "regression", kinds={"category": tuple(name for name in categories if name in rest)})
    table = label_table(frame.select(target, *rest), kinds, options)
    schema = narrow_vocabularies(table.schema, table.inputs, np.arange(frame.height), MAX_CATEGORIES)

    roles: dict[str, list[int]] = {"known": [], "past": [], "constant": []}
    unused = list(table.unused)
    for at, column in enumerate(schema.inputs):
        if column.kind in ("date", "text"):
            unused.append(Unused(column.name, column.kind, "a forecast takes numbers and categories"))
        elif column.name in known:
            roles["known"].append(at)
        else:
            roles["constant" if _is_constant(table.inputs[has_value, at], owners[has_value]) else "past"].append(at)
    if unusable := left_out(own for own in unused if own.name in known and own.kind != "constant"):
        raise UserError(f"dataset.known cannot use {unusable[0]}. Leave it out.")
    if len(order := [at for own in roles.values() for at in own]) > MAX_OTHERS:
        raise UserError(f"A forecast takes {MAX_OTHERS} other columns, not {len(order):,}. Use dataset.drop.")
    columns = {role: tuple(schema.inputs[at] for at in own) for role, own in roles.items()}
    lines = [(role, listed((column.name for column in own), 12)) for role, own in columns.items() if own]
    optional = tuple(
        schema.inputs[at].name for at in roles["known"] if np.isnan(table.inputs[has_value, at]).mean() > USUAL_BLANKS
    )
    series = replace(
        series, optional=optional, known=columns["known"], past=columns["past"], constant=columns["constant"]
    )
    return series, table.inputs[:, order], lines + [("left out", text) for text in left_out(unused)]


def _named(names: tuple[str, ...], frame: pl.DataFrame) -> list[str]:
    return [name for name in names if name != "null" or name in frame.columns]


def _is_constant(values: np.ndarray, owners: np.ndarray) -> bool:
    """Check for one value in each series. Among many blanks it would be an event, whose time matters."""
    filled, some = ~np.isnan(values), np.full(owners.max(initial=0) + 1, np.nan)
    some[owners[filled]] = values[filled]
    blanks = (~filled & ~np.isnan(some[owners])).sum()
    return bool(owners.any() and (some[owners] == values)[filled].all() and blanks <= USUAL_BLANKS * filled.sum())
