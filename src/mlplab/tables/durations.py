"""Parsing of durations and clock times to seconds: 18:40, 6:40 PM, 2 days 03:04:05, 1h 30min and PT90M."""

from typing import cast

import polars as pl

from mlplab.tables.cells import tidy, without_words

TYPES = (pl.Duration, pl.Time)
HOURS, MINUTES = "h:mm", "m:ss"  # the two readings of 12:30
_AMOUNT = r"[0-9]+(?:\.[0-9]+)?"
_UNITS = {"d": "d|days?", "h": "h|hrs?|hours?", "m": "m|mins?|minutes?", "s": "s|secs?|seconds?", "ms": "ms"}
_WORDS = "".join(f"(?:(?P<{unit}>{_AMOUNT}) ?(?:{words}),? ?)?" for unit, words in _UNITS.items())
_SIXTY = r"[0-5][0-9](?:\.[0-9]+)?"
_CLOCK = rf"(?:\+?(?P<first>[0-9]+):(?P<second>{_SIXTY})(?::(?P<third>{_SIXTY}))? ?(?:(?P<half>[ap])\.?m\.?)?)?"
SHAPE = f"(?i)^(?P<minus>-)?(?:0|{_WORDS}{_CLOCK})$"
REWRITES = {
    r"^(-?)P([0-9]+D)?(?:T([0-9].*))?$": "$1$2$3",  # ISO 8601
    r"^([0-2]?[0-9])h([0-5][0-9])$": "$1:$2:00",
    r"^1899-12-3[01] ": "",  # a workbook's times of day lie on its day 0
    r"^1899-12-3[01]$": "0:00",
}


def duration_text(cells: pl.Series) -> pl.Series:
    text = without_words(tidy(cells))
    for pattern, replacement in REWRITES.items():
        text = text.str.replace(pattern, replacement)
    return text


def is_duration(text: pl.Series) -> pl.Series:
    return text.str.contains(SHAPE) & text.str.contains("[0-9]")


def may_be_codes(text: pl.Series) -> bool:
    """Check for cells such as 3M and 2H, or 10d beside 3m, whose letters need not be minutes and hours."""
    if not text.str.contains("^[0-9]+ ?[A-Za-z]$").all():
        return False
    return text.str.contains("[A-Z]").any() or not text.str.contains("[hs]").any()


def likely_clock(text: pl.Series) -> str:
    """Read 12:30 as minutes and seconds beside 12:30.5 or 1:02:10, or where the first field passes 24 but not 59."""
    first = text.str.extract(r"^([0-9]+):[0-9.]+$").cast(pl.Float64)
    hours = text.str.extract(r"^([0-9]+):[0-9]+:[0-9.]+$").cast(pl.Float64).drop_nulls()
    run_on = (hours > 0).all() and (hours < 10).all() and len(hours) and (first > cast(float, hours.max())).any()
    are_minutes = text.str.contains(r"^[0-9]+:[0-9]+\.").any() or (
        ((first > 24).any() or run_on) and (first < 60).all()
    )
    return MINUTES if are_minutes else HOURS


def has_two_readings(cells: pl.Series) -> bool:
    """Check for a column like 5:30, of which no cell shows whether it holds hours or minutes."""
    text = duration_text(cells.drop_nulls().head(2000)).drop_nulls() if cells.dtype == pl.String else pl.Series([""])
    return text.str.contains("^[0-9]+:[0-9][0-9]$").all() and not text.str.contains("^0[0-9]").any()


def typed_seconds(cells: pl.Series) -> pl.Series:
    micros = cells.cast(pl.Int64) // 1000 if cells.dtype == pl.Time else cells.dt.total_microseconds()
    return (micros / 1e6).round(6)


def to_seconds(text: pl.Series, clock: str) -> pl.Series:
    """Parse the text of `duration_text`; null where a cell is no duration."""
    d, h, m, s, ms, first, second, third = (
        pl.col(name).cast(pl.Float64).fill_null(0) for name in (*_UNITS, "first", "second", "third")
    )
    half = pl.col("half").str.to_lowercase()
    first = pl.when(half.is_null()).then(first).otherwise(first % 12 + 12 * (half == "p"))
    in_minutes = pl.col("third").is_null() & half.is_null() & (clock == MINUTES)
    on_clock = pl.when(in_minutes).then(60 * first + second).otherwise(3600 * first + 60 * second + third)
    rest = 3600 * h + 60 * m + s + ms / 1000 + on_clock
    # Python and pandas write minus an hour as -1 day, 23:00:00.
    negative = pl.when((d > 0) & pl.col("first").is_not_null()).then(rest).otherwise(-rest) - 86_400 * d
    seconds = pl.when(pl.col("minus").is_null()).then(86_400 * d + rest).otherwise(negative)
    fields = text.str.extract_groups(SHAPE).struct.unnest()
    return fields.select(pl.when(is_duration(text)).then(seconds)).to_series()
