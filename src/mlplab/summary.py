"""What the terminal shows when a run has finished."""

from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mlplab.runs.folder import RunFolder
from mlplab.runs.record import Record


def shown(folder: RunFolder) -> str:
    """The shortest path that a user can paste."""
    here = Path.cwd()
    return str(folder.path.relative_to(here) if folder.path.is_relative_to(here) else folder.path)


def print_summary(folder: RunFolder) -> None:
    from mlplab.analysis.expression import exact_expression
    from mlplab.runs.saved_model import load_model

    record, config = folder.read_record(), folder.read_config()
    Console(highlight=False).print(_scores(record))
    folds = len(record.best_epochs)
    kept = f"{folds} folds, each with its best epoch" if folds > 1 else f"weights of epoch {record.best_epochs[0]}"
    epochs = f"{record.epochs} epoch{'s' * (record.epochs != 1)}"
    print(f"\n{record.parameters:,} parameters; {epochs} in {record.train_seconds:.1f} s; {kept}")
    if config["task"] == "regression" and config["model"].get("hidden") == []:
        for line in exact_expression(load_model(folder.model).model):
            print(line)
    print(f"Run folder: {shown(folder)}")


def _scores(record: Record) -> Table:
    validation = "out of fold\n(used for selection)" if len(record.best_epochs) > 1 else "validation"
    columns = {validation: record.val, "test": record.test, **record.references}
    columns = {title: scores for title, scores in columns.items() if scores}
    table = Table(box=None, pad_edge=False, padding=(0, 2))
    table.add_column("")
    for title in columns:
        table.add_column(Text(title), justify="right")
    for name in dict.fromkeys(name for scores in columns.values() for name in scores):
        cells = [_number(scores[name]) if name in scores else "" for scores in columns.values()]
        if name in record.val_spread:
            cells[0] += f" ± {_number(record.val_spread[name])}"
        table.add_row(Text(name), *cells)
    return table


def _number(value: float) -> str:
    return f"{value:.2e}" if 0 < abs(value) < 1e-4 else f"{value:,.4f}" if abs(value) < 1000 else f"{value:,.0f}"
