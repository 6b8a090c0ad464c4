"""Preprocessing for all-numeric rows."""

import torch
from torch import Tensor, nn

from mlplab.tables.schema import Schema


class Preprocessor(nn.Module):
    """A module that turns raw rows into `width` float32 features. `fit` stores its statistics in buffers."""

    width: int

    def fit(self, raw: Tensor) -> None:
        raise NotImplementedError

    def without_targets(self, raw: Tensor) -> Tensor:
        """Return the features that were fitted on no target."""
        return self(raw)


class Scaler(Preprocessor):
    """Standard, min-max or no scaling, with mean imputation of missing values. An image's pixels share one scale."""

    mean: Tensor
    offset: Tensor
    spread: Tensor

    def __init__(self, schema: Schema, method: str = "standard") -> None:
        super().__init__()
        self.method = method
        self.width = len(schema.inputs)
        # float64 keeps the precision of a column with a large offset; pixels have none.
        size, dtype = (1, torch.float32) if schema.image else (self.width, torch.float64)
        self.register_buffer("mean", torch.zeros(size, dtype=dtype))
        self.register_buffer("offset", torch.zeros(size, dtype=dtype))
        self.register_buffer("spread", torch.ones(size, dtype=dtype))

    def fit(self, raw: Tensor) -> None:
        values, counts = self._value_counts(raw)
        mean = (values * counts).nansum(0) / counts.sum(0).clamp_min(1)
        values = torch.where(counts > 0, values, mean)
        lowest, highest = values.aminmax(dim=0)
        self.mean.copy_(mean)
        if self.method == "none":
            return
        std = (((values - mean) ** 2 * counts).sum(0) / counts.sum(0)).sqrt()
        offset, spread = {"standard": (mean, std), "minmax": (lowest, highest - lowest)}[self.method]
        self.offset.copy_(offset)
        self.spread.copy_(torch.where(highest > lowest, spread, 1.0))

    def _value_counts(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values and their counts, with one column for each scale. A missing value has the count 0."""
        raw = raw.reshape(-1, len(self.mean))
        if raw.dtype == torch.uint8 and len(self.mean) == 1:  # a histogram is much cheaper than millions of pixels
            counts = raw.flatten().bincount()[:, None]
            return torch.arange(len(counts), dtype=torch.float64)[:, None], counts
        return raw.double(), ~raw.isnan()

    def forward(self, raw: Tensor) -> Tensor:
        values = raw.to(self.mean.dtype)
        if raw.is_floating_point():
            values = torch.where(values.isnan(), self.mean, values)
        return ((values - self.offset) / self.spread).float()
