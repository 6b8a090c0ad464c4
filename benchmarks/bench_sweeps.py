"""Sweeps as whole processes. `python -m benchmarks.bench_sweeps PART...` runs some of the parts."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil

from benchmarks.timing import MLPLAB, ROOT, process_seconds, report, side_by_side

TRAIN = (sys.executable, "train.py", "-m")
BASIC = "hydra/launcher=basic"
RATES, SEEDS = "0.001,0.003,0.01,0.03", "seed=0,1,2,3,4,5,6,7"


def sweep_seconds(*command: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return process_seconds(*command, f"hydra.sweep.dir={folder}")


def banknote() -> None:
    """The peer takes minutes, so it runs once, amid our three."""
    ours = partial(sweep_seconds, *TRAIN, "experiment=banknote", f"optimizer.lr={RATES}", SEEDS)
    peer = (sys.executable, "-m", "benchmarks.peers.tutorial", "-m", "experiment=banknote", f"lr={RATES}", SEEDS)
    before, theirs, after = [ours()], sweep_seconds(*peer), [ours(), ours()]
    times = {"mlplab": before + after, "tutorial-style Lightning, basic launcher (one run)": [theirs] * 3}
    report("32 banknote jobs", times)


def against_basic(title: str, *overrides: str) -> None:
    ours = partial(sweep_seconds, *TRAIN, *overrides)
    report(title, side_by_side({"mlplab": ours, BASIC: partial(ours, BASIC)}, rounds=3))


def thousand() -> None:
    peaks = {}
    for seeds in (25, 250):
        with tempfile.TemporaryDirectory() as folder:
            overrides = ("dataset=iris", f"optimizer.lr={RATES}", f"seed=range({seeds})", f"hydra.sweep.dir={folder}")
            peaks[4 * seeds] = seconds_and_peak_bytes(*TRAIN, *overrides)
            compare = (MLPLAB, "compare", folder)
            comparing = [process_seconds(*compare) for _ in range(3)]
    print("\n| Iris jobs | Seconds | Peak memory of all processes (GB) |\n| --- | --- | --- |")
    for jobs, (seconds, peak) in peaks.items():
        print(f"| {jobs:,} | {seconds:.1f} | {peak / 1e9:.2f} |")
    report("Comparing 1,000 runs", {"mlplab compare": comparing})


def seconds_and_peak_bytes(*command: str) -> tuple[float, int]:
    """Pages that processes share count once, where the system tells."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            usage = [each.memory_full_info() for each in (process, *process.children(recursive=True))]
            peak = max(peak, sum(getattr(own, "pss", own.rss) for own in usage))
            process.wait(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak


PARTS: dict[str, Callable[[], None]] = {
    "banknote": banknote,
    "widths": partial(
        against_basic, "6 digits jobs of mixed widths", "dataset=digits", "model.hidden=16,32,64,128,256,512"
    ),
    "mnist": partial(
        against_basic, "3 MNIST jobs", "dataset=mnist", "model.hidden=256", "trainer.max_epochs=5", "seed=0,1,2"
    ),
    "thousand": thousand,
}


def main(*names: str) -> None:
    for name in names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
