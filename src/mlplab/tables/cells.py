"""Cells as text: tidying them, and the words for missing, true and false."""

import polars as pl

from mlplab.errors import UserError

# Missing in any column. NA and None are not among these, because they are real categories.
BLANK = ("", "?")
# Missing where a number, a date or a boolean belongs; in lower case.
NO_NUMBER = frozenset(BLANK) | {
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "\\n", "-", "--", "\u2013", "\u2014", ".", ".."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}
QUOTED = r"""^'(.*)'$|^="(.*)"$"""  # the second is how exports keep a spreadsheet from changing a cell
BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
TRUTH = {word: value for pair in (*BOOLEAN_PAIRS, ("0", "1")) for value, word in enumerate(pair)}


def as_text(cells: pl.Series) -> pl.Series:
    """Convert typed cells to text as a file would have it: 1.0 as 1, and NaN as null."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)


def tidy(cells: pl.Series) -> pl.Series:
    """Strip padding and enclosing quotes, normalise whitespace and Unicode (NFC), and make blanks null."""
    text = pl.first().str.replace_all(r"[\s\x00]+", " ").str.strip_chars().str.replace(QUOTED, "$1$2")
    frame = as_text(cells).to_frame().select(text.str.normalize("NFC"))
    return frame.select(pl.when(~pl.first().is_in(BLANK)).then(pl.first())).to_series()


def without_words(text: pl.Series, words: frozenset[str] = NO_NUMBER) -> pl.Series:
    """Replace the lower-case `words` with null, whatever their case in `text`."""
    return text.to_frame().select(pl.when(~pl.first().str.to_lowercase().is_in(words)).then(pl.first())).to_series()


class BadCell(UserError):
    column: str
    row: int  # from 0


def bad_cell(cells: pl.Series, bad: pl.Series, rows_before: int, problem: str) -> BadCell:
    at = bad.arg_true()[0]
    error = BadCell(f"Column {cells.name!r}, data row {rows_before + at + 1:,}: {str(cells[at])[:60]!r} {problem}")
    error.column, error.row = cells.name, rows_before + at
    return error
