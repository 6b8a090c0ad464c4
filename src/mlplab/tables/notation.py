"""How one file writes its numbers and dates. A cell with two readings is settled by the file, or refused."""

from dataclasses import dataclass, field, replace

import numpy as np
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
    day_first: dict[str, bool] = field(default_factory=dict)  # by column, where its cells proved the order
    decimals: dict[str, str] = field(default_factory=dict)  # by column, what was used
    formats: dict[str, str] = field(default_factory=dict)
    history: np.ndarray | None = None  # of a series: the values that the next chunk's windows reach back to
    latest_time: float = -np.inf

    def remember(self, column: Column) -> Column:
        """The column with this file's notation, for later files that are too short to show their own."""
        decimal = "," if self.marks.get(column.name) == {","} else self.decimals.get(column.name)
        return replace(column, decimal=decimal, date_format=self.formats.get(column.name))

    def allows_comma(self, name: str) -> bool:
        return self.options.decimal != "." and "." not in self.marks.get(name, ())

    def glance(self, frame: pl.DataFrame) -> None:
        """Learn the decimal mark from the first rows of the columns that hold nothing but digits and marks."""
        top = frame.head(200).select(pl.col(pl.String))
        digits = top.select(pl.all().str.contains(r"^[-+\d., ]*$").all() & pl.all().str.contains("[.,]").any())
        for name in [flag.name for flag in digits if flag.item()][:20]:
            self.observe(name, numbers.number_text(top[name]))

    def observe(self, name: str, text: pl.Series) -> None:
        self.marks.setdefault(name, set()).update(numbers.proven_marks(text))

    @property
    def file_marks(self) -> set[str]:
        return set().union(*self.marks.values())

    def decimal(self, column: Column, text: pl.Series) -> str:
        mark = self._settle_decimal(column, text)
        if text.str.contains("," if mark == "." else "[.,]").any():
            self.decimals[column.name] = mark
        return mark

    def _settle_decimal(self, column: Column, text: pl.Series) -> str:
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
        if has_comma.any() or (unclear.any() and column.decimal == ",") or numbers.may_be_thousands(text):
            problem = f"has two readings. Name the decimal mark: {setting('decimal', 'comma')}, or point."
            raise bad_cell(text, unclear, self.rows_before, problem)
        return "."

    def days(self, column: Column, text: pl.Series) -> pl.Series:
        """Null where a cell is no date. Day or month first is settled like the decimal mark."""
        found = dates.readings(text, dates.possible_formats(self.options.date_format))
        if not found and column.date_format and not self.options.date_format:
            found = dates.readings(text, (column.date_format,))
        by_day, by_month = (_merged(text, found, order) for order in (dates.DAY_FIRST, dates.MONTH_FIRST))
        if by_day.count() != by_month.count():
            self.day_first.setdefault(column.name, by_day.count() > by_month.count())
        day_first = self.day_first.get(column.name)
        if day_first is None and (differ := by_day != by_month).any():
            if len(proven := set(self.day_first.values())) == 1:
                day_first = proven.pop()
            elif column.date_format in dates.DAY_FIRST + dates.MONTH_FIRST:
                day_first = column.date_format in dates.DAY_FIRST
            else:
                problem = f"has two readings. Name the order: {setting('date_format', 'day-first')}, or month-first."
                raise bad_cell(text, differ, self.rows_before, problem)
        patterns = tuple(found.keys() - set(dates.MONTH_FIRST if day_first else dates.DAY_FIRST))
        if patterns and (day_first is not None or not by_day.count()):
            self.formats[column.name] = max(sorted(patterns), key=lambda pattern: found[pattern].count())
        return _merged(text, found, tuple(pattern for pattern in found if pattern in patterns))


def _merged(text: pl.Series, found: dict[str, pl.Series], patterns: tuple[str, ...]) -> pl.Series:
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for pattern in patterns:
        if pattern in found:
            days = days.fill_null(found[pattern])
    return days
