"""The range of values that a model was trained on."""

import warnings
from dataclasses import replace

import numpy as np

from mlplab.data.folds import Fold
from mlplab.tables.schema import Schema

MARGIN = 0.25  # of the range of the usual values, which a few placeholders such as -999 do not widen
SAMPLE_ROWS = 2000


def with_bounds(schema: Schema, fold: Fold) -> Schema:
    """Record the range of each number and date over the rows outside the test set, with a margin.

    A range that an earlier run recorded is only widened.
    """
    if schema.image or schema.series:  # pixels have a fixed range, and a forecast is meant to leave it
        return schema
    inputs = fold.train.rows.inputs.numpy()[:, : len(schema.inputs)]
    known = np.ones((len(inputs), 1), dtype=bool)
    known[fold.test.indices] = False
    low, high = (end.reduce(inputs, 0, np.float64, initial=np.nan, where=known) for end in (np.fmin, np.fmax))
    rows = np.flatnonzero(known)
    with warnings.catch_warnings(action="ignore"):  # of columns that are blank in the sample
        usual = np.diff(np.nanquantile(inputs[rows[:: len(rows) // SAMPLE_ROWS + 1]], [0.02, 0.98], axis=0), axis=0)[0]
        margin = MARGIN * np.where(usual > 0, np.fmin(2 * usual, high - low), high - low)
        limits = np.nan_to_num([low - margin, high + margin], nan=np.nan).T.tolist()
    columns = [
        replace(column, bounds=(min([low, *column.bounds]), max([high, *column.bounds])))
        if column.kind in ("number", "date") and low <= high
        else column
        for column, (low, high) in zip(schema.inputs, limits, strict=True)
    ]
    return replace(schema, inputs=tuple(columns))
