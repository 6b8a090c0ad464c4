"""Shapes that nothing was tuned on, a busy core, ten times the rows, and whole processes."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.fits import MNIST_256, fit_one, in_scratch
from benchmarks.timing import ROOT, process_seconds, report, side_by_side

SOME_MNIST = ("dataset=mnist", "dataset.val_size=45000", "+trainer.limit_val_batches=0", "trainer.max_epochs=2")
SHAPES = [
    ("dataset=xor", "model.hidden=[3]", "dataset.batch_size=5", "trainer.max_epochs=3"),
    ("dataset=iris", "model.hidden=[]", "dataset.batch_size=200", "trainer.max_epochs=5"),
    ("dataset=digits", "model.hidden=[48,48,48,48,48,48]", "model.dropout=0.2", "trainer.max_epochs=10"),
    (*SOME_MNIST, "model.hidden=[100]", "model.norm=none", "dataset.batch_size=20"),
    (*SOME_MNIST, "model.hidden=[300,300,300]", "model.dropout=0.4", "dataset.batch_size=100"),
    (*SOME_MNIST, "model.hidden=[1500]", "model.norm=layer", "dataset.batch_size=1000"),
]


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def _standard_over_default(shape: tuple[str, ...]) -> str:
    contenders = {
        route: lambda fast=fast: fit_one(*shape, f"speed.fast={fast}", "trainer.accelerator=cpu").train_seconds
        for route, fast in (("default", True), ("standard", False))
    }
    contenders["standard"]()  # the first fit of a shape pays for oneDNN's kernels, whichever route it takes
    default, standard = side_by_side(contenders, 3).values()
    ratios = sorted(slow / quick for quick, slow in zip(default, standard, strict=True))
    return f"{sorted(default)[1]:.2f} | {ratios[1]:.1f} ({ratios[0]:.1f} to {ratios[2]:.1f})"


def shapes() -> None:
    print("\nWhole fits, and how many times longer the standard loop takes\n")
    print("| Settings | Idle (s) | Ratio | One core busy (s) | Ratio |\n| --- | --- | --- | --- | --- |")
    for shape in SHAPES:
        idle = _standard_over_default(shape)
        with busy_cores(1):
            busy = _standard_over_default(shape)
        shown = " ".join(override for override in shape if override not in SOME_MNIST[1:])
        print(f"| `{shown}` | {idle} | {busy} |", flush=True)


def _whole_process(folder: str, *overrides: str) -> tuple[float, float]:
    """Seconds, and peak memory in GB."""
    command = [sys.executable, str(ROOT / "train.py"), *overrides, "report=false", f"hydra.run.dir={folder}"]
    started, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def processes() -> None:
    print("\nWhole processes\n\n| Settings | Seconds | Peak memory (GB) |\n| --- | --- | --- |")
    linear = ("dataset=linear", "model.hidden=64", "dataset.batch_size=256", "trainer.max_epochs=3")
    for overrides in (("dataset=digits",), MNIST_256, *((*linear, f"dataset.size={n}") for n in (500_000, 5_000_000))):
        taken, memory = in_scratch(lambda folder, overrides=overrides: _whole_process(folder, *overrides))
        print(f"| `{' '.join(overrides)}` | {taken:.1f} | {memory:.2f} |", flush=True)
    commands = {
        "train.py --help": lambda: process_seconds(sys.executable, "train.py", "--help"),
        "import lightning": lambda: process_seconds(sys.executable, "-c", "import lightning"),
    }
    report("Start-up", side_by_side(commands, 2))


def main() -> None:
    processes()  # first: a child's peak memory counts what its parent held when it was forked
    shapes()
