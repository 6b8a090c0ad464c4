"""Measuring contenders in turn, so that a noisy machine treats them alike, and printing their ratios."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).parent.parent
MLPLAB = Path(sys.executable).with_name("mlplab")
UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6}


def side_by_side(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each contender returns the seconds that it took."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            times[name].append(measure())
    return times


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process_seconds(*command: str | Path, cwd: Path = ROOT) -> float:
    return seconds(lambda: subprocess.run(command, cwd=cwd, check=True, capture_output=True))


def report(title: str, times: Mapping[str, Sequence[float]], unit: str = "s") -> None:
    """The first contender is the yardstick: a ratio above 1 means that it is so many times faster than that row."""
    (ours, own), scale = next(iter(times.items())), UNITS[unit]
    print(f"\n{title}\n\n| | Median ({unit}) | Range | Ratio to {ours} | Range |\n| --- | --- | --- | --- | --- |")
    for name, taken in times.items():
        ratios = [theirs / mine for theirs, mine in zip(taken, own, strict=False)]
        time_cells = f"{statistics.median(taken) * scale:.4g} | {min(taken) * scale:.4g} to {max(taken) * scale:.4g}"
        ratio_cells = f"{statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {time_cells} | {' | ' if name == ours else ratio_cells} |", flush=True)
