"""Predictions as a table for people: chosen input columns in front, and no cell that a spreadsheet would run."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import polars as pl

from mlplab.inference.predictor import Batch, Predictor
from mlplab.runs.atomic import replacing
from mlplab.spreadsheets import FORMULA
from mlplab.tables.cells import as_text
from mlplab.tables.names import distinct_names, find_columns

SIGNED_NUMBER = r"^ *[-+]\p{Sc}?[.,]?[0-9][0-9.,' ]*(?:[eE][-+]?[0-9]+)?[%\p{Sc}]? *$"


def tables(
    predictor: Predictor, batches: Iterable[Batch], keep: Sequence[str] = (), keep_all: bool = False
) -> Iterator[pl.DataFrame]:
    """A kept column that has the name of an output gets the suffix _2."""
    for batch in batches:
        table = predictor.table(batch.values)
        names = batch.rows.columns if keep_all else find_columns(keep, batch.rows.columns, "--keep")
        renamed = distinct_names([*table.columns, *names])[table.width :]
        kept = [batch.rows.get_column(name).alias(new) for name, new in zip(names, renamed, strict=True)]
        # The network computes in float32, so a probability's further digits say nothing.
        narrowed = table.cast(dict.fromkeys(predictor.probability_columns, pl.Float32))
        yield pl.DataFrame([*kept, *narrowed.get_columns()])


def write_file(pieces: Iterable[pl.DataFrame], path: Path) -> int:
    """All of it or nothing. Returns the number of rows."""
    with replacing(path) as partial:
        if path.suffix.lower() == ".parquet":
            return _write_parquet(pieces, partial)
        with partial.open("wb") as stream:
            return write_text(pieces, stream, "\t" if path.suffix.lower() == ".tsv" else ",")


def write_text(pieces: Iterable[pl.DataFrame], stream: IO[bytes], separator: str = ",") -> int:
    rows = 0
    for number, piece in enumerate(pieces):
        if number == 0:
            header = _inert(pl.Series(piece.columns)).to_frame().transpose()
            stream.write(header.write_csv(include_header=False, separator=separator).encode())
        text = pl.DataFrame(map(_inert, piece)).write_csv(include_header=False, separator=separator)
        stream.write(text.encode())  # Polars would turn a full disk or a closed pipe into an error of its own
        rows += piece.height
    return rows


def _inert(cells: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet take the cell for text."""
    if cells.dtype.is_numeric():
        return cells
    cells = as_text(cells)
    if not (suspect := cells.str.contains(FORMULA)).any():
        return cells
    is_formula = (suspect & ~cells.str.contains(SIGNED_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(is_formula, cells).alias(cells.name)


def _write_parquet(pieces: Iterable[pl.DataFrame], path: Path) -> int:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=path.name) as folder:
        files, rows = list[Path](), 0
        for piece in pieces:
            files.append(Path(folder, f"{len(files)}.parquet"))
            piece.write_parquet(files[-1], compression="lz4")
            rows += piece.height
        pl.scan_parquet(files, glob=False, hive_partitioning=False).sink_parquet(path)
    return rows
