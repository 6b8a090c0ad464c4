"""A training file as a schema and arrays: which columns are used, as what, and why the others are not."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import polars as pl

from mlplab.errors import UserError, suggest
from mlplab.tables import limits
from mlplab.tables.encoding import encode_inputs, encode_targets
from mlplab.tables.kinds import Unused, infer_column, unusable_values
from mlplab.tables.names import find_column, listed
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Column, Kind, Schema
from mlplab.tables.targets import infer_targets

KINDS = (*get_args(Kind), "id", "text")
RARE = 2  # a category needs this many training rows to get a slot of its own


@dataclass(frozen=True)
class Choices:
    """What the user said. Columns are given by name or position; whatever is not said is inferred."""

    targets: tuple[str, ...] = ()
    task: str | None = None
    drop: tuple[str, ...] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    positive: str | None = None


@dataclass(frozen=True)
class LabelledTable:
    schema: Schema
    task: str
    task_reason: str
    unused: tuple[Unused, ...]
    inputs: np.ndarray  # one row for each of the file's, as `encode_inputs` gives them
    targets: np.ndarray  # NaN where a row has no usable target


def label_table(frame: pl.DataFrame, choices: Choices, options: ReadOptions | None = None) -> LabelledTable:
    notation = Notation(options or ReadOptions())
    names = find_targets(choices.targets, frame.columns)
    kinds = _find_kinds(choices.kinds, frame.columns)
    task = choices.task or _task_of_kinds([kinds.get(name) for name in names], frame[names[0]])
    found = infer_targets(frame, names, notation, task, choices.positive)
    targets = encode_targets(Schema((), found.columns), frame, notation)

    unused = _set_aside(choices, kinds, frame.columns)
    candidates = []
    for name in frame.columns:
        if name not in names and name not in unused:
            column = infer_column(frame[name], notation.options, kinds.get(name))  # type: ignore[arg-type]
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
            inputs.append(notation.remember(column))
    schema = Schema(tuple(inputs), tuple(map(notation.remember, found.columns)), file_columns=tuple(frame.columns))
    left_out = tuple(unused[name] for name in frame.columns if name in unused and name not in names)
    return LabelledTable(schema, found.task, found.reason, left_out, values[:, : len(inputs)], targets)


def find_targets(wanted: tuple[str, ...], columns: list[str]) -> list[str]:
    if not wanted:
        raise UserError(
            f"Name the column to predict with dataset.target=COLUMN (-1 is the last). "
            f"The columns are: {listed(columns, 200)}."
        )
    return list(dict.fromkeys(find_column(name, columns, "dataset.target") for name in wanted))


def narrow_vocabularies(schema: Schema, inputs: np.ndarray, fitted: np.ndarray) -> Schema:
    """Keep only the categories that recur in the `fitted` rows, and recode `inputs` in place to match.

    The rare ones then train the slot that unknown categories get, and no test row shapes a vocabulary.
    """
    columns = list(schema.inputs)
    for at, column in enumerate(columns):
        if column.kind != "category":
            continue
        size = len(column.categories)
        codes = np.nan_to_num(inputs[:, at], nan=size + 1).astype(np.int64)
        counts = np.bincount(codes[fitted], minlength=size)[:size]
        commonest = np.argsort(-counts, kind="stable")[: limits.CATEGORIES]
        kept = np.sort(commonest[counts[commonest] >= min(RARE, counts.max(initial=0))])
        recoded = np.array([len(kept)] * (size + 1) + [np.nan])
        recoded[kept] = np.arange(len(kept))
        inputs[:, at] = recoded[codes]
        columns[at] = replace(column, categories=tuple(column.categories[code] for code in kept))
    return replace(schema, inputs=tuple(columns))


def _find_kinds(kinds: Mapping[str, str], columns: list[str]) -> dict[str, str]:
    for kind in kinds.values():
        if kind not in KINDS:
            raise UserError(f"dataset.kinds: {kind} is not a kind of column. {suggest(str(kind), KINDS)}")
    return {find_column(name, columns, "dataset.kinds"): kind for name, kind in kinds.items()}


def _task_of_kinds(kinds: list[str | None], first: pl.Series) -> str | None:
    if "number" in kinds:
        return "regression"
    return "multiclass" if kinds == ["category"] and first.drop_nulls().n_unique() > 2 else None


def _set_aside(choices: Choices, kinds: dict[str, str], columns: list[str]) -> dict[str, Unused]:
    unused = [Unused(name, kind, "by dataset.kinds") for name, kind in kinds.items() if kind in ("id", "text")]
    if choices.group is not None and (name := find_column(choices.group, columns, "dataset.group")) not in kinds:
        unused.append(Unused(name, "group", "keeps its rows together in the split"))
    unused += [Unused(find_column(name, columns, "dataset.drop"), "", "by dataset.drop") for name in choices.drop]
    return {column.name: column for column in unused}
