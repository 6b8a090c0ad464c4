"""Classification losses.

A loss takes the network's outputs and the head's encoded targets, and returns their mean over the batch.
If it has a `prepare` method, that is called with the encoded training targets before training.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlplab.errors import UserError


class CrossEntropy(nn.Module):
    weight: Tensor | None

    def __init__(
        self, outputs: int, label_smoothing: float = 0.0, class_weights: str | Sequence[float] | None = None
    ) -> None:
        super().__init__()
        self.label_smoothing = label_smoothing
        self.balanced = class_weights == "balanced"
        weight = None
        if class_weights is not None:
            weight = torch.ones(outputs) if self.balanced else torch.tensor(class_weights, dtype=torch.float32)
            if len(weight) != outputs:
                raise UserError(
                    f"loss.class_weights has {len(weight)} numbers. Give one for each of {outputs} classes."
                )
        self.register_buffer("weight", weight)

    def prepare(self, targets: Tensor) -> None:
        if self.balanced and self.weight is not None:
            counts = targets.bincount(minlength=len(self.weight)).clamp_min(1)
            self.weight.copy_(len(targets) / (len(counts) * counts))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, self.weight, label_smoothing=self.label_smoothing)


class BinaryCrossEntropy(nn.Module):
    weight: Tensor | None

    def __init__(self, outputs: int, positive_weight: str | float | None = None) -> None:
        super().__init__()
        self.balanced = positive_weight == "balanced"
        weight = None
        if positive_weight is not None:
            weight = torch.full((outputs,), 1.0 if self.balanced else float(positive_weight))
        self.register_buffer("weight", weight)

    def prepare(self, targets: Tensor) -> None:
        if self.balanced and self.weight is not None:
            self.weight.copy_((1 - targets).sum(0).clamp_min(1) / targets.sum(0).clamp_min(1))

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, targets, pos_weight=self.weight)


class Focal(nn.Module):
    """Cross-entropy that down-weights well-classified rows (Lin et al. 2017)."""

    def __init__(self, gamma: float = 2.0) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        loss = functional.binary_cross_entropy_with_logits if targets.is_floating_point() else functional.cross_entropy
        cross_entropy = loss(logits, targets, reduction="none")
        p_wrong = (-torch.expm1(-cross_entropy)).clamp_min(1e-12)  # at 0, a gamma under 1 has an infinite gradient
        return (p_wrong**self.gamma * cross_entropy).mean()
