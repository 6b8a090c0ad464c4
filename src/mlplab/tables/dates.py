"""Dates as people write them, with or without a time of day, as days since 1970-01-01."""

import re

import polars as pl

from mlplab.errors import UserError
from mlplab.tables.cells import tidy, without_words

DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y")
MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y")
UNMISTAKABLE = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%Y-%m", "%Y%m%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%b %Y", "%B %Y"),
)
TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
FIELDS = {
    "%Y": r"[0-9]{4}",
    "%y": r"[0-9][0-9]",
    "%m": r"[0-9][0-9]?",
    "%d": r"[0-9][0-9]?",
    "%b": "[A-Za-z]{3}",
    "%B": "[A-Za-z]{4,9}",
}


def plain_days(text: pl.Series) -> pl.Series | None:
    """The quick way: None unless every filled cell is like 2024-01-31, or every one like 2024-01-31 12:00:00."""
    first = text.drop_nulls().first()
    if not (shape := re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(Z?))?", str(first))):
        return None
    pattern = f"%Y-%m-%d{shape[1]}%H:%M:%S{shape[2]}" if shape[1] else "%Y-%m-%d"
    days = to_days(text.str.to_datetime(pattern, strict=False, time_unit="ms"))
    return days if days.count() == text.count() and text.str.len_bytes().min() == len(shape[0]) else None


def date_text(cells: pl.Series) -> pl.Series:
    text = without_words(tidy(cells).str.normalize("NFKC")).str.replace(r"([0-9])T([0-9])", "$1 $2")
    return text.str.replace(r"(:[0-9][0-9](?:\.[0-9]+)?) ?(?:Z|UTC)$", "$1").str.replace(r"(:\S+) ([-+][0-9])", "$1$2")


def possible_formats(chosen: str | None) -> tuple[str, ...]:
    """The formats that the user's setting leaves."""
    orders = {None: DAY_FIRST + MONTH_FIRST, "day-first": DAY_FIRST, "month-first": MONTH_FIRST}
    return UNMISTAKABLE + orders[chosen] if chosen in orders else (str(chosen), "%Y-%m-%d")


def readings(text: pl.Series, formats: tuple[str, ...]) -> dict[str, pl.Series]:
    """The days under each format that reads some of the cells; null for the cells that it does not read."""
    found = {}
    for pattern in formats:
        if pattern in UNMISTAKABLE + DAY_FIRST + MONTH_FIRST:
            shaped = text.str.contains(_shape(pattern)).fill_null(False)
            if shaped.any():
                found[pattern] = _parse(text.set(~shaped, None), pattern)
        else:
            found[pattern] = _parse(text, pattern)
    return {pattern: days for pattern, days in found.items() if days.count()}


def to_days(moments: pl.Series) -> pl.Series:
    """Of dates or times; one with a time zone counts in UTC."""
    return moments.dt.epoch("ms") / 86_400_000


def _shape(pattern: str) -> str:
    """The parser alone would take 1/2/11 for a date in the year 11."""
    if pattern == "%Y%m%d":
        return r"^[0-9]{8}$"
    return "^" + re.sub(r"%.|\.", lambda field: FIELDS.get(field[0], r"\."), pattern) + r"(?: [0-9][0-9]?:.*)?$"


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for time in TIMES if "%d" in pattern and not re.search("%[HIT]", pattern) else ("",):
        try:
            days = days.fill_null(to_days(text.str.to_datetime(pattern + time, strict=False, time_unit="ms")))
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{pattern} is not a usable date format. An example of one is %d/%m/%Y.") from error
        if days.count() == text.count():
            break
    return days
