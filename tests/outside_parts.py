"""Callbacks and networks such as a user would write."""

import os
import random
import signal
from pathlib import Path

import torch
from lightning.pytorch import Callback
from torch import nn

HERE = {"PYTHONPATH": Path(__file__).parent}


def callback(name):
    return [f"+callbacks.own._target_=outside_parts.{name}"]


def network(name):
    return [
        f"hydra.searchpath=['file://{Path(__file__).parent}/conf']",
        "model=outside",
        f"model._target_=outside_parts.{name}",
    ]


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


class Plain(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)

    def forward(self, features):
        return self.layer(features * self.gain(features))

    def gain(self, features):
        return torch.rand_like(features) if self.training else 0.5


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


class Flattened(Plain):
    def forward(self, features):
        return self.layer(features).flatten()
