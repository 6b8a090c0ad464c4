"""Dropout that draws fewer random numbers."""

from typing import Any

import torch
from torch import Tensor, nn

LEVELS = 2**16
DEVICES_WITH_64_RANDOM_BITS = ("cpu", "cuda")  # Apple GPUs fill only some bits of a random int64


class Dropout(nn.Dropout):
    """Dropout with a cheaper mask on the CPU, where torch's own takes longer than the layer before it."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or features.device.type != "cpu":
            return super().forward(features)
        return features * keep_mask(features, self.p) * (1 / (1 - self.p))


def keep_mask(like: Tensor, p: float | Tensor) -> Tensor:
    """Draw a mask that is 0 with probability `p`, within 1/65,536, and otherwise 1."""
    if like.device.type not in DEVICES_WITH_64_RANDOM_BITS:
        return (torch.rand(like.shape, device=like.device) >= p).to(like.dtype)
    count = like.numel()
    draws = torch.randint(-(2**63), 2**63 - 1, ((count + 3) // 4,), device=like.device)  # 16 bits an element
    threshold = p * LEVELS - LEVELS // 2
    kept = _reinterpret(draws, torch.int16)[:count].view(like.shape) >= (
        threshold.to(torch.int16) if isinstance(threshold, Tensor) else int(threshold)
    )
    return _reinterpret(kept, torch.uint8).to(like.dtype)  # converting from bool is not vectorised


class _Reinterpret(torch.autograd.Function):
    """`Tensor.view(dtype)`, for which vmap has no rule in older torch releases."""

    @staticmethod
    def forward(bits: Tensor, dtype: torch.dtype) -> Tensor:
        return bits.view(dtype)

    @staticmethod
    def setup_context(*_: Any, **__: Any) -> None:
        """Save nothing: integers have no gradient."""

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int, None], bits: Tensor, dtype: torch.dtype) -> tuple[Tensor, int]:
        return bits.movedim(in_dims[0], 0).view(dtype), 0


# Under vmap a Function costs more than the mask itself.
_reinterpret: Any = Tensor.view if torch.__version__ >= "2.14" else _Reinterpret.apply
