"""mlplab's fits as the benchmarks time them."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback

from mlplab.config.composing import CommandLine
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult
from mlplab.training.job import Job
from mlplab.training.train import train

MNIST_256 = ("experiment=mnist_basic", "model.hidden=256")
STEPS_ONLY = ("callbacks=none", "+trainer.limit_val_batches=0")


class Stopwatch(Callback):
    """Times epochs from one's start to the next's, so that validation and checkpoints count."""

    def __init__(self) -> None:
        self.marks: list[float] = []

    def on_train_epoch_start(self, *_: Any) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.marks.append(time.perf_counter())

    on_train_end = on_train_epoch_start

    def later_epoch(self) -> float:
        return statistics.median(end - start for start, end in pairwise(self.marks[1:]))


def in_scratch(work: Callable[[str], Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return work(folder)


def fit_stack(jobs: Sequence[Sequence[str]], callbacks: Sequence[Callback] = ()) -> list[RunResult]:
    configs = [CommandLine(tuple(overrides)).compose() for overrides in jobs]
    return in_scratch(
        lambda folder: train([Job(c, RunFolder(Path(folder, str(n)))) for n, c in enumerate(configs)], callbacks)
    )


def fit_one(*overrides: str) -> RunResult:
    return fit_stack([overrides])[0]


def epoch_seconds(*overrides: str, epochs: int = 3) -> float:
    """After the first epoch, which also traces the step."""
    watch = Stopwatch()
    fit_stack([(*overrides, f"trainer.max_epochs={epochs}")], [watch])
    return watch.later_epoch()
