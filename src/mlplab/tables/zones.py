"""Time zones. A moment is encoded as the local clock shows it, since the hour of the day is what a model learns."""

import datetime as dt
import zoneinfo

import polars as pl

from mlplab.tables import dates
from mlplab.tables.cells import as_text, bad_cell
from mlplab.tables.options import ReadOptions

AS_WRITTEN = "local"  # the zone of a column that names none, or several: each cell keeps its own clock
OFFSET = r"(?::[0-9][0-9]|T[0-9]{6})(?:\.[0-9]+)? ?(Z|UTC|GMT|[-+][0-9][0-9](?::?[0-9][0-9])?)\s*(?:\[.*\])?$"
# Tried first, because many zones share their offsets for a few years.
USUAL = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Australia/Sydney"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)


def offsets(cells: pl.Series) -> pl.Series | None:
    """Return each cell's minutes ahead of UTC, null for a bare time. None if no cell has an offset."""
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_minutes()
    if cells.dtype.is_temporal() or not (text := as_text(cells)).str.contains(OFFSET).any():
        return None
    written = text.str.extract(OFFSET)
    found = written.drop_nulls().unique().to_list()
    return written.replace_strict(found, list(map(_minutes, found)), default=None, return_dtype=pl.Int64)


def infer_zone(cells: pl.Series, options: ReadOptions) -> str:
    """Name the column's zone: that of its type, its one offset, or a zone whose daylight saving explains several."""
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return cells.dtype.time_zone
    if (minutes := offsets(cells)) is None:
        return AS_WRITTEN
    if len(different := minutes.drop_nulls().unique()) == 1:
        hours, rest = divmod(abs(different[0]), 60)
        return f"{'-' if different[0] < 0 else '+'}{hours:02}:{rest:02}" if different[0] else "UTC"
    rows = pl.concat([minutes.arg_unique(), pl.Series(range(0, len(cells), len(cells) // 500 + 1), dtype=pl.UInt32)])
    text = dates.date_text(cells.gather(rows))
    found = dates.parse_candidates(text, dates.possible_formats(options.date_format))
    days = max(found.values(), key=pl.Series.count, default=text.clear(len(text)))
    seen = pl.DataFrame({"days": days, "minutes": minutes.gather(rows)}).drop_nulls()
    seen = seen.filter(pl.col("days").cast(pl.Float64).abs() < 100_000)  # not 9999-12-31, a placeholder
    moments = [(dt.datetime(1970, 1, 1, tzinfo=dt.UTC) + dt.timedelta(day), ahead) for day, ahead in seen.rows()]
    known = zoneinfo.available_timezones()
    for name in (name for name in (*USUAL, *sorted(known)) if name in known and "/" in name):
        zone = zoneinfo.ZoneInfo(name)
        if moments and all(
            moment.astimezone(zone).utcoffset() == dt.timedelta(minutes=ahead) for moment, ahead in moments
        ):
            return name
    return AS_WRITTEN


def local_days(cells: pl.Series, utc_days: pl.Series, zone: str | None) -> pl.Series:
    """Move the cells that have an offset to the clock of `zone`. A bare time is on that clock already."""
    if zone not in (None, AS_WRITTEN) and cells.dtype == pl.String:
        _refuse_other_zones(cells, str(zone))
    if zone is None or (own := offsets(cells)) is None:
        return utc_days
    moments = dates.from_days(utc_days)
    if zone == AS_WRITTEN:
        ahead = own
    elif zone[0] in "+-":  # an offset an hour from the training file's is the same place in another season
        usual = _minutes(zone)
        ahead = own.set(((own - usual).abs() != 60) | (own == 0), usual)
    else:
        there = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
        ahead = (there.dt.base_utc_offset() + there.dt.dst_offset()).dt.total_minutes()
    shift = ahead.set(own.is_null(), 0) * 60_000
    return dates.to_days(moments + shift.cast(pl.Duration("ms")))


def _refuse_other_zones(cells: pl.Series, zone: str) -> None:
    """Refuse 07:00 PST for a column in New York. An abbreviation has no one offset: CST is in America and China."""
    written = cells.str.extract(r":[0-9.]+(?: ?[AP]M)? ([A-Z]{1,3}[DEKS]T)\s*$")
    here = dt.UTC if zone[0] in "+-" else zoneinfo.ZoneInfo(zone)
    own = [str(dt.datetime(2024, month, 1, tzinfo=here).tzname()) for month in (1, 7)]
    if (foreign := written.is_not_null() & ~written.is_in(own)).any():
        problem = f"names another zone than the column's, {zone}. Write its offset, as in 07:00-08:00."
        raise bad_cell(cells, foreign, 0, problem)


def _minutes(offset: str) -> int:
    if offset[0] not in "+-":
        return 0
    digits = offset[1:].replace(":", "")
    return (60 * int(digits[:2]) + int(digits[2:] or 0)) * (-1 if offset[0] == "-" else 1)
