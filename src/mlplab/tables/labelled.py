"""A training file as a schema and arrays: which columns are used, as what, and why the others are not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import limits
from mlplab.tables.encoding import UNSEEN, codes, encode_inputs, encode_targets
from mlplab.tables.kinds import Unused, infer_column, unusable_values
from mlplab.tables.names import find_column, find_columns, listed, match_names
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Column, Kind, Schema
from mlplab.tables.targets import infer_targets

SETTINGS = {"number": "numbers", "category": "categories", "boolean": "booleans", "date": "dates"}
MIN_COUNT = 2  # a category needs this many rows to get its own code


@dataclass(frozen=True)
class Choices:
    """The user's column settings. Columns are given by name or position; whatever is not set is inferred."""

    targets: tuple[str, ...] = ()
    task: str | None = None
    drop: tuple[str, ...] = ()
    kinds: Mapping[Kind, tuple[str, ...]] = field(default_factory=dict)
    group: str | None = None


@dataclass(frozen=True)
class LabelledTable:
    schema: Schema
    task: str
    task_reason: str
    unused: tuple[Unused, ...]
    inputs: np.ndarray  # from `encode_inputs`, one row for each row of the file
    targets: np.ndarray  # NaN where a row has no usable target


def label_table(frame: pl.DataFrame, choices: Choices, options: ReadOptions | None = None) -> LabelledTable:
    notation = Notation(options or ReadOptions())
    names = find_targets(choices.targets, frame.columns)
    kinds = _find_kinds(choices.kinds, frame.columns)
    if choices.task is None and (typed := [name for name in names if name in kinds]):
        raise UserError(
            f"{typed[0]!r} is the target, whose kind follows from the task. Set task=regression or multiclass."
        )
    found = infer_targets(frame, names, notation, choices.task)
    targets = encode_targets(Schema((), found.columns), frame, notation)

    unused = _excluded(choices, kinds, frame.columns)
    candidates = []
    for name in frame.columns:
        if name not in names and name not in unused:
            column = infer_column(frame[name], notation.options, kinds.get(name))
            if isinstance(column, Unused):
                unused[name] = column
            else:
                candidates.append(column)
    values = encode_inputs(Schema(tuple(candidates), ()), frame, notation).values
    inputs: list[Column] = []
    for at, column in enumerate(candidates):
        if column.name not in kinds and (verdict := unusable_values(column, values[:, at])):
            unused[column.name] = verdict
        else:
            values[:, len(inputs)] = values[:, at]  # in place, because a copy would double the memory
            inputs.append(notation.remember(column, values[:, at]))
    schema = Schema(
        tuple(inputs), tuple(map(notation.remember, found.columns, targets.T)), file_columns=tuple(frame.columns)
    )
    left_out = tuple(unused[name] for name in frame.columns if name in unused and name not in names)
    return LabelledTable(schema, found.task, found.reason, left_out, values[:, : len(inputs)], targets)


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


def narrow_vocabularies(schema: Schema, inputs: np.ndarray, counted: np.ndarray) -> Schema:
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
        commonest = np.argsort(-counts, kind="stable")[: limits.CATEGORIES]
        kept = np.sort(commonest[counts[commonest] >= min(MIN_COUNT, counts.max(initial=0))])
        narrowed = replace(column, categories=tuple(column.categories[code] for code in kept))
        recoded = np.append(codes(narrowed, pl.Series(column.categories, dtype=pl.String)), [UNSEEN, np.nan])
        inputs[:, at] = np.where(recoded == UNSEEN, len(kept), recoded)[cells]
        aliases = pl.Series(column.aliases, dtype=pl.String)
        columns[at] = replace(narrowed, aliases=tuple(aliases.filter(codes(narrowed, aliases) >= 0)))
    return replace(schema, inputs=tuple(columns))


def _find_kinds(kinds: Mapping[Kind, tuple[str, ...]], columns: list[str]) -> dict[str, Kind]:
    found: dict[str, Kind] = {}
    for kind, wanted in kinds.items():
        for name in find_columns(wanted, columns, f"dataset.{SETTINGS[kind]}"):
            if found.setdefault(name, kind) != kind:
                raise UserError(f"{name!r} is in both dataset.{SETTINGS[found[name]]} and dataset.{SETTINGS[kind]}.")
    return found


def _excluded(choices: Choices, kinds: dict[str, Kind], columns: list[str]) -> dict[str, Unused]:
    unused = []
    if choices.group is not None and (name := find_column(choices.group, columns, "dataset.group")) not in kinds:
        unused.append(Unused(name, "group", "only divides the rows"))
    unused += [
        Unused(name, "dropped", "by dataset.drop") for name in find_columns(choices.drop, columns, "dataset.drop")
    ]
    return {column.name: column for column in unused}
