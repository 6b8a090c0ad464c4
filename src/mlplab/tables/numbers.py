"""Parsing of formatted numbers: 1,5 and 1 234.50, (12), $5 and 3 kg."""

import polars as pl

from mlplab.tables.cells import tidy, without_words

_WHOLE = "(?:[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|[0-9]+)"  # grouped in threes or the Indian way
_SHAPE = "^[-+]?(?:" + _WHOLE + "(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?$"
SHAPES = {".": _SHAPE.format(mark=r"\.", group="[, ']"), ",": _SHAPE.format(mark=",", group="[. ']")}
INFINITY = r"(?i)^[-+]?inf(inity)?$"
CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR"
UNIT = rf"^[-+]?({CURRENCY}) ?[-+]?[0-9.,]|" r"[0-9.,] ?([\p{Sc}%°]\p{L}?|\p{L}[\p{L}/]*[23]?)$"


def plain_numbers(cells: pl.Series) -> pl.Series | None:
    """Parse unformatted numbers (fast path). None unless every non-blank cell is one."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64) if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null) else None
    if len(cells) > 1000 and plain_numbers(cells.head(100)) is None:
        return None
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() > cells.null_count():
        plain = cells.str.strip_chars().cast(pl.Float64, strict=False)
        unread = cells.filter(plain.is_null() & cells.is_not_null()).unique()
        if len(unread) > 100 or number_text(unread).count():
            return None
    return plain


def comma_numbers(cells: pl.Series) -> pl.Series | None:
    """Parse like `plain_numbers`, for a column whose commas can only be decimal marks."""
    if cells.dtype != pl.String or not cells.head(1000).str.contains(r",(?:[0-9][0-9]?|[0-9]{4,})\s*$").any():
        return None
    if cells.str.contains(".", literal=True).any():
        return None
    return plain_numbers(cells.str.replace_all(",", ".", literal=True))


def number_text(cells: pl.Series) -> pl.Series:
    """Normalise to tidy text with ASCII digits and a leading minus for negatives; null where blank."""
    text = without_words(tidy(cells).str.normalize("NFKC")).str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    text = text.str.replace(r"^'([-+]?[0-9])", "$1")  # a spreadsheet's mark for a number kept as text
    return text.str.replace(r"^\((.*[0-9].*)\)$", "-$1").str.replace(r"^([0-9.,]+)-$", "-$1")


def common_unit(text: pl.Series) -> str:
    """Return the currency sign or unit, if there is only one and most cells have it."""
    text = text.drop_nulls()
    units = text.str.extract(UNIT, 1).fill_null(text.str.extract(UNIT, 2)).drop_nulls()
    return units[0] if 2 * len(units) > len(text) and units.n_unique() == 1 else ""


def common_currency(text: pl.Series) -> str:
    unit = common_unit(text)
    return unit if pl.Series([unit]).str.contains(f"^(?:{CURRENCY})$").item() else ""


def without_unit(text: pl.Series, unit: str) -> pl.Series:
    return text.str.replace(unit, "", literal=True).str.strip_chars() if unit else text


def fits(text: pl.Series, decimal: str) -> pl.Series:
    return text.str.contains(SHAPES[decimal]).fill_null(False)


def is_number(text: pl.Series) -> pl.Series:
    return fits(text, ".") | fits(text, ",") | text.str.contains(INFINITY)


def required_marks(text: pl.Series) -> set[str]:
    """Return the decimal marks that some cell requires: 1,5 requires the comma, while 1,500 allows either."""
    point, comma = fits(text, "."), fits(text, ",")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def is_ambiguous(text: pl.Series) -> pl.Series:
    return text.str.contains(r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$").fill_null(False)


def may_be_thousands(cells: pl.Series) -> bool:
    """Check for plain numbers like 950, 1.200, 13.450, where a program would have written 950.000 or 1.2."""
    if cells.dtype != pl.String or len(cells) < 10:
        return False
    top = cells.head(1000)
    points = top.str.contains(".", literal=True)
    if points.sum() < 5 or not is_ambiguous(top.filter(points)).all():
        return False
    return bool(top.str.contains(r"^ *-?[1-9][0-9]{1,2} *$").any())


def to_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Parse with this decimal mark; null where a cell is no number."""
    plain = text.str.replace_all("[, ']" if decimal == "." else "[. ']", "").str.replace(",", ".", literal=True)
    readable = fits(text, decimal) | text.str.contains(INFINITY)
    return plain.cast(pl.Float64, strict=False).set(~readable.fill_null(False), None)
