"""A window's own level and scale, so that one model serves series of any size. Lags start with the latest."""

from typing import NamedTuple

import torch
from torch import Tensor

from mlplab.tables.schema import Series

SPIKE = 10.0  # times the range of a window's other values
FLAT_SHARE, ZERO_SHARE = 0.05, 0.5  # the scale of a flat window, and of one of zeros, as shares of the size
MIN_VALUES = 8  # among which one can be odd
MAX_LEVEL_STEPS = 24  # the level is the mean of a season up to this long, and otherwise the last value


def spikes(lags: Tensor) -> Tensor:
    """Mark a lone value that lies far beyond all the others of its window."""
    known, found = ~lags.isnan(), []
    for sign in (1, -1):
        values = torch.where(known, sign * lags, -torch.inf)
        highest = values.amax(1, keepdim=True)
        is_highest = values == highest
        second = torch.where(is_highest, -torch.inf, values).amax(1, keepdim=True)
        others = second - torch.where(known, values, torch.inf).amin(1, keepdim=True)
        is_alone = is_highest.long().sum(1, keepdim=True) == 1
        found.append(is_highest & is_alone & (others > 0) & (highest - second > SPIKE * others))
    return (found[0] | found[1]) & (known.long().sum(1, keepdim=True) >= MIN_VALUES)


def cleaned(lags: Tensor, series: Series) -> Tensor:
    """Replace spikes and blanks by the value of an earlier season, or of an earlier step. Leading blanks stay."""
    if series.drops_spikes:
        lags = torch.where(spikes(lags), torch.nan, lags)
    if not (torch.compiler.is_exporting() or (lags[:, :-1].isnan() & ~lags[:, 1:].isnan()).any()):
        return lags
    for distance in dict.fromkeys((series.season, 1)):
        while distance < series.window:  # doubling it reaches across a gap of any length
            earlier = torch.cat([lags[:, distance:], torch.full_like(lags[:, :distance], torch.nan)], 1)
            lags, distance = torch.where(lags.isnan(), earlier, lags), 2 * distance
    return lags


def known_mean(values: Tensor) -> Tensor:
    """Average along the last axis, over the values that are there. `nanmean` does not export."""
    known = ~values.isnan()
    return torch.where(known, values, 0.0).sum(-1, keepdim=True) / known.to(values.dtype).sum(-1, keepdim=True)


class Scaling(NamedTuple):
    """Each of these has the shape (rows, 1)."""

    level: Tensor
    scale: Tensor  # the mean absolute deviation
    size: Tensor  # the mean absolute value
    lowest: Tensor


def scaling_of(lags: Tensor, series: Series) -> Scaling:
    level = known_mean(lags[:, : series.season if series.season <= MAX_LEVEL_STEPS else 1])
    size, count = known_mean(lags.abs()), (~lags.isnan()).to(lags.dtype).sum(1, keepdim=True)
    deviation, is_zero = known_mean((lags - known_mean(lags)).abs()), size == 0
    size = torch.where(is_zero, series.usual_size, size)
    # Few values show little of their spread, and equal ones none.
    unseen = 0.5 / count**3 + (deviation < 1e-12 * size) * FLAT_SHARE + is_zero * ZERO_SHARE
    lowest = torch.where(lags.isnan(), torch.inf, lags).amin(1, keepdim=True)
    return Scaling(level, deviation + unseen * size, size, lowest)
