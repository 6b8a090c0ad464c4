"""A linear model's scores of a text's n-grams, or of a sparse matrix's entries, as features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.nn.lookup import Lookup

REFITS = 4  # inner folds are joined into so many
PENALTY = 2.0  # of the ridge regression, on rows of length 1
MAX_ROWS = 200_000


class TermScores(nn.Module):
    """Ridge regressions of the signals on the terms in some slots of the raw row (see `tables.terms`).

    A text's terms are weighted by TF-IDF; a sparse matrix's entries come scaled.
    """

    def __init__(self, slots: slice, signals: int, is_text: bool) -> None:
        super().__init__()
        self.slots, self.is_text = slots, is_text
        self.table = Lookup(1 + signals)  # a term's scale, then its weights

    def _terms(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        packed = raw[:, self.slots].detach()
        numbers = packed.floor()
        squashed = torch.where(numbers > 0, 2 * (packed - numbers) - 1, 0.0)
        return numbers, (numbers > 0).float() if self.is_text else (squashed / (1 - squashed.abs())).float()

    def _scaled(self, values: Tensor, scales: Tensor) -> Tensor:
        values = values * scales
        return values / values.square().sum(1, keepdim=True).sqrt().clamp_min(1e-6) if self.is_text else values

    def forward(self, raw: Tensor) -> Tensor:
        numbers, values = self._terms(raw)
        found = self.table(numbers)
        return (self._scaled(values, found[..., 0])[..., None] * found[..., 1:]).sum(1)

    def _matrix(self, raw: Tensor) -> tuple[Any, np.ndarray, np.ndarray]:
        """Return the scaled sparse matrix of the terms that recur, their numbers and their scales."""
        from scipy import sparse

        numbers, values = self._terms(raw)
        numbers = numbers.long()
        counts = numbers.flatten().bincount()
        scales = ((1 + len(raw)) / (1 + counts)).log() * self.is_text + 1
        counts[0] = 0
        known = counts > 1
        kept = known[numbers]
        values = self._scaled(values * kept, (scales * known)[numbers])
        starts = np.append(0, kept.sum(1).cumsum(0).numpy())
        entries = values[kept].numpy(), (known.cumsum(0) - 1)[numbers[kept]].numpy(), starts
        matrix = sparse.csr_matrix(entries, (len(raw), int(known.sum())))
        return matrix, known.nonzero()[:, 0].numpy(), scales[known].numpy()

    def fit(self, raw: Tensor, signals: np.ndarray, inner_folds: np.ndarray, _: object) -> Tensor:
        """Fit the weights, and return the rows' own scores, out of fold."""
        matrix, numbers, scales = self._matrix(raw)
        self.table.fill(numbers, np.column_stack([scales, _ridge(matrix, signals.T)]))
        return _cross_fitted(matrix, signals, inner_folds)

    def out_of_fold(self, raw: Tensor, signals: np.ndarray, inner_folds: np.ndarray) -> Tensor:
        return _cross_fitted(self._matrix(raw)[0], signals, inner_folds)


def _cross_fitted(matrix: Any, signals: np.ndarray, inner_folds: np.ndarray) -> Tensor:
    folds, scores = inner_folds * REFITS // (inner_folds.max() + 1), np.zeros(signals.T.shape, np.float32)
    for fold in np.unique(folds):
        own = folds == fold
        scores[own] = matrix[own] @ _ridge(matrix[~own], signals.T[~own])
    return torch.from_numpy(scores)


def _ridge(matrix: Any, targets: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import ridge_regression

    if not matrix.nnz:
        return np.zeros((matrix.shape[1], targets.shape[1]))
    every = -(-len(targets) // MAX_ROWS)
    matrix, targets = matrix[::every], targets[::every].astype(np.float32)
    penalty = PENALTY * float(matrix.data @ matrix.data) / len(targets)
    return ridge_regression(matrix, targets, penalty, solver="lsqr", tol=1e-2).reshape(targets.shape[1], -1).T
