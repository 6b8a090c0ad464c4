"""The default network for tables: learned encodings of the columns in front of an ordinary MLP."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.dropout import keep_mask
from mlplab.nn.feature_layout import FeatureLayout, register_constants
from mlplab.nn.mlp import MLP
from mlplab.nn.trend import Trend
from mlplab.tables.schema import Schema

BASE_FAN_IN = 256  # a layer with this many inputs has the optimizer's own learning rate


class Dense(nn.Linear):
    """A linear layer that trains a fifth faster in a bfloat16 stack.

    There `nn.Linear` adds a float32 bias, which widens every activation, and must transpose its weight's gradient.
    """

    @classmethod
    def replacing(cls, layer: nn.Linear) -> Self:
        dense = cls(layer.in_features, layer.out_features, device="meta")
        dense.weight, dense.bias = layer.weight, layer.bias
        return dense

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return nn.functional.linear(features, self.weight, self.bias)
        sums = self.weight @ features.T
        return (sums if self.bias is None else sums + self.bias.to(sums.dtype)[:, None]).T


class PiecewiseLinear(nn.Module):
    """A few learned piecewise-linear functions of each numeric column's rank (after Gorishniy et al. 2022)."""

    edges: Tensor
    means: Tensor

    def __init__(self, numbers: int, bins: int, curves: int) -> None:
        super().__init__()
        self.rises = nn.Parameter(torch.randn(numbers, curves, bins) * 0.3 / bins**0.5)
        steps = torch.arange(bins)[:, None]
        register_constants(self, edges=steps - bins / 2, means=1 - (steps + 0.5) / bins)

    def forward(self, ranks: Tensor) -> Tensor:  # (numbers, rows) -> (numbers, curves, rows)
        filled = (ranks * (len(self.edges) / 2))[:, None] - self.edges.to(ranks.dtype)
        curves = torch.bmm(self.rises, filled.clamp_min_(0).clamp_max_(1))
        return curves - (self.rises * self.means.T).sum(2, keepdim=True).to(curves.dtype)


class Embeddings(nn.Module):
    """A learned vector for each category of the high-cardinality columns. A rare category's stays near zero."""

    powers: Tensor
    starts: Tensor

    def __init__(self, layout: FeatureLayout, width: int) -> None:
        super().__init__()
        slots = torch.tensor(layout.slots[len(layout.low_cardinality) :])
        self.vectors = nn.Parameter(torch.zeros(int(slots.sum()), width))
        starts = slots.cumsum(0) - slots
        register_constants(self, powers=2.0 ** torch.arange(layout.bits)[:, None], starts=starts[:, None])

    def forward(self, bits: Tensor) -> Tensor:  # (columns * bits, rows) -> (columns, width, rows)
        codes = (bits.float().reshape(len(self.starts), len(self.powers), -1) * self.powers).sum(1).long()
        return nn.functional.embedding(codes + self.starts, self.vectors).to(bits.dtype).mT


class TableMLP(MLP):
    """An MLP on `TableFeatures`, with dropout of whole columns that decays from `input_dropout` to zero.

    Without `encodings` it takes only the target encodings of columns that have no other features.
    Where the features end with unclipped numbers, a straight `Trend` in those is added to its outputs.
    """

    progress: Tensor
    tolerates_rounding = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        schema: Schema,
        bins: int = 16,
        curves: int = 2,
        embedding: int = 8,
        encodings: bool = False,
        input_dropout: float = 0.0,
        fade: float = 1.0,
        **settings: Any,
    ) -> None:
        layout = FeatureLayout.of(schema)
        unclipped = inputs - sum(layout.widths)
        if unclipped not in (0, len(layout.numbers)):
            raise UserError("model=table needs the features of dataset=table. Use model=mlp with this dataset.")
        values, ranks, indicators, one_hot, bits, scores, by_target = layout.widths
        self.takes_encodings = encodings and by_target > 0
        self.encodings_used = by_target - 1 if self.takes_encodings else len(layout.encoded_only) * (layout.signals + 1)
        encoded = values * (2 + curves) + one_hot + embedding * len(layout.high_cardinality)
        encoded += scores + self.encodings_used
        super().__init__(encoded + indicators, outputs, **settings)
        self.widths = (values, ranks, indicators + one_hot, bits, scores, by_target, unclipped)
        self.trend = Trend([at in layout.dates for at in layout.numbers], outputs) if unclipped else None
        self.prepare = self._fit_trend if unclipped else None
        self.input_dropout, self.fade = input_dropout, fade
        self.curves = PiecewiseLinear(values, bins, curves) if values else None
        self.embeddings = Embeddings(layout, embedding) if bits and embedding else None
        self.scales = nn.Parameter(torch.ones(encoded + indicators))  # learned feature selection
        self.register_buffer("progress", torch.zeros(()))
        self.output = Dense.replacing(self.output)
        for index, layer in enumerate(self.hidden):
            if isinstance(layer, nn.Linear):
                self.hidden[index] = Dense.replacing(layer)
                if layer.bias is not None:
                    nn.init.normal_(layer.bias, std=0.5)  # spreads the units' kinks over the data
        if len(self.hidden):
            nn.init.zeros_(self.output.weight)

    def _fit_trend(self, features: Tensor, targets: Tensor) -> None:
        _, _, indicators, *_, unclipped = features.split(self.widths, 1)
        assert self.trend
        self.trend.fit(unclipped, indicators, targets)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Scale learning rates by 1/sqrt(fan-in), as in RealMLP (Holzmüller et al. 2024). Only weights decay."""
        weights = [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]
        rates = [(BASE_FAN_IN / weight.shape[-1]) ** 0.5 for weight in weights]
        rates[-1] /= 2
        decaying = [
            {"params": [weight], "lr_factor": rate, "weight_decay_factor": 1 / rate}
            for weight, rate in zip(weights, rates, strict=True)
        ]
        grouped = {*weights, self.scales}
        rest = [parameter for parameter in self.parameters() if parameter not in grouped]
        return [
            *decaying,
            {"params": [self.scales], "lr_factor": 8.0, "weight_decay_factor": 0.0},
            {"params": rest, "lr_factor": 2.0, "weight_decay_factor": 0.0},
        ]

    def _drop_columns(self, columns: Tensor, like: Tensor) -> Tensor:
        """Apply dropout with a mask of the shape of `like`, broadcast over each column's features."""
        if not (self.training and self.input_dropout):
            return columns
        p = self.input_dropout * (1 - self.progress) ** self.fade
        return columns * (keep_mask(like, p) * (1 / (1 - p)).to(columns.dtype))

    def is_novel(self, features: Tensor) -> Tensor:  # (rows, 1)
        """Mark the rows whose target encodings are unlike any in training."""
        end = sum(self.widths[:-1])
        return features[:, end - 1 : end] > 0

    def encode(self, features: Tensor) -> Tensor:
        # Rows are the last axis in here, so that every operation reads contiguous memory.
        used = features[:, : sum(self.widths[:5]) + self.encodings_used].T.contiguous()
        values, ranks, indicators, bits, scores, encodings = used.split([*self.widths[:5], self.encodings_used])
        if self.encodings_used:
            indicators = torch.cat([indicators, encodings])
        parts = [self._drop_columns(indicators, indicators), *([scores] if len(scores) else [])]
        if self.curves is not None:
            curves = self.curves(ranks)
            numbers = torch.cat([torch.stack([values, ranks * 3**0.5], 1).to(curves.dtype), curves], 1)
            parts.append(self._drop_columns(numbers, numbers[:, :1]).flatten(0, 1))
        if self.embeddings is not None:
            vectors = self.embeddings(bits)
            parts.append(self._drop_columns(vectors, vectors[:, :1]).flatten(0, 1))
        encoded = torch.cat(parts)
        return (encoded * self.scales.to(encoded.dtype)[:, None]).T

    def forward(self, features: Tensor) -> Tensor:  # (rows, inputs) -> (rows, outputs)
        outputs = self.output(self.hidden(self.encode(features))).to(self.scales.dtype)
        return outputs + self.trend(features[:, -self.widths[-1] :]) if self.trend else outputs
