"""The parts of a series model of format 1, which predicts the next value's change from a window of lags."""

from typing import Any

import torch
from torch import Tensor, nn

from mlplab.nn.mlp import MLP
from mlplab.nn.scaling import Preprocessor
from mlplab.nn.standardising import offset_and_spread
from mlplab.tables.schema import Schema


class WindowScaler(Preprocessor):
    """A scaler of windows: the last value, standardised like the target, then each earlier value's difference."""

    offset: Tensor
    spread: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.width = len(schema.inputs)
        self.register_buffer("offset", torch.zeros(self.width, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(self.width, dtype=torch.float64))

    def fit(self, raw: Tensor) -> None:
        self.offset, self.spread = offset_and_spread(_from_last(raw).double())

    def forward(self, raw: Tensor) -> Tensor:
        scaled = (_from_last(raw) - self.offset) / self.spread
        return torch.where(scaled.isnan(), 0.0, scaled).float()


def _from_last(raw: Tensor) -> Tensor:
    last = raw[:, :1]
    return torch.cat([last, raw[:, 1:] - last], 1)


class Forecaster(nn.Module):
    """A network that adds an MLP's predicted change to the last value. It starts as a random walk with drift."""

    drift: Tensor
    step: Tensor

    def __init__(self, inputs: int, outputs: int, **settings: Any) -> None:
        super().__init__()
        self.mlp = MLP(inputs - 1, outputs, **settings)
        nn.init.zeros_(self.mlp.output.weight)
        nn.init.zeros_(self.mlp.output.bias)
        self.register_buffer("drift", torch.tensor(0.0))
        self.register_buffer("step", torch.tensor(1.0))

    def prepare(self, features: Tensor, targets: Tensor) -> None:
        step, drift = torch.std_mean(targets - features[:, :1], correction=0)
        self.drift.copy_(drift)
        self.step.copy_(step)

    def forward(self, features: Tensor) -> Tensor:
        return features[:, :1] + self.drift + self.step * self.mlp(features[:, 1:])
