"""Row weights and exposures, read from their columns."""

from dataclasses import replace

import numpy as np
import polars as pl

from mlplab.tables.cells import as_text, bad_cell
from mlplab.tables.encoding import encode_columns, encode_targets, select
from mlplab.tables.kinds import as_amount
from mlplab.tables.notation import Notation
from mlplab.tables.schema import Column, Schema


def weight_column(cells: pl.Series) -> Column:
    """Describe a column of weights. A word in it is refused when it is read, and not taken for a blank."""
    return replace(as_amount(cells) or Column(cells.name), blanks=())


def weighted_targets(schema: Schema, frame: pl.DataFrame, notation: Notation) -> tuple[np.ndarray, np.ndarray | None]:
    """Encode the targets and each row's weight. Call it before `encode_inputs` advances the `notation`."""
    return with_weights(schema, frame, encode_targets(schema, frame, notation), notation)


def with_weights(
    schema: Schema, frame: pl.DataFrame, targets: np.ndarray, notation: Notation
) -> tuple[np.ndarray, np.ndarray | None]:
    """Read the weights of the rows that have these targets. With an exposure, the targets become rates."""
    if not schema.is_weighted:
        return targets, None
    labelled, weights = ~np.isnan(targets).any(1), np.ones(len(targets))
    if schema.weight:
        weights = _amounts(schema.weight, "weight", frame, labelled, notation)
    if schema.exposure:
        exposure = _amounts(schema.exposure, "exposure", frame, labelled, notation)
        if (impossible := labelled & (exposure == 0) & (targets != 0).any(1)).any():
            problem = f"is no exposure, and yet {schema.targets[0].name} is not 0. Correct it, or remove the row."
            raise bad_cell(select(frame, [schema.exposure])[0], pl.Series(impossible), notation.rows_before, problem)
        targets, weights = targets / np.where(exposure > 0, exposure, 1)[:, None], weights * exposure
    return targets, weights


def _amounts(column: Column, role: str, frame: pl.DataFrame, needed: np.ndarray, notation: Notation) -> np.ndarray:
    values = encode_columns([column], frame, notation)[:, 0]
    if (bad := needed & ~(values >= 0)).any():
        fault = "negative" if values[bad.argmax()] < 0 else "missing or infinite"
        problem = f"is a {fault} {role}. Give a number from 0, where 0 leaves the row out."
        raise bad_cell(as_text(select(frame, [column])[0]).fill_null(""), pl.Series(bad), notation.rows_before, problem)
    return np.where(needed, values, 0)
