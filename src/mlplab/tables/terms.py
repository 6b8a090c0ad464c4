"""Text as the hashes of its words and character n-grams, in further slots at the end of a raw row.

A slot holds a term's number, from 1, or 0. An entry of a sparse matrix has its value squashed into the fraction.
"""

import re
import string
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from mlplab.tables.cells import as_text
from mlplab.tables.schema import Column

HASHES = 2**22
MAX_CHARACTERS = 4000  # of a cell; the rest is not read
MAX_SLOTS, MIN_SLOTS = 1024, 16
MAX_CELLS = 2**26  # rows times slots, for all of a table's texts
SAMPLE_ROWS = 2000
ROWS_AT_ONCE = 10_000
# These mean the same to Python and to the ONNX file's RE2, which also lowers only ASCII letters.
_SINGLE = "\u3040-\u30ff\u3400-\u9fff\U0001f000-\U0001faff"  # kana, Chinese characters and emoji count as words
_PUNCTUATION = r"\x00-/:-@\[-`{-" + "\u00bf\u2000-\u206f\u3000-\u303f\uff00-\uffef"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True)
class NGrams:
    pattern: str  # of one token
    lengths: tuple[int, int]  # the fewest and the most tokens in a term

    def matrix(self, texts: list[str]) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        settings = {"n_features": HASHES, "binary": True, "norm": None, "alternate_sign": False}
        vectorizer = HashingVectorizer(preprocessor=_prepared, tokenizer=re.compile(self.pattern).findall, **settings)
        return vectorizer.set_params(ngram_range=self.lengths, token_pattern=None).transform(texts)


NGRAMS = (NGrams(f"[!?{_SINGLE}]|[^{_PUNCTUATION}{_SINGLE}]+", (1, 2)), NGrams("(?s).", (3, 4)))


def _prepared(text: str) -> str:
    return text.translate(_LOWER)


def texts_of(cells: pl.Series) -> pl.Series:
    return as_text(cells).fill_null("").str.head(MAX_CHARACTERS)


def lengths(cells: pl.Series) -> np.ndarray:
    """Count each cell's characters or entries: the value of its own slot."""
    counts = cells.list.len() if cells.dtype == pl.List else texts_of(cells).str.len_chars()
    return counts.to_numpy()


def count_slots(cells: pl.Series, columns: int) -> tuple[int, ...]:
    """Choose the slots for words and for characters. In a large table, the characters are left out first."""
    room = max(MAX_CELLS // (len(cells) * columns), MIN_SLOTS)
    if cells.dtype == pl.List:
        return (min(2 * int(lengths(cells).max()) + MIN_SLOTS, max(room, MAX_SLOTS)),)
    sample = texts_of(cells.drop_nulls().gather_every(cells.count() // SAMPLE_ROWS + 1)).to_list() or [""]
    words, characters = (int(np.quantile(each.matrix(sample).getnnz(1), 0.98)) + MIN_SLOTS for each in NGRAMS)
    words = min(words, MAX_SLOTS, room)
    return (words, min(characters, MAX_SLOTS)) if min(characters, MAX_SLOTS) <= room - words else (words,)


def fill_slots(column: Column, cells: pl.Series, slots: np.ndarray) -> None:
    """Write each cell's terms. Of too many, those with the lowest numbers are kept, which is a fair sample."""
    if column.kind == "sparse":
        _fill(slots, np.append(0, lengths(cells).cumsum(dtype=np.int64)), cells.explode().drop_nulls().to_numpy())
        return
    for start in range(0, len(cells), ROWS_AT_ONCE):
        texts = texts_of(cells.slice(start, ROWS_AT_ONCE)).to_list()
        blocks = np.split(slots[start : start + ROWS_AT_ONCE], np.cumsum(column.slots)[:-1], 1)
        for ngrams, block in zip(NGRAMS, blocks, strict=False):
            matrix = ngrams.matrix(texts)
            _fill(block, matrix.indptr, matrix.indices + 1)


def _fill(slots: np.ndarray, starts: np.ndarray, terms: np.ndarray) -> None:
    rows = np.repeat(np.arange(len(slots)), np.diff(starts))
    places = np.arange(len(terms)) - starts[rows]
    fits = places < slots.shape[1]
    slots[:] = 0
    slots[rows[fits], places[fits]] = terms[fits]


def packed_rows(matrix: Any) -> pl.Series:
    """Convert a SciPy matrix to a column that lists each row's entries, the largest first."""
    matrix = matrix.tocsr().astype(np.float64)
    matrix.sum_duplicates()
    values = np.nan_to_num(matrix.data).clip(-1e6, 1e6)
    order = np.lexsort([-np.abs(values), matrix.tocoo().row])
    entries = (matrix.indices + 1.5 + values / (1 + np.abs(values)) / 2)[order].tolist()
    return pl.Series([entries[start:end] for start, end in pairwise(matrix.indptr)], dtype=pl.List(pl.Float64))
