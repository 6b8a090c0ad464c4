"""The head of a forecaster. Outputs are in each window's own scale, a horizon for each quantile."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.heads import Head, Outcome
from mlplab.nn.regression_losses import trained_levels
from mlplab.nn.window_scaling import Scaling, cleaned, scaling_of
from mlplab.tables.schema import Schema

CONTEXT = len(Scaling.__annotations__) + 1
LEVEL_SHARE, SIZE_SHARE = 0.3, 0.2  # beside the true value in a percentage error, so that small values do not rule
MIN_WIDTH, NEAR = 0.1, 0.1  # in a window's scale: of a band's side, and from the floor
MAX_ZEROS = 0.02  # with more, percentage errors would pull the forecasts toward 0


class Targets(NamedTuple):
    """The parts of a window's raw targets."""

    values: Tensor  # (rows, horizon); NaN where unknown
    scaling: Scaling
    naive_errors: Tensor  # (rows, 1): the scale of MASE

    @classmethod
    def of(cls, targets: Tensor) -> "Targets":
        *scaling, naive_errors = targets[:, -CONTEXT:].split(1, 1)
        return cls(targets[:, :-CONTEXT], Scaling(*scaling), naive_errors)

    def joined(self) -> Tensor:
        return torch.cat([self.values, *self.scaling, self.naive_errors], 1)


class ForecastHead(Head):
    """Encoded targets have the scaled values, then each one's weight in the loss, in place of the values.

    The head's values have a horizon for each quantile, between two more that give the width of a band.
    """

    floor: Tensor
    by_percentage: Tensor
    mean_weight: Tensor

    def __init__(self, schema: Schema, quantiles: Sequence[float] = (), clip: bool = True) -> None:
        super().__init__()
        if not (schema.series and schema.is_forecast):
            raise UserError("head=forecast needs the windows of dataset=series. Use task=regression.")
        self.series, self.horizon, self.clip = schema.series, schema.series.horizon, clip
        self.quantiles = trained_levels(quantiles)
        self.outputs = self.horizon * max(len(self.quantiles), 1)
        self.channels = max(len(self.quantiles), 1) + 2
        self.middle = 1 + (self.quantiles.index(0.5) if len(self.quantiles) > 1 else 0)
        self.register_buffer("floor", torch.tensor(-torch.inf, dtype=torch.float64))
        self.register_buffer("by_percentage", torch.tensor(False))
        self.register_buffer("mean_weight", torch.ones((), dtype=torch.float64))

    def fit(self, targets: Tensor) -> None:
        values, scaling, _ = own = Targets.of(targets)
        is_signed = (values < 0).any() or (scaling.lowest < 0).any()
        self.floor.fill_(-torch.inf if is_signed or not self.clip else 0)
        self.by_percentage.copy_((values <= 0).sum() < MAX_ZEROS * (~values.isnan()).sum())
        self.mean_weight.copy_(self._weights(own).mean().clamp_min(1e-30))

    def _weights(self, targets: Targets) -> Tensor:
        """Weigh errors as shares of the series' size and, where percentages make sense, of the true value."""
        values, (level, scale, size, _), _ = targets
        whole = values.abs() + LEVEL_SHARE * level.abs() + SIZE_SHARE * size if self.by_percentage else size
        return torch.where(values.isnan(), 0, scale / whole).nan_to_num()

    def encode(self, targets: Tensor) -> Tensor:
        own = Targets.of(targets)
        scaled = ((own.values - own.scaling.level) / own.scaling.scale).nan_to_num().clamp(-1e12, 1e12)
        values = torch.cat([scaled, self._weights(own) / self.mean_weight], 1)
        return own._replace(values=values).joined().float().nan_to_num()

    def decode(self, encoded: Tensor) -> Tensor:
        own = Targets.of(encoded.double())
        scaled, weights = own.values.chunk(2, 1)
        return own._replace(
            values=torch.where(weights > 0, own.scaling.level + own.scaling.scale * scaled, torch.nan)
        ).joined()

    def as_outputs(self, encoded: Tensor) -> Tensor:
        return encoded[:, : self.horizon]

    def forward(self, outputs: Tensor) -> Tensor:
        values = outputs.unflatten(1, (-1, self.horizon)).sort(1).values.double()
        centre, least = values[:, self.middle - 1, None], values.new_full((self.horizon,), MIN_WIDTH)
        if not 1 < self.middle < self.channels - 2:  # without a quantile to either side, widen as a random walk does
            least = torch.arange(1, self.horizon + 1, device=outputs.device).sqrt().double()
        below, above = torch.minimum(values[:, :1], centre - least), torch.maximum(values[:, -1:], centre + least)
        return torch.cat([below, values, above], 1).flatten(1)

    def _restored(self, values: Tensor, scaling: Scaling) -> Tensor:
        """Return values in the target's units. Quantiles near the floor go to it, unless the window has been below."""
        restored = (scaling.level + scaling.scale * values).unflatten(1, (self.channels, -1))
        inner, floor = restored[:, 1:-1], self.floor.to(values.device)
        floored = torch.maximum(torch.minimum(inner, 2 * inner - floor - NEAR * scaling.scale[..., None]), floor)
        inner = torch.where(scaling.lowest[..., None] >= floor, floored, inner)
        return torch.cat([restored[:, :1], inner, restored[:, -1:]], 1).flatten(1)

    def for_rows(self, values: Tensor, raw: Tensor) -> Tensor:
        return self._restored(
            values, scaling_of(cleaned(raw.double()[:, : self.series.window], self.series), self.series)
        )

    def for_targets(self, values: Tensor, targets: Tensor) -> Tensor:
        return self._restored(values, Targets.of(targets).scaling)

    def decide(self, values: Tensor) -> Tensor:
        return values.unflatten(1, (self.channels, -1))[:, self.middle]

    def outcome(self, values: Tensor, targets: Tensor, weights: Tensor | None = None) -> Outcome:
        truth, _, naive_errors = Targets.of(targets)
        return forecast_outcome(self.decide(self.for_targets(values, targets)), truth, naive_errors)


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
