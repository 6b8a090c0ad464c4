"""Rows as arrays with one slot per column. Scaling, filling and one-hot coding come later, in the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import dates, numbers
from mlplab.tables.categories import Key, code_book, key
from mlplab.tables.cells import NO_NUMBER, TRUTH, as_text, bad_cell, tidy, without_words
from mlplab.tables.names import listed, match_names
from mlplab.tables.notation import Notation
from mlplab.tables.options import setting
from mlplab.tables.schema import Column, Schema, Series
from mlplab.tables.windows import lagged

UNSEEN = -1.0


@dataclass(frozen=True)
class Encoded:
    values: np.ndarray  # float64 [rows, inputs], NaN where blank or infinite
    unknown: dict[str, int]  # by column, the cells whose category was unseen or rare in training


def encode_inputs(schema: Schema, frame: pl.DataFrame, notation: Notation | None = None) -> Encoded:
    """A number, a category's position (one past the last if unknown), 0 or 1, or days since 1970-01-01."""
    notation = notation or Notation()
    if schema.series and not match_names([schema.inputs[0].name], frame.columns):
        values = _windows(schema, schema.series, frame, notation)
    else:
        values = encode_columns(schema.inputs, frame, notation)
    notation.rows_before += frame.height
    unknown = {}
    for at, column in enumerate(schema.inputs):
        if column.kind in ("category", "boolean") and (unseen := values[:, at] == UNSEEN).any():
            values[unseen, at] = len(column.categories) if column.kind == "category" else np.nan
            unknown[column.name] = int(unseen.sum())
    return Encoded(values, unknown)


def encode_targets(schema: Schema, frame: pl.DataFrame, notation: Notation | None = None) -> np.ndarray:
    """Class codes or numbers, [rows, targets]. With a `notation`, call it before `encode_inputs` counts the rows."""
    notation = notation or Notation()
    if not notation.marks and any(column.kind == "number" for column in schema.targets):
        notation.glance(frame)  # the inputs may show the decimal mark where the target does not
    values = encode_columns(schema.targets, frame, notation)
    for at, column in enumerate(schema.targets):
        if column.kind == "category" and (unseen := values[:, at] == UNSEEN).any():
            labels = listed(map(repr, column.categories))
            problem = f"is not among the training labels ({labels}). Spell the labels alike in both files."
            raise bad_cell(tidy(select(frame, [column])[0]), pl.Series(unseen), notation.rows_before, problem)
    return values


def select(frame: pl.DataFrame, columns: Sequence[Column]) -> list[pl.Series]:
    found = match_names((column.name for column in columns), frame.columns)
    if missing := [column.name for column in columns if column.name not in found]:
        raise UserError(f"Missing columns: {listed(missing, 30)}. The rows have: {listed(frame.columns, 30)}.")
    return [frame.get_column(found[column.name]) for column in columns]


def encode_columns(columns: Sequence[Column], frame: pl.DataFrame, notation: Notation) -> np.ndarray:
    """Unknown categories are `UNSEEN`."""
    values = np.empty((len(columns), frame.height)).T  # each column is contiguous
    plain, texts = {}, {}
    for at, (column, cells) in enumerate(zip(columns, select(frame, columns), strict=True)):
        if column.kind == "date":
            values[:, at] = _days(column, cells, notation).to_numpy()
        elif column.kind != "number":
            values[:, at] = _codes(column, cells)
        elif (read := numbers.plain_numbers(cells)) is not None:
            values[:, at], plain[at] = read.to_numpy(), cells
        elif notation.allows_comma(column.name) and (read := numbers.comma_numbers(cells)) is not None:
            values[:, at] = read.to_numpy()
            notation.marks[column.name] = {","}
        else:
            texts[at] = _number_text(column, cells)
            notation.observe(column.name, texts[at])
    # Plain numbers need a second look only where 1.234 could be a thousand, or where they can settle 1,234.
    commas = notation.options.decimal == "," or any(column.decimal == "," for column in columns)
    if commas or texts or any(map(numbers.may_be_thousands, plain.values())) or "," in notation.file_marks:
        for at, cells in plain.items():
            if cells.dtype != pl.String or not (points := cells.str.contains(".", literal=True)).any():
                continue
            if notation.options.decimal != "," and (points & ~numbers.two_readings(cells)).any():
                notation.marks.setdefault(columns[at].name, set()).add(".")
            else:
                texts[at] = _number_text(columns[at], cells)
    for at, text in texts.items():
        values[:, at] = _numbers(columns[at], text, notation).to_numpy()
    values[np.isinf(values)] = np.nan
    return values


def _windows(schema: Schema, series: Series, frame: pl.DataFrame, notation: Notation) -> np.ndarray:
    """For rows that are the series itself, each row's earlier values."""
    if series.time and match_names([series.time.name], frame.columns):
        times = encode_columns([series.time], frame, notation)[:, 0]
        reached = np.fmax.accumulate(np.append(notation.latest_time, times))
        if (early := times < reached[:-1]).any():
            problem = "is earlier than a row above it. Sort the rows, the oldest first."
            raise bad_cell(select(frame, [series.time])[0], pl.Series(early), notation.rows_before, problem)
        notation.latest_time = reached[-1]
    notation.glance(frame)
    values = encode_columns(schema.targets, frame, notation)[:, 0]
    windows, notation.history = lagged(values, len(schema.inputs), notation.history)
    return windows


def _number_text(column: Column, cells: pl.Series) -> pl.Series:
    text = without_words(numbers.number_text(cells), frozenset(column.blanks))
    return numbers.without_unit(text, column.unit)


def _numbers(column: Column, text: pl.Series, notation: Notation) -> pl.Series:
    values = numbers.to_numbers(text, notation.decimal(column, text))
    if values.count() < text.count():
        truth = text.str.to_lowercase().replace_strict(["false", "true"], [0.0, 1.0], default=None)
        values = values.fill_null(truth)
    if values.count() < text.count():
        problem = "is not a number. Correct it, or leave the cell empty."
        raise bad_cell(text, values.is_null() & text.is_not_null(), notation.rows_before, problem)
    return values


def _days(column: Column, cells: pl.Series, notation: Notation) -> pl.Series:
    if cells.dtype in (pl.Date, pl.Datetime):
        return dates.to_days(cells)
    text = as_text(cells)
    if not notation.options.date_format and (days := dates.plain_days(text)) is not None:
        return days
    text = without_words(dates.date_text(cells), frozenset(column.blanks))
    days = notation.days(column, text)
    if days.count() < text.count():
        problem = f"is not a date. Write it like 2024-01-31, or give its format: {setting('date_format', '%d/%m/%Y')}."
        raise bad_cell(text, days.is_null() & text.is_not_null(), notation.rows_before, problem)
    return days


@lru_cache(maxsize=4096)
def _truth_book(words: tuple[str, ...]) -> tuple[dict[str, int], dict[Key, int]]:
    exact, by_key = code_book(words)
    return exact, {key(word): value for word, value in TRUTH.items()} | by_key


def _codes(column: Column, cells: pl.Series) -> np.ndarray:
    exact, by_key = code_book(column.categories) if column.kind == "category" else _truth_book(column.words)
    text = as_text(cells)
    if len(text) == 1 and text[0] in exact:
        return np.array([exact[text[0]]])
    spellings = text.drop_nulls().unique()
    codes: dict[str, float] = {cell: exact.get(cell, UNSEEN) for cell in spellings.to_list()}
    if others := [cell for cell, code in codes.items() if code == UNSEEN]:
        blanks = NO_NUMBER if column.kind == "boolean" else column.blanks
        for cell, tidied in zip(others, tidy(pl.Series(others)).to_list(), strict=True):
            if tidied is not None:
                codes[cell] = exact.get(tidied, by_key.get(key(tidied), UNSEEN))
            if tidied is None or (codes[cell] == UNSEEN and tidied.lower() in blanks):
                codes[cell] = np.nan
    new = pl.Series([float(code) for code in codes.values()], dtype=pl.Float64)
    return text.replace_strict(spellings, new, default=None, return_dtype=pl.Float64).to_numpy()
