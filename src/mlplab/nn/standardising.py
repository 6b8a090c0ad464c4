"""The scale that gives columns a mean of 0 and a standard deviation of 1."""

import torch
from torch import Tensor


def offset_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    """Of each column. A constant one gets the spread 1."""
    spread, offset = torch.std_mean(values, 0, correction=0)
    return offset, torch.where(spread > 0, spread, 1.0)
