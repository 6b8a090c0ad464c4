"""`predictions.csv`: each row's prediction by a model that did not train on it."""

from pathlib import Path

import numpy as np
import polars as pl
from torch import Tensor

from mlplab.data.folds import Subset
from mlplab.inference.outputs import Outputs, typed
from mlplab.inference.writing import write_file
from mlplab.runs.folder import RunFolder
from mlplab.runs.saved_model import load_schema
from mlplab.training.evaluation import BestModel

MAX_PROBABILITIES = 2 * 10**7  # more would make a file of gigabytes


def write_predictions(best: BestModel, path: Path) -> None:
    outputs, test = Outputs(best.model), best.folds[0].test
    parts = [
        _table(outputs, fold.val, member.head(own), "val", number if len(best.folds) > 1 else None)
        for number, (fold, member, own) in enumerate(zip(best.folds, best.members, best.val_outputs, strict=True))
    ]
    table = pl.concat([pl.concat(parts).sort("row"), _table(outputs, test, best.test_values, "test", None).sort("row")])
    if table.height * len(outputs.probability_columns) > MAX_PROBABILITIES:
        table = table.drop(outputs.probability_columns)
    write_file([table], path)


def _table(outputs: Outputs, rows: Subset, values: Tensor, split: str, fold: int | None) -> pl.DataFrame:
    indices, weights, truth = rows.indices.numpy(), rows.weights(), rows.raw_targets().numpy()
    columns = [
        pl.Series("row", indices if rows.rows.numbers is None else rows.rows.numbers[indices], pl.Int64),
        pl.repeat(split, len(rows), eager=True).alias("split"),
        pl.repeat(fold, len(rows), dtype=pl.Int64, eager=True).alias("fold"),
        *([] if weights is None else [pl.Series("weight", weights.numpy())]),
    ]
    for name, target, own in zip(outputs.for_each_target("true"), outputs.schema.targets, truth.T, strict=True):
        columns.append(
            pl.Series(name, target.categories).gather(own.astype(int)) if target.categories else pl.Series(name, own)
        )
    answers = outputs.narrowed(outputs.table(np.empty((len(rows), 0)), values.detach().numpy()))
    return pl.DataFrame([*columns, *answers.get_columns()])


def read_predictions(folder: RunFolder) -> pl.DataFrame:
    """Read them back, with labels as `predict` gives them."""
    targets = [target for target in load_schema(folder.model).targets if target.categories]
    names = {
        f"{word}_{own.name}" if len(targets) > 1 else word: own.categories
        for own in targets
        for word in ("true", "prediction")
    }
    table = pl.read_csv(
        folder.predictions_file, infer_schema_length=None, schema_overrides=dict.fromkeys(names, pl.String)
    )
    unescaped = {
        name: {f"'{label}": label for label in labels if f"'{label}" not in labels} for name, labels in names.items()
    }
    return table.with_columns(typed(table[name].replace(unescaped[name]), labels) for name, labels in names.items())
