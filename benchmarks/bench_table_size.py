"""A CSV of 50 columns at growing row counts: reading beside pandas, then the default run's time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import ROOT, report, seconds, side_by_side
from mlplab.tables.labelled import Choices, label_table
from mlplab.tables.reading import read_table

ROW_COUNTS = (100_000, 1_000_000)
CATEGORY_COUNTS = (2, 3, 5, 8, 12, 20, 50, 200, 5000)


def write_table(path: Path, rows: int) -> None:
    """Forty numbers with all their digits, nine categories, and a binary target."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, 40))
    categories = {
        f"c{count}": pl.Series([f"level {code}" for code in range(count)]).gather(rng.integers(0, count, rows))
        for count in CATEGORY_COUNTS
    }
    signal = numbers[:, 0] * numbers[:, 1] + np.sin(2 * numbers[:, 2]) + 0.3 * rng.normal(size=rows)
    pl.DataFrame(numbers).with_columns(**categories, y=pl.Series(signal > 0)).write_csv(path)


def with_mlplab(path: Path) -> np.ndarray:
    return label_table(read_table(path), Choices(("y",))).inputs


def with_pandas(path: Path) -> np.ndarray:
    import pandas as pd
    from sklearn.preprocessing import OrdinalEncoder

    frame = pd.read_csv(path).drop(columns="y")
    return np.hstack(
        [frame.select_dtypes("number"), OrdinalEncoder().fit_transform(frame.select_dtypes(exclude="number"))]
    )


def default_run(path: Path, folder: Path) -> str:
    overrides = ["dataset=table", f"dataset.path={path}", "dataset.target=y", f"hydra.run.dir={folder}"]
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, ROOT / "train.py", *overrides], stdout=subprocess.DEVNULL) as process:
        usage = os.wait4(process.pid, 0)[2]
    taken, record = time.perf_counter() - started, json.loads((folder / "metrics.json").read_text())
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return f"{taken:.0f} | {gigabytes:.2f} | {record['epochs']} | {record['test']['accuracy']:.4f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paths = {rows: Path(scratch, f"{rows}.csv") for rows in ROW_COUNTS}
        print("\n| Rows | Whole run (s) | Peak memory (GB) | Epochs | Test accuracy |\n| --- | --- | --- | --- | --- |")
        for rows, path in paths.items():
            write_table(path, rows)
            print(f"| {rows:,} | {default_run(path, path.with_suffix(''))} |", flush=True)
        for rows, path in paths.items():
            readers = {"mlplab": with_mlplab, "pandas and OrdinalEncoder": with_pandas}
            contenders = {name: partial(seconds, partial(read, path)) for name, read in readers.items()}
            report(f"Reading and encoding {rows:,} rows", side_by_side(contenders, rounds=3))
