"""The choice of the columns, and of the crosses of columns, that are worth a target encoding."""

import heapq
from collections.abc import Sequence
from itertools import combinations

import numpy as np

MAX_CROSSED = 32  # the columns whose pairs are tried
MAX_ORDER = 8  # columns in one cross
MAX_CELL_SHARE = 0.9  # of the rows: past this, a cross names rows and not groups of them
MIN_SCORE = 0.5  # in standard errors. It is low because a useless encoding costs little, and its count may still help
SHRINKAGE = 2.0  # in rows

Cross = tuple[int, ...]


def dense(values: np.ndarray) -> np.ndarray:
    """Number the distinct values from 0."""
    return np.unique(values, return_inverse=True)[1]


def choose_crosses(
    codes: np.ndarray, targets: np.ndarray, residuals: np.ndarray, count: int, given: Sequence[int] = ()
) -> list[Cross]:
    """Choose greedily the crosses in whose cells the `residuals` of a simpler model are most alike.

    `codes` is (columns, rows). A chosen cross is tried with each further column, as CatBoost grows its own.
    """
    singles = [at for at, own in enumerate(codes) if own.any()]
    crossed = singles
    if len(singles) > MAX_CROSSED:
        crossed = sorted(sorted(singles, key=lambda at: -_agreement(codes[at], targets)[0])[:MAX_CROSSED])
    queue: list[tuple[float, Cross]] = []
    tried: set[Cross] = set()
    chosen: list[Cross] = [(at,) for at in given[:count]]

    def offer(cross: Cross, parent: np.ndarray, added: int) -> None:
        if cross not in tried:
            tried.add(cross)
            heapq.heappush(queue, (-_agreement(_joined(parent, codes[added]), residuals)[0], cross))

    tried.update(chosen)
    for at in singles:
        offer((at,), np.zeros_like(codes[at]), at)
    for first, second in combinations(crossed, 2):
        offer((first, second), codes[first], second)
    while queue and len(chosen) < count and -queue[0][0] > MIN_SCORE:
        cross = heapq.heappop(queue)[1]
        cells = np.zeros_like(codes[0])
        for at in cross:
            cells = _joined(cells, codes[at])
        cells = dense(cells)
        score, explained = _agreement(cells, residuals)  # lower by now, if a chosen cross says the same
        if score <= MIN_SCORE or cells.max() >= MAX_CELL_SHARE * len(cells):
            continue
        if queue and score < -0.9 * queue[0][0]:
            heapq.heappush(queue, (-score, cross))
            continue
        chosen.append(cross)
        residuals = residuals - explained / 2  # half, since each of two rows in a cell loses the other's share
        for at in crossed if len(cross) < MAX_ORDER else ():
            offer(tuple(sorted({*cross, at})), cells, at)
    return chosen


def _joined(cells: np.ndarray, codes: np.ndarray) -> np.ndarray:
    joined = cells * (codes.max() + 1) + codes
    return dense(joined) if joined.max() > 8 * len(joined) else joined


def _agreement(cells: np.ndarray, values: np.ndarray) -> tuple[float, np.ndarray]:
    """Predict each of the (signals, rows) `values` from the other rows of its cell. Return a z score, and the fit."""
    shares = (1 / (np.bincount(cells) - 1 + SHRINKAGE))[cells]
    others = np.stack([(np.bincount(cells, own)[cells] - own) * shares for own in values])
    product, square = (np.einsum("ij,ij", others, each) for each in (values, others))
    if square < 1e-12:
        return 0.0, others
    return float(
        product / np.sqrt(2 * square * np.einsum("ij,ij", values, values) / values.size)
    ), product / square * others
