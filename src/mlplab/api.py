"""Training from Python, as the command does it."""

import os
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from mlplab.errors import UserError
from mlplab.interrupts import Interrupted
from mlplab.runs.record import Record, Scores
from mlplab.single_run import train_from
from mlplab.summary import print_summary

_one_at_a_time = threading.RLock()  # Hydra's state and the seeds belong to the whole process


@dataclass(frozen=True)
class Run:
    """A finished run. It serves as the path of its folder, so `mlplab.load(run)` gives its model."""

    path: Path
    val: Scores
    test: Scores
    record: Record = field(repr=False)  # all of metrics.json

    def __fspath__(self) -> str:
        return str(self.path)


def train(overrides: Sequence[str] | str = (), *, config_dirs: Sequence[str] = (), verbose: bool = True) -> Run:
    """One run, from overrides as on the command line. `config_dirs` are folders with your own options."""
    arguments = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    if flags := [argument for argument in arguments if argument.startswith("-")]:
        raise UserError(f"mlplab.train takes overrides, not {flags[0]}. For a sweep, call it in a loop.")
    if isinstance(config_dirs, str | os.PathLike):
        config_dirs = [config_dirs]
    with as_guest():
        folder, record, data = train_from(arguments, config_dirs)
        if verbose:
            if data and (description := data.description()):
                print(description, end="\n\n")
            print_summary(folder, data)
    return Run(folder.path, record.val, record.test, record)


@contextmanager
def as_guest() -> Iterator[None]:
    """Training in the caller's process: its random numbers go on as they were, and Ctrl-C is what it expects."""
    from lightning.pytorch.utilities.seed import isolate_rng

    try:
        with _one_at_a_time, isolate_rng(include_cuda=False), torch.enable_grad():
            yield
    except Interrupted as stop:
        raise (KeyboardInterrupt if stop.exit_code == 130 else SystemExit(stop.exit_code)) from None
