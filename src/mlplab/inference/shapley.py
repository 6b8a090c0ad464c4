"""Shapley values, by sampling orders of the columns (Štrumbelj and Kononenko 2014), each also in reverse.

A pair of opposite orders is exact where columns interact only in twos (Mitchell et al. 2022). SHAP's permutation
explainer does the same one row at a time; here each call of the model takes many rows.
"""

from collections.abc import Callable

import numpy as np

from mlplab.tables.schema import Schema

MIN_BACKGROUND, MAX_BACKGROUND, PATH_STEPS = 8, 32, 160
CELLS_AT_ONCE = 2**22

Function = Callable[[np.ndarray, np.ndarray], np.ndarray]  # mixed rows, and which row each explains -> (rows, outputs)


def background_size(columns: int) -> int:
    return min(max(PATH_STEPS // columns, MIN_BACKGROUND), MAX_BACKGROUND)


def passes_per_row(columns: int) -> int:
    return 2 * columns * background_size(columns)


def shapley_values(
    function: Function, schema: Schema, raw: np.ndarray, background: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (rows, outputs) baselines and (rows, columns, outputs) effects, which add up to the rows' own outputs."""
    columns, random = len(schema.inputs), np.random.default_rng(0)
    column_of = np.empty(schema.width, dtype=int)
    for at in range(columns):
        column_of[schema.slots_of(at)] = at
    orders = [random.permutation(columns) for _ in background]  # the same for every row, whatever its neighbours
    size = max(CELLS_AT_ONCE // (2 * columns * schema.width), 1)
    parts = [
        _explain(function, raw, np.arange(start, min(start + size, len(raw))), background, orders, column_of)
        for start in range(0, len(raw), size)
    ]
    return np.concatenate([own for own, _ in parts]), np.concatenate([own for _, own in parts])


def _explain(
    function: Function,
    raw: np.ndarray,
    rows: np.ndarray,
    background: np.ndarray,
    orders: list[np.ndarray],
    column_of: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    own, columns = raw[rows], len(orders[0])
    ends = function(own, rows)
    baselines, effects = np.zeros_like(ends), np.zeros((len(rows), columns, ends.shape[1]))
    for other, order in zip(background, orders, strict=True):
        starts = function(np.tile(other, (len(rows), 1)), rows)
        baselines += starts
        differs = np.zeros((len(rows), columns), dtype=bool)
        np.logical_or.at(differs.T, column_of, ~((own == other) | (np.isnan(own) & np.isnan(other))).T)
        for way in (order, order[::-1]):
            # Step by step, a column takes the row's own value. Only steps that change something need the model.
            changes, turn = differs[:, way], np.argsort(way)[column_of]
            done = changes.cumsum(1)
            row, step = np.nonzero(changes & (done < done[:, -1:]))
            path = np.repeat(ends[:, None], columns + 1, 1)  # by the number of changes that are done
            path[:, 0] = starts
            path[row, done[row, step]] = function(np.where(turn <= step[:, None], own[row], other), rows[row])
            effects[:, way] += np.diff(np.take_along_axis(path, np.c_[0 * done[:, 0], done][..., None], 1), axis=1)
    return baselines / len(background), effects / (2 * len(background))
