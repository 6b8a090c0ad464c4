"""The base of the datasets that read a user's file: reading, and splits by group or time."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mlplab.data.base import DataModule, Rows
from mlplab.data.splits import Split
from mlplab.data.table.splits import ByGroup, ByTime
from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.tables.cells import as_text
from mlplab.tables.description import Line, laid_out
from mlplab.tables.encoding import encode_columns
from mlplab.tables.kinds import holds_codes, infer_column
from mlplab.tables.names import find_column, unnamed
from mlplab.tables.notation import Notation
from mlplab.tables.options import SPREADSHEET, ReadOptions
from mlplab.tables.reading import read_table
from mlplab.tables.schema import Column, Kind

MIN_ROWS = 10

Names = str | int | list[str] | None


@dataclass
class FileRows(Rows):
    groups: np.ndarray | None = None  # for the rows before a given test set
    times: np.ndarray | None = None
    lines: list[Line] = field(default_factory=list)  # how the file was read

    def inner_folds(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Keep a group or a period in one fold, as the splits do: new rows will share neither with training."""
        if self.groups is not None:
            return self.groups[rows] % count
        if self.times is not None:
            return np.searchsorted(np.sort(self.times[rows]), self.times[rows]) * count // len(rows)
        return super().inner_folds(rows, count)


def as_names(names: Names) -> tuple[str, ...]:
    return tuple(
        str(name) for name in (names if isinstance(names, list | tuple) else [names]) if name not in (None, "")
    )


def named_column(name: str | None, frame: pl.DataFrame, setting: str) -> str | None:
    """Find the column that a setting names. `null` means none, unless a column is called that."""
    if name is None or (name in ("", "null") and name not in frame.columns):
        return None
    return find_column(name, frame.columns, setting)


def usable_rows(
    targets: np.ndarray, times: np.ndarray | None, weights: np.ndarray | None = None, what: str = "rows"
) -> tuple[np.ndarray, list[Line]]:
    """Find the rows that have their targets, their time and some weight, and describe the others."""
    unlabelled = np.isnan(targets).any(1)
    untimed = np.zeros_like(unlabelled) if times is None else np.isnan(times) & ~unlabelled
    weightless = np.zeros_like(unlabelled) if weights is None else (weights == 0) & ~(unlabelled | untimed)
    lacks = {"a blank or infinite target": unlabelled.sum(), "no time": untimed.sum(), "no weight": weightless.sum()}
    lines = [("left out", f"{what} with {lack}: {count:,}") for lack, count in lacks.items() if count]
    return np.flatnonzero(~(unlabelled | untimed | weightless)), lines


def read_times(cells: pl.Series, options: ReadOptions, is_date: bool = False) -> tuple[Column, np.ndarray]:
    """Read the column that orders the rows. Moments stay in UTC, since a local clock repeats an hour each autumn."""
    cells = as_text(cells) if isinstance(cells.dtype, pl.Categorical | pl.Enum) else cells
    is_date = is_date or options.date_format == SPREADSHEET
    is_padded = holds_codes(cells) and not options.date_format  # steps such as 001
    kind: Kind | None = "date" if is_date else "number" if is_padded else None
    column = None if cells.dtype.is_nested() else infer_column(cells, options, kind)
    notation = Notation(options)
    if not isinstance(column, Column) or column.kind not in ("date", "number"):
        raise UserError(
            f"dataset.time needs dates or numbers, but {cells.name!r} holds {str(cells.drop_nulls().first())[:40]!r}. "
            "For dates in an unusual form, set dataset.date_format."
        )
    times = encode_columns([column], cells.to_frame(), notation)[:, 0]
    return notation.remember(column, times), times


def with_pandas_categories(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Restore pandas' categorical columns of numbers, which Parquet marks only in pandas' own metadata."""
    file = next(path.rglob("*.parquet"), path) if path.is_dir() else path
    try:
        described = json.loads(pl.read_parquet_metadata(file)["pandas"])["columns"]
        names = {column["name"] for column in described if column["pandas_type"] == "categorical"}
    except (LookupError, TypeError, ValueError, OSError, pl.exceptions.PolarsError):
        return frame
    return frame.with_columns(as_text(cells).cast(pl.Categorical) for cells in frame if cells.name in names)


class FileDataModule(DataModule):
    rows: FileRows

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        target: Names = None,
        time: str | None = None,
        encoding: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        header: bool | None = None,
        skip: int | None = None,
        date_format: str | None = None,
        sheet: str | None = None,
        format_1: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if self.scaling != "standard":
            raise UserError("dataset.scaling does not apply to your own table, whose columns are scaled by their kind.")
        self.path = path and os.fspath(path)
        self.targets = as_names(target)
        self.time = time
        self.format_1 = format_1  # a run of that format keeps its rows, its columns and its features
        self.options = ReadOptions(encoding, separator, decimal, header, skip, date_format, sheet)

    def read(self) -> pl.DataFrame:
        if not self.path:
            raise UserError("Name the file and the column to predict: dataset.path=FILE dataset.target=COLUMN.")
        return read_table(self.path, self.options, self.targets, keep_remarks=self.format_1)

    def file_line(self, frame: pl.DataFrame) -> Line:
        size = f"{counted(frame.height, 'row')}, {counted(frame.width, 'column')}"
        nameless = all(name == unnamed(at) for at, name in enumerate(frame.columns))
        return "file", f"{Path(self.path or 'table').name}: {size}{', no header' if nameless else ''}"

    @cached_property
    def _splitter(self) -> ByGroup | ByTime | None:
        groups, times = self.rows.groups, self.rows.times
        if times is not None:
            return ByTime.of(times, groups)
        return None if groups is None else ByGroup(groups, self.strata, self.split_seed)

    @cached_property
    def _outer(self) -> Split:
        """The rows to fit and validate on, and the test rows."""
        everything = np.arange(len(self.rows.inputs))
        if self._splitter and not self.rows.given_test_rows:
            return self._splitter.hold_out(everything, self.test_size, "dataset.test_size")
        test = super().test_rows
        return Split(np.delete(everything, test), test)

    @cached_property
    def test_rows(self) -> np.ndarray:
        return self._outer.val

    @property
    def fitting_rows(self) -> np.ndarray:
        return self._outer.train

    @property
    def max_folds(self) -> int:
        return self._splitter.max_folds(self.fitting_rows) if self._splitter else len(self.fitting_rows)

    def splits(self, folds: int) -> list[Split]:
        if self._splitter is None:
            return super().splits(folds)
        if folds > 1:
            return self._splitter.folds(self.fitting_rows, folds, self.val_size)
        return [self._splitter.hold_out(self.fitting_rows, self.val_size, "dataset.val_size")]

    def split_lines(self) -> list[Line]:
        ways = [way for way, used in (("group", self.rows.groups), ("time", self.rows.times)) if used is not None]
        how = f"by {' and '.join(ways)}" if ways else "at random"
        how = "from dataset.test_path" if self.rows.given_test_rows else f"chosen {how}"
        text = f"{len(self.fitting_rows):,} rows to fit and validate, {len(self.test_rows):,} to test, {how}"
        if between := len(self.rows.inputs) - len(self.fitting_rows) - len(self.test_rows):
            text += f"; {between:,} late rows of earlier groups are unused"
        return [("split", text)]

    def description(self) -> str:
        return laid_out(self.rows.lines + self.split_lines())
