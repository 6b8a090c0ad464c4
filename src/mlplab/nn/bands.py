"""A forecaster's intervals."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.errors import UserError

KEPT_SCORES = 1001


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
        centre, least = values[:, self.middle], 0.1 * (values[:, -1] - values[:, 0])  # the floor may have moved it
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
        lower = centre - stretch * below
        return torch.where(centre >= floor, torch.maximum(lower, floor), lower), centre + stretch * above
