"""The step of a series' times: finding it, counting in it, and naming it. Dates are days since 1970."""

import numpy as np
import polars as pl

from mlplab.plurals import counted
from mlplab.tables import dates
from mlplab.tables.schema import Step

SECONDS = 86_400
JITTER = 0.02  # of a step
LATE_DAY = 25
MIN_WEEKS = 3  # before a day of the week that never occurs is taken to be closed
UNITS = (("week", 7 * SECONDS), ("day", SECONDS), ("hour", 3600), ("minute", 60), ("second", 1))


def infer_step(times: np.ndarray, gaps: np.ndarray, are_dates: bool) -> Step:
    """Find the step from some times, and the positive gaps between neighbours in a series."""
    if not len(gaps):
        return Step("days" if are_dates else "numbers")
    if not are_dates:
        return Step("numbers", float(f"{_usual(gaps):.9g}"))
    days = _fixed_seconds(gaps) / SECONDS
    if (
        gaps.min() + 0.1 >= 28
        and (np.abs(gaps / 30.44 - (gaps / 30.44).round()) < 0.15).all()
        and not _are_equal(gaps, times)
    ):
        return Step("months", _usual((gaps / 30.44).round()))
    is_open = np.bincount(_weekday(times), minlength=7) > 0
    if days == 1 and not is_open.all() and np.ptp(times) >= 7 * MIN_WEEKS:
        return Step("weekdays", 1, "".join(map(str, is_open.astype(int))))
    return Step("days", days)


def _usual(gaps: np.ndarray) -> float:
    """Return the smallest gap that is common. In a sparse series, many are multiples of the step."""
    sizes = (np.log(gaps) / JITTER).round()
    values, counts = np.unique(sizes, return_counts=True)
    return float(np.median(gaps[np.abs(sizes - values[counts >= counts.max() / 4][0]) <= 1]))


def _fixed_seconds(gaps: np.ndarray) -> float:
    """Return the usual gap. One that jitters around a whole number of some unit is taken to be that."""
    seconds = _usual(gaps) * SECONDS
    if (np.abs(gaps * SECONDS - seconds) < 1e-3).mean() > 0.5:
        return round(seconds, 3)
    whole = (
        size * round(seconds / size) for _, size in UNITS[1:] if abs(seconds / size - round(seconds / size)) < JITTER
    )
    return next(filter(None, whole), round(seconds, 3))


def _are_equal(gaps: np.ndarray, times: np.ndarray) -> bool:
    """Months and years vary in length, and 4 weeks or 30 days do not."""
    may_be_calendar = len(gaps) <= 5 or np.median(gaps) >= 365 or not np.ptp(day_of_month(times))
    return not may_be_calendar and bool((gaps == np.median(gaps)).mean() > 0.9)


def day_of_month(days: np.ndarray) -> np.ndarray:
    """Count from 0."""
    return (_as_days(days) - _as_days(days).astype("datetime64[M]")).view(np.int64)


def usual_days(times: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """Find each monthly series' day of the month. That of its latest time, unless a short month has cut that."""
    own, latest = day_of_month(times), np.full(count, -np.inf)
    np.maximum.at(latest, owners, times)
    days, highest, ends = np.zeros((3, count), dtype=np.int64)
    days[owners[times == latest[owners]]] = own[times == latest[owners]]
    np.maximum.at(highest, owners, own)
    np.add.at(ends, owners, day_of_month(times + 1) == 0)
    return np.where(ends == np.bincount(owners, minlength=count), 30, np.where(days >= LATE_DAY, highest, days))


def _weekday(days: np.ndarray) -> np.ndarray:
    return (np.floor(days).astype(np.int64) + 3) % 7


def _as_days(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype(np.int64).view("datetime64[D]")


def steps_between(step: Step, first: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Count the steps from `first` to each time. A time that lies between two steps gives a fraction."""
    if step.unit == "months":
        start, end = (_as_days(own).astype("datetime64[M]").view(np.int64) for own in (first, times))
        return (end - start) / step.size
    if step.unit == "weekdays":
        start, end = _as_days(first), _as_days(times)
        return np.busday_count(start, end, step.weekdays) - 0.5 * ~np.is_busday(end, step.weekdays)
    return (times - first) / step.size


def later(step: Step, times: np.ndarray, steps: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Move each time on by so many steps. Months lead to these `days` of theirs, or to the last if they are short."""
    if step.unit == "months":
        month = _as_days(times).astype("datetime64[M]") + (steps * round(step.size)).astype("timedelta64[M]")
        first, after = (own.astype("datetime64[D]").view(np.int64) for own in (month, month + 1))
        return np.minimum(first + days, after - 1) + times % 1
    if step.unit == "weekdays":
        return np.busday_offset(_as_days(times), steps, "forward", step.weekdays).view(np.int64) + times % 1
    return times + steps * step.size


def calendar_season(step: Step) -> int | None:
    """Return the steps in a year, a week or a day: the first of those that holds a few. None without a calendar."""
    if step.unit in ("rows", "numbers"):
        return None
    if step.unit == "weekdays":
        return step.weekdays.count("1")
    periods = (12,) if step.unit == "months" else (1 / 1440, 1 / 24, 1, 7, 364)
    counts = [period / step.size for period in periods if period > 1 / 24 or step.size < 1 / 288]
    return next((round(count) for count in counts if count > 1.5 and abs(count - round(count)) < 0.01), 1)


def describe_step(step: Step) -> str:
    if step.unit == "rows":
        return "one row"
    if step.unit == "numbers":
        return f"{step.size:g}"
    if step.unit == "weekdays":
        return f"1 day, on {step.weekdays.count('1')} days of the week"
    if step.unit == "months":
        return counted(round(step.size) // 12, "year") if step.size % 12 == 0 else counted(round(step.size), "month")
    seconds = round(step.size * SECONDS, 3)
    return next((counted(int(seconds // size), name) for name, size in UNITS if seconds % size == 0), f"{seconds} s")


def as_cells(name: str, times: np.ndarray, step: Step, are_dates: bool, zone: str | None = None) -> pl.Series:
    """Give times the type that a user's column would have."""
    cells = pl.Series(name, times, dtype=pl.Float64)
    if not are_dates:
        return cells.round(9).cast(pl.Float64 if (times % 1).any() or step.size % 1 else pl.Int64)
    moments = dates.from_days(cells)
    if not (times % 1).any() and not (step.unit == "days" and step.size % 1):
        return moments.dt.date()
    return moments.dt.replace_time_zone(zone) if zone == "UTC" else moments
