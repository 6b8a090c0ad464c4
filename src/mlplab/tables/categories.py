"""Matching cells to categories.

A category takes the most frequent tidied spelling in training (see `cells.tidy`). A later cell matches it exactly or
by its `key`, since another program may write 1 as 1.0, 007 as 7 and Paris as PARIS.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

import polars as pl

from mlplab.tables.cells import NO_NUMBER, TRUTH, as_text, tidy
from mlplab.tables.numbers import INFINITY

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")
TYPO_SHARE = 0.05  # a case variant this rare, relative to the usual spelling, is a typo and not a category
SHORTEST_TYPO = 4  # in letters: Aa and aa, or Mb and MB, are different codes however rare one is
PLAIN_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)([.,](0+|\d*[1-9]))?")  # as a program writes what it took for a number

Key = str | Decimal


def key(spelling: str) -> Key:
    text = unicodedata.normalize("NFKC", spelling).casefold()
    number = re.sub(r"^([-+]?\d+),(\d{1,2})$", r"\1.\2", text.replace("\u2212", "-"))
    return Decimal(number) if NUMBER.fullmatch(number) else text


TRUTH_BY_KEY = {key(word): value for word, value in TRUTH.items()}


def spelling_counts(cells: pl.Series) -> pl.DataFrame:
    """Count non-blank cells: tidied `text`, its `count` and the ways it was `written`, most frequent first."""
    counts = as_text(cells).rename("written").value_counts()
    counts = counts.with_columns(text=tidy(counts["written"])).drop_nulls()
    counts = counts.group_by("text").agg(pl.col("count").sum(), "written")
    return counts.sort("count", "text", descending=[True, False])


def spelling_matters(spellings: pl.DataFrame) -> bool:
    """Check for labels other than plain whole numbers. Only among those are 1 and 1.0 surely the same."""
    text = spellings["text"]
    text = text.filter(~text.str.to_lowercase().is_in(NO_NUMBER) & ~text.str.contains(INFINITY))
    if text.str.contains(r"^[01]([.,]0+)?$").all():
        return False
    are_whole = text.str.contains(r"^[-+]?(0|[1-9][0-9]*)([.,]0+)?$").all()
    return not are_whole or text.str.extract("[.,](0+)").drop_nulls().n_unique() > 1


def count_categories(spellings: pl.DataFrame, as_written: bool = False) -> Counter[str]:
    counts, usual = Counter[str](), dict[Key, str]()
    for text, count in spellings.select("text", "count").iter_rows():
        common = usual.setdefault(shared := key(text), text)
        if isinstance(shared, Decimal):
            is_same = not as_written
        else:
            is_rare = count <= max(TYPO_SHARE * counts[common], 1 if counts[common] >= 5 else 0)
            is_typo = is_rare and (len(text) >= SHORTEST_TYPO or not as_written)
            is_same = (shared in TRUTH and len(text) > 1) or is_typo
        counts[common if is_same else text] += count
    return counts


def aliases(spellings: pl.DataFrame, known: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({cell for written in spellings["written"].to_list() for cell in written}.difference(known)))


def in_order(categories: Iterable[str]) -> tuple[str, ...]:
    """Sort numbers by value, then words alphabetically, which puts no before yes and false before true."""
    return tuple(sorted(categories, key=lambda text: (isinstance(key(text), str), key(text), text)))


@lru_cache(maxsize=4096)
def code_maps(categories: tuple[str, ...]) -> tuple[dict[str, int], dict[Key, int]]:
    """Map exact spellings, and the keys that belong to only one category, to category codes."""
    keys = [key(category) for category in categories]
    owners = Counter(keys)
    return {text: at for at, text in enumerate(categories)}, {k: at for at, k in enumerate(keys) if owners[k] == 1}
