"""Losses for counts, amounts and quantiles. The other regression losses are torch's own, named in `conf/loss/`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlplab.nn.feature_layout import register_constants

USUAL_QUANTILES = (0.1, 0.5, 0.9)


class Tweedie(nn.Module):
    """The mean deviance of a Tweedie distribution: Poisson's at a `power` of 1, and towards the gamma's below 2."""

    log_outputs = True

    def __init__(self, power: float = 1.5) -> None:
        super().__init__()
        self.power = power

    def forward(self, logs: Tensor, targets: Tensor) -> Tensor:
        if self.power == 1:
            return 2 * (torch.xlogy(targets, targets) - targets * logs - targets + logs.exp()).mean()
        one, two = 1 - self.power, 2 - self.power
        return 2 * (targets**two / (one * two) - targets * (one * logs).exp() / one + (two * logs).exp() / two).mean()


class Quantile(nn.Module):
    """The pinball loss, which is least at these quantiles of the target."""

    levels: Tensor

    def __init__(self, quantiles: Sequence[float] = USUAL_QUANTILES) -> None:
        super().__init__()
        register_constants(self, levels=torch.tensor(trained_levels(quantiles))[:, None])

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return pinball(targets[:, None] - outputs.unflatten(1, (len(self.levels), -1)), self.levels).mean()


def trained_levels(quantiles: Sequence[float]) -> list[float]:
    """Sort the quantiles. Several get the median among them, which is their prediction."""
    return sorted({*quantiles, 0.5} if len(set(quantiles)) > 1 else set(quantiles))


def pinball(errors: Tensor, levels: Tensor) -> Tensor:
    return errors * (levels - (errors < 0).to(errors.dtype))
