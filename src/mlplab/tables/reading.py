"""The one reader of users' files, for training and prediction alike.

Text files and workbooks give text cells as they were written; Parquet keeps its types. Empty rows are dropped.
"""

import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from mlplab.errors import UserError, did_you_mean, first_line
from mlplab.tables import limits
from mlplab.tables.cells import as_text
from mlplab.tables.delimited import BLOCK_CHARACTERS, OPENERS, read_delimited
from mlplab.tables.footers import without_footer
from mlplab.tables.layout import FileLayout
from mlplab.tables.names import distinct_names, listed, unnamed
from mlplab.tables.numbers import plain_numbers
from mlplab.tables.options import ReadOptions, setting
from mlplab.tables.schema import Schema

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
CHUNK_CELLS = 4_000_000
AUTOMATIC = ReadOptions()


def read_table(path: str | Path, options: ReadOptions = AUTOMATIC, expected: Collection[str] = ()) -> pl.DataFrame:
    """Read the whole table. The `expected` column names help to find its header and its sheet.

    In a large text file, columns of long decimal fractions come as floats.
    """
    path, chunks, rows = Path(path).expanduser(), list[pl.DataFrame](), 0
    for _, chunk in _read(path, options, expected):
        rows += chunk.height
        limits.check_size(path, rows if chunks else max(rows, _expected_rows(path, rows)), chunk.width)
        chunks.append(_compact(chunk) if chunks and options.decimal != "," else chunk)
    if not rows:
        raise UserError(f"{path} has a header but no rows.")
    frame = _join(chunks)
    return frame[:, : _used_width(frame)]


def read_rows(path: str | Path, schema: Schema, options: ReadOptions = AUTOMATIC) -> Iterator[pl.DataFrame]:
    """Yield chunks of rows for a trained model. Without a header, columns are named by their position."""
    path, names = Path(path).expanduser(), None
    categories = [category for column in (*schema.inputs, *schema.targets) for category in column.categories]
    for layout, chunk in _read(path, options, [column.name for column in schema.inputs], categories):
        if not layout.has_header:
            names = names or _names_by_position(path, schema, chunk)
            chunk = chunk[:, : len(names)]
            chunk.columns = names
        yield chunk


def _read(
    path: Path, options: ReadOptions, expected: Collection[str], categories: Collection[str] = ()
) -> Iterator[tuple[FileLayout, pl.DataFrame]]:
    _check_exists(path)
    try:
        if path.suffix.lower() in PARQUET:
            yield from _read_parquet(path)
        elif path.suffix.lower() in EXCEL:
            from mlplab.tables.excel import read_excel

            layout, chunk = read_excel(path, options, expected)
            yield layout, without_footer(path, _data_rows(chunk, layout), categories)
        else:
            blocks = read_delimited(path, options, expected)
            layout, chunk = next(blocks)
            for _, following in blocks:
                yield layout, _data_rows(chunk, layout)
                chunk = following
            yield layout, without_footer(path, _data_rows(chunk, layout), categories)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise UserError(f"{path} cannot be read: {cause}. Check that it is complete and its ending right.") from error


def _compact(chunk: pl.DataFrame) -> pl.DataFrame:
    """Cast columns of long decimal fractions to floats, which take a fifth of the memory of their text."""
    texts = chunk.select(pl.col(pl.String)).head(100)
    long = texts.select(pl.all().str.contains(r"^-?[0-9]+\.[0-9]{3,}[1-9]$").any())
    floats = chunk.select(
        pl.selectors.by_name([flag.name for flag in long if flag.item()]).cast(pl.Float64, strict=False)
    )
    return chunk.with_columns(cells for cells in floats if cells.null_count() == chunk[cells.name].null_count())


def _join(chunks: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate chunks. A column compacted in only some becomes floats throughout if it can, else text."""
    columns = []
    for pieces in zip(*chunks, strict=True):
        if len({piece.dtype for piece in pieces}) > 1:
            floats = [plain for piece in pieces if (plain := plain_numbers(piece)) is not None]
            pieces = tuple(floats if len(floats) == len(pieces) else map(as_text, pieces))
        columns.append(pl.concat(pieces))
    return pl.DataFrame(columns)


def _check_exists(path: Path) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the table's file.")
    if not path.exists():
        others = (file.name for file in path.parent.glob("*"))
        raise UserError(f"There is no file {path}.{did_you_mean(path.name, others)}")
    if not path.is_file():
        raise UserError(f"{path} is a pipe or a device. Save the rows to a file and name that.")


def _read_parquet(path: Path) -> Iterator[tuple[FileLayout, pl.DataFrame]]:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    layout = FileLayout(distinct_names(table.collect_schema().names()), has_header=True, first_row=0)
    limits.check_columns(path, len(layout.names))
    step = CHUNK_CELLS // max(len(layout.names), 1)
    for start in range(0, _expected_rows(path, 0) or 1, step):
        chunk = table.slice(start, step).collect()
        chunk.columns = layout.names
        yield layout, chunk


def _expected_rows(path: Path, rows_in_first_chunk: int) -> int:
    """Estimate the row count from below without reading, so that a file far too large is refused at once."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return pl.scan_parquet(path, glob=False, hive_partitioning=False).select(pl.len()).collect().item()
    if suffix in EXCEL or suffix in OPENERS:
        return 0
    return rows_in_first_chunk * path.stat().st_size // (2 * BLOCK_CHARACTERS)


def _data_rows(chunk: pl.DataFrame, layout: FileLayout) -> pl.DataFrame:
    """Drop empty rows, and the header where concatenated files repeat it."""
    if chunk.width == 1:
        return chunk.drop_nulls()
    first = chunk.to_series().str.strip_chars().fill_null("")
    suspects = ((first == "") | (first == layout.names[0])).arg_true()
    if suspects.is_empty():
        return chunk
    cells = [pl.nth(at).str.strip_chars().fill_null("") for at in range(chunk.width)]
    no_data = pl.all_horizontal(cell.is_in(["", name]) for cell, name in zip(cells, layout.names, strict=True))
    dropped = suspects.filter(chunk[suspects].select(no_data).to_series())
    return chunk.filter(pl.repeat(True, chunk.height, eager=True).scatter(dropped, False)) if len(dropped) else chunk


def _used_width(frame: pl.DataFrame) -> int:
    """Count the columns, without the empty, unnamed ones that trailing separators make."""
    width = frame.width
    while width > 1 and (last := frame.to_series(width - 1)).name == unnamed(width - 1):
        if last.dtype != pl.String or (last.str.strip_chars() != "").any():
            break
        width -= 1
    return width


def _names_by_position(path: Path, schema: Schema, chunk: pl.DataFrame) -> list[str]:
    inputs, targets = ([column.name for column in columns] for columns in (schema.inputs, schema.targets))
    labelled = list(schema.file_columns) or inputs + targets
    unlabelled = [name for name in labelled if name not in targets]
    for width in dict.fromkeys((chunk.width, _used_width(chunk))):
        for names in (labelled, unlabelled, inputs):
            if len(names) == width:
                return names
    raise UserError(
        f"{path} has no header and {chunk.width} columns, but the model takes {len(inputs)}: {listed(inputs, 20)}. "
        f"Add a header with these names. If the first row is one, set {setting('header', 'true')}."
    )
