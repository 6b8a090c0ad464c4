"""Conversion of in-memory rows to the Polars frame that reading them from a file would give."""

import datetime
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.tables.cells import as_text
from mlplab.tables.names import distinct_names, listed, match_names
from mlplab.tables.schema import Schema

PANDAS_NA_VALUES = frozenset(("NA", "N/A", "n/a", "#N/A", "<NA>", "None", "NULL", "null", "NaN", "nan"))
UNIFORM_TYPES = ({str}, {bool}, {datetime.date}, {datetime.datetime}, {datetime.time}, {datetime.timedelta})


def is_pandas(rows: Any) -> bool:
    return "pandas" in sys.modules and isinstance(rows, sys.modules["pandas"].DataFrame | sys.modules["pandas"].Series)


def like_rows(table: pl.DataFrame, rows: Any) -> Any:
    """Convert the answers to pandas, with the same index, if the rows came as pandas."""
    if not is_pandas(rows):
        return table
    index = rows.index if len(rows) == len(table) else None
    return sys.modules["pandas"].DataFrame({cells.name: cells.to_numpy() for cells in table}, index=index)


def named_frame(rows: Any) -> pl.DataFrame | None:
    """Convert a DataFrame, a dict of columns, a dict that is one row, or a list of those. None without names."""
    if isinstance(rows, pl.LazyFrame):
        rows = rows.collect()
    if isinstance(rows, pl.DataFrame):
        return _frame(rows.columns, rows.get_columns())
    if is_pandas(rows):
        if rows.ndim == 1:  # one row of a DataFrame
            return named_frame(rows.to_dict()) if all(isinstance(name, str) for name in rows.index) else None
        numbered = list(rows.columns) == list(range(rows.shape[1]))
        return None if numbered else _frame(rows.columns, [as_series(cells) for _, cells in rows.items()])
    if isinstance(rows, Mapping):
        return _frame(rows, [as_series(cells if np.ndim(cells) else [cells]) for cells in rows.values()])
    if isinstance(rows, Sequence) and rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return _frame(names, [as_series([row.get(name) for row in rows]) for name in names])
    return None


def to_frame(rows: Any, schema: Schema) -> pl.DataFrame:
    """Convert any supported rows. Unnamed columns are taken as the model's inputs, in order."""
    if (frame := named_frame(rows)) is not None:
        return _restore_words(frame, schema) if is_pandas(rows) else frame
    if schema.image and "PIL.Image" in sys.modules:
        pictures = rows if isinstance(rows, Sequence) and rows else [rows]
        if all(isinstance(picture, sys.modules["PIL.Image"].Image) for picture in pictures):
            from mlplab.inference.pictures import pixels_of

            rows = np.stack([pixels_of(picture, schema.image) for picture in pictures])
    array = np.asarray(rows, dtype=object if isinstance(rows, Sequence) else None)  # a list may mix words and numbers
    names = [column.name for column in schema.inputs]
    if schema.series and array.shape[1:] in ((), (1,)):
        names = [schema.targets[0].name]
    one_row = (schema.image.height, schema.image.width) if schema.image else (len(names),)
    is_one_or_none = array.shape in (one_row, (len(names),), (0,))
    if is_one_or_none or array.shape[1:] in (one_row, (1, *one_row)) or len(names) == array.ndim == 1:
        array = array.reshape(-1, len(names))
    if array.shape[1:] != (len(names),):
        raise UserError(
            f"The rows have the shape {array.shape}, but the model takes {len(names)} columns: {listed(names, 20)}. "
            "Give these in this order, or a DataFrame that names them."
        )
    return _frame(names, [as_series(cells) for cells in array.T])


def _restore_words(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Restore a category such as NA or None, which pandas reads as missing."""
    lost = {column.name: PANDAS_NA_VALUES.intersection(column.categories) for column in schema.inputs}
    for name, spelled in match_names((name for name in lost if len(lost[name]) == 1), frame.columns).items():
        (word,), cells = lost[name], as_text(frame.get_column(spelled))
        if not (cells == word).any():  # otherwise pandas kept the word, and the blanks are real
            frame = frame.with_columns(cells.fill_null(word))
    return frame


def as_series(cells: Any) -> pl.Series:
    """Convert one column. Polars' own conversion from pandas needs PyArrow and refuses mixed types."""
    if isinstance(cells, pl.Series):
        return cells
    if is_pandas(cells):
        if getattr(cells.dtype, "tz", None):
            return _zoned(cells)
        typed = isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O"
        cells = cells.to_numpy() if typed else cells.astype(object).where(cells.notna(), None).to_numpy()
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "m":
        return pl.Series(cells.astype("timedelta64[us]"))
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biufM":
        return pl.Series(cells.astype("datetime64[ms]") if cells.dtype.kind == "M" else cells)
    cells = [_plain(cell) for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    # Polars would move moments with an offset to UTC; as text they keep their clock.
    if types in UNIFORM_TYPES and not (types == {datetime.datetime} and any(cell and cell.tzinfo for cell in cells)):
        return pl.Series(cells)
    if types <= {int, float} and all(abs(cell) <= 2**53 for cell in cells if isinstance(cell, int)):
        return pl.Series(cells, dtype=pl.Float64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _zoned(cells: Any) -> pl.Series:
    """Convert pandas' moments with their zone, or as text with offsets where Polars has no name for it."""
    utc = as_series(cells.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if name := getattr(cells.dtype.tz, "key", None) or getattr(cells.dtype.tz, "zone", None):
        with suppress(pl.exceptions.PolarsError):
            return utc.dt.convert_time_zone(name)
    return utc if str(cells.dtype.tz) == "UTC" else as_series(cells.astype(str).where(cells.notna()))


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.timedelta64):
        cell = cell.astype("timedelta64[us]")
    if isinstance(cell, np.generic):
        cell = (cell.astype("datetime64[ms]") if isinstance(cell, np.datetime64) else cell).item()
    return None if type(cell).__name__ == "NAType" or cell != cell else cell


def _frame(names: Any, columns: Sequence[pl.Series]) -> pl.DataFrame:
    if len(set(map(len, columns))) > 1:
        raise UserError("The columns differ in length. Give each one value for every row.")
    return pl.DataFrame(dict(zip(distinct_names([str(name) for name in names]), columns, strict=True)))
