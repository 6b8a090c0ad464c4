"""A training file that is read with an earlier model's columns and categories, for `init_from`."""

from dataclasses import replace

import polars as pl

from mlplab.errors import UserError
from mlplab.tables.cells import tidy
from mlplab.tables.encoding import UNSEEN, codes, encode_inputs, select
from mlplab.tables.kinds import Unused
from mlplab.tables.labelled import Choices, LabelledTable, find_targets, with_weight_columns
from mlplab.tables.names import find_columns, listed, match_names
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Schema
from mlplab.tables.weights import weighted_targets

AFRESH = "or train without init_from"


def label_like(earlier: Schema, frame: pl.DataFrame, choices: Choices, options: ReadOptions) -> LabelledTable:
    if earlier.series or not earlier.file_columns:
        raise UserError(f"init_from names a model that was not trained on a table. Use its dataset, {AFRESH}.")
    targets, inputs = ([column.name for column in own] for own in (earlier.targets, earlier.inputs))
    used = match_names([*targets, *inputs], frame.columns)
    if missing := [name for name in (*targets, *inputs) if name not in used]:
        raise UserError(f"The model of init_from needs the columns {listed(missing)}. Add them, {AFRESH}.")
    if choices.targets and find_targets(choices.targets, frame.columns) != [used[name] for name in targets]:
        raise UserError(f"The model of init_from predicts {listed(targets)}. Keep that target, {AFRESH}.")
    if dropped := set(find_columns(choices.drop, frame.columns, "dataset.drop")).intersection(used.values()):
        raise UserError(f"The model of init_from needs {listed(sorted(dropped))}. Do not drop it, {AFRESH}.")
    if bool(choices.exposure) != bool(earlier.exposure):
        raise UserError(f"dataset.exposure changes what the model of init_from predicts. Keep it as it was, {AFRESH}.")
    _refuse_new_classes(earlier, frame)

    weighing = with_weight_columns(earlier.targets, frame, choices)
    schema = replace(earlier, weight=weighing.weight, exposure=weighing.exposure, file_columns=tuple(frame.columns))
    notation = Notation(options)
    truth, weights = weighted_targets(schema, frame, notation)
    encoded = encode_inputs(schema, frame, notation)
    taken = {*used.values(), choices.weight, choices.exposure}
    unused = [
        Unused(name, "earlier", "is no input of the model of init_from") for name in frame.columns if name not in taken
    ]
    task, reason = _task(schema), "as in the run that this one starts from"
    return LabelledTable(
        schema, task, reason, tuple(unused), encoded.values, truth, weights, {}, (), (), encoded.unknown
    )


def _refuse_new_classes(earlier: Schema, frame: pl.DataFrame) -> None:
    for target, cells in zip(earlier.targets, select(frame, earlier.targets), strict=True):
        if target.categories and len(new := tidy(cells.filter(codes(target, cells) == UNSEEN)).unique().sort()):
            raise UserError(
                f"The model of init_from has no output for {listed(map(repr, new))} in {target.name}. "
                f"Remove those rows, {AFRESH}."
            )


def _task(schema: Schema) -> str:
    if not schema.classes:
        return "regression"
    return "multilabel" if len(schema.targets) > 1 else "binary" if len(schema.classes) == 2 else "multiclass"
