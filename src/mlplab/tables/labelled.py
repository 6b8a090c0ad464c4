"""A training file as a schema and arrays: which columns are used, as what, and why the others are not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import durations, format_1, ids, limits, terms, zones
from mlplab.tables.categories import code_maps, key
from mlplab.tables.cells import as_text
from mlplab.tables.encoding import UNSEEN, codes, encode_inputs, encode_targets, with_terms
from mlplab.tables.kinds import Unused, infer_column
from mlplab.tables.names import find_column, find_columns, listed, match_names
from mlplab.tables.notation import Notation
from mlplab.tables.numbers import plain_numbers
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Column, Kind, Schema
from mlplab.tables.targets import infer_targets
from mlplab.tables.weights import weight_column, with_weights

SETTINGS = {"number": "numbers", "category": "categories", "boolean": "booleans", "date": "dates", "text": "texts"}
MAX_DISTINCT = 0.8  # of a column's rows, for its values to count as repeating
MIN_COUNT = 2  # a category needs this many rows to get its own code


@dataclass(frozen=True)
class Choices:
    """The user's column settings. Columns are given by name or position; whatever is not set is inferred."""

    targets: tuple[str, ...] = ()
    task: str | None = None
    drop: tuple[str, ...] = ()
    kinds: Mapping[Kind, tuple[str, ...]] = field(default_factory=dict)
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    exposure: str | None = None
    clock: str | None = None  # how to read 12:30
    typed: bool = False  # the rows come with their own types, as from Parquet or a DataFrame
    format_1: bool = False  # infer the columns as that format's runs did


@dataclass(frozen=True)
class LabelledTable:
    schema: Schema
    task: str
    task_reason: str
    unused: tuple[Unused, ...]
    inputs: np.ndarray  # from `encode_inputs`, one row for each row of the file
    targets: np.ndarray  # NaN where a row has no usable target
    weights: np.ndarray | None
    blanked: Mapping[str, tuple[int, list[str]]]  # by input, how many filled cells were read as blank, and examples
    doubtful: tuple[str, ...]  # the columns that predict the target and may or may not be ids
    two_readings: tuple[str, ...]  # the columns whose 12:30 may be hours or minutes
    unknown: Mapping[str, int] = field(default_factory=dict)  # by input, the cells that an earlier run did not know


def label_table(frame: pl.DataFrame, choices: Choices, options: ReadOptions | None = None) -> LabelledTable:
    notation = Notation(options or ReadOptions())
    names = find_targets(choices.targets, frame.columns)
    kinds = _find_kinds(choices.kinds, frame.columns)
    if choices.task is None and (typed := [name for name in names if name in kinds]):
        raise UserError(
            f"{typed[0]!r} is the target, whose kind follows from the task. Set task=regression or multiclass."
        )
    has_types = choices.typed and any(dtype != pl.String for dtype in frame.dtypes)  # all text says nothing
    task = "regression" if choices.exposure and not choices.task else choices.task
    found = infer_targets(frame, names, notation, task, has_types, choices.format_1)
    found = replace(found, columns=tuple(_on_clock(column, choices) for column in found.columns))
    targets = encode_targets(Schema((), found.columns), frame, notation)
    outputs = with_weight_columns(tuple(map(notation.remember, found.columns, targets.T)), frame, choices)
    targets, weights = with_weights(outputs, frame, targets, notation)

    unused = _excluded(choices, kinds, frame.columns)
    candidates = []
    for name in frame.columns:
        if name not in names and name not in unused:
            column = _infer(frame[name], notation.options, kinds.get(name), has_types, choices)
            if isinstance(column, Unused):
                unused[name] = column
            else:
                candidates.append(_on_clock(column, choices))
    values = encode_inputs(Schema(tuple(candidates), ()), frame, notation).values
    indexes = set() if choices.format_1 else ids.index_names(frame.columns)
    inputs, blanked, suspects = list[Column](), {}, {}
    for at, column in enumerate(candidates):
        name, own = column.name, values[:, at]
        filled = own[~np.isnan(own)]
        if (
            name not in kinds
            and column.kind != "text"
            and (verdict := _unusable(column, filled, frame, name in indexes, choices))
        ):
            unused[name] = verdict
            continue
        if name not in kinds and name != choices.time and _is_plain(column) and ids.may_be_id(name, filled):
            suspects[name] = own.copy()
        if len(filled) < frame[name].count() and len(words := _blanked(frame[name], own)):
            blanked[name] = (len(words), words.unique(maintain_order=True).head(4).to_list())
        inputs.append(notation.remember(column, own))
        values[:, len(inputs) - 1] = own  # in place, because a copy would double the memory
    for name, verdict in unused.items():
        if verdict.kind == "id" and name not in indexes and (read := plain_numbers(frame[name])) is not None:
            suspects[name] = read.to_numpy()
    doubtful = tuple(name for name, own in suspects.items() if ids.predicts(own, targets, found.task != "regression"))
    texts = [column.name for column in inputs if column.kind in ("text", "sparse")]
    slots = {name: terms.count_slots(frame[name], len(texts)) for name in texts}
    inputs = [replace(column, slots=slots.get(column.name, ())) for column in inputs]
    schema = replace(outputs, inputs=tuple(inputs), file_columns=tuple(frame.columns))
    left_out = tuple(unused[name] for name in frame.columns if name in unused and name not in names)
    clocks = [column.name for column in (*schema.targets, *inputs) if column.clock == durations.HOURS]
    two_readings = tuple(name for name in clocks if not choices.clock and durations.has_two_readings(frame[name]))
    raw = with_terms(schema, frame, values[:, : len(inputs)])
    return LabelledTable(
        schema, found.task, found.reason, left_out, raw, targets, weights, blanked, doubtful, two_readings
    )


def with_weight_columns(targets: tuple[Column, ...], frame: pl.DataFrame, choices: Choices) -> Schema:
    named = {"dataset.weight": choices.weight, "dataset.exposure": choices.exposure}
    for setting, name in named.items():
        if any(name == target.name for target in targets):
            raise UserError(f"{setting}={name} is the target. Name another column.")
    if choices.exposure and targets[0].categories:
        raise UserError("dataset.exposure turns amounts into rates, and this target holds classes. Use dataset.weight.")
    weight, exposure = (weight_column(frame[name]) if name else None for name in named.values())
    return Schema((), targets, weight=weight, exposure=exposure)


def _on_clock(column: Column, choices: Choices) -> Column:
    if choices.clock not in (None, durations.HOURS, durations.MINUTES):
        raise UserError(f"dataset.clock={choices.clock} is not allowed. Use {durations.HOURS} or {durations.MINUTES}.")
    return replace(column, clock=choices.clock or column.clock) if column.clock else column


def _infer(cells: pl.Series, options: ReadOptions, kind: Kind | None, typed: bool, choices: Choices) -> Column | Unused:
    if (cells.dtype.is_nested() and kind != "sparse") or cells.dtype in (pl.Binary, pl.Object):
        return Unused(cells.name, "other", "holds lists, records or bytes")
    if choices.format_1:
        return format_1.infer_column(cells, options, kind)
    column = infer_column(cells, options, kind, typed)
    if isinstance(column, Column) and column.kind == "date":
        return replace(column, zone=zones.infer_zone(cells, options))
    return column


def _is_plain(column: Column) -> bool:
    return column.kind == "number" and not column.unit and not column.clock


def _unusable(column: Column, filled: np.ndarray, frame: pl.DataFrame, index: bool, choices: Choices) -> Unused | None:
    """Detect a column that is empty, constant, a saved index or an id, from its encoded values."""
    name, reason = column.name, None
    if not len(filled):
        return Unused(name, "empty", "has no values")
    if len(filled) == frame.height and filled.min() == filled.max():
        return Unused(name, "constant", "is the same in every row")
    if index and _is_plain(column) and not (filled % 1).any():
        return Unused(name, "index", "was saved with the table")
    if choices.format_1 and column.kind == "number":
        reason = format_1.id_reason(name, filled, frame.height)
    elif _is_plain(column) and name != choices.time:
        is_coordinate = name == "X" and "Y" in frame.columns  # and not R's name for an index
        reason = ids.id_reason(name, filled, is_first=frame.get_column_index(name) < 2 and not is_coordinate)
    return Unused(name, "id", reason) if reason else None


def _blanked(cells: pl.Series, values: np.ndarray) -> pl.Series:
    """Return the cells that hold something and were encoded as blank."""
    text = as_text(cells.filter(pl.Series(np.isnan(values)))).str.strip_chars()
    return text.filter(text != "")


def find_targets(wanted: tuple[str, ...], columns: list[str]) -> list[str]:
    if len(columns) == 1 and columns[0].count(" ") > 1 and not match_names(wanted, columns):
        raise UserError(
            f"The file has one column, {columns[0][:60]!r}. If spaces divide it, set dataset.separator=space."
        )
    if not wanted:
        raise UserError(
            f"Name the column to predict with dataset.target=COLUMN (-1 is the last). "
            f"The columns are: {listed(columns, 200)}."
        )
    return find_columns(wanted, columns, "dataset.target")


def narrow_vocabularies(
    schema: Schema, inputs: np.ndarray, counted: np.ndarray, most: int = limits.VOCABULARY
) -> Schema:
    """Keep only the categories that recur in the `counted` rows, and recode `inputs` in place to match.

    The rare ones then share the code of unknown categories, so that the network learns it.
    """
    columns = list(schema.inputs)
    for at, column in enumerate(columns):
        if column.kind != "category":
            continue
        size = len(column.categories)
        cells = np.nan_to_num(inputs[:, at], nan=size + 1).astype(np.int64)
        counts = np.bincount(cells[counted], minlength=size)[:size]
        commonest = np.argsort(-counts, kind="stable")[:most]
        kept = np.sort(commonest[counts[commonest] >= min(MIN_COUNT, counts.max(initial=0))])
        if column.as_written:  # a rare 2.1 stays, or it would be matched to 2.10
            by_key = code_maps(column.categories)[1]
            twins = [code for code in commonest if counts[code] and key(column.categories[code]) not in by_key]
            kept = np.union1d(kept, np.array(twins, dtype=int))
        narrowed = replace(column, categories=tuple(column.categories[code] for code in kept))
        recoded = np.append(codes(narrowed, pl.Series(column.categories, dtype=pl.String)), [UNSEEN, np.nan])
        inputs[:, at] = np.where(recoded == UNSEEN, len(kept), recoded)[cells]
        aliases = pl.Series(column.aliases, dtype=pl.String)
        columns[at] = replace(narrowed, aliases=tuple(aliases.filter(codes(narrowed, aliases) >= 0)))
    return replace(schema, inputs=tuple(columns))


def mark_repeating(schema: Schema, inputs: np.ndarray, counted: np.ndarray) -> Schema:
    """Mark the categories, and the numbers whose values recur in the `counted` rows. A date will not come again."""

    def repeats(at: int, column: Column) -> bool:
        if column.kind == "number":
            return pl.Series(inputs[counted, at]).n_unique() <= MAX_DISTINCT * len(counted)
        return column.kind in ("category", "boolean")

    columns = (replace(column, repeats=repeats(at, column)) for at, column in enumerate(schema.inputs))
    return replace(schema, inputs=tuple(columns))


def _find_kinds(kinds: Mapping[Kind, tuple[str, ...]], columns: list[str]) -> dict[str, Kind]:
    found: dict[str, Kind] = {}
    for kind, wanted in kinds.items():
        for name in find_columns(wanted, columns, f"dataset.{SETTINGS.get(kind)}"):
            if found.setdefault(name, kind) != kind:
                raise UserError(f"{name!r} is in both dataset.{SETTINGS[found[name]]} and dataset.{SETTINGS[kind]}.")
    return found


def _excluded(choices: Choices, kinds: dict[str, Kind], columns: list[str]) -> dict[str, Unused]:
    unused = []
    if choices.group is not None and (name := find_column(choices.group, columns, "dataset.group")) not in kinds:
        unused.append(Unused(name, "group", "only divides the rows"))
    if choices.weight and choices.weight not in kinds:
        unused.append(Unused(choices.weight, "weight", "weighs the loss and the scores"))
    if choices.exposure and choices.exposure not in kinds:
        unused.append(Unused(choices.exposure, "exposure", "predictions are rates for each unit of it"))
    unused += [
        Unused(name, "dropped", "by dataset.drop") for name in find_columns(choices.drop, columns, "dataset.drop")
    ]
    return {column.name: column for column in unused}
