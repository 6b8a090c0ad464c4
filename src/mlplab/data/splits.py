"""Which rows train, validate and test."""

from dataclasses import dataclass

import numpy as np

from mlplab.errors import UserError


@dataclass(frozen=True)
class Split:
    """Row numbers for one member."""

    train: np.ndarray
    val: np.ndarray


def _stratified_order(strata: np.ndarray, seed: int) -> np.ndarray:
    """Sort positions by stratum, shuffled within each, so that any even sample of them is stratified."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def hold_out(rows: np.ndarray, strata: np.ndarray, size: float, seed: int, setting: str) -> Split:
    """Set aside a share of the rows, or that many of them, in proportion from each stratum.

    Unlike scikit-learn's splitters this accepts a class of one or two rows, and always keeps one to train on.
    """
    count = int(size) if size >= 1 else max(round(size * len(rows)), int(size > 0))
    if count >= len(rows):
        raise UserError(f"{setting}={size} leaves none of {len(rows)} rows to train on. Lower it, or add rows.")
    order = _stratified_order(strata[rows], seed)
    held = np.zeros(len(rows), dtype=bool)
    held[order[((np.arange(count) + 0.5) * len(rows) / max(count, 1)).astype(int)]] = True
    only_held = ~np.isin(strata[rows], strata[rows[~held]])
    held &= ~only_held
    return Split(rows[~held], rows[held])


def deal_folds(rows: np.ndarray, strata: np.ndarray, folds: int, seed: int) -> list[Split]:
    """Make stratified folds whose sizes differ by at most one row."""
    if folds > len(rows):
        raise UserError(f"folds={folds} needs as many rows, and there are {len(rows)}. Lower it, or add rows.")
    fold_of = np.empty(len(rows), dtype=int)
    fold_of[_stratified_order(strata[rows], seed)] = np.arange(len(rows)) % folds
    return [Split(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(folds)]
