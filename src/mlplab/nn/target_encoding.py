"""Target and count encodings of the columns whose values repeat, and of their crosses."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.nn.crosses import MAX_ORDER, Cross, choose_crosses, dense
from mlplab.nn.feature_layout import FeatureLayout, register_constants
from mlplab.nn.lookup import Lookup
from mlplab.tables.schema import Schema

PRIOR_ROWS = 1.0  # a cell's mean is shrunk as if so many rows of the overall mean were in it
SAMPLE_ROWS = 20_000  # on which crosses are chosen
MAX_KEYS = 2**21  # bounds the size of the model
MAX_BASE_FEATURES = 600
SPREAD, LIMIT = 0.4, 2.0  # of the standardised encodings
FEW_EMPTY = 50  # training rows
MIN_DEVIATION = 0.1  # an encoding that hardly varies in training is not blown up


def signals_of(targets: Tensor, schema: Schema, width: int) -> np.ndarray:
    """Turn raw targets into (width, rows) centred signals. Classes are one-hot, and too many are mixed at random."""
    values, classes = targets.double().numpy(), len(schema.classes)
    is_one_hot = classes > 2
    count = classes if is_one_hot else values.shape[1]
    mixing = np.eye(count) if count == width else np.random.default_rng(0).standard_normal((count, width))
    if is_one_hot:
        signals = mixing[values[:, 0].astype(int)]
    else:
        signals = values / np.abs(values).max(0).clip(1e-300)
        signals = (signals - signals.mean(0)) / signals.std(0).clip(1e-12) @ mixing
    return np.ascontiguousarray(((signals - signals.mean(0)) / signals.std(0).mean().clip(1e-12)).T)


class TargetEncoder(nn.Module):
    """For each chosen column or cross: the shrunken mean of each signal in a row's cell, and the cell's log count.

    A cell's key is a random whole-number combination of its columns' codes, which float64 holds exactly.
    The last feature marks a row whose cell is empty where training rows' hardly ever were, such as one with a dose
    between those of an experiment. No network has learned what to do with that row's encodings.
    """

    positions: Tensor
    offsets: Tensor
    low: Tensor
    step: Tensor
    highest: Tensor
    coefficients: Tensor
    mean: Tensor
    scale: Tensor
    always_filled: Tensor

    def __init__(self, layout: FeatureLayout, choose: bool = True) -> None:
        super().__init__()
        columns, self.slots, self.choose = len(layout.repeating), layout.crosses, choose
        self.given = [layout.repeating.index(at) for at in layout.encoded_only]
        register_constants(self, positions=torch.tensor(layout.repeating))
        register_constants(self, offsets=torch.arange(self.slots) * 2**50 * MAX_ORDER)  # keeps a slot's keys together
        for name in ("low", "step", "highest"):
            self.register_buffer(name, torch.ones(columns, dtype=torch.float64))
        self.register_buffer("coefficients", torch.zeros(columns, self.slots, dtype=torch.float64))
        for name in ("mean", "scale"):
            self.register_buffer(name, torch.zeros(self.slots, layout.signals + 1))
        self.register_buffer("always_filled", torch.zeros(self.slots))
        self.table = Lookup(layout.signals + 1)

    @property
    def crosses(self) -> list[Cross]:
        """The chosen columns and crosses, by their positions in the raw row."""
        return [tuple(self.positions[used].tolist()) for used in self.coefficients.T != 0 if used.any()]

    def _codes(self, cells: Tensor, at: Tensor | slice = slice(None)) -> Tensor:
        """Count the steps from each column's lowest value, with codes of their own for below, above and blank."""
        steps = torch.minimum(((cells - self.low[at]) / self.step[at]).round().clamp_min(-1), self.highest[at] + 1)
        return torch.where(cells.isnan(), self.highest[at] + 2, steps) + 2

    def _keys(self, raw: Tensor, slot: int) -> np.ndarray:
        at = self.coefficients[:, slot].nonzero()[:, 0]
        return (self._codes(raw.index_select(1, self.positions[at]), at) @ self.coefficients[at, slot]).long().numpy()

    def _standardised(self, encodings: Tensor) -> Tensor:
        is_novel = ((encodings[..., -1] == 0) * self.always_filled).amax(1, keepdim=True)
        return torch.cat([((encodings - self.mean) * self.scale).clamp(-LIMIT, LIMIT).flatten(1), is_novel], 1)

    def forward(self, raw: Tensor) -> Tensor:
        codes = self._codes(raw.index_select(1, self.positions).detach())
        return self._standardised(self.table((codes @ self.coefficients).long() + self.offsets))

    def fit(
        self, raw: Tensor, signals: np.ndarray, inner_folds: np.ndarray, base: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Choose and fit the encodings, and return the rows' own, out of fold. `base` gives their other features."""
        self._fit_steps(raw)
        crosses: Sequence[Cross] = [(at,) for at in self.given]
        if self.choose:
            rows = np.random.default_rng(0).permutation(len(raw))[:SAMPLE_ROWS]
            codes = self._codes(raw[rows].index_select(1, self.positions)).T.numpy()
            own, residuals = signals[:, rows], _residuals(base(raw[rows]), signals[:, rows])
            crosses = choose_crosses(np.stack(list(map(dense, codes))), own, residuals, self.slots, self.given)
        self.coefficients.zero_()
        random = np.random.default_rng(0)
        keys, values = [np.zeros(0, np.int64)], [np.zeros((0, len(signals) + 1))]
        for slot, cross in enumerate(crosses):
            if sum(map(len, keys)) > MAX_KEYS:
                break
            for at in cross:
                self.coefficients[at, slot] = int(random.uniform(0.5, 1) * 2**50 / (self.highest[at] + 4))
            distinct, cells = np.unique(self._keys(raw, slot), return_inverse=True)
            keys.append(distinct + int(self.offsets[slot]))
            values.append(_encodings(_totals(cells, signals)))
        self.table.fill(np.concatenate(keys), np.concatenate(values))
        encodings = self._out_of_fold(raw, signals, inner_folds)
        self.always_filled = ((encodings[..., -1] == 0).sum(0) < min(FEW_EMPTY, len(raw) / 20)).float()
        self.always_filled[: len(self.given)] = 0  # every network has these
        self.mean, deviation = encodings.mean(0), encodings.std(0, correction=0)
        self.scale = SPREAD / deviation.clamp_min(MIN_DEVIATION) * (deviation > 1e-6)  # no weight learns a constant
        return self._standardised(encodings)

    def _fit_steps(self, raw: Tensor) -> None:
        for at, position in enumerate(self.positions.tolist()):
            values = np.unique(raw[:, position].numpy().clip(-1e150, 1e150))
            if len(values := values[~np.isnan(values)]) > 1:
                step = max(np.diff(values).min(), np.ptp(values) / 2**30)
                self.step[at], self.highest[at] = step, round(np.ptp(values) / step)
            self.low[at] = values[0] if len(values) else 0

    def out_of_fold(self, raw: Tensor, signals: np.ndarray, inner_folds: np.ndarray) -> Tensor:
        return self._standardised(self._out_of_fold(raw, signals, inner_folds))

    def _out_of_fold(self, raw: Tensor, signals: np.ndarray, inner_folds: np.ndarray) -> Tensor:
        """Encode each training row from the rows of the other inner folds, so that none sees its own target."""
        encodings = torch.zeros(len(raw), *self.mean.shape)
        for slot in range(len(self.crosses)):
            cells = dense(self._keys(raw, slot))
            parts = dense(cells * (inner_folds.max() + 1) + inner_folds)
            others = _totals(cells, signals)[cells] - _totals(parts, signals)[parts]
            encodings[:, slot] = torch.from_numpy(_encodings(others))
        return encodings


def _totals(cells: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """Return each cell's sums of the signals, and last its number of rows."""
    return np.stack([*(np.bincount(cells, signal) for signal in signals), np.bincount(cells)], 1)


def _encodings(totals: np.ndarray) -> np.ndarray:
    sums, counts = totals[:, :-1], totals[:, -1:]
    return np.hstack([sums / (counts + PRIOR_ROWS), np.log1p(counts)])


def _residuals(features: Tensor, signals: np.ndarray) -> np.ndarray:
    """Return what a ridge regression on the features leaves of the signals."""
    design, targets = features[:, :MAX_BASE_FEATURES].double(), torch.from_numpy(signals).T
    design, targets = design - design.mean(0), targets - targets.mean(0)
    weights = torch.linalg.solve(design.T @ design + 10 * torch.eye(design.shape[1]), design.T @ targets)
    return (targets - design @ weights).T.contiguous().numpy()
