"""The data and the networks that the peers share."""

from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torchvision import datasets, transforms

from mlplab.config.composing import CommandLine
from mlplab.data.base import DataModule
from mlplab.data.downloads import cache_folder
from mlplab.training.datamodules import build_datamodule

MEAN, STD = 0.1307, 0.3081


def _data(dataset: str) -> DataModule:
    return build_datamodule(CommandLine((f"dataset={dataset}",)).compose().dataset)


@cache
def tensors(dataset: str) -> dict[str, tuple[Tensor, Tensor]]:
    """Standardised features and class codes of mlplab's own splits."""
    data = _data(dataset)
    (split,), inputs, labels = data.splits(1), data.rows.inputs.float(), data.rows.targets[:, 0].long()
    if dataset == "mnist":
        features = (inputs / 255 - MEAN) / STD
    else:
        features = (inputs - inputs[split.train].mean(0)) / inputs[split.train].std(0)
    parts = {"train": split.train, "val": split.val, "test": data.test_rows}
    return {name: (features[rows], labels[rows]) for name, rows in parts.items()}


def torchvision_mnist(train: bool) -> datasets.MNIST:
    """One PIL image and two transforms for every row, as the tutorials have it."""
    _data("mnist").prepare_data()
    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize((MEAN,), (STD,))])
    return datasets.MNIST(cache_folder(), train=train, transform=transform)


def network(*widths: int, batch_norm: bool = False, dropout: float = 0.0) -> nn.Sequential:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), *[nn.BatchNorm1d(outputs)] * batch_norm, nn.ReLU()]
        layers += [nn.Dropout(dropout)] * bool(dropout)
    return nn.Sequential(*layers, nn.Linear(*widths[-2:]))


@torch.no_grad()
def accuracy(model: nn.Module, features: Tensor, labels: Tensor) -> float:
    return (model.eval()(features).argmax(1) == labels).float().mean().item()
