"""How format 1 inferred columns. A run of that format must see its file as it did then, to be resumed or reported."""

import re

import numpy as np
import polars as pl

from mlplab.tables import dates
from mlplab.tables.kinds import Unused, as_date, as_labels, as_number
from mlplab.tables.options import ReadOptions
from mlplab.tables.schema import Column, Kind

ID_NAME = re.compile(
    r"(?<!a)(?<!\bb)id$|^id[\W_]|(^|[\W_])(no|nr|number|key|index|row)\.?$|^unnamed: 0$|编号|序号", re.I
)


def infer_column(cells: pl.Series, options: ReadOptions, kind: Kind | None) -> Column | Unused:
    if kind in (None, "number") and (column := as_number(cells, forced=kind is not None)):
        return column
    newer = options.date_format is None and dates.has_newer_form(cells)
    if (kind == "date" or (kind is None and not newer)) and (column := as_date(cells, options, kind is not None)):
        return column
    return as_labels(cells, kind, format_1=True)


def id_reason(name: str, filled: np.ndarray, rows: int) -> str | None:
    low, high = filled.min(), filled.max()
    if len(filled) < 10 or high - low + 1 < 0.9 * len(filled) or (filled % 1).any():
        return None
    different = len(np.unique(filled))
    if ID_NAME.search(name) and different > 0.9 * len(filled):
        return "differs from row to row"
    unbroken = high - low + 1 == different and low in (0, 1)
    dense = different >= 200 and high - low < 2 * different
    return "numbers the rows" if different == rows and (unbroken or dense) else None
