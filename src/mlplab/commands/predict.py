"""Predict for the rows of a table, or for pictures."""

import sys

from mlplab.commands._shipping import add_input, checked_output, parser_for, predictor_for, reading, user_path
from mlplab.errors import UserError
from mlplab.inference.questions import Questions
from mlplab.plurals import counted


def main(arguments: list[str]) -> int:
    parser = parser_for("predict", __doc__)
    add_input(parser, "a table of raw rows; for an image model also a picture, or a folder of them")
    parser.add_argument("-o", "--output", type=user_path, help="a .csv, .tsv or .parquet file; else CSV on stdout")
    parser.add_argument("--keep", metavar="A,B", action="append", default=[], help="input columns to pass through")
    parser.add_argument("--keep-all", action="store_true", help="pass every input column through")
    parser.add_argument("--ahead", metavar="N", type=int, help="for a series: give the N steps that follow instead")
    parser.add_argument("--interval", metavar="LEVEL", type=float, help="add lower and upper; 0.9 covers 90%% of rows")
    parser.add_argument("--explain", action="store_true", help="add a baseline, and each column's effect")
    options = parser.parse_args(arguments)
    asked = Questions(options.interval, options.explain)
    output = options.output and checked_output(options.output, (".csv", ".tsv", ".parquet"))
    if output and output.exists() and options.input.exists() and output.samefile(options.input):
        raise UserError(f"-o {options.output} is the input, which would be lost. Choose another name.")
    if output and options.input.resolve() in output.resolve().parents and any(options.input.rglob("*.parquet")):
        raise UserError(f"-o {options.output} would become a part of the input. Choose another folder.")

    from mlplab.inference import writing
    from mlplab.tables.options import ReadOptions

    predictor = predictor_for(options)
    predictor.outputs.check(asked)
    if options.ahead is None:
        keep = ["file", *options.keep] if predictor.takes_as_pictures(options.input) else options.keep
        batches = predictor.batches(options.input, ReadOptions(**reading(options)))
        tables = writing.tables(predictor.outputs, batches, asked, keep, options.keep_all)
    else:
        tables = iter([predictor.forecast(options.input, options.ahead, interval=asked.interval, **reading(options))])
    if output:
        rows = writing.write_file(tables, output)
        print(f"Wrote {counted(rows, 'row')} to {options.output}")
    else:
        writing.write_text(tables, sys.stdout.buffer)
    return 0
