"""scikit-learn and skorch: the second epoch of 784-256-10 on float32 arrays, with validation."""

import torch
from sklearn.neural_network import MLPClassifier
from skorch import NeuralNetClassifier
from skorch.callbacks import Checkpoint
from skorch.dataset import Dataset
from skorch.helper import predefined_split

from benchmarks.peers.material import network, tensors
from benchmarks.timing import seconds


def _arrays(split: str) -> list:
    return [part.numpy() for part in tensors("mnist")[split]]


def sklearn_epoch_seconds() -> float:
    model = MLPClassifier((256,), batch_size=64, alpha=0.0)

    def epoch() -> None:
        model.partial_fit(*_arrays("train"), classes=range(10)).score(*_arrays("val"))

    epoch()
    return seconds(epoch)


def skorch_epoch_seconds(folder: str) -> float:
    model = NeuralNetClassifier(
        network(784, 256, 10),
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        optimizer__fused=True,
        lr=1e-3,
        batch_size=64,
        max_epochs=2,
        iterator_train__shuffle=True,
        train_split=predefined_split(Dataset(*_arrays("val"))),
        callbacks=[Checkpoint(dirname=folder)],
        verbose=0,
    )
    return model.fit(*_arrays("train")).history[-1, "dur"]
