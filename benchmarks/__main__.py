"""`python -m benchmarks [NAME ...]` runs each `bench_NAME.py`, or all of them, in a process of its own."""

import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def main() -> None:
    chosen = sys.argv[1:] or NAMES
    if unknown := set(chosen) - set(NAMES):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "lightning", "scikit-learn"))
    print(f"{platform.machine()}, {psutil.cpu_count()} cores; {versions}", flush=True)
    commands = ([sys.executable, "-c", f"from benchmarks.bench_{name} import main; main()"] for name in chosen)
    sys.exit(max([subprocess.run(command).returncode for command in commands]))


if __name__ == "__main__":
    main()
