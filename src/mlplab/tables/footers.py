"""Detection of totals and notes below a table."""

import logging
import math
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import polars as pl

from mlplab.tables.layout import is_word, numeric_positions
from mlplab.tables.numbers import comma_numbers, plain_numbers

log = logging.getLogger(__name__)

TOTAL = re.compile(
    r"(?i)((grand |sub)?totals?|totaal|totale|sum|summe|gesamt|suma|итого|всего|合计|总计|合計|average|mean):?"
)
NOTE = re.compile(r"(?is)((sources?|notes?|quelle|fuente) ?:|[*©]+ ?\w).*")
MAX_ROWS = 50
MIN_TERMS = 5  # fewer numbers could add up to the next one by chance


def without_footer(path: Path, chunk: pl.DataFrame, categories: Collection[str], for_training: bool) -> pl.DataFrame:
    """Drop trailing totals and notes, but no row whose word is one of a trained model's `categories`.

    In training any remark is a note, since nothing can be learnt from it. In prediction it may be a row of blanks.
    """
    known, fewest = set(map(str.casefold, categories)), max(chunk.height - MAX_ROWS, 2)
    while chunk.height > fewest and (_ends_in_footer(chunk, known) or (for_training and _ends_in_remark(chunk))):
        warn_left_out(path, chunk.row(-1))
        chunk = chunk[:-1]
    return chunk


def warn_left_out(path: Path, row: Iterable[str | None]) -> None:
    shown = " ".join(filter(None, row)).strip()[:40]
    log.warning(f"The row {shown!r} in {path.name} is a total or a note, and is left out.")


def _ends_in_footer(chunk: pl.DataFrame, known: set[str]) -> bool:
    """Check for a last row of numbers and at most one word, which is no category and is unique in its column."""
    filled = {at: cell.strip() for at, cell in enumerate(chunk.row(-1)) if cell and cell.strip()}
    words = {at: cell for at, cell in filled.items() if is_word(cell)}
    if len(words) > 1 or any((chunk.to_series(at).str.strip_chars() == word).sum() > 1 for at, word in words.items()):
        return False
    if (word := "".join(words.values())).casefold() in known:
        return False
    if TOTAL.fullmatch(word) or (NOTE.fullmatch(word) and len(filled) == 1 < chunk.width):
        return True
    amounts = filled.keys() - words.keys()
    return bool(amounts) and len(amounts) < chunk.width and all(_ends_in_sum(chunk.to_series(at)) for at in amounts)


def _ends_in_remark(chunk: pl.DataFrame) -> bool:
    """Check for a last row of text that its columns hold nowhere else: one cell, or several where numbers belong."""
    filled = {at: cell.strip() for at, cell in enumerate(chunk.row(-1)) if cell and cell.strip()}
    if not any(map(is_word, filled.values())):  # such as a date under a signature, below rows that are all fuller
        above = chunk.head(max(chunk.height - MAX_ROWS, chunk.height // 2))
        fills = above.select(pl.sum_horizontal(pl.all().str.strip_chars() != "")).to_series()
        return len(filled) == 1 and (fills > 2).all()
    if chunk.width == 1:
        return False
    if len(filled) > 1:
        numeric = numeric_positions([[(cell or "").strip() for cell in row] for row in chunk.head(5).rows()])
        misplaced = sum(is_word(filled[at]) for at in numeric if at in filled)
        amounts = sum(not is_word(cell) for cell in filled.values())
        if not misplaced or (amounts and 2 * len(filled) > chunk.width + 1):
            return False
    words = {at: cell for at, cell in filled.items() if is_word(cell)}
    return all((chunk.to_series(at).str.strip_chars() == word).sum() == 1 for at, word in words.items())


def _ends_in_sum(cells: pl.Series) -> bool:
    values = plain_numbers(cells)
    if values is None and (values := comma_numbers(cells)) is None:
        return False
    terms, last = values[:-1], values[-1]
    is_plausible = last is not None and (terms != 0).sum() >= MIN_TERMS and (terms.abs() < abs(last)).all()
    return bool(is_plausible) and math.isclose(terms.sum(), last, rel_tol=1e-6)
