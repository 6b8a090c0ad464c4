"""Every command and the Python API as whole processes, on a small and a large table that nothing was tuned on."""

import shlex
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

from benchmarks.timing import MLPLAB, process_seconds, report, seconds, side_by_side

ROUNDS = 3
SIZES = {"small": (600, 600), "large": (30_000, 300_000)}  # rows to train on, and new rows
PROGRAMS = {"mlplab": MLPLAB, "python": sys.executable}
TABLE = "dataset=table dataset.path=train.csv dataset.target=y"
FIT = "import mlplab, polars; t = polars.read_csv('train.csv'); mlplab.MLPClassifier().fit(t.drop('y'), t['y'])"
COMMANDS = {
    "mlplab train": f"mlplab train {TABLE}",
    "mlplab check": f"mlplab check {TABLE}",
    "mlplab predict": "mlplab predict run new.csv -o predictions.csv",
    "mlplab evaluate": "mlplab evaluate run new.csv",
    "mlplab export": "mlplab export run -o model.onnx",
    "mlplab report": "mlplab report run",
    "mlplab report --full": "mlplab report run --full",
    "mlplab compare": "mlplab compare outputs",
    "MLPClassifier().fit": f'python -c "{FIT}"',
    "mlplab.load(run).predict": "python -c \"import mlplab; mlplab.load('run').predict('new.csv')\"",
}


def table(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Fourteen numbers, four categories, a date and a binary target."""
    columns = {f"x{at}": random.normal(size=rows).round(4) for at in range(14)}
    columns |= {f"c{size}": np.char.add("v", (random.zipf(1.4, rows) % size).astype(str)) for size in (3, 8, 40, 300)}
    columns["day"] = np.datetime64("2020-01-01") + random.integers(0, 1500, rows)
    signal = columns["x0"] * columns["x1"] + np.sin(2 * columns["x2"]) + (columns["c8"] == "v1")
    return pl.DataFrame(columns | {"y": np.where(signal + random.normal(0, 0.5, rows) > 0.5, "yes", "no")})


def timed(folder: Path, line: str) -> float:
    program, *arguments = shlex.split(line)
    return process_seconds(PROGRAMS[program], *arguments, cwd=folder)


def every_command(scratch: Path) -> None:
    random = np.random.default_rng(0)
    for size, counts in SIZES.items():
        (scratch / size).mkdir()
        for name, rows in zip(("train", "new"), counts, strict=True):
            table(random, rows).write_csv(scratch / size / f"{name}.csv")
        timed(scratch / size, f"mlplab train {TABLE} report=false hydra.run.dir=run")
    print("\nMedian seconds of whole processes\n\n| | Small | Large |\n| --- | --- | --- |")
    for name, line in COMMANDS.items():
        times = side_by_side({size: partial(timed, scratch / size, line) for size in SIZES}, ROUNDS)
        print(f"| `{name}` | {' | '.join(f'{statistics.median(own):.1f}' for own in times.values())} |", flush=True)


def two_at_once(scratch: Path) -> None:
    def run(_: int) -> float:
        return timed(scratch, f"mlplab train dataset=mnist report=false hydra.run.dir={uuid4().hex}")

    def runs(count: int) -> float:
        with ThreadPoolExecutor(count) as pool:
            return seconds(lambda: list(pool.map(run, range(count))))

    contenders = {"one run": partial(runs, 1), "two at once": partial(runs, 2)}
    report("dataset=mnist, whole processes", side_by_side(contenders, ROUNDS))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        every_command(Path(scratch))
        two_at_once(Path(scratch))
