"""Inference of a column's kind: number, category, boolean, date, id or free text."""

import re
import shlex
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import dates, limits, numbers
from mlplab.tables.categories import TRUTH_BY_KEY, aliases, count_categories, in_order, key, spelling_counts
from mlplab.tables.cells import BOOLEAN_PAIRS, TRUTH, bad_cell, without_words
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Column, Kind

FEW = 10  # with at most this many distinct numbers, a word among them makes the column a category
MOST = 0.9
ID_NAME = re.compile(
    r"(?<!a)(?<!\bb)id$|^id[\W_]|(^|[\W_])(no|nr|number|key|index|row)\.?$|^unnamed: 0$|编号|序号", re.I
)


@dataclass(frozen=True)
class Unused:
    """A column that is left out."""

    name: str
    kind: str
    reason: str


def infer_column(cells: pl.Series, options: ReadOptions, kind: Kind | None = None) -> Column | Unused:
    name = cells.name
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return Unused(name, "other", "holds lists, records or bytes")
    if kind in (None, "number") and (column := as_number(cells, forced=kind is not None)):
        return column
    if kind in (None, "date") and (column := as_date(cells, options, forced=kind is not None)):
        return column
    spellings = spelling_counts(cells)
    if kind in (None, "boolean") and (column := as_boolean(name, spellings, forced=kind is not None)):
        return replace(column, aliases=aliases(spellings.head(20), column.words))
    if kind is None and (unused := _as_unusable_text(name, spellings)):
        return unused
    # The vocabulary is narrowed later; this only saves work on a long tail.
    spellings = spellings.head(20 * limits.CATEGORIES)
    categories = in_order(count_categories(spellings))
    return Column(name, "category", categories, aliases=aliases(spellings, categories))


def as_number(cells: pl.Series, forced: bool = False) -> Column | None:
    if cells.dtype in (pl.Boolean, pl.Date, pl.Datetime) and not forced:
        return None
    if numbers.plain_numbers(cells) is not None or numbers.comma_numbers(cells) is not None:
        return Column(cells.name)
    if not forced and _is_text(cells):
        return None
    distinct = numbers.number_text(cells.unique()).drop_nulls().unique()
    unit = numbers.common_unit(distinct)
    distinct = numbers.without_unit(distinct, unit)
    unparsed = distinct.filter(~numbers.is_number(distinct))
    if not _mostly(len(distinct), unparsed, forced):
        return None
    if unparsed.is_empty():
        return Column(cells.name, unit=unit)
    blanks = _blank_words(numbers.without_unit(numbers.number_text(cells), unit), unparsed, "number", forced)
    return Column(cells.name, blanks=blanks, unit=unit)


def as_boolean(name: str, spellings: pl.DataFrame, forced: bool = False) -> Column | None:
    found = list(count_categories(spellings.head(20)))
    keys = {word.casefold() for word in found}
    for pair in BOOLEAN_PAIRS:
        if keys and keys <= set(pair) and len(keys) == len(found) and (len(keys) == 2 or len(pair[0]) > 1):
            written = {TRUTH[word.casefold()]: word for word in found}
            return Column(name, "boolean", words=(written.get(0, pair[0]), written.get(1, pair[1])))
    if not forced:
        return None
    found = [word for word in found if without_words(pl.Series([word])).count()]
    if len(found) == 1 and (truth := TRUTH_BY_KEY.get(key(found[0]))) is not None:
        return Column(name, "boolean", words=("0", found[0]) if truth else (found[0], "1"))
    if len(found) != 2:
        raise UserError(f"Column {name!r} cannot be a boolean, because it does not have exactly two different values.")
    return Column(name, "boolean", words=in_order(found))


def unusable_values(column: Column, values: np.ndarray) -> Unused | None:
    """Detect an encoded column that is empty, constant or a row id."""
    filled = values[~np.isnan(values)]
    if not len(filled):
        return Unused(column.name, "empty", "has no values")
    low, high = filled.min(), filled.max()
    if low == high and len(filled) == len(values):
        return Unused(column.name, "constant", "is the same in every row")
    if column.kind != "number" or len(filled) < FEW or high - low + 1 < MOST * len(filled) or (filled % 1).any():
        return None
    different = len(np.unique(filled))
    if ID_NAME.search(column.name) and different > MOST * len(filled):
        return Unused(column.name, "id", "differs from row to row")
    unbroken = high - low + 1 == different and low in (0, 1)
    dense = different >= 200 and high - low < 2 * different  # what is left of a numbering after rows were removed
    if different == len(values) and (unbroken or dense):
        return Unused(column.name, "id", "numbers the rows")
    return None


def _is_text(cells: pl.Series) -> bool:
    """Rule out numbers cheaply: no cell starts like one, or very many distinct cells do not."""
    if cells.dtype != pl.String:
        return False
    starts = cells.str.contains(rf"^(?:{numbers.CURRENCY})?[^A-Za-z]*[0-9\uff10-\uff19]")
    return not starts.any() or cells.filter(~starts).head(100_000).n_unique() > limits.CATEGORIES


def as_date(cells: pl.Series, options: ReadOptions, forced: bool = False) -> Column | None:
    if cells.dtype in (pl.Date, pl.Datetime):
        return Column(cells.name, "date")
    if not forced and cells.dtype == pl.String and not cells.drop_nulls().head(200).str.contains("[0-9]{2}").any():
        return None
    if cells.dtype == pl.String and dates.plain_days(cells) is not None:
        return Column(cells.name, "date")
    formats = (*dates.possible_formats(None), *dates.possible_formats(options.date_format))
    if not forced and not dates.parse_candidates(dates.date_text(cells.drop_nulls().head(200)), formats):
        return None
    distinct = dates.date_text(cells.unique()).drop_nulls()
    unparsed = distinct
    for days in dates.parse_candidates(distinct, formats).values():
        unparsed = unparsed.set(days.is_not_null(), None)
    if not _mostly(len(distinct), unparsed := unparsed.drop_nulls(), forced):
        return None
    if forced and len(unparsed) == len(distinct):  # encoding reports the first bad cell
        return Column(cells.name, "date")
    blanks = _blank_words(dates.date_text(cells), unparsed, "date", forced) if len(unparsed) else ()
    return Column(cells.name, "date", blanks=blanks)


def _mostly(distinct: int, unparsed: pl.Series, forced: bool) -> bool:
    return forced or unparsed.is_empty() or (distinct - len(unparsed) > FEW and len(unparsed) <= (1 - MOST) * distinct)


def _blank_words(text: pl.Series, unparsed: pl.Series, kind: str, forced: bool) -> tuple[str, ...]:
    """Return the few words, such as "unknown", that mean missing. Refuse one like "<5", which has a meaning."""
    words = unparsed.str.to_lowercase().unique().sort()
    if len(words) > limits.CATEGORIES or (not forced and (len(words) > 5 or words.str.contains(r"\d").any())):
        cure = f"dataset.{kind}s={shlex.quote(text.name)} to read such cells as missing (or dataset.categories)"
        problem = f"is not a {kind}. Correct it" + ("." if forced else f", or set {cure}.")
        raise bad_cell(text, text.is_in(unparsed.implode()), 0, problem)
    return tuple(words)


def _as_unusable_text(name: str, spellings: pl.DataFrame) -> Unused | None:
    different, filled = spellings.height, spellings["count"].sum()
    if different < FEW or different <= 0.5 * float(filled):
        return None
    sample = spellings["text"].head(1000)
    is_prose = (sample.str.count_matches(r" |\p{Han}{2}") >= 3).sum() > len(sample) / 2
    if is_prose:
        return Unused(name, "free text", "is prose or names")
    return Unused(name, "id", "differs from row to row") if different > MOST * float(filled) else None
