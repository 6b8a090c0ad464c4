"""Numbers as people write them: 1,5 and 1 234.50, (12), $5 and 3 kg."""

import polars as pl

from mlplab.tables.cells import tidy, without_words

# Digits are grouped in threes, or the Indian way.
_SHAPE = (
    r"^[-+]?(?:(?:[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}|\d+)(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?$"
)
SHAPES = {".": _SHAPE.format(mark=r"\.", group="[, ']"), ",": _SHAPE.format(mark=",", group="[. ']")}
UNIT = r"^[-+]?(\p{Sc}) ?[-+]?[\d.,]|[\d.,] ?([\p{Sc}%°]\p{L}?|\p{L}[\p{L}/]{0,11}[23]?)$"


def number_text(cells: pl.Series) -> pl.Series:
    """Tidy text with ASCII digits and a leading minus for negatives; null where blank."""
    text = without_words(tidy(cells).str.normalize("NFKC")).str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    return text.str.replace(r"^\((.*\d.*)\)$", "-$1").str.replace(r"^([\d.,]+)-$", "-$1")


def common_unit(text: pl.Series) -> str:
    """The currency sign or unit that the cells carry, if they carry just one and most of them do."""
    text = text.drop_nulls()
    units = text.str.extract(UNIT, 1).fill_null(text.str.extract(UNIT, 2)).drop_nulls()
    return units[0] if 2 * len(units) > len(text) and units.n_unique() == 1 else ""


def without_unit(text: pl.Series, unit: str) -> pl.Series:
    return text.str.replace(unit, "", literal=True).str.strip_chars() if unit else text


def fits(text: pl.Series, decimal: str) -> pl.Series:
    return text.str.contains(SHAPES[decimal]).fill_null(False)


def proven_marks(text: pl.Series) -> set[str]:
    """The decimal marks that some cell needs: 1,5 needs the comma, while 1,500 could have either."""
    point, comma = fits(text, "."), fits(text, ",")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def two_readings(text: pl.Series) -> pl.Series:
    return text.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$").fill_null(False)


def to_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell is no number with this decimal mark."""
    plain = text.str.replace_all("[, ']" if decimal == "." else "[. ']", "").str.replace(",", ".", literal=True)
    readable = fits(text, decimal) | text.str.contains(r"(?i)^[-+]?inf(inity)?$")
    return plain.cast(pl.Float64, strict=False).set(~readable.fill_null(False), None)
