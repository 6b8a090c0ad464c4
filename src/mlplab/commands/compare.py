"""Rank the runs beneath a folder."""

import argparse
import os
from pathlib import Path

from mlplab.errors import UserError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="mlplab compare", description=__doc__)
    parser.add_argument(
        "folders", nargs="*", type=Path, default=[Path("outputs")], metavar="FOLDER", help="default: outputs"
    )
    parser.add_argument("--test", action="store_true", help="show test scores too; the order stays that of validation")
    parser.add_argument("-o", "--output", type=Path, help="write a .csv table or an .html page, instead of printing")
    options = parser.parse_args(arguments)
    if options.output and options.output.suffix.lower() not in (".csv", ".html"):
        raise UserError(f"-o {options.output} must end in .csv or .html.")
    if options.output and not options.output.parent.is_dir():
        raise UserError(f"There is no folder {options.output.parent} to write in. Make it first.")

    from mlplab.analysis.comparison import compare, load_runs
    from mlplab.analysis.comparison_table import as_csv, as_text, remarks
    from mlplab.runs import atomic

    folders = [folder.resolve() for folder in options.folders]
    if not (runs := load_runs(folders)):
        raise UserError(f"There are no runs beneath {', '.join(map(str, options.folders))}. Train some first.")
    comparison = compare(runs, Path(os.path.commonpath(folders)))
    if not options.output:
        print(as_text(comparison, options.test))
        return 0
    if options.output.suffix.lower() == ".csv":
        atomic.write_text(options.output, as_csv(comparison, options.test))
    else:
        from mlplab.analysis.compare_page import write_page

        write_page(comparison, options.output, options.test)
    print(*remarks(comparison), f"Wrote {options.output}", sep="\n")
    return 0
