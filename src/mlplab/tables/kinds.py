"""Inference of a column's kind: number, duration, category, boolean, date, text or id."""

import re
import shlex
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import dates, durations, limits, numbers
from mlplab.tables.categories import (
    TRUTH_BY_KEY,
    TYPO_SHARE,
    aliases,
    count_categories,
    in_order,
    key,
    spelling_counts,
    spelling_matters,
)
from mlplab.tables.cells import BOOLEAN_PAIRS, TRUTH, as_text, bad_cell, without_words
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Column, Kind

FEW = 10  # with at most this many distinct numbers, a word among them makes the column a category
MOST = 0.9
SAMPLE_ROWS = 2000
WORD_BREAK = r" |[\p{Han}\p{Hiragana}\p{Katakana}]{2}|\p{Thai}{5}"
UNUSUAL_NUMBER = r"""^[ '"=]*(?:0[0-9]|\+[0-9]|[0-9]{16}|[0-9]+[eE][0-9])|[.,][0-9]+0[ '"]*$"""  # not its shortest form


@dataclass(frozen=True)
class Unused:
    """A column that is left out."""

    name: str
    kind: str
    reason: str


def infer_column(
    cells: pl.Series, options: ReadOptions, kind: Kind | None = None, typed: bool = False
) -> Column | Unused:
    """Infer the column, or read it as `kind`. `typed` says that its source has types, which are then believed."""
    if kind in ("text", "sparse"):
        return Column(cells.name, kind)
    if kind is None and isinstance(cells.dtype, pl.Categorical | pl.Enum):
        return as_labels(cells)
    if kind is None and are_compact_dates(cells) and (column := as_date(cells, options)):
        return column
    if kind is None and holds_codes(cells, typed):
        return (as_date(cells, options) if options.date_format else None) or as_labels(cells)
    if kind in (None, "number") and (column := as_amount(cells, forced=kind is not None)):
        return column
    if kind in (None, "date") and (column := as_date(cells, options, forced=kind is not None)):
        return column
    return as_labels(cells, kind)


def holds_codes(cells: pl.Series, typed: bool = False) -> bool:
    """Check for labels that look like numbers: by their type, their leading zeros, or pairs such as 2.1 and 2.10."""
    if cells.dtype != pl.String:
        return isinstance(cells.dtype, pl.Categorical | pl.Enum)
    text = _sample(cells)
    if not typed and not text.str.contains(UNUSUAL_NUMBER).any():
        return False
    text = text.str.strip_chars(" '\"=")  # a spreadsheet's marks for a number kept as text
    digits = bool(typed and len(text) and text.str.contains("^[0-9]+$").all())
    return (digits or _are_padded(text) or _has_twins(text.str.replace(",", ".", literal=True))) and _recur(cells)


def _recur(cells: pl.Series) -> bool:
    """Check that nearly every row shares its value with another. As categories, the rest would all be unknown."""
    counts = cells.drop_nulls().unique_counts()
    rows = int(counts.sum())
    return (counts == 1).sum() <= (1 - MOST) * rows or len(counts) <= min(2 * FEW, rows / 2)


def _are_padded(text: pl.Series) -> bool:
    """Check for leading zeros, as in 06302 and 008.45. An instrument's 08.40 has a fixed number of decimals."""
    digits = text.filter(text.str.contains("^[0-9]+([.,][0-9]+)?$"))
    if not (padded := digits.str.contains("^0[0-9]")).any() or 2 * len(digits) <= len(text):
        return False
    widths = digits.str.extract("^([0-9]+)").str.len_bytes()
    decimals = digits.str.extract("[.,]([0-9]+)").str.len_bytes().drop_nulls()
    unpadded = int((widths < widths.filter(padded).min()).sum())
    if len(decimals):
        return decimals.n_unique() > 1 and not unpadded and 2 * digits.n_unique() <= len(digits)
    return int(padded.sum()) > TYPO_SHARE * unpadded


def _has_twins(text: pl.Series) -> bool:
    """Check for numbers with two common spellings, unless nearly all that could have two do: that is two formats."""
    counts = text.rename("text").value_counts()
    value, count = pl.col("text").cast(pl.Float64, strict=False), pl.col("count")
    counts = counts.with_columns(value=value).filter(value.is_finite())
    if counts["value"].is_in([0.0, 1.0]).all() or 5 * len(counts) > len(text):
        return False
    values = (
        counts.filter(value != 0)
        .group_by("value", point=pl.col("text").str.contains(".", literal=True))  # 1 and 1.0 are no pair
        .agg(
            is_twin=((count > 1) & (count > TYPO_SHARE * count.max())).sum() > 1,
            spellings=pl.len(),
            is_short=pl.col("text").str.contains(r"\.[0-9]$").any() & (count.sum() > 2),
        )
    )
    doubled = values.filter("is_short")["spellings"] > 1
    return values["is_twin"].any() and not (doubled.sum() > 2 and doubled.sum() > 0.6 * len(doubled))


def _sample(cells: pl.Series) -> pl.Series:
    """Draw filled cells from the whole column, which may be sorted."""
    filled = cells.drop_nulls()
    if len(filled) <= SAMPLE_ROWS:
        return filled
    return filled.gather(_sample_rows(len(filled)))


@lru_cache(maxsize=8)
def _sample_rows(rows: int) -> pl.Series:
    return pl.Series(np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False), dtype=pl.UInt32)


def are_compact_dates(cells: pl.Series) -> bool:
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    if not any(re.match(dates.COMPACT, str(cell).strip()) for cell in cells.drop_nulls().head(10).to_list()):
        return False
    text = without_words(as_text(cells.unique()).str.strip_chars()).drop_nulls()
    text = text.filter(~text.str.contains(dates.NO_DATE))
    return len(text) > 2 and text.str.contains(dates.COMPACT).all()


def as_labels(cells: pl.Series, kind: Kind | None = None, format_1: bool = False) -> Column | Unused:
    """Read the cells as booleans, text or categories, unless they are ids. Format 1 left text out."""
    name, spellings = cells.name, spelling_counts(cells)
    if kind in (None, "boolean") and (column := as_boolean(name, spellings, forced=kind is not None)):
        return replace(column, aliases=aliases(spellings.head(20), column.words))
    different, filled = spellings.height, int(spellings["count"].sum())
    if kind is None and different >= FEW:
        if format_1 and 2 * different > filled and _is_prose(spellings, r" |\p{Han}{2}", 3):
            return Unused(name, "free text", "is prose or names")
        if not format_1 and different > min(filled / 2, limits.CATEGORIES) and _is_prose(spellings, WORD_BREAK, 2):
            return Column(name, "text")
        if different > MOST * filled:
            return Unused(name, "id", "differs from row to row")
    # The vocabulary is narrowed later; this only saves work on a long tail.
    spellings = spellings.head(20 * limits.CATEGORIES if format_1 else 2 * limits.VOCABULARY)
    as_written = not format_1 and spelling_matters(spellings)
    categories = in_order(count_categories(spellings, as_written))
    return Column(name, "category", categories, aliases=aliases(spellings, categories), as_written=as_written)


def as_amount(cells: pl.Series, forced: bool = False) -> Column | None:
    return _as_duration(cells, forced) or as_number(cells, forced)


def _as_duration(cells: pl.Series, forced: bool) -> Column | None:
    if cells.dtype in durations.TYPES:
        return Column(cells.name, clock=durations.HOURS)
    top = cells.drop_nulls().head(200)
    if cells.dtype != pl.String or not re.search("[0-9] ?[:dhmsDHMS]", "\n".join(top.to_list())):
        return None
    if not durations.is_duration(durations.duration_text(top)).any():
        return None
    distinct = durations.duration_text(cells.unique()).drop_nulls().unique()
    parsed = distinct.filter(readable := durations.is_duration(distinct))
    # 45 min alone is a number with a unit, and two values are as good as categories.
    has_one_unit = numbers.is_number(numbers.without_unit(parsed, numbers.common_unit(parsed))).all()
    may_be_labels = len(parsed) <= 2 or durations.may_be_codes(parsed)
    if has_one_unit or (may_be_labels and not forced) or 2 * len(parsed) < len(distinct):
        return None
    if not _mostly(len(distinct), unparsed := distinct.filter(~readable), forced):
        return None
    blanks = _blank_words(durations.duration_text(cells), unparsed, "number", forced) if len(unparsed) else ()
    return Column(cells.name, blanks=blanks, clock=durations.likely_clock(parsed))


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


def _is_prose(spellings: pl.DataFrame, word_break: str, breaks: int) -> bool:
    sample = spellings["text"].head(1000)
    return (sample.str.count_matches(word_break) >= breaks).sum() > len(sample) / 2
