"""Callbacks, networks, losses and datasets such as a user would write."""

import os
import random
import signal
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch import Callback
from sklearn.metrics import top_k_accuracy_score
from torch import nn
from torch.nn import functional

from mlplab.data.base import DataModule, Rows
from mlplab.data.images import image_schema
from mlplab.tables.schema import Image

HERE = {"PYTHONPATH": Path(__file__).parent}


def callback(name):
    return [f"+callbacks.own._target_=outside_parts.{name}"]


def network(name):
    return [
        f"hydra.searchpath=['file://{Path(__file__).parent}/conf']",
        "model=outside",
        f"model._target_=outside_parts.{name}",
    ]


def loss(name):
    return [*network("Plain")[:1], "loss=outside", f"loss._target_=outside_parts.{name}"]


class CountBatches(Callback):
    def on_train_start(self, trainer, module):
        self.rows = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.rows.append(len(batch[0]))

    def on_train_end(self, trainer, module):
        print("batches", self.rows)


class FreezeAndDrop(Callback):
    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 4:
            module.network.hidden[0].weight.requires_grad_(False)
        if trainer.current_epoch == 7:
            module.network.hidden[2].p = 0.6


class SignalOnce(Callback):
    """Between an epoch's steps and its checkpoint."""

    def __init__(self, name, epoch):
        self.name, self.epoch = name, epoch

    def on_validation_start(self, trainer, module):
        mark = Path(trainer.default_root_dir, "signalled")
        if trainer.current_epoch == self.epoch and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), getattr(signal, self.name))


class Remember(Callback):
    """Keeps one value in the checkpoint."""

    def __init__(self, kind):
        self.value = np.float64(0.5) if kind == "numpy" else Fraction(1, 2)

    def state_dict(self):
        return {"value": self.value}


class SaveWeights(Callback):
    """Writes the weights that each epoch starts with, and that each step ends with."""

    def on_train_start(self, trainer, module):
        self.seen = {"start": [], "step": []}

    def on_train_epoch_start(self, trainer, module):
        self.seen["start"].append(module.network.output.weight.detach().clone())

    def on_train_batch_end(self, trainer, module, *_):
        self.seen["step"].append(module.network.output.weight.detach().clone())

    def on_train_end(self, trainer, module):
        torch.save(self.seen, Path(trainer.default_root_dir, "seen.pt"))


class Plain(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)

    def forward(self, features):
        return self.layer(features * (self.gain(features) if self.training else 0.5))

    def gain(self, features):
        return torch.rand_like(features)


class Branching(Plain):
    def gain(self, features):
        return 2 if features.sum() > 0 else 1


class Peeking(Plain):
    def gain(self, features):
        return abs(features[0].tolist()[0])


class Counting(Plain):
    calls = 0

    def gain(self, features):
        self.calls += 1
        return 1


class Tossing(Plain):
    def gain(self, features):
        return 1 + (random.random() < 0.001)


class Routing(Plain):
    def gain(self, features):
        gains, chosen = torch.ones_like(features), features[:, 0] > 0
        gains[chosen] = features[chosen].sigmoid()
        return gains


class Centred(nn.Module):
    """Keeps running statistics, its own and BatchNorm's, in a way that vmap can follow."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 6, bias=False), nn.BatchNorm1d(6), nn.Linear(6, outputs))
        self.register_buffer("centre", torch.ones(inputs))

    def forward(self, features):
        if self.training:
            self.follow(features.mean(0))
        return self.layers(features - self.centre)

    def follow(self, mean):
        self.centre.copy_(0.9 * self.centre + 0.1 * mean)


class Recentred(Centred):
    """The same, in a way that it cannot."""

    def follow(self, mean):
        self.centre = 0.9 * self.centre + 0.1 * mean


class Unsaved(Plain):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.mixing = torch.randn(inputs, inputs)
        nn.init.zeros_(self.layer.weight)

    def forward(self, features):
        return self.layer(features @ self.mixing)


class AlwaysDropping(Plain):
    def forward(self, features):
        return self.layer(functional.dropout(features))


class Mixing(Plain):
    def forward(self, features):
        return self.layer(features - features.mean(0))


class Squashed(Plain):
    def forward(self, features):
        return self.layer(features).softmax(1)


class Misshapen(Plain):
    def forward(self, features):
        return self.layer(features[:, 1:])


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.sharpness = nn.Parameter(torch.zeros(()))

    def forward(self, logits, targets):
        return functional.cross_entropy(logits * self.sharpness.exp(), targets)


class Balanced(nn.Module):
    def prepare(self, targets):
        self.weights = 1 / targets.bincount()

    def forward(self, logits, targets):
        return functional.cross_entropy(logits, targets, self.weights)


class Sharpening(nn.Module):
    def forward(self, logits, targets):
        logits *= 2
        return functional.cross_entropy(logits, targets)


class ErrorRate(nn.Module):
    def forward(self, logits, targets):
        return (logits.argmax(1) != targets).float().mean()


class Stripes(DataModule):
    """Shaped like MNIST, at a fraction of its size, and drawn without a seed."""

    def __init__(self, url=None, **settings):
        super().__init__(**settings)

    def load(self):
        labels, pictures = np.arange(200) % 10, np.random.randint(100, size=(200, 28, 28), dtype=np.uint8)
        pictures[np.arange(200), 4 + 2 * labels] = 255
        return Rows.of(image_schema(Image(28, 28), "stripe", "0123456789"), pictures, labels, given_test_rows=40)


class Flattened(Plain):
    def forward(self, features):
        return self.layer(features).flatten()


def top_three(outcome):
    """scikit-learn refuses rows that lack a class."""
    return top_k_accuracy_score(outcome.targets[:, 0], outcome.values, k=3)


class RawPoisson(nn.Module):
    def forward(self, logs, counts):
        return (logs.exp() - counts * logs).mean()


class WholeTargets(nn.Module):
    """Teaches nothing but zeros, unless its targets are the whole numbers of the file."""

    raw_targets = True

    def forward(self, outputs, targets):
        return (outputs - targets * (targets % 1 == 0)).square().mean()
