"""The statistics that standardise columns."""

import torch
from torch import Tensor


def offset_and_spread(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return each column's mean and standard deviation, with 1 in place of a standard deviation of 0."""
    spread, offset = torch.std_mean(values, 0, correction=0)
    return offset, torch.where(spread > 0, spread, 1.0)
