"""The head of a forecaster, and its intervals. Outputs are in each window's own scale, a horizon for each quantile."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.heads import Head, Outcome
from mlplab.nn.window_scaling import cleaned, level_and_scale
from mlplab.tables.schema import Schema

KEPT_SCORES = 1001
MAX_ZEROS = 0.02  # with more, percentage errors would pull the forecasts toward 0


class ForecastHead(Head):
    """Raw targets are the horizon's values, the three of `level_and_scale`, and the scale of MASE.

    Encoded ones are the scaled values, each value's weight in the loss, the level, the scale, and that of MASE.
    """

    floor: Tensor
    by_percentage: Tensor
    mean_weight: Tensor

    def __init__(self, schema: Schema, quantiles: Sequence[float] = (), clip: bool = True) -> None:
        super().__init__()
        if not (schema.series and schema.is_forecast):
            raise UserError("head=forecast needs the windows of dataset=series. Use task=regression.")
        self.series, self.horizon, self.clip = schema.series, schema.series.horizon, clip
        self.quantiles = sorted(set(quantiles))
        self.outputs = self.horizon * max(len(self.quantiles), 1)
        middle = min(range(len(self.quantiles)), key=lambda at: abs(self.quantiles[at] - 0.5), default=0)
        # Without a quantile to either side, the values gain two that widen as a random walk's would.
        self.has_sides = 0 < middle < len(self.quantiles) - 1
        self.middle = middle + (not self.has_sides)
        self.channels = max(len(self.quantiles), 1) + 2 * (not self.has_sides)
        self.register_buffer("floor", torch.tensor(-torch.inf, dtype=torch.float64))
        self.register_buffer("by_percentage", torch.tensor(False))
        self.register_buffer("mean_weight", torch.ones((), dtype=torch.float64))

    def fit(self, targets: Tensor) -> None:
        is_signed = (targets[:, : self.horizon + 1] < 0).any()
        self.floor.fill_(-torch.inf if is_signed or not self.clip else 0)
        values = targets[:, : self.horizon]
        self.by_percentage.copy_((values <= 0).sum() < MAX_ZEROS * (~values.isnan()).sum())
        self.mean_weight.copy_(self._weights(targets).mean().clamp_min(1e-30))

    def _weights(self, targets: Tensor) -> Tensor:
        """Weigh errors as shares of the series' size and, where percentages make sense, of the true value."""
        values, level, scale, size, _ = targets.split([self.horizon, 1, 1, 1, 1], 1)
        whole = values.abs() + 0.3 * level.abs() + 0.2 * size if self.by_percentage else size + 0 * values
        return (scale / whole).nan_to_num()

    def encode(self, targets: Tensor) -> Tensor:
        values, level, scale, _, naive_error = targets.split([self.horizon, 1, 1, 1, 1], 1)
        scaled, weights = ((values - level) / scale).nan_to_num().clamp(-1e12, 1e12), self._weights(targets)
        return torch.cat([scaled, weights / self.mean_weight, level, scale, naive_error.nan_to_num()], 1).float()

    def decode(self, encoded: Tensor) -> Tensor:
        scaled, weights, level, scale, naive_error = encoded.double().split([self.horizon, self.horizon, 1, 1, 1], 1)
        return torch.cat(
            [torch.where(weights > 0, level + scale * scaled, torch.nan), level, scale, level, naive_error], 1
        )

    def as_outputs(self, encoded: Tensor) -> Tensor:
        return encoded[:, : self.horizon]

    def forward(self, outputs: Tensor) -> Tensor:
        values = outputs.unflatten(1, (-1, self.horizon)).sort(1).values.double()
        if not self.has_sides:
            width = torch.arange(1, self.horizon + 1, device=outputs.device).sqrt()
            values = torch.cat([values[:, :1] - width, values, values[:, -1:] + width], 1)
        return values.flatten(1)

    def _restored(self, values: Tensor, level: Tensor, scale: Tensor) -> Tensor:
        """Return values in the target's units. The outermost may pass the floor, since they give a band's width."""
        restored = (level + scale * values).unflatten(1, (self.channels, -1))
        inner = torch.maximum(restored[:, 1:-1], self.floor.to(values.device))
        return torch.cat([restored[:, :1], inner, restored[:, -1:]], 1).flatten(1)

    def for_rows(self, values: Tensor, raw: Tensor) -> Tensor:
        lags = cleaned(raw.double()[:, : self.series.window], self.series)
        return self._restored(values, *level_and_scale(lags, self.series)[:2])

    def for_targets(self, values: Tensor, targets: Tensor) -> Tensor:
        return self._restored(values, targets[:, -4:-3], targets[:, -3:-2])

    def decide(self, values: Tensor) -> Tensor:
        return values.unflatten(1, (self.channels, -1))[:, self.middle]

    def quantiles_of(self, values: Tensor) -> Tensor:
        """Take the trained quantiles from one step's values."""
        return torch.maximum(values if self.has_sides else values[:, 1:-1], self.floor)

    def outcome(self, values: Tensor, targets: Tensor, weights: Tensor | None = None) -> Outcome:
        return forecast_outcome(self.decide(self.for_targets(values, targets)), targets[:, :-4], targets[:, -1:])


def forecast_outcome(forecasts: Tensor, truth: Tensor, naive_errors: Tensor) -> Outcome:
    """Make a row of each forecast step whose true value is known."""
    known = ~truth.isnan()
    values = forecasts[known][:, None]
    return Outcome(values, values, truth[known][:, None], naive_errors=naive_errors.expand_as(truth)[known])


class Masked(nn.Module):
    """Any loss of the errors, with each scaled by its weight. A blank step has none, and so no error."""

    def __init__(self, loss: nn.Module, horizon: int) -> None:
        super().__init__()
        self.loss, self.horizon = loss, horizon

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        values, weights = targets[:, : self.horizon], targets[:, self.horizon : 2 * self.horizon]
        return self.loss((outputs.unflatten(1, (-1, self.horizon)) * weights[:, None]).flatten(1), values * weights)


class Bands(nn.Module):
    """Conformal intervals: the network's outer quantiles, stretched until they held a share of the backtest."""

    scores: Tensor
    rows: Tensor

    def __init__(self, channels: int, middle: int) -> None:
        super().__init__()
        self.channels, self.middle = channels, middle
        self.register_buffer("scores", torch.zeros(KEPT_SCORES, dtype=torch.float64))
        self.register_buffer("rows", torch.zeros((), dtype=torch.long))

    def _sides(self, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values = values.unflatten(1, (self.channels, -1))
        centre, least = values[:, self.middle], 0.1 * (values[:, -1] - values[:, 0])
        return centre, torch.maximum(centre - values[:, 0], least), torch.maximum(values[:, -1] - centre, least)

    def fit(self, values: Tensor, truth: Tensor) -> None:
        centre, below, above = self._sides(values)
        scores = torch.where(truth < centre, (centre - truth) / below, (truth - centre) / above)[~truth.isnan()]
        self.scores.copy_(torch.from_numpy(np.quantile(scores.nan_to_num(0, 1e6), np.linspace(0, 1, KEPT_SCORES))))
        self.rows.fill_(len(scores))

    @property
    def highest_level(self) -> float:
        return int(self.rows) / (int(self.rows) + 1)

    def limits(self, level: float) -> list[list[float]]:
        if level > self.highest_level:
            raise UserError(
                f"An interval of {level:g} needs {level / (1 - level):,.0f} forecasts in the backtest, which had "
                f"{int(self.rows):,}. Ask for a lower level, or raise dataset.test_size."
            )
        return [[float(np.quantile(self.scores.numpy(), level / self.highest_level))]]

    def forward(self, values: Tensor, floor: Tensor, limits: Sequence[Sequence[float]]) -> tuple[Tensor, Tensor]:
        (centre, below, above), stretch = self._sides(values), limits[0][0]
        return torch.maximum(centre - stretch * below, floor), centre + stretch * above
