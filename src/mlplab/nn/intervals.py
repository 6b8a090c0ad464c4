"""Prediction intervals of any level, for a regression model that is already trained."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.error_quantiles import ErrorQuantiles

MAX_ADAPTIVE_TARGETS = 16  # each takes a fit of its own; further ones get intervals of one width
ONE_DEVIATION = 0.68  # the share of normal errors within it
MAX_DISAGREEMENT = 0.5  # of an error's variance

Limits = Sequence[Sequence[float]]


class Intervals(nn.Module):
    shrink: Tensor
    is_whole: Tensor

    def __init__(self, features: int, targets: int) -> None:
        super().__init__()
        self.errors: Sequence[ErrorQuantiles] = nn.ModuleList(ErrorQuantiles(features) for _ in range(targets))  # type: ignore[assignment]
        self.register_buffer("shrink", torch.ones(targets, dtype=torch.float64))
        self.register_buffer("is_whole", torch.zeros(targets, dtype=torch.bool))

    @torch.no_grad()
    def fit(
        self, features: Tensor, predictions: Tensor, targets: Tensor, weights: Tensor, disagreement: Tensor
    ) -> None:
        """Learn from held-out rows in random order.

        Their errors are single members', and the mean of the members errs less, by the variance among them
        (Krogh and Vedelsby 1995). `disagreement` has that variance for the first rows.
        """
        self.is_whole.copy_((targets % 1 == 0).all(0))
        first = slice(len(disagreement))
        for at, errors in enumerate(self.errors):
            own = predictions[:, at]
            is_hit = self.is_whole[at] & (_nearest_whole(own) == targets[:, at])
            errors.fit(features, own, targets[:, at] - own, weights, is_hit, adaptive=at < MAX_ADAPTIVE_TARGETS)
            if len(disagreement):
                deviation = errors(features[first], own[first], errors.limits(ONE_DEVIATION)).diff()[:, 0] / 2
                deviation = deviation.clamp_min(0.5 * float(self.is_whole[at]))  # rounding hides what is less
                shares = (disagreement[:, at] / deviation**2).nan_to_num().clamp_max(MAX_DISAGREEMENT)
                self.shrink[at] = (1 - shares.mean()).sqrt()

    @property
    def highest_level(self) -> float:
        """The coverage of the range of all the held-out errors."""
        rows = int(self.errors[0].rows)
        return (rows - 1) / (rows + 1)

    def limits(self, level: float) -> Limits:
        if level > self.highest_level:
            raise UserError(
                f"An interval of {level:g} needs {(1 + level) / (1 - level):,.0f} held-out rows, and this model had "
                f"in effect {int(self.errors[0].rows):,}. Ask for a lower level, or train on more rows."
            )
        return [errors.limits(level) for errors in self.errors]

    def forward(self, features: Tensor, predictions: Tensor, floor: Tensor, limits: Limits) -> tuple[Tensor, Tensor]:
        """Return the lower and the upper ends, which hold the prediction between them."""
        errors = [each(features, predictions[:, at], limits[at]) for at, each in enumerate(self.errors)]
        lower, upper = (predictions + own * self.shrink for own in torch.stack(errors, 2).unbind(1))
        # For a target of whole numbers, rounding inward narrows the interval and loses no row. `ceil` would give -0.
        nearest = _nearest_whole(predictions)
        lower = torch.where(self.is_whole, torch.minimum(0 - (0 - lower).floor(), nearest), lower)
        upper = torch.where(self.is_whole, torch.maximum(upper.floor(), nearest), upper)
        return torch.minimum(torch.maximum(lower, floor), predictions), torch.maximum(upper, predictions)


def _nearest_whole(values: Tensor) -> Tensor:
    return (values + 0.5).floor()
