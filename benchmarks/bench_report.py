"""What the default report adds to a run on MNIST."""

import re
import statistics
import subprocess
import sys
import tempfile

from benchmarks.timing import ROOT

ROUNDS = 3
# The training before it varies by more than the report takes, so the clock is put around the report itself.
TIMED_RUN = """
import sys
from benchmarks.timing import seconds
from mlplab import cli, summary

untimed = summary.print_report
summary.print_report = lambda *arguments: print("report seconds:", seconds(lambda: untimed(*arguments)))
cli.main(["train", "dataset=mnist", f"hydra.run.dir={sys.argv[1]}"])
"""


def _report_seconds() -> float:
    with tempfile.TemporaryDirectory() as folder:
        printed = subprocess.check_output([sys.executable, "-c", TIMED_RUN, folder], cwd=ROOT, text=True)
    return float(re.findall(r"report seconds: (.+)", printed)[0])


def main() -> None:
    times = [_report_seconds() for _ in range(ROUNDS)]
    spread = f"{min(times):.2f} to {max(times):.2f}"
    print(f"\nThe report of dataset=mnist, its imports included: {statistics.median(times):.2f} s ({spread})")
