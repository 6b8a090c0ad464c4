"""Writing predictions as CSV, TSV or Parquet, with chosen input columns in front and formulas escaped."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from mlplab.errors import first_line
from mlplab.inference.outputs import Outputs
from mlplab.inference.predictor import PredictionBatch
from mlplab.inference.questions import Questions
from mlplab.runs.atomic import replacing
from mlplab.spreadsheets import FORMULA
from mlplab.tables.cells import as_text
from mlplab.tables.names import find_columns, renamed_beside

SIGNED_NUMBER = r"^ *[-+]\p{Sc}?[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?[%\p{Sc}]? *$"


def tables(
    outputs: Outputs,
    batches: Iterable[PredictionBatch],
    asked: Questions,
    keep: Sequence[str] = (),
    keep_all: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield each batch's kept columns and predictions. A kept column named like an output gets the suffix _2."""
    for batch in batches:
        names = batch.rows.columns if keep_all else find_columns(keep, batch.rows.columns, "--keep")
        table = outputs.narrowed(outputs.table(batch.raw, batch.values, asked))
        kept = renamed_beside(table.columns, [batch.rows.get_column(name) for name in names])
        yield pl.DataFrame([*kept, *table.get_columns()])


def write_file(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    """Write the file atomically and return the number of rows."""
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            return _write_parquet(chunks, partial)
        with partial.open("wb") as stream:
            return write_text(chunks, stream, "\t" if path.suffix.lower() == ".tsv" else ",")


def write_text(chunks: Iterable[pl.DataFrame], stream: IO[bytes], separator: str = ",") -> int:
    rows = 0
    for number, chunk in enumerate(chunks):
        if number == 0:
            header = _escape_formulas(pl.Series(chunk.columns)).to_frame().transpose()
            stream.write(header.write_csv(include_header=False, separator=separator).encode())
        escaped = pl.DataFrame([_escape_formulas(cells) for cells in chunk])
        text = escaped.write_csv(include_header=False, separator=separator)
        stream.write(text.encode())  # Polars would turn a full disk or a closed pipe into an error of its own
        rows += chunk.height
    return rows


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    if cells.dtype.is_numeric():
        return cells
    cells = as_text(cells)
    if not (suspect := cells.str.contains(FORMULA)).any():
        return cells
    is_formula = (suspect & ~cells.str.contains(SIGNED_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name)


def _write_parquet(chunks: Iterable[pl.DataFrame], path: Path) -> int:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=path.name) as folder:
        files, rows = list[Path](), 0
        for chunk in chunks:
            files.append(Path(folder, f"{len(files)}.parquet"))
            with _as_os_error():
                chunk.write_parquet(files[-1], compression="lz4")
            rows += chunk.height
        with _as_os_error():
            pl.scan_parquet(files, glob=False, hive_partitioning=False).sink_parquet(path)
    return rows


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Raise a failed write as Python does. Polars gives the system's error only as text."""
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        if found := re.search(r"os error ([0-9]+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise OSError(None, first_line(error)) from error
