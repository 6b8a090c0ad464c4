"""Predict for the rows of a table."""

import argparse
import sys
from pathlib import Path


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("mlplab predict", description=__doc__)
    parser.add_argument("run", type=Path, help="a run folder, or a copy of its model folder")
    parser.add_argument("input", type=Path, help="raw rows")
    options = parser.parse_args(arguments)

    from mlplab.inference.predictor import Predictor
    from mlplab.tables.reading import read_rows

    predictor = Predictor.load(options.run)
    for number, rows in enumerate(read_rows(options.input, predictor.schema)):
        sys.stdout.write(predictor.predict(rows).write_csv(include_header=number == 0))
    return 0
