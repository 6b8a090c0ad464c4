"""A straight line beside a network, so that a trend goes on past the training range."""

import torch
from torch import Tensor, nn

MAX_ROWS, MAX_COLUMNS = 8192, 500  # bound the cost of the least squares
MIN_TAIL_ROWS = 5
TOLERANCE = 0.5  # the line may miss a tail by this share of what levelling off would miss it by
MIN_Z = 3.0


class Trend(nn.Module):
    """Least-squares slopes of the columns whose effect is straight. The network learns what they leave."""

    slopes: Tensor
    centre: Tensor

    def __init__(self, columns: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("slopes", torch.zeros(columns, outputs))
        self.register_buffer("centre", torch.zeros(columns))

    def forward(self, numbers: Tensor) -> Tensor:  # (rows, columns) -> (rows, outputs)
        return ((numbers - self.centre)[:, :, None] * self.slopes).sum(
            1
        )  # no matrix product, which autocast would round

    def fit(self, numbers: Tensor, controls: Tensor, targets: Tensor) -> None:
        """Fit the slopes jointly, and with `controls` such as categories, then keep the straight ones."""
        if numbers.shape[1] > MAX_COLUMNS:
            return
        self.centre.copy_(numbers.mean(0))
        design = torch.cat([numbers, controls[:, :MAX_COLUMNS]], 1)[:MAX_ROWS].double()
        design, targets = design - design.mean(0), (targets - targets.mean(0))[:MAX_ROWS].double()
        gram = design.T @ design
        weights = torch.linalg.solve(gram + torch.diag(1e-3 * gram.diag() + 1e-9), design.T @ targets)
        numbers, slopes = design[:, : numbers.shape[1]], weights[: numbers.shape[1]]
        for output, residuals in enumerate((targets - design @ weights).T):
            effects = residuals[:, None] + numbers * slopes[:, output]
            self.slopes[:, output] = slopes[:, output] * _is_straight(numbers, effects)


def _is_straight(numbers: Tensor, effects: Tensor) -> Tensor:
    """Fit a line to each column's middle half, and validate it on the held-out quarter at either end."""

    def mean(values: Tensor, rows: Tensor) -> Tensor:
        return (values * rows).sum(0) / rows.sum(0)

    ordered = numbers.sort(0).values
    low, high = ordered[len(ordered) // 4], ordered[3 * len(ordered) // 4]
    middle = (numbers >= low) & (numbers <= high)
    x, y = numbers - mean(numbers, middle), effects - mean(effects, middle)
    slope = mean(x * y, middle) / mean(x * x, middle)
    misses, straight = y - slope * x, torch.ones_like(low, dtype=torch.bool)
    for edge, tail in ((low, numbers < low), (high, numbers > high)):
        rise, miss = (slope * mean(numbers - edge, tail)).abs(), mean(misses, tail)
        noise = (mean((misses - miss) ** 2, tail) / tail.sum(0)).sqrt()
        straight &= (tail.sum(0) >= MIN_TAIL_ROWS) & (miss.abs() < TOLERANCE * rise) & (rise > MIN_Z * noise)
    return straight
