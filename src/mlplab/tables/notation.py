"""A file's number and date formats. An ambiguous cell is resolved from the rest of the file, or refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from mlplab.tables import dates, numbers
from mlplab.tables.cells import bad_cell
from mlplab.tables.options import ReadOptions, setting
from mlplab.tables.schema import Column

Candidates = dict[str, pl.Series]  # by date format, the parsed days


@dataclass
class Notation:
    """Parser state shared by all chunks of a file: the formats seen so far, and the row count for messages."""

    options: ReadOptions = field(default_factory=ReadOptions)
    rows_before: int = 0
    marks: dict[str, set[str]] = field(default_factory=dict)  # by column, the decimal marks that its cells require
    day_first: dict[str, bool] = field(default_factory=dict)  # by column, where the order is known
    decimals: dict[str, str] = field(default_factory=dict)  # by column, the mark that was used
    formats: dict[str, str] = field(default_factory=dict)
    first_years: dict[str, int] = field(default_factory=dict)

    def remember(self, column: Column, values: np.ndarray) -> Column:
        """Store this file's formats in the column, for later files that are too short to show their own."""
        if column.kind == "date":
            first_year = dates.first_year_around(values)
            return replace(column, date_format=self.formats.get(column.name), first_year=first_year)
        if column.kind != "number":
            return column
        decimal = "," if self.marks.get(column.name) == {","} else self.decimals.get(column.name)
        in_thousands = (np.abs(values) >= 1000).any() and not (values % 1 > 0).any()
        column = replace(column, decimal=decimal, in_thousands=bool(in_thousands))
        if column.unit == "%" and len(sizes := np.abs(values[np.abs(values) > 0])):
            return replace(column, usual_percent=float(np.median(sizes)))
        return column

    def allows_comma(self, name: str) -> bool:
        return self.options.decimal != "." and "." not in self.marks.get(name, ())

    def sniff_decimal(self, frame: pl.DataFrame) -> None:
        """Infer the decimal mark from the first rows of the columns that hold only digits and separators."""
        top = frame.head(200).select(pl.col(pl.String))
        digits = top.select(pl.all().str.contains(r"^[-+\d., ]*$").all() & pl.all().str.contains("[.,]").any())
        for name in [flag.name for flag in digits if flag.item()][:20]:
            self.observe(name, numbers.number_text(top[name]))

    def observe(self, name: str, text: pl.Series) -> None:
        self.marks.setdefault(name, set()).update(numbers.required_marks(text))

    @property
    def file_marks(self) -> set[str]:
        return set().union(*self.marks.values())

    def decimal(self, column: Column, text: pl.Series) -> str:
        mark = self._infer_decimal(column, text)
        if text.str.contains("," if mark == "." else "[.,]").any():
            self.decimals[column.name] = mark
        return mark

    def _infer_decimal(self, column: Column, text: pl.Series) -> str:
        """Infer the decimal mark from the column's cells, else the file's other columns, else the training file."""
        if self.options.decimal:
            return self.options.decimal
        own = self.marks.get(column.name, set())
        if len(own) == 2:
            problem = "has a decimal comma, but other cells of the column have a decimal point. Write them alike."
            raise bad_cell(text, numbers.fits(text, ",") & ~numbers.fits(text, "."), self.rows_before, problem)
        unclear = numbers.is_ambiguous(text)
        has_comma = unclear & text.str.contains(",", literal=True)
        # Points in other columns are too weak evidence to read whole thousands as fractions.
        doubted = {"."} if column.in_thousands and (unclear & ~has_comma).any() else None
        if len(proven := own or self.file_marks) == 1 and (own or proven != doubted):
            return next(iter(proven))
        if has_comma.any() and column.decimal:
            return column.decimal
        was_otherwise = column.decimal == "," or column.in_thousands
        if has_comma.any() or (unclear.any() and was_otherwise) or numbers.may_be_thousands(text):
            problem = f"has two readings. Name the decimal mark: {setting('decimal', 'comma')}, or point."
            raise bad_cell(text, unclear, self.rows_before, problem)
        return "."

    def parse_candidates(self, column: Column, text: pl.Series) -> Candidates:
        """Parse with each candidate format. Call it on all date columns before `days`: one can resolve another."""
        found = dates.parse_candidates(text, dates.possible_formats(self.options.date_format))
        if column.date_format not in (None, *dates.KNOWN) and not self.options.date_format:
            like_training = dates.parse_candidates(text, dates.possible_formats(column.date_format))
            found = like_training if _merged(text, like_training).count() == text.count() else found
        if short := {pattern: days for pattern, days in found.items() if "%y" in pattern}:
            first_year = column.first_year or dates.likely_first_year(_merged(text, short))
            first_year = self.first_years.setdefault(column.name, first_year)
            found |= {pattern: dates.in_century(days, first_year) for pattern, days in short.items()}
        by_day, by_month = (_merged(text, found, order).count() for order in (dates.DAY_FIRST, dates.MONTH_FIRST))
        if by_day != by_month:
            self.day_first.setdefault(column.name, by_day > by_month)
        return found

    def days(self, column: Column, text: pl.Series, found: Candidates) -> pl.Series:
        """Return the days, null where a cell is no date. Day-month order is inferred like the decimal mark."""
        by_day, by_month = (_merged(text, found, order) for order in (dates.DAY_FIRST, dates.MONTH_FIRST))
        if column.name not in self.day_first and (differ := by_day != by_month).any():
            # Stored, so that a later chunk in the other order is refused.
            if len(proven := set(self.day_first.values())) == 1:
                self.day_first[column.name] = proven.pop()
            elif column.date_format in found.keys() & {*dates.DAY_FIRST, *dates.MONTH_FIRST}:
                self.day_first[column.name] = column.date_format in dates.DAY_FIRST
            else:
                problem = f"has two readings. Name the order: {setting('date_format', 'day-first')}, or month-first."
                raise bad_cell(text, differ, self.rows_before, problem)
        day_first = self.day_first.get(column.name)
        self._refuse_swapped(text, found, by_day if day_first else by_month)
        patterns = [
            pattern for pattern in found if pattern not in (dates.MONTH_FIRST if day_first else dates.DAY_FIRST)
        ]
        if patterns and (day_first is not None or not by_day.count()):
            self.formats[column.name] = max(patterns, key=lambda pattern: found[pattern].count())
        return _merged(text, found, patterns)

    def _refuse_swapped(self, text: pl.Series, found: Candidates, as_typed: pl.Series) -> None:
        """Refuse dates that a spreadsheet half converted: 01/02/2024 swapped, and 13/02/2024 left as text."""
        if as_typed.count() < 3 or (converted := _merged(text, found, ["%Y-%m-%d"])).count() < 3:
            return
        if (dates.day_of_month(converted) <= 12).all() and (dates.day_of_month(as_typed) > 12).all():
            problem = (
                "may have day and month swapped: a spreadsheet made dates of the days up to 12 and left the others as "
                "text. Use the file that it was opened from, or write all the dates alike."
            )
            raise bad_cell(text, converted.is_not_null(), self.rows_before, problem)


def _merged(text: pl.Series, found: Candidates, patterns: Sequence[str] | None = None) -> pl.Series:
    days = pl.repeat(None, len(text), dtype=pl.Float64, eager=True)
    for pattern in found:
        if patterns is None or pattern in patterns:
            days = days.fill_null(found[pattern])
    return days
