"""Build a run's report.html."""

import argparse
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("mlplab report", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder")
    parser.add_argument("--full", action="store_true", help="add the slower studies: input noise, and other models")
    parser.add_argument("--data", type=Path, metavar="FILE", help="the run's dataset.path, if it has moved")
    parser.add_argument("--test-data", type=Path, metavar="FILE", help="the run's dataset.test_path, if it has moved")
    options = parser.parse_args(arguments)

    from mlplab.runs.folder import RunFolder
    from mlplab.summary import print_report

    folder = RunFolder(options.run)
    folder.read_result()  # a wrong path is refused before the slow imports
    if options.full and sys.stderr.isatty():
        print("Training five other models. On a large table this can take a minute.", file=sys.stderr)
    named = {"dataset.path": options.data, "dataset.test_path": options.test_data}
    print_report(folder, full=options.full, files={key: str(path) for key, path in named.items() if path})
    return 0
