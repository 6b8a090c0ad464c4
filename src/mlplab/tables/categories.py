"""Which cells are the same category.

A category is spelled as most of its training cells are, once tidied (see `cells.tidy`). A cell matches it exactly, or
else by its `key`, so that 1, 1.0 and 01 are one category, and so are Paris and PARIS unless both were common.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

import polars as pl

from mlplab.tables.cells import TRUTH, as_text, tidy

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")
SLIP_SHARE = 0.05  # another letter case this rare, beside the usual one, is a slip and no category of its own

Key = str | Decimal


def key(spelling: str) -> Key:
    text = unicodedata.normalize("NFKC", spelling).casefold()
    number = re.sub(r"^([-+]?\d+),(\d{1,2})$", r"\1.\2", text.replace("\u2212", "-"))
    return Decimal(number) if NUMBER.fullmatch(number) else text


TRUTH_BY_KEY = {key(word): value for word, value in TRUTH.items()}


def spelling_counts(cells: pl.Series) -> pl.DataFrame:
    """The filled cells as tidy `text`, with its `count` and the ways it was `written`; the commonest first."""
    counts = as_text(cells).rename("written").value_counts()
    counts = counts.with_columns(text=tidy(counts["written"])).drop_nulls()
    counts = counts.group_by("text").agg(pl.col("count").sum(), "written")
    return counts.sort("count", "text", descending=[True, False])


def count_categories(spellings: pl.DataFrame) -> Counter[str]:
    counts, usual = Counter[str](), dict[Key, str]()
    for text, count in spellings.select("text", "count").iter_rows():
        common = usual.setdefault(shared := key(text), text)
        is_slip = count <= max(SLIP_SHARE * counts[common], counts[common] >= 5)
        is_same = isinstance(shared, Decimal) or (shared in TRUTH and len(text) > 1) or is_slip
        counts[common if is_same else text] += count
    return counts


def aliases(spellings: pl.DataFrame, known: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({cell for written in spellings["written"].to_list() for cell in written}.difference(known)))


def in_order(categories: Iterable[str]) -> tuple[str, ...]:
    """Numbers by value, then words by the alphabet, which puts no before yes and false before true."""
    return tuple(sorted(categories, key=lambda text: (isinstance(key(text), str), key(text), text)))


@lru_cache(maxsize=4096)
def code_book(categories: tuple[str, ...]) -> tuple[dict[str, int], dict[Key, int]]:
    """Positions by exact spelling, and by the keys that belong to one category alone."""
    keys = [key(category) for category in categories]
    owners = Counter(keys)
    return {text: at for at, text in enumerate(categories)}, {k: at for at, k in enumerate(keys) if owners[k] == 1}
