"""A small network gives quantiles of a row's error, and held-out errors say which to take.

This is distributional conformal prediction (Chernozhukov et al. 2021), on the errors of a trained model.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.nn.regression_losses import pinball

LEVELS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.995)
MIDDLE = len(LEVELS) // 2
FOLDS, HIDDEN, MAX_FEATURES, KNOTS = 3, 48, 64, 12
KEPT_SCORES = 2001
MIN_NETWORK_ROWS, BATCH_ROWS, MAX_STEPS, CHECKS = 100, 256, 400, 8


class ErrorQuantiles(nn.Module):
    """The quantiles of one target's error, from a row's features and its prediction. Each fold has its own weights."""

    columns: Tensor
    centre: Tensor
    scale: Tensor
    knots: Tensor
    unit: Tensor
    scores: Tensor
    rows: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        kept = min(features, MAX_FEATURES)
        self.register_buffer("columns", torch.arange(kept))
        self.register_buffer("centre", torch.zeros(kept))
        self.register_buffer("scale", torch.ones(kept))
        self.register_buffer("knots", torch.zeros(KNOTS + 1, dtype=torch.float64))
        self.register_buffer("unit", torch.ones((), dtype=torch.float64))
        self.register_buffer("scores", torch.zeros(KEPT_SCORES, dtype=torch.float64))  # sorted
        self.register_buffer("rows", torch.zeros((), dtype=torch.long))  # that the scores stand for
        inputs, random = kept + KNOTS, torch.Generator().manual_seed(0)
        self.first = nn.Parameter(torch.randn(FOLDS, inputs, HIDDEN, generator=random) / inputs**0.5)
        self.first_bias = nn.Parameter(torch.randn(FOLDS, 1, HIDDEN, generator=random) / 2)
        self.last = nn.Parameter(torch.zeros(FOLDS, HIDDEN + KNOTS, 3))
        self.start = nn.Parameter(torch.zeros(FOLDS, 1, len(LEVELS)))  # the median, amid the logarithms of the gaps

    def _inputs(self, features: Tensor, predictions: Tensor) -> Tensor:
        widths = (self.knots[1:] - self.knots[:-1]).clamp_min(1e-30)
        ramps = ((predictions[:, None] - self.knots[:-1]) / widths).clamp(0, 1).float() - 0.5
        return torch.cat([((features.index_select(1, self.columns) - self.centre) * self.scale).clamp(-4, 4), ramps], 1)

    def _quantiles(self, inputs: Tensor) -> Tensor:  # (folds, rows, inputs) -> (folds, rows, levels)
        hidden = (inputs @ self.first + self.first_bias).relu() / HIDDEN**0.5
        size, skew, shift = (torch.cat([hidden, inputs[..., -KNOTS:]], 2) @ self.last).split(1, 2)
        below, median, above = self.start.split([MIDDLE, 1, MIDDLE], 2)
        down, up = (
            (gaps + own).clamp(-12, 8).exp().cumsum(2) for gaps, own in ((below, size - skew), (above, size + skew))
        )
        middle = median + shift * size.clamp(-12, 8).exp() / 4
        return torch.cat([middle - down.flip(2), middle, middle + up], 2)

    def limits(self, level: float) -> list[float]:
        """Find the two scores between which this share of new rows will fall. A score is a position in LEVELS."""
        rows, tail = int(self.rows), (1 - level) / 2
        share = (max(tail * (rows + 1), 1) - 1) / max(rows - 1, 1)
        return np.quantile(self.scores.numpy(), [share, 1 - share]).tolist()

    def forward(self, features: Tensor, predictions: Tensor, scores: Sequence[float]) -> Tensor:
        """Return each row's error at each of these scores."""
        quantiles = self._quantiles(self._inputs(features, predictions)[None].expand(FOLDS, -1, -1)).mean(0).double()
        below = [min(max(math.floor(score), 0), len(LEVELS) - 2) for score in scores]
        errors = [
            quantiles[:, at] + (quantiles[:, at + 1] - quantiles[:, at]) * (score - at)
            for at, score in zip(below, scores, strict=True)
        ]
        return torch.stack(errors, 1) * self.unit

    @torch.no_grad()
    def fit(
        self, features: Tensor, predictions: Tensor, errors: Tensor, weights: Tensor, is_hit: Tensor, adaptive: bool
    ) -> None:
        """Learn from held-out rows in random order. Each row's score comes from the fold that did not learn from it.

        A row that `is_hit` is inside any interval.
        """
        self.unit.fill_(float(errors.abs().mean()) or 1.0)
        errors = (errors / self.unit).float()
        self._fit_inputs(features, predictions, errors)
        overall = errors.quantile(torch.tensor(LEVELS))
        gaps = overall.diff().clamp_min(0.02).log()
        self.start.copy_(torch.cat([gaps[:MIDDLE].flip(0), overall[MIDDLE, None], gaps[MIDDLE:]]))
        inputs, rows = self._inputs(features, predictions), torch.arange(len(errors))
        if adaptive and len(errors) >= MIN_NETWORK_ROWS:
            self._train(inputs, errors, (weights / weights.mean()).float())
        own = self._quantiles(inputs.expand(FOLDS, -1, -1))[rows % FOLDS, rows].double()
        below = (torch.searchsorted(own, errors[:, None].double()) - 1).clamp(0, len(LEVELS) - 2)
        low, high = own.gather(1, below), own.gather(1, below + 1)
        scores = (below + (errors[:, None] - low) / (high - low).clamp_min(1e-9))[:, 0]
        self._keep(torch.where(is_hit, MIDDLE, scores), weights.double())

    def _fit_inputs(self, features: Tensor, predictions: Tensor, errors: Tensor) -> None:
        """Keep the features that go most with the size of the error."""
        spread, centre = torch.std_mean(features, 0, correction=0)
        scale = torch.where(spread > 1e-6, 1 / spread.clamp_min(0.1), 0)
        sizes = errors.abs().sqrt()
        self.columns.copy_(((sizes - sizes.mean()) @ features * scale).abs().topk(len(self.columns)).indices)
        self.centre.copy_(centre[self.columns])
        self.scale.copy_(scale[self.columns])
        inner = torch.linspace(0, 1, KNOTS - 1, dtype=torch.float64)[1:-1].tolist()
        self.knots.copy_(predictions.quantile(torch.tensor([0.002, 0.03, *inner, 0.97, 0.998], dtype=torch.float64)))

    def _train(self, inputs: Tensor, errors: Tensor, weights: Tensor) -> None:
        size, levels, random = len(errors) // FOLDS, torch.tensor(LEVELS), torch.Generator().manual_seed(0)
        held_out = torch.arange(size * FOLDS).view(size, FOLDS).T
        learning = torch.stack([held_out.roll(-fold, 0)[1:].flatten() for fold in range(FOLDS)])

        def loss(rows: Tensor) -> Tensor:
            quantiles = self._quantiles(inputs[rows])
            each = pinball(errors[rows, None] - quantiles, levels) / (levels * (1 - levels)).sqrt()
            if torch.is_grad_enabled():  # relative to the width, or hard rows would drown the easy ones
                each = each / (quantiles[..., -3:-2] - quantiles[..., 2:3] + 0.3).detach()
            return (each * weights[rows, None]).mean()

        steps = min(CHECKS * math.ceil(len(errors) ** 0.5 / 3), MAX_STEPS)
        optimizer = torch.optim.Adam(self.parameters(), betas=(0.9, 0.95), fused=True)
        best, kept = math.inf, {}
        for step in range(steps + 1):
            if step % (steps // CHECKS) == 0 and (value := float(loss(held_out))) < best:
                best, kept = value, {name: own.clone() for name, own in self.state_dict().items()}
            optimizer.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
            optimizer.zero_grad()
            with torch.enable_grad():
                loss(learning[:, torch.randint(learning.shape[1], (BATCH_ROWS,), generator=random)]).backward()
            optimizer.step()
        optimizer.zero_grad()
        self.load_state_dict(kept or self.state_dict())

    def _keep(self, scores: Tensor, weights: Tensor) -> None:
        """Keep evenly spaced quantiles of the scores, and their effective number."""
        scores, order = scores.sort()
        shares = weights[order].cumsum(0) - weights[order] / 2
        wanted = torch.linspace(float(shares[0]), float(shares[-1]), KEPT_SCORES, dtype=torch.float64)
        self.scores.copy_(torch.from_numpy(np.interp(wanted, shares, scores)))
        self.rows.fill_(round(float(weights.sum() ** 2 / weights.square().sum())))
