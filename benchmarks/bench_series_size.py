"""Ten thousand daily series of a thousand steps: the time and peak memory of a run, and of its forecast."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

SERIES, STEPS, HORIZON = 10_000, 1000, 14


def write_series(path: Path) -> None:
    random, day = np.random.default_rng(0), np.arange(STEPS)
    week = 1 + 0.3 * np.sin(2 * np.pi * day / 7 + random.uniform(0, 7, (SERIES, 1)))
    units = random.poisson(random.lognormal(3, 1, (SERIES, 1)) * week)
    days = np.tile(np.datetime64("2022-01-01") + day, SERIES)
    rows = pl.DataFrame({"item": np.arange(SERIES).repeat(STEPS), "day": days, "units": units.ravel()})
    rows.with_columns(item=pl.format("item {}", "item")).write_csv(path)


def measure(name: str, *arguments: object) -> None:
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("mlplab"), name, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"mlplab {name} failed.")
    gigabytes = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(f"mlplab {name}: {time.perf_counter() - started:.0f} s, {gigabytes:.2f} GB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_series(path := Path(scratch, "series.csv"))
        settings = (f"dataset.path={path}", "dataset.target=units", "dataset.group=item", f"dataset.horizon={HORIZON}")
        measure("train", "dataset=series", *settings, f"hydra.run.dir={scratch}/run")
        measure("predict", f"{scratch}/run", path, "--ahead", HORIZON)
