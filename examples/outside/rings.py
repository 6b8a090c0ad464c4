"""A dataset, a network, a loss and a metric, all from outside mlplab."""

import torch
from sklearn.datasets import make_circles
from sklearn.metrics import matthews_corrcoef
from torch import Tensor, nn

from mlplab.data.base import DataModule, Rows
from mlplab.nn.heads import Outcome
from mlplab.tables.schema import Schema, label_column, numeric_columns


class Rings(DataModule):
    def load(self) -> Rows:
        inputs, labels = make_circles(600, noise=0.08, factor=0.5, random_state=0)
        schema = Schema(numeric_columns(["x", "y"]), (label_column("ring", ["outer", "inner"]),))
        return Rows.of(schema, inputs, labels)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.enter, self.leave = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.block = nn.Sequential(nn.GELU(), nn.Linear(width, width), nn.GELU())

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.enter(features)
        return self.leave(hidden + self.block(hidden))


class Brier(nn.Module):
    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return (torch.sigmoid(logits) - targets).square().mean()


def matthews(outcome: Outcome) -> float:
    return matthews_corrcoef(outcome.targets.cpu(), outcome.decisions.cpu())
