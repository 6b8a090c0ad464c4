"""Inference of the task and the classes from the target columns."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import limits
from mlplab.tables.categories import aliases, count_categories, in_order, key, spelling_counts, spelling_matters
from mlplab.tables.cells import NO_NUMBER, TRUTH, as_text
from mlplab.tables.encoding import encode_targets
from mlplab.tables.kinds import as_amount, as_boolean, holds_codes
from mlplab.tables.names import listed
from mlplab.tables.notation import Notation
from mlplab.tables.numbers import INFINITY, plain_numbers
from mlplab.tables.schema import Column, Schema

HIGHEST_CLASS_CODE = 20
MIN_COUNT_VALUES = 6  # fewer class codes are often numbered by their frequency
CLASS_WORDS = {
    *("class", "classes", "label", "labels", "digit", "digits", "category", "type", "kind", "code", "id", "cluster"),
    *("group", "segment", "species", "status"),
}
COUNT_PREFIXES = {"n", "nb", "num", "number"}
COUNT_WORDS = {
    *("count", "counts", "cnt", "total", "quantity", "qty", "times", "frequency", "freq"),
    *("visits", "claims", "calls", "orders", "purchases", "sales", "units", "items", "clicks", "views", "events"),
    *("accidents", "incidents", "defects", "failures", "errors", "complaints", "tickets", "admissions", "cases"),
    *("deaths", "children", "rooms", "bedrooms", "goals", "hours", "days", "nights", "weeks", "months", "years"),
}
NEVER_A_LABEL = frozenset({"nan", "<na>", "null", "\\n"} | {word for word in NO_NUMBER if word.startswith("#")})


@dataclass(frozen=True)
class Targets:
    columns: tuple[Column, ...]
    task: str
    reason: str


def infer_targets(
    frame: pl.DataFrame,
    names: list[str],
    notation: Notation,
    task: str | None = None,
    typed: bool = False,
    format_1: bool = False,
) -> Targets:
    """Infer the task and the target columns. A given `task` is refused if the columns do not fit it."""
    reason = "as chosen"
    if task is None:
        guesses = [_guess(frame, name, notation, typed, format_1) for name in names]
        task, reason = guesses[0] if len(names) == 1 else _guess_several(frame, names, guesses, typed)
    if task == "regression":
        return Targets(tuple(_number(frame[name]) for name in names), task, reason)
    if task == "multilabel":
        return Targets(tuple(_flag(frame[name]) for name in names), task, reason)
    if len(names) > 1:
        raise UserError(f"task={task} takes one target column. Several need task=multilabel or task=regression.")
    return Targets((_classes(frame[names[0]], task, as_written=not format_1),), task, reason)


def _amount(cells: pl.Series, typed: bool) -> Column | None:
    """Read the cells as numbers, unless they are codes, or a few times of day such as the starts of shifts."""
    column = None if holds_codes(cells, typed) else as_amount(cells)
    are_slots = column and column.clock and cells.dtype != pl.Duration and cells.n_unique() <= HIGHEST_CLASS_CODE
    return None if are_slots else column


def _guess(frame: pl.DataFrame, name: str, notation: Notation, typed: bool, format_1: bool) -> tuple[str, str]:
    column = _amount(frame[name], typed)
    if column is None:
        count = len(_labels(frame[name]).categories)
        are_numbers = count > 2 and plain_numbers(as_text(frame[name])) is not None
        hint = "; task=regression treats them as amounts" if are_numbers else ""
        return "binary" if count == 2 else "multiclass", f"{count:,} labels{hint}"
    values = encode_targets(Schema((), (column,)), frame, notation)
    values = values[~np.isnan(values)]
    different, rows = np.unique(values, return_counts=True)
    if len(different) <= 2:
        return "binary", "two values"
    if column.clock or (different % 1).any() or len(different) > HIGHEST_CLASS_CODE + 2:
        return "regression", "numbers"
    span = f"{len(different)} whole numbers from {different[0]:.0f} to {different[-1]:.0f}"
    if not format_1 and different[0] >= 0 and _is_count(name, different, rows):
        return "regression", f"{span}, like a count; task=multiclass treats them as classes"
    if -1 <= different[0] <= 1 and different[-1] <= HIGHEST_CLASS_CODE and len(values) >= 3 * len(different):
        return "multiclass", f"{span}; task=regression treats them as amounts"
    return "regression", f"{span}; task=multiclass treats them as classes"


def _is_count(name: str, values: np.ndarray, rows: np.ndarray) -> bool:
    """Tell a count from class codes: by its name, or else by frequencies that rise to one peak and then tail off."""
    words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if words & (CLASS_WORDS | COUNT_WORDS) or (len(words) > 1 and words & COUNT_PREFIXES):
        return not words & CLASS_WORDS
    if len(values) < MIN_COUNT_VALUES or values[-1] > HIGHEST_CLASS_CODE:
        return False
    frequencies = np.bincount((values - values[0]).astype(int), rows)
    inner, peak = frequencies[:-1], frequencies.argmax()  # the last value may stand for "or more"
    steps, luck = np.diff(inner), 2.5 * np.sqrt(inner[1:] + inner[:-1])
    has_one_peak = np.where(np.arange(len(steps)) < peak, -steps <= luck, steps <= luck).all()
    return bool(has_one_peak and frequencies[-2:].max() < frequencies[peak] / 3)


def _guess_several(
    frame: pl.DataFrame, names: list[str], guesses: list[tuple[str, str]], typed: bool
) -> tuple[str, str]:
    if all(task == "binary" for task, _ in guesses):
        return "multilabel", f"{len(names)} columns of two values"
    if text := [name for name in names if _amount(frame[name], typed) is None]:
        raise UserError(
            f"Several targets must all be numbers or all have two values, but {listed(text)} holds labels. "
            "Train on that column alone, or set task=regression if they are amounts."
        )
    return "regression", f"{len(names)} columns of numbers"


def _number(cells: pl.Series) -> Column:
    if (column := as_amount(cells)) is None:
        found = listed(spelling_counts(cells)["text"].head(5))
        raise UserError(f"Regression needs numbers, but {cells.name!r} holds {found}. Choose another target or task.")
    return column


def _flag(cells: pl.Series) -> Column:
    column = as_boolean(cells.name, spelling_counts(cells), forced=True)
    assert column is not None
    return Column(column.name, "category", column.words, blanks=tuple(sorted(NO_NUMBER - {"", "?"})))


def _labels(cells: pl.Series, as_written: bool = True) -> Column:
    """Find the classes and the missing-value words. NA is a class, unless the rest are numbers or booleans."""
    spellings = spelling_counts(cells)
    filled = int(spellings["count"].sum())
    if spellings.height > limits.CLASSES or spellings.height > max(20, filled / 2):
        cure = " If they are amounts, set task=regression." if holds_codes(cells) else ""
        raise UserError(
            f"The target {cells.name!r} has {spellings.height:,} different labels in {filled:,} rows, such as "
            f"{listed(map(repr, spellings['text'].head(2)))}. Classes must repeat, and the limit is "
            f"{limits.CLASSES:,}. Is it the right column?{cure}"
        )
    as_written = as_written and spelling_matters(spellings)
    found = list(count_categories(spellings, as_written))
    blanks = {word.lower() for word in found if word.lower() in NO_NUMBER - {"none"} or re.match(INFINITY, word)}
    if not all(word.lower() in blanks or word.lower() in TRUTH or not isinstance(key(word), str) for word in found):
        blanks &= NEVER_A_LABEL
    classes = in_order(word for word in found if word.lower() not in blanks)
    others = aliases(spellings, found)
    return Column(cells.name, "category", classes, aliases=others, blanks=tuple(sorted(blanks)), as_written=as_written)


def _classes(cells: pl.Series, task: str, as_written: bool) -> Column:
    column = _labels(cells, as_written)
    classes = column.categories
    if len(classes) < 2:
        has = f"only the value {classes[0]!r}" if classes else "no values"
        raise UserError(f"The target {cells.name!r} has {has}, so there is nothing to learn. Is it the right column?")
    if twins := sorted(set(classes) & {label[:-1] for label in classes if label.endswith(".")}):
        raise UserError(f"The target {cells.name!r} has both {twins[0]!r} and '{twins[0]}.'. Spell each label one way.")
    if task == "binary" and len(classes) > 2:
        raise UserError(
            f"task=binary needs two classes, but {cells.name!r} has {listed(classes)}. Use task=multiclass."
        )
    return column
