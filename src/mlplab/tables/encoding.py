"""Encoding of rows as arrays with one value per column. The network does the scaling, imputation and one-hot coding."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import dates, durations, numbers, terms, zones
from mlplab.tables.categories import PLAIN_NUMBER, TRUTH_BY_KEY, Key, code_maps, key
from mlplab.tables.cells import NO_NUMBER, as_text, bad_cell, tidy, without_words
from mlplab.tables.names import listed, match_names
from mlplab.tables.notation import Candidates, Notation
from mlplab.tables.options import SPREADSHEET, setting
from mlplab.tables.schema import Column, Kind, Schema

UNSEEN = -1.0

Cells = dict[Column, pl.Series]


@dataclass(frozen=True)
class Encoded:
    values: np.ndarray  # float64 [rows, inputs], NaN where blank or infinite
    unknown: dict[str, int]  # by column, the count of cells whose category was unseen or rare in training
    outside: dict[str, int]  # and of those that are infinite, or lie well outside the training range


def encode_inputs(schema: Schema, frame: pl.DataFrame, notation: Notation | None = None) -> Encoded:
    """Encode each cell as a number, a category code (one past the last if unknown), 0 or 1, or days since 1970."""
    notation = notation or Notation()
    values = encode_with_infinities(schema.inputs, frame, notation)
    outside = count_outside(schema.inputs, values)
    notation.rows_before += frame.height
    unknown = {}
    values[np.isinf(values)] = np.nan
    for at, column in enumerate(schema.inputs):
        if column.kind in ("category", "boolean") and (unseen := values[:, at] == UNSEEN).any():
            values[unseen, at] = len(column.categories) if column.kind == "category" else np.nan
            unknown[column.name] = int(unseen.sum())
    return Encoded(with_terms(schema, frame, values), unknown, outside)


def with_terms(schema: Schema, frame: pl.DataFrame, values: np.ndarray) -> np.ndarray:
    """Add the slots of the texts' terms to the columns' own values."""
    if not schema.term_slots:
        return values
    raw = np.empty((len(values), schema.width))
    raw[:, : values.shape[1]] = values
    for at, blocks in schema.term_slots.items():
        column = schema.inputs[at]
        terms.fill_slots(column, select(frame, [column])[0], raw[:, blocks[0].start : blocks[-1].stop])
    return raw


def count_outside(columns: Sequence[Column], values: np.ndarray) -> dict[str, int]:
    """Count, by column, the encoded values that are infinite or lie well outside the training range."""
    widest = np.finfo(np.float64).max / 4
    low, high = np.array([column.bounds or (-widest, widest) for column in columns]).reshape(-1, 2).T
    counts = ((values < low) | (values > high)).sum(0)
    return {columns[at].name: int(counts[at]) for at in np.flatnonzero(counts).tolist()}


def encode_targets(schema: Schema, frame: pl.DataFrame, notation: Notation | None = None) -> np.ndarray:
    """Encode class codes or numbers, [rows, targets]. Call it before `encode_inputs` advances the `notation`."""
    notation = notation or Notation()
    if not notation.marks and any(column.kind == "number" for column in schema.targets):
        notation.sniff_decimal(frame)  # the inputs may show the decimal mark where the target does not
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
    """Encode the columns, with `UNSEEN` for unknown categories and NaN for infinities."""
    values = encode_with_infinities(columns, frame, notation)
    values[np.isinf(values)] = np.nan
    return values


def encode_with_infinities(columns: Sequence[Column], frame: pl.DataFrame, notation: Notation) -> np.ndarray:
    values = np.empty((len(columns), frame.height)).T  # each column is contiguous
    given = select(frame, columns)

    def of_kind(*kinds: Kind) -> Cells:
        return {column: cells for column, cells in zip(columns, given, strict=True) if column.kind in kinds}

    position = {column.name: at for at, column in enumerate(columns)}
    for column, cells in of_kind("category", "boolean").items():
        values[:, position[column.name]] = codes(column, cells)
    for column, cells in of_kind("text", "sparse").items():
        values[:, position[column.name]] = terms.lengths(cells)
    for column, read in _number_columns(of_kind("number"), notation):
        values[:, position[column.name]] = read.to_numpy()
    for column, days in _date_columns(moments := of_kind("date"), notation):
        values[:, position[column.name]] = zones.local_days(moments[column], days, column.zone).to_numpy()
    return values


def _number_columns(given: Cells, notation: Notation) -> Iterator[tuple[Column, pl.Series]]:
    """Yield each column's numbers. A column that is parsed again is yielded twice, and the later result wins."""
    plain, texts = {}, {}
    for column, cells in given.items():
        if column.usual_percent:
            _refuse_fractions(column, cells, notation)
        if column.clock:
            yield column, _seconds(column, cells, notation)
        elif (read := numbers.plain_numbers(cells)) is not None:
            if cells.dtype == pl.String:
                plain[column] = cells
            yield column, read
        elif notation.allows_comma(column.name) and (read := numbers.comma_numbers(cells)) is not None:
            notation.marks[column.name] = {","}
            yield column, read
        else:
            texts[column] = _number_text(column, cells)
            notation.observe(column.name, texts[column])
    # Plain numbers are parsed again only where 1.234 could be a thousand, or where they can resolve 1,234.
    commas = "," in {notation.options.decimal, *notation.file_marks, *(column.decimal for column in given)}
    if commas or texts or any(_may_be_thousands(column, cells) for column, cells in plain.items()):
        for column, cells in plain.items():
            if not (points := cells.str.contains(".", literal=True)).any():
                continue
            if notation.options.decimal != "," and (points & ~numbers.is_ambiguous(cells)).any():
                notation.marks.setdefault(column.name, set()).add(".")
            else:
                texts[column] = _number_text(column, cells)
    for column, text in texts.items():
        yield column, _numbers(column, text, notation)


def _seconds(column: Column, cells: pl.Series, notation: Notation) -> pl.Series:
    """Read durations or times of day. A bare number counts as seconds, which is how a model gives and exports them."""
    if cells.dtype in durations.TYPES:
        return durations.typed_seconds(cells)
    if (plain := numbers.plain_numbers(cells)) is not None:
        return plain
    written = as_text(cells).drop_nulls().unique()  # a day has few minutes, so this saves most of the work
    text = without_words(durations.duration_text(written), frozenset(column.blanks))
    seconds = durations.to_seconds(text, str(column.clock)).fill_null(text.cast(pl.Float64, strict=False))
    if len(bad := written.filter(seconds.is_null() & text.is_not_null())):
        problem = "is not a time or a duration. Write it like 18:40:00, or leave the cell empty."
        raise bad_cell(cells, as_text(cells).is_in(bad.implode()), notation.rows_before, problem)
    return as_text(cells).replace_strict(written, seconds, default=None, return_dtype=pl.Float64)


def _may_be_thousands(column: Column, cells: pl.Series) -> bool:
    return (column.in_thousands and cells.str.contains(".", literal=True).any()) or numbers.may_be_thousands(cells)


def _refuse_fractions(column: Column, cells: pl.Series, notation: Notation) -> None:
    """Refuse 0.12 where training had 12%, which is how a workbook stores percentages."""
    if (cells := as_text(cells)).str.contains("%", literal=True).any():
        return
    sizes = cells.str.replace(",", ".").cast(pl.Float64, strict=False).abs()
    limit = min(column.usual_percent / 10, 1)
    if (small := (sizes > 0) & (sizes <= limit)).sum() > (sizes > limit).sum():
        problem = "may be a share or a percentage. Write it with % as in training; saving a workbook as CSV does that."
        raise bad_cell(cells, small, notation.rows_before, problem)


def _date_columns(given: Cells, notation: Notation) -> Iterator[tuple[Column, pl.Series]]:
    unresolved = []
    for column, cells in given.items():
        is_usual = not notation.options.date_format and column.date_format in (None, *dates.KNOWN)
        if cells.dtype in (pl.Date, pl.Datetime):
            yield column, dates.to_days(cells)
        elif is_usual and (days := dates.plain_days(as_text(cells))) is not None:
            yield column, days
        else:
            text = without_words(dates.date_text(cells), frozenset(column.blanks))
            unresolved.append((column, text, notation.parse_candidates(column, text)))
    for column, text, found in unresolved:
        yield column, _days(column, text, found, notation)


def _number_text(column: Column, cells: pl.Series) -> pl.Series:
    text = without_words(numbers.number_text(cells), frozenset(column.blanks))
    return numbers.without_unit(text, column.unit or numbers.common_currency(text.head(1000)))


def _numbers(column: Column, text: pl.Series, notation: Notation) -> pl.Series:
    values = numbers.to_numbers(text, notation.decimal(column, text))
    if values.count() < text.count():
        truth = text.str.to_lowercase().replace_strict(["false", "true"], [0.0, 1.0], default=None)
        values = values.fill_null(truth)
    if (bad := values.is_null() & text.is_not_null()).any():
        problem = "is not a number. Correct it, or leave the cell empty."
        if dates.parse_candidates(dates.date_text(text.filter(bad).head(1)), dates.KNOWN):
            cure = f"train with dataset.dates={shlex.quote(column.name)}"
            problem = f"is a date, but training had numbers here. Write it as they were, or {cure}."
        raise bad_cell(text, bad, notation.rows_before, problem)
    return values


def _days(column: Column, text: pl.Series, found: Candidates, notation: Notation) -> pl.Series:
    days = notation.days(column, text, found)
    if (bad := days.is_null() & text.is_not_null()).any():
        cure = f"give its format: {setting('date_format', '%d/%m/%Y')}"
        if re.fullmatch(r"[0-9]{4,5}([.,][0-9]+)?", text.filter(bad)[0]):  # other programs count from other days
            cure = f"if it is a spreadsheet's serial number, set {setting('date_format', SPREADSHEET)}"
        raise bad_cell(text, bad, notation.rows_before, f"is not a date. Write it like 2024-01-31, or {cure}.")
    return days


@lru_cache(maxsize=4096)
def _boolean_maps(words: tuple[str, ...]) -> tuple[dict[str, int], dict[Key, int]]:
    exact, by_key = code_maps(words)
    return exact, TRUTH_BY_KEY | by_key


def _refuse_lost_spelling(column: Column, text: pl.Series) -> None:
    """Refuse the number 2.1 where 2.1 and 2.10 are both categories."""
    given, by_key = {key(cell) for cell in text.drop_nulls().unique()}, code_maps(column.categories)[1]
    if alike := [word for word in column.categories if key(word) in given and key(word) not in by_key]:
        raise UserError(
            f"Column {column.name!r} holds numbers, which cannot tell {listed(map(repr, alike), 4)} apart. "
            "Give it as text."
        )


def codes(column: Column, cells: pl.Series) -> np.ndarray:
    """Return the category codes. A word such as NA is missing, unless it is one of the column's categories."""
    exact, by_key = code_maps(column.categories) if column.kind == "category" else _boolean_maps(column.words)
    text = as_text(cells)
    if column.as_written and cells.dtype.is_numeric() and len(by_key) < len(exact):
        _refuse_lost_spelling(column, text)
    if len(text) == 1 and text[0] in exact:
        return np.array([exact[text[0]]])
    spellings = text.drop_nulls().unique()
    found: dict[str, float] = {cell: exact.get(cell, UNSEEN) for cell in spellings.to_list()}
    if others := [cell for cell, code in found.items() if code == UNSEEN]:
        blanks = NO_NUMBER.union(column.blanks)
        for cell, tidied in zip(others, tidy(pl.Series(others)).to_list(), strict=True):
            if tidied is not None:
                shared = key(tidied)
                is_own_code = column.as_written and not isinstance(shared, str) and not PLAIN_NUMBER.fullmatch(tidied)
                found[cell] = exact.get(tidied, UNSEEN if is_own_code else by_key.get(shared, UNSEEN))
            if tidied is None or (found[cell] == UNSEEN and tidied.lower() in blanks):
                found[cell] = np.nan
    new = pl.Series([float(code) for code in found.values()], dtype=pl.Float64)
    return text.replace_strict(spellings, new, default=None, return_dtype=pl.Float64).to_numpy()
