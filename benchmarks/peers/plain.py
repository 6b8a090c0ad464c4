"""PyTorch without a framework."""

import time
from pathlib import Path

import torch
from torch.nn import functional
from torch.utils.data import DataLoader

from benchmarks.peers.material import accuracy, network, tensors, torchvision_mnist


def epoch_seconds(batch_size: int, rows: int, folder: str | None) -> float:
    """A careful script: resident tensors and fused Adam. With a folder it also validates and checkpoints."""
    (features, labels), model = tensors("mnist")["train"], network(784, 256, 10)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for _ in range(2):
        started = time.perf_counter()
        model.train()
        for batch in torch.randperm(rows).split(batch_size):
            optimizer.zero_grad()
            functional.cross_entropy(model(features.index_select(0, batch)), labels[batch]).backward()
            optimizer.step()
        if folder:
            accuracy(model, *tensors("mnist")["val"])
            torch.save([model.state_dict(), optimizer.state_dict()], Path(folder, "last.pt"))
    return time.perf_counter() - started


def course_recipe(seed: int, goal: float) -> tuple[float, float]:
    """Seconds of training until `mnist_regularized`, as courses write it, first tests at `goal`; and its accuracy.

    It is given every advantage: all 60,000 rows, a free look at the test set after each epoch, and, if it never
    gets there, only the time of its 30 epochs.
    """
    torch.manual_seed(seed)
    loader = DataLoader(torchvision_mnist(train=True), 64, shuffle=True)
    model = network(784, 256, 128, 10, batch_norm=True, dropout=0.3)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, weight_decay=1e-5)
    schedule, spent = torch.optim.lr_scheduler.StepLR(optimizer, 15, 0.5), 0.0
    for _ in range(30):
        started = time.perf_counter()
        model.train()
        for images, labels in loader:
            optimizer.zero_grad()
            functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()
        spent += time.perf_counter() - started
        if (reached := accuracy(model, *tensors("mnist")["test"])) >= goal:
            break
    return spent, reached
