"""What a saved model keeps of its training rows: each column's own distribution, and nothing that joins columns."""

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.tables.schema import Schema

POINTS = 32
UNKNOWN, BLANK = POINTS - 1, POINTS  # places among a column's shares
SAMPLE_CELLS, MIN_SAMPLE_ROWS = 2**19, 500


class ColumnSummary(nn.Module):
    """For a number, quantiles with the share of the rows up to each. For a category, each one's share.

    Past 31 categories, several share a place, whose point is the commonest of them. A category's last point is the code
    of the unknown, and a column's last share is that of its blanks.
    """

    points: Tensor
    shares: Tensor
    rows: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.schema = schema
        self.is_category = np.array([column.kind in ("category", "boolean") for column in schema.inputs])
        self.register_buffer("points", torch.zeros(len(schema.inputs), POINTS, dtype=torch.float64))
        self.register_buffer("shares", torch.zeros(len(schema.inputs), POINTS + 1))
        self.register_buffer("rows", torch.zeros((), dtype=torch.long))

    def fit(self, inputs: np.ndarray, rows: np.ndarray) -> None:
        """Summarise these rows of the raw inputs."""
        size = max(SAMPLE_CELLS // len(self.points), MIN_SAMPLE_ROWS)
        sample = inputs[np.random.default_rng(0).permutation(rows)[:size]]
        ordered, unknown = self._sorted_columns(sample), {}
        places = (np.arange(POINTS) + 0.5) / POINTS * (~np.isnan(ordered)).sum(1, keepdims=True)
        points = np.take_along_axis(ordered, places.astype(int), 1)
        for at in np.flatnonzero(self.is_category):
            column, codes = self.schema.inputs[at], inputs[rows, at]
            known = len(column.categories or column.words)
            counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=known + 1)
            by_place = np.pad(counts[:known], (0, UNKNOWN - known % UNKNOWN)).reshape(-1, UNKNOWN)
            points[at] = [*(by_place.argmax(0) * UNKNOWN + np.arange(UNKNOWN)), known]
            # Without one of its two rows a category would have been unknown too (Good 1953).
            unknown[at] = (counts[known] + 2 * (counts[:known] == 2).sum()) / len(rows)
        self.points.copy_(torch.from_numpy(points))
        self.shares.copy_(torch.from_numpy(self.counts(sample) / len(sample)))
        for at, share in unknown.items():
            self.shares[at, UNKNOWN] = share
        self.rows.fill_(len(sample))

    def _sorted_columns(self, raw: np.ndarray) -> np.ndarray:
        return np.sort(np.ascontiguousarray(raw[:, : len(self.points)].T, dtype=np.float64), 1)

    def counts(self, raw: np.ndarray) -> np.ndarray:
        """Count the rows behind each share."""
        ordered = torch.from_numpy(self._sorted_columns(raw))
        counts = torch.searchsorted(
            ordered.nan_to_num(torch.inf), self.points.nan_to_num(-torch.inf), right=True
        ).numpy()
        for at in np.flatnonzero(self.is_category):
            codes = raw[:, at][~np.isnan(raw[:, at])].astype(int)
            places = np.where(codes < int(self.points[at, UNKNOWN]), codes % UNKNOWN, UNKNOWN)
            counts[at] = np.bincount(places, minlength=POINTS)
        return np.c_[counts, ordered.isnan().sum(1).numpy()]

    def background(self, count: int) -> np.ndarray:
        """Make up raw rows whose columns each follow their own distribution: a Latin hypercube. Texts have no terms."""
        random, raw = np.random.default_rng(0), np.zeros((count, self.schema.width))
        for at, (points, shares) in enumerate(zip(self.points.numpy(), self.shares.double().numpy(), strict=True)):
            if not self.is_category[at]:
                shares = np.append(np.full(POINTS, (1 - shares[BLANK]) / POINTS), shares[BLANK])
            levels = (random.permutation(count) + 0.5) / count * shares.sum()
            raw[:, at] = np.append(points, np.nan)[shares.cumsum().searchsorted(levels)]
        return raw
