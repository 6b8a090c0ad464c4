"""Training from Python, as the command does it."""

import os
import re
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import torch

from mlplab.errors import UserError
from mlplab.interrupts import Interrupted
from mlplab.runs.folder import RunFolder
from mlplab.runs.result import RunResult, Scores
from mlplab.single_run import train_from
from mlplab.summary import print_summary

_one_at_a_time = threading.RLock()  # Hydra's state and the seeds belong to the whole process


@dataclass(frozen=True)
class Run:
    """A finished run. It serves as the path of its folder, so `mlplab.load(run)` gives its model."""

    path: Path
    val: Scores
    test: Scores
    record: RunResult = field(repr=False)  # all of metrics.json

    @property
    def predictions(self) -> pl.DataFrame:
        """The held-out predictions, from predictions.csv."""
        from mlplab.training.predictions import read_predictions

        return read_predictions(RunFolder(self.path))

    def __fspath__(self) -> str:
        return str(self.path)


def train(overrides: Sequence[str] | str = (), *, config_dirs: Sequence[str] = (), verbose: bool = True) -> Run:
    """Train one run, from overrides as on the command line. `config_dirs` are folders with your own options."""
    arguments = split_overrides(overrides) if isinstance(overrides, str) else list(overrides)
    if flags := [argument for argument in arguments if argument.startswith("-")]:
        raise UserError(f"mlplab.train takes overrides, not {flags[0]}. For a sweep, call it in a loop.")
    if isinstance(config_dirs, str | os.PathLike):
        config_dirs = [config_dirs]
    with library_call():
        folder, record, data = train_from(arguments, config_dirs, verbose)
        if verbose:
            print_summary(folder, data)
    return Run(folder.path, record.val, record.test, record)


def split_overrides(line: str) -> list[str]:
    """Split as a shell would, but keep the backslashes of a Windows path."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if not re.search(r"""\\[\s'"]""", line):  # they escape nothing
        words.escape = ""
    return list(words)


@contextmanager
def library_call() -> Iterator[None]:
    """Leave the caller's random state as it was, and turn a signal into the exception that Python code expects."""
    from lightning.pytorch.utilities.seed import isolate_rng

    try:
        with _one_at_a_time, isolate_rng(include_cuda=False), torch.enable_grad():
            yield
    except Interrupted as stop:
        raise (KeyboardInterrupt if stop.exit_code == 130 else SystemExit(stop.exit_code)) from None
