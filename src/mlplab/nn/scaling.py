"""Preprocessing for rows that hold numbers only."""

import torch
from torch import Tensor, nn

from mlplab.tables.schema import Schema


class Preprocessor(nn.Module):
    """Raw rows in, `width` float32 features out. What `fit` learns from the training rows lives in buffers."""

    width: int

    def fit(self, raw: Tensor) -> None:
        raise NotImplementedError


class Scaler(Preprocessor):
    """Standard, min-max or no scaling; a blank becomes the training mean. An image's pixels share one scale."""

    mean: Tensor
    offset: Tensor
    spread: Tensor

    def __init__(self, schema: Schema, method: str = "standard") -> None:
        super().__init__()
        self.method = method
        self.width = len(schema.inputs)
        # float64 keeps the digits of a column with a large offset; pixels have none.
        size, dtype = (1, torch.float32) if schema.image else (self.width, torch.float64)
        self.register_buffer("mean", torch.zeros(size, dtype=dtype))
        self.register_buffer("offset", torch.zeros(size, dtype=dtype))
        self.register_buffer("spread", torch.ones(size, dtype=dtype))

    def fit(self, raw: Tensor) -> None:
        values, counts = self._tally(raw)
        mean = (values * counts).nansum(0) / counts.sum(0).clamp_min(1)
        values = torch.where(counts > 0, values, mean)
        lowest, highest = values.aminmax(dim=0)
        self.mean.copy_(mean)
        if self.method == "none":
            return
        deviation = (((values - mean) ** 2 * counts).sum(0) / counts.sum(0)).sqrt()
        offset, spread = {"standard": (mean, deviation), "minmax": (lowest, highest - lowest)}[self.method]
        self.offset.copy_(offset)
        self.spread.copy_(torch.where(highest > lowest, spread, 1.0))

    def _tally(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """The values under each scale, and how often each occurs."""
        raw = raw.reshape(-1, len(self.mean))
        if raw.dtype == torch.uint8 and len(self.mean) == 1:  # 256 counts stand for millions of pixels
            counts = raw.flatten().bincount()[:, None]
            return torch.arange(len(counts), dtype=torch.float64)[:, None], counts
        return raw.double(), ~raw.isnan()

    def forward(self, raw: Tensor) -> Tensor:
        values = raw.to(self.mean.dtype)
        if raw.is_floating_point():
            values = torch.where(values.isnan(), self.mean, values)
        return ((values - self.offset) / self.spread).float()
