"""Cross-entropy against labels that are smoothed toward the class frequencies.

Like uniform label smoothing, this keeps a network from growing overconfident before it has finished learning.
Unlike it, the mean probability of each class is kept, so a rare class is not inflated.
"""

from typing import Any

import torch
from torch import Tensor

from mlplab.nn.losses import BinaryCrossEntropy, CrossEntropy


class BlendedCrossEntropy(CrossEntropy):
    frequencies: Tensor

    def __init__(self, outputs: int, blend: float, **settings: Any) -> None:
        super().__init__(outputs, **settings)
        self.blend = blend
        self.register_buffer("frequencies", torch.full((outputs,), 1 / outputs))

    def prepare(self, targets: Tensor) -> None:
        super().prepare(targets)
        self.frequencies.copy_(targets.bincount(minlength=len(self.frequencies)) / len(targets))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        labels = targets[:, None] == torch.arange(len(self.frequencies), device=targets.device)
        return super().forward(logits, labels * (1 - self.blend) + self.frequencies * self.blend)


class BlendedBinaryCrossEntropy(BinaryCrossEntropy):
    frequencies: Tensor

    def __init__(self, outputs: int, blend: float, **settings: Any) -> None:
        super().__init__(outputs, **settings)
        self.blend = blend
        self.register_buffer("frequencies", torch.full((outputs,), 0.5))

    def prepare(self, targets: Tensor) -> None:
        super().prepare(targets)
        self.frequencies.copy_(targets.mean(0))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return super().forward(logits, targets * (1 - self.blend) + self.frequencies * self.blend)
