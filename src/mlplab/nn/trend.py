"""A straight line beside a network, so that a trend goes on past the training range."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

MAX_ROWS, MAX_COLUMNS = 8192, 500  # bound the cost of the least squares
MIN_TAIL_ROWS = 5
TOLERANCE = 0.3  # beyond chance, the line may miss a tail by this share of what levelling off would miss it by
SAME_COLUMN = 0.995  # a correlation, as between one length in two units
MIN_PARTIAL_R2 = 0.2  # a weaker slope gains little, and would carry every outlier with it


class Trend(nn.Module):
    """Least-squares slopes of the columns whose effect is straight. The network learns what they leave."""

    slopes: Tensor
    centre: Tensor
    is_date: Tensor

    def __init__(self, is_date: Sequence[bool], outputs: int) -> None:
        super().__init__()
        columns = len(is_date)
        self.register_buffer("is_date", torch.tensor(is_date), persistent=False)
        self.register_buffer("slopes", torch.zeros(columns, outputs))
        self.register_buffer("centre", torch.zeros(columns))

    def forward(self, numbers: Tensor) -> Tensor:  # (rows, columns) -> (rows, outputs)
        # No matrix product, which autocast would round.
        return ((numbers - self.centre)[:, :, None] * self.slopes).sum(1)

    def fit(self, numbers: Tensor, controls: Tensor, targets: Tensor) -> None:
        """Fit the slopes jointly, and with `controls` such as categories, then keep the strong, straight ones."""
        if numbers.shape[1] > MAX_COLUMNS:
            return
        self.centre.copy_(numbers.mean(0))
        design = torch.cat([numbers, controls[:, :MAX_COLUMNS]], 1)[:MAX_ROWS].double()
        design, targets = design - design.mean(0), (targets - targets.mean(0))[:MAX_ROWS].double()
        repeats = (design.T.corrcoef().reshape(design.shape[1], -1).abs().triu(1) > SAME_COLUMN).any(0)
        design = design * ~repeats  # or each of the two would explain nothing that the other does not
        gram = design.T @ design
        inverse = torch.linalg.inv(gram + torch.diag(1e-6 * gram.diag() + 1e-9))
        weights, count = inverse @ design.T @ targets, numbers.shape[1]
        for output, residuals in enumerate((targets - design @ weights).T):
            slopes = weights[:count, output]
            explained = slopes**2 / inverse.diag()[:count]  # by this column, and by no other
            is_strong = explained > MIN_PARTIAL_R2 * (explained + residuals.square().sum())
            effects = residuals[:, None] + design[:, :count] * slopes
            self.slopes[:, output] = slopes * (is_strong & _is_straight(design[:, :count], effects, self.is_date))


def _is_straight(numbers: Tensor, effects: Tensor, is_date: Tensor) -> Tensor:
    """Fit a line to each column's middle half, and validate it on held-out rows: the ends, and their extremes."""

    def mean(values: Tensor, rows: Tensor) -> Tensor:
        return (values * rows).sum(0) / rows.sum(0)

    ordered, quarter = numbers.sort(0).values, len(numbers) // 4
    low, high = ordered[quarter], ordered[-1 - quarter]
    middle = (numbers >= low) & (numbers <= high)
    x, y = numbers - mean(numbers, middle), effects - mean(effects, middle)
    slope = mean(x * y, middle) / mean(x * x, middle)
    misses, straight = y - slope * x, torch.ones_like(low, dtype=torch.bool)
    scatter = mean(misses**2, middle).sqrt()
    for rows in (quarter, min(max(len(numbers) // 100, MIN_TAIL_ROWS), quarter)):
        lowest, highest = numbers <= ordered[max(rows - 1, 0)], numbers >= ordered[-max(rows, 1)]
        for edge, tail in ((low, lowest & ~middle), (high, highest & ~middle)):
            rise, miss = (slope * mean(numbers - edge, tail)).abs(), mean(misses, tail)
            # Dates of one season miss together, so their scatter does not average out as chance would.
            straight &= miss.abs() < TOLERANCE * rise + scatter * (is_date + 3 / tail.sum(0).sqrt())
    return straight
