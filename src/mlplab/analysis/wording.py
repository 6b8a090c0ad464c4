"""Numbers and run results as text, for both the terminal and the page."""

import math

import numpy as np

from mlplab.analysis.page import PageTable
from mlplab.plurals import counted
from mlplab.runs.result import RunResult
from mlplab.tables.schema import Schema

MAX_STEPS = 8


def number(value: float) -> str:
    """Format a score."""
    if not math.isfinite(value):
        return ""
    return f"{value:.2e}" if 0 < abs(value) < 1e-4 else f"{value:,.4f}" if abs(value) < 1000 else f"{value:,.0f}"


def held_out_name(result: RunResult) -> str:
    return "out-of-fold" if len(result.best_epochs) > 1 and not result.is_backtest else "validation"


def training_summary(result: RunResult) -> str:
    folds = len(result.best_epochs)
    kept = f"{folds} folds, each with its best epoch" if folds > 1 else f"weights of epoch {result.best_epochs[0]}"
    if result.is_backtest:
        kept = f"{counted(folds, 'member')}, trained for the backtest and again through the last row"
    took = f"{counted(result.epochs, 'epoch')} in {result.train_seconds:.1f} s"
    calibrated = f"; calibrated at temperature {result.temperature:.2f}" if result.temperature else ""
    networks = f" in {counted(result.used_networks, 'network')}" if result.networks else ""
    return f"{result.parameters:,} parameters{networks}; {took}; {kept}{calibrated}"


def score_table(result: RunResult) -> PageTable:
    validation = "out of fold\n(used for selection)" if held_out_name(result) == "out-of-fold" else "validation"
    columns = {validation: result.reliable("val"), "test": result.reliable("test"), **result.references}
    columns = {title: scores for title, scores in columns.items() if scores}
    rows = []
    for name in dict.fromkeys(name for scores in columns.values() for name in scores):
        cells = [number(scores.get(name, math.nan)) for scores in columns.values()]
        if name in result.val_spread and validation in columns:
            cells[0] += f" ± {number(result.val_spread[name])}"
        rows.append([name, *cells])
    return PageTable(["", *columns], rows)


def target_table(result: RunResult) -> PageTable:
    """Score each of several targets: on the test rows, or else on the held-out ones."""
    split = "test" if result.reliable("test") else "val" if result.reliable("val") else None
    scores = {name: own[split] for name, own in result.by_target.items() if split in own and split}
    names = list(dict.fromkeys(name for own in scores.values() for name in own))
    rows = [[target, *(number(own.get(name, math.nan)) for name in names)] for target, own in scores.items()]
    return PageTable([f"{'test' if split == 'test' else held_out_name(result)}, by target", *names], rows)


def step_table(result: RunResult) -> PageTable:
    """Score a forecast by step ahead, beside its first reference. Of a long horizon, only some steps."""
    steps = result.by_step if len(result.by_step) > 1 and result.reliable("test") else []
    shown = sorted({round(at) for at in np.linspace(0, len(steps) - 1, MAX_STEPS)}) if steps else []
    naive = next(iter(result.references), "")
    columns = {name: ("test", name) for name in ("mase", "smape", "rmse")} | {f"mase of\n{naive}": (naive, "mase")}
    rows = [
        [str(at + 1), *(number(steps[at][model].get(name, math.nan)) for model, name in columns.values())]
        for at in shown
    ]
    return PageTable(["steps ahead", *columns], rows)


def weights_sentence(schema: Schema) -> str:
    weights = " times ".join(column.name for column in (schema.weight, schema.exposure) if column)
    rates = f" Predictions and errors are for each unit of {schema.exposure.name}." if schema.exposure else ""
    return f"Rows are weighted by {weights}.{rates}" if weights else ""


def few_rows_sentence(result: RunResult) -> str:
    """Say which scores the table leaves out, or return "" if it has them all."""
    names = {"val": held_out_name(result), "test": "test"}
    few = " and ".join(counted(rows, f"{names[split]} row") for split, rows in result.too_few_rows().items())
    return f"Scores on only {few} are mostly luck, and are not shown. metrics.json has them." if few else ""


def threshold_sentence(result: RunResult) -> str:
    choice = result.threshold
    decision = f'Predicts "{choice["positive"]}" from a probability of {choice["value"]:.4g} ({choice["aim"]}).'
    return f"{decision} {choice['remark']}".strip()


def threshold_table(result: RunResult) -> PageTable:
    table, formats = result.threshold["table"], {"threshold": ".4g", "precision": ".3f", "recall": ".3f", "f1": ".3f"}
    return PageTable(
        [name.replace("_", " ") for name in table[0]],
        [[format(value, formats.get(name, ",.10g")) for name, value in row.items()] for row in table],
        f"Counted on the {held_out_name(result)} rows, never the test rows.",
        marked=[row["threshold"] for row in table].index(result.threshold["value"]),
    )
