"""The default network for tables: learned encodings of the columns in front of an ordinary MLP."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from mlplab.errors import UserError
from mlplab.nn.dropout import keep_mask
from mlplab.nn.mlp import MLP
from mlplab.nn.table_features import Layout, fix
from mlplab.tables.schema import Schema

RATE_WIDTH = 256  # a layer with this many inputs learns at the optimizer's own rate


class Dense(nn.Linear):
    """A linear layer that trains a fifth faster in a bfloat16 stack.

    There torch's own adds a float32 bias, which widens every activation, and must transpose its weight's gradient.
    """

    @classmethod
    def replacing(cls, layer: nn.Linear) -> Self:
        dense = cls(layer.in_features, layer.out_features, device="meta")
        dense.weight, dense.bias = layer.weight, layer.bias
        return dense

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return super().forward(features)
        sums = self.weight @ features.T
        return (sums if self.bias is None else sums + self.bias.to(sums.dtype)[:, None]).T


class Curves(nn.Module):
    """A few learned piecewise-linear functions of each number's rank (after Gorishniy et al. 2022)."""

    edges: Tensor
    means: Tensor

    def __init__(self, numbers: int, bins: int, curves: int) -> None:
        super().__init__()
        self.rises = nn.Parameter(torch.randn(numbers, curves, bins) * 0.3 / bins**0.5)
        steps = torch.arange(bins)[:, None]
        fix(self, edges=steps - bins / 2, means=1 - (steps + 0.5) / bins)

    def forward(self, ranks: Tensor) -> Tensor:  # (numbers, rows) -> (numbers, curves, rows)
        filled = ((ranks * (len(self.edges) / 2))[:, None] - self.edges.to(ranks.dtype)).clamp(0, 1)
        curves = torch.bmm(self.rises, filled)
        return curves - (self.rises * self.means.T).sum(2, keepdim=True).to(curves.dtype)


class Embeddings(nn.Module):
    """A learned vector for each category of the many-valued columns. A rare category's stays near zero."""

    powers: Tensor
    starts: Tensor

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        slots = torch.tensor(layout.slots[len(layout.few_valued) :])
        self.vectors = nn.Parameter(torch.zeros(int(slots.sum()), width))
        fix(self, powers=2.0 ** torch.arange(layout.digits)[:, None], starts=(slots.cumsum(0) - slots)[:, None])

    def forward(self, digits: Tensor) -> Tensor:  # (columns * digits, rows) -> (columns, width, rows)
        codes = (digits.float().reshape(len(self.starts), len(self.powers), -1) * self.powers).sum(1).long()
        return nn.functional.embedding(codes + self.starts, self.vectors).to(digits.dtype).mT


class TableMLP(MLP):
    """Takes `TableFeatures`. In training it hides whole columns, at a rate that fades from `input_dropout` to zero."""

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
        input_dropout: float = 0.0,
        fade: float = 1.0,
        **settings: Any,
    ) -> None:
        layout = Layout.of(schema)
        if inputs != sum(layout.widths):
            raise UserError("model=table needs the features of dataset=table. Use model=mlp with this dataset.")
        values, ranks, flags, one_hot, digits = layout.widths
        encoded = values * (2 + curves) + one_hot + embedding * len(layout.many_valued)
        super().__init__(encoded + flags, outputs, **settings)
        self.widths = (values, ranks, flags + one_hot, digits)
        self.input_dropout, self.fade = input_dropout, fade
        self.curves = Curves(values, bins, curves) if values else None
        self.embeddings = Embeddings(layout, embedding) if digits else None
        self.scales = nn.Parameter(torch.ones(encoded + flags))  # a quick way to mute an input that does not help
        self.register_buffer("progress", torch.zeros(()))
        self.output = Dense.replacing(self.output)
        for at, layer in enumerate(self.hidden):
            if isinstance(layer, nn.Linear):
                self.hidden[at] = Dense.replacing(layer)
                if layer.bias is not None:
                    nn.init.normal_(layer.bias, std=0.5)  # spreads the units' kinks over the data
        if len(self.hidden):
            nn.init.zeros_(self.output.weight)

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Rates fall with the root of a layer's inputs, as in RealMLP (Holzmüller et al. 2024). Only weights decay."""
        weights = [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]
        rates = [(RATE_WIDTH / weight.shape[-1]) ** 0.5 for weight in weights]
        rates[-1] /= 2
        decaying = [
            {"params": [weight], "lr_factor": rate, "weight_decay_factor": 1 / rate}
            for weight, rate in zip(weights, rates, strict=True)
        ]
        placed = {*weights, self.scales}
        rest = [parameter for parameter in self.parameters() if parameter not in placed]
        return [
            *decaying,
            {"params": [self.scales], "lr_factor": 8.0, "weight_decay_factor": 0.0},
            {"params": rest, "lr_factor": 2.0, "weight_decay_factor": 0.0},
        ]

    def _hide(self, columns: Tensor, like: Tensor) -> Tensor:
        """`like` has one value for each choice to make."""
        if not (self.training and self.input_dropout):
            return columns
        share = self.input_dropout * (1 - self.progress) ** self.fade
        return columns * (keep_mask(like, share) * (1 / (1 - share)).to(columns.dtype))

    def encode(self, features: Tensor) -> Tensor:
        # Rows are the last axis in here, so that every operation runs along memory.
        values, ranks, flags, digits = features.T.contiguous().split(self.widths)
        parts = [self._hide(flags, flags)]
        if self.curves is not None:
            curves = self.curves(ranks)
            numbers = torch.cat([torch.stack([values, ranks * 3**0.5], 1).to(curves.dtype), curves], 1)
            parts.append(self._hide(numbers, numbers[:, :1]).flatten(0, 1))
        if self.embeddings is not None:
            vectors = self.embeddings(digits)
            parts.append(self._hide(vectors, vectors[:, :1]).flatten(0, 1))
        encoded = torch.cat(parts)
        return (encoded * self.scales.to(encoded.dtype)[:, None]).T

    def forward(self, features: Tensor) -> Tensor:  # (rows, inputs) -> (rows, outputs)
        return self.output(self.hidden(self.encode(features))).to(self.scales.dtype)
