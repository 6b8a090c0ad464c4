"""How one file writes its numbers and dates. A cell with two readings is settled by the file, or refused."""

from dataclasses import dataclass, field

import polars as pl

from mlplab.tables import dates, numbers
from mlplab.tables.cells import bad_cell
from mlplab.tables.options import ReadOptions, setting
from mlplab.tables.schema import Column


@dataclass
class Notation:
    """Use one for all the chunks of a file: it keeps what earlier rows showed, and counts them for messages."""

    options: ReadOptions = field(default_factory=ReadOptions)
    rows_before: int = 0
    marks: dict[str, set[str]] = field(default_factory=dict)  # by column, the decimal marks that its cells proved
    formats: dict[str, str] = field(default_factory=dict)  # by column, the date format that its cells proved

    def observe(self, name: str, text: pl.Series) -> None:
        self.marks.setdefault(name, set()).update(numbers.proven_marks(text))

    @property
    def file_marks(self) -> set[str]:
        return set().union(*self.marks.values())

    def decimal(self, column: Column, text: pl.Series) -> str:
        """The column's own cells decide, then the file's other columns, then the training file."""
        if self.options.decimal:
            return self.options.decimal
        own = self.marks.get(column.name, set())
        if len(own) == 2:
            problem = "has a decimal comma, but other cells of the column have a decimal point. Write them alike."
            raise bad_cell(text, numbers.fits(text, ",") & ~numbers.fits(text, "."), self.rows_before, problem)
        if len(proven := own or self.file_marks) == 1:
            return next(iter(proven))
        unclear = numbers.two_readings(text)
        has_comma = unclear & text.str.contains(",", literal=True)
        if has_comma.any() and column.decimal:
            return column.decimal
        if has_comma.any() or (unclear.any() and column.decimal == ","):
            problem = f"has two readings. Name the decimal mark: {setting('decimal', 'comma')}, or point."
            raise bad_cell(text, unclear, self.rows_before, problem)
        return "."

    def days(self, column: Column, text: pl.Series) -> tuple[pl.Series, str | None]:
        """The days, null where a cell is no date, and the format that most cells have."""
        found = dates.readings(text, dates.possible_formats(self.options.date_format))
        if not found and column.date_format and not self.options.date_format:
            found = dates.readings(text, (column.date_format,))
        by_day, by_month = (_merged(text, found, order) for order in (dates.DAY_FIRST, dates.MONTH_FIRST))
        known = self.formats.get(column.name)
        if known is None and by_day.count() == by_month.count() and (differ := by_day != by_month).any():
            known = column.date_format
            if known not in dates.DAY_FIRST + dates.MONTH_FIRST:
                problem = f"has two readings. Name the order: {setting('date_format', 'day-first')}, or month-first."
                raise bad_cell(text, differ, self.rows_before, problem)
        day_first = known in dates.DAY_FIRST if known else by_day.count() >= by_month.count()
        other = dates.MONTH_FIRST if day_first else dates.DAY_FIRST
        if by_day.count() != by_month.count():
            self.formats.setdefault(column.name, (dates.DAY_FIRST if day_first else dates.MONTH_FIRST)[0])
        found = {pattern: days for pattern, days in found.items() if pattern not in other}
        return _merged(text, found, tuple(found)), max(found, key=lambda pattern: found[pattern].count(), default=None)


def _merged(text: pl.Series, found: dict[str, pl.Series], patterns: tuple[str, ...]) -> pl.Series:
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for pattern in patterns:
        if pattern in found:
            days = days.fill_null(found[pattern])
    return days
