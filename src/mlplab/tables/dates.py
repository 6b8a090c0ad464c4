"""Parsing of dates, with or without a time of day, to days since 1970-01-01."""

import re
from functools import cache

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables.cells import tidy, without_words
from mlplab.tables.options import SPREADSHEET

DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d-%m-%y")
MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y", "%m-%d-%y")
NEWER = (  # than format 1 of saved runs
    *("%Y%m", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M%S%#z"),
    *("%Y%m%dT%H%M", "%Y%m%d %H:%M", "%Y%m%d %H:%M:%S"),
    *("%b-%y", "%B-%y", "%b '%y", "%B-%Y", "%Y-%b", "%Y %b", "%YM%m", "%G-W%V", "%GW%V"),
    *("%YQ%q", "%Y-Q%q", "%Y Q%q", "Q%q %Y", "Q%q-%Y", "Q%q/%Y", "Q%q-%y", "Q%q %y"),
    *("%b%Y", "%b/%Y", "%m-%Y", "%Y%m%d%H", "%Y%m%d%H%M"),
)
UNAMBIGUOUS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y", "%Y-%m", "%Y%m%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%b %Y", "%B %Y"),
    *("%d %b %y", "%d%b%Y", "%B %d %Y", "%m/%Y", "%Y/%m", "%b-%Y", *NEWER),
)
KNOWN = UNAMBIGUOUS + DAY_FIRST + MONTH_FIRST
# 202407, 20240717 and 2024071710
COMPACT = r"^(?:19|20|99)[0-9]{2}(?:0[1-9]|1[0-2])(?:[0-3][0-9](?:T?[0-9]{6}|[0-2][0-9](?:[0-5][0-9])?)?)?(?:\.0)?$"
NO_DATE = r"^(?:0+|9{8})(?:\.0)?$"  # a blank among compact dates
ZONE_NAME = r"(:[0-9][0-9]\S*?)(?: ?\[.*\]| [A-Z]{1,3}[DEKS]T)$"  # CET or [Europe/Paris]
SERIAL_OF_1970, LAST_SERIAL = 25_569, 2_958_465
# Regex substitutions that normalise weekdays, ordinals, spacing and time zones to the formats above.
REWRITES = {
    r"^(?i:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?i:day)?,? ": "",
    r"\b([0-9][0-9]?)(?:st|nd|rd|th)\b": "$1",
    r"^([0-9]+\.) ([0-9]+\.) ": "$1$2",
    r"([0-9])(?:T|, )([0-9][0-9]?:)": "$1 $2",
    r"^([0-9]{6}|[0-9]{8})\.0$": "$1",
    r"^([0-9]{4}[- ]?)?q([1-4])": "${1}Q$2",
    r"^([1-4])Q([0-9]{2}|[0-9]{4})$": "Q$1 $2",
    ZONE_NAME: "$1",
    r"(:[0-9][0-9](?:\.[0-9]+)?) ?(?:Z|UTC|GMT)$": "$1",
    r"(:\S+) ([-+][0-9])": "$1$2",
}
TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
FIELDS = {
    "%Y": r"[0-9]{4}",
    "%G": r"[0-9]{4}",
    "%V": r"[0-9][0-9]",
    "%q": "[1-4]",
    "%y": r"[0-9][0-9]",
    "%m": r"[0-9][0-9]?",
    "%d": r"[0-9][0-9]?",
    "%b": "[A-Za-z]{3}",
    "%B": "[A-Za-z]{4,9}",
}


def plain_days(text: pl.Series) -> pl.Series | None:
    """Parse ISO dates (fast path). None unless all cells are like 2024-01-31, or all like 2024-01-31 12:00:00."""
    first = text.drop_nulls().first()
    if not (shape := re.fullmatch(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(Z?))?", str(first))):
        return None
    pattern = f"%Y-%m-%d{shape[1]}%H:%M:%S{shape[2]}" if shape[1] else "%Y-%m-%d"
    days = to_days(text.str.to_datetime(pattern, strict=False, time_unit="ms"))
    return days if days.count() == text.count() and text.str.len_bytes().min() == len(shape[0]) else None


def date_text(cells: pl.Series) -> pl.Series:
    text = without_words(tidy(cells).str.normalize("NFKC"))
    for pattern, replacement in REWRITES.items():
        text = text.str.replace(pattern, replacement)
    return text.set(text.str.contains(NO_DATE).fill_null(False), None)


def has_newer_form(cells: pl.Series) -> bool:
    top = tidy(cells.drop_nulls().head(200))
    return top.str.contains(ZONE_NAME).any() or bool(parse_candidates(date_text(top), NEWER))


def possible_formats(chosen: str | None) -> tuple[str, ...]:
    orders = {None: DAY_FIRST + MONTH_FIRST, "day-first": DAY_FIRST, "month-first": MONTH_FIRST}
    return UNAMBIGUOUS + orders[chosen] if chosen in orders else (str(chosen), "%Y-%m-%d")


def parse_candidates(text: pl.Series, formats: tuple[str, ...]) -> dict[str, pl.Series]:
    """Parse with each format and keep those that match any cell. Cells that a format does not match are null."""
    found = {}
    if not text.str.contains("|".join(map(_shape, NEWER))).any():  # one search in place of one for each
        formats = tuple(pattern for pattern in formats if pattern not in NEWER)
    for pattern in formats:
        if pattern == SPREADSHEET:
            serials = text.str.replace(",", ".").cast(pl.Float64, strict=False)
            days = ((serials - SERIAL_OF_1970) * 86_400).round() / 86_400
            found[pattern] = days.set(~serials.is_between(1, LAST_SERIAL).fill_null(False), None)
        elif pattern in KNOWN:
            shaped = text.str.contains(_shape(pattern)).fill_null(False)
            if shaped.any():
                found[pattern] = _parse(text.set(~shaped, None), pattern)
        else:
            found[pattern] = _parse(text, pattern)
    return {pattern: days for pattern, days in found.items() if days.count()}


def to_days(moments: pl.Series) -> pl.Series:
    """Convert dates or datetimes to days since 1970-01-01, in UTC if they have a time zone."""
    return moments.dt.epoch("ms") / 86_400_000


def in_century(days: pl.Series, first_year: int) -> pl.Series:
    """Move dates with two-digit years into the hundred years that start at `first_year`."""
    moments = from_days(days)
    centuries = (first_year + 99 - moments.dt.year()) // 100
    return to_days(moments.dt.offset_by((100 * centuries).cast(pl.String) + "y"))


def likely_first_year(days: pl.Series) -> int:
    """Choose the pivot for two-digit years that keeps them closest together; on a tie, the nearest to 1950."""
    years = from_days(days).dt.year().drop_nulls().unique().to_numpy()
    return min(range(1900, 2000), key=lambda first: (np.ptp((years - first) % 100), abs(first - 1950)))


def first_year_around(days: np.ndarray) -> int | None:
    """Return the first of the hundred years centred on these dates."""
    years = from_days(pl.Series(days, nan_to_null=True)).dt.year().drop_nulls().to_numpy()
    years = years[(years > 1900) & (years < 2200)]  # 1900-01-01 and 9999-12-31 are placeholders for unknown dates
    if not len(years):
        return None
    middle = (years.min() + years.max()) / 2 if np.ptp(years) < 100 else np.median(years)
    return int(middle - 49)


def day_of_month(days: pl.Series) -> pl.Series:
    return from_days(days).dt.day()


def from_days(days: pl.Series) -> pl.Series:
    return (days * 86_400_000).round().cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))


@cache
def _shape(pattern: str) -> str:
    """Build a strict regex for the format. The parser alone would take 1/2/11 for a date in the year 11."""
    if pattern.startswith("%Y%m"):  # without separators, each field has its full width
        return "^" + re.sub("%[mdHMS]", "[0-9]{2}", pattern).replace("%Y", "[0-9]{4}").replace("%#z", "[-+].+") + "$"
    return "^" + re.sub(r"%.|\.", lambda field: FIELDS.get(field[0], r"\."), pattern) + r"(?: [0-9][0-9]?:.*)?$"


def _parse(text: pl.Series, pattern: str) -> pl.Series:
    if "Q%q" in pattern:  # a quarter or a week stands for its first day
        text = text.str.replace_many(["Q1", "Q2", "Q3", "Q4"], ["Q01", "Q04", "Q07", "Q10"])
        pattern = pattern.replace("%q", "%m")
    elif pattern.endswith("W%V"):
        text, pattern = text + "-1", pattern + "-%u"
    elif pattern == "%Y%m%d%H":
        text, pattern = text + "00", pattern + "%M"
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for time in TIMES if "%d" in pattern and not re.search("%[HIT]", pattern) else ("",):
        try:
            days = days.fill_null(to_days(text.str.to_datetime(pattern + time, strict=False, time_unit="ms")))
        except pl.exceptions.PolarsError as error:
            raise UserError(f"{pattern} is not a usable date format. An example of one is %d/%m/%Y.") from error
        if days.count() == text.count():
            break
    return days
