"""The end of a single run: its scores in the terminal, then its report."""

import sys
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mlplab.analysis import page
from mlplab.config.checks import load_config
from mlplab.errors import describe
from mlplab.runs.folder import RunFolder

if TYPE_CHECKING:
    from mlplab.data.base import DataModule


def shown(folder: RunFolder) -> str:
    """Return the shortest path that a user can paste."""
    here = Path.cwd()
    return str(folder.path.relative_to(here) if folder.path.is_relative_to(here) else folder.path)


def print_summary(folder: RunFolder, data: "DataModule | None" = None) -> None:
    from mlplab.analysis import wording
    from mlplab.analysis.alarms import alarms
    from mlplab.analysis.expression import exact_expression, is_linear
    from mlplab.runs.saved_model import load_model

    result, config = folder.read_result(), load_config(folder)
    said = alarms(result, config)
    for finding in said:
        print(_finding_text(finding), end="\n\n")
    if (scores := wording.score_table(result)).rows:
        print_table(scores)
    for table in (wording.target_table(result), wording.step_table(result)):
        if table.rows:
            print()
            print_table(table)
    if data and (weights := wording.weights_sentence(data.schema)):
        print(weights)
    if left_out := wording.few_rows_sentence(result):
        print(left_out)
    if result.threshold and result.threshold["aim"] != "default":
        print(f"\n{wording.threshold_sentence(result)}")
        if result.threshold["table"]:
            print(f"On the {wording.held_out_name(result)} rows:")
            print_table(wording.threshold_table(result))
    elif result.threshold:
        print(f'\nThe positive class is "{result.threshold["positive"]}".', end="")
    print(f"\n{wording.training_summary(result)}", flush=True)
    if is_linear(config):
        for line in exact_expression(load_model(folder.model).model):
            print(line)
    try:
        folder.report.unlink(missing_ok=True)  # that of a resumed run describes other weights
        if config.report:
            print_report(folder, data, said)
    except Exception as error:  # the model is saved, and the run stays a success
        from mlplab.training.run_log import append

        append(folder.log_file, "".join(traceback.format_exception(error)))
        print(f"The model is saved, but its report failed: {describe(error)}", file=sys.stderr)
    finally:
        print(f"Run folder: {shown(folder)}")


def _finding_text(finding: page.Finding) -> str:
    cure = f"\n  Try: {' '.join(finding.overrides)}" if finding.overrides else ""
    return f"{finding.name}. {finding.evidence}{cure}"


def print_report(
    folder: RunFolder,
    data: "DataModule | None" = None,
    said: Collection[page.Finding] = (),
    full: bool = False,
    files: Mapping[str, str] | None = None,
) -> None:
    """Write the report, and print the findings that have not been `said`."""
    from mlplab.analysis.report import write_report

    for section in write_report(folder, data, full, files, print):
        for block in section.blocks:
            if isinstance(block, page.Finding) and block not in said:
                print(f"\n{_finding_text(block)}")
            elif isinstance(block, str) and section.title == "Other models":
                print(f"\n{block}")
    print(f"\nReport: {Path(shown(folder), folder.report.name)}")


def print_table(table: page.PageTable) -> None:
    drawn = Table(box=None, pad_edge=False, padding=(0, 2 if len(table.header) < 7 else 1))
    for number, title in enumerate(table.header):
        drawn.add_column(Text(title), justify="right" if number else "left")
    for number, (first, *rest) in enumerate(table.rows):
        marked = number == table.marked
        drawn.add_row(*map(Text, [f"{first} <" if marked else first, *rest]), style="bold" if marked else None)
    Console(highlight=False).print(drawn)
