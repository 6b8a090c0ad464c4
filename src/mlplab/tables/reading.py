"""The one reader of users' files, for training and prediction alike.

Text files and workbooks give text cells as they were written; Parquet keeps its types and all its rows.
Every row that is left out is named in a warning.
"""

import logging
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from mlplab.errors import UserError, did_you_mean, first_line
from mlplab.plurals import counted
from mlplab.tables import limits
from mlplab.tables.cells import as_text
from mlplab.tables.delimited import BLOCK_CHARACTERS, OPENERS, open_unpacked, read_delimited
from mlplab.tables.footers import without_footer
from mlplab.tables.layout import Block, FileLayout
from mlplab.tables.names import listed, unnamed
from mlplab.tables.numbers import plain_numbers
from mlplab.tables.options import ReadOptions, setting
from mlplab.tables.parquet import is_parquet, parquet_extent, read_parquet
from mlplab.tables.schema import Schema

log = logging.getLogger(__name__)

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LINES_NAMED = 8
AUTOMATIC = ReadOptions()


def read_table(
    path: str | Path, options: ReadOptions = AUTOMATIC, expected: Collection[str] = (), keep_remarks: bool = False
) -> pl.DataFrame:
    """Read the whole table. The `expected` column names help to find its header and its sheet.

    In a large text file, columns of long decimal fractions come as floats.
    """
    path, chunks, rows, size = Path(path).expanduser(), list[pl.DataFrame](), 0, 0
    for _, chunk in _read(path, options, expected, for_training=bool(expected) and not keep_remarks):
        if not chunks:
            _check_extent(path, chunk)
        rows += chunk.height
        limits.check_size(path, rows, chunk.width)
        if is_parquet(path):  # whose metadata counts a repeated text once
            limits.check_unpacked(path, size := size + limits.size_of(chunk))
        chunks.append(_compact(chunk) if chunks and options.decimal != "," else chunk)
    if not rows:
        raise UserError(f"{path} has a header but no rows.")
    frame = _join(chunks)
    return frame[:, : _used_width(frame)]


def read_rows(path: str | Path, schema: Schema, options: ReadOptions = AUTOMATIC) -> Iterator[pl.DataFrame]:
    """Yield chunks of rows for a trained model. Without a header, columns are named by their position."""
    path, names = Path(path).expanduser(), None
    categories = [category for column in (*schema.inputs, *schema.targets) for category in column.categories]
    expected = [column.name for column in schema.inputs]
    if series := schema.series:
        categories += [category for column in series.others for category in column.categories]
        expected += [column.name for column in (*schema.targets, *series.others, *filter(None, [series.time]))]
    for layout, chunk in _read(path, options, expected, categories):
        if not layout.has_header:
            names = names or _names_by_position(path, schema, chunk)
            chunk = chunk[:, : len(names)]
            chunk.columns = names
        yield chunk


def unpacked_sizes(path: Path, line_bytes: int = 0) -> Iterator[int]:
    """Yield a rising count of the file's unpacked bytes, keeping none, so that the caller can stop at its limit.

    Each line of compressed text counts for `line_bytes` more.
    """
    with _readable(path):
        if is_parquet(path):
            yield parquet_extent(path)[1]
        elif path.suffix.lower() in OPENERS:
            if path.suffix.lower() == ".zip":
                yield _declared_size(path)
            with open_unpacked(path) as stream:
                lines = 0
                while block := stream.read(BLOCK_CHARACTERS):
                    lines += (block.count(b"\n") or block.count(b"\r")) if line_bytes else 0
                    yield stream.tell() + lines * line_bytes
        elif path.suffix.lower() in EXCEL and zipfile.is_zipfile(path):
            yield _declared_size(path)
        else:
            yield path.stat().st_size


def _declared_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    damage = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
    try:
        yield
    except (OSError, *damage, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise UserError(f"{path} cannot be read: {cause}. Check that it is complete and its ending right.") from error


def _read(
    path: Path,
    options: ReadOptions,
    expected: Collection[str],
    categories: Collection[str] = (),
    for_training: bool = False,
) -> Iterator[tuple[FileLayout, pl.DataFrame]]:
    _check_exists(path)
    with _readable(path):
        if is_parquet(path):
            for chunk in read_parquet(path):
                yield FileLayout(chunk.columns, has_header=True, first_row=0), chunk
            return
        if is_workbook := path.suffix.lower() in EXCEL:
            from mlplab.tables.excel import read_excel

            blocks = iter([read_excel(path, options, expected, max(unpacked_sizes(path)))])
        else:
            blocks = read_delimited(path, options, expected)
        block, count, lines = next(blocks, None), 0, list[int]()
        while block:
            layout, (chunk, dropped) = block.layout, _data_rows(block)
            count, lines = count + len(dropped), [*lines, *dropped[:LINES_NAMED]][:LINES_NAMED]
            if block := next(blocks, None):
                yield layout, chunk
        if count:
            places = ", ".join(map(str, lines)) + (" and later" if count > len(lines) else "")
            log.warning(
                f"Left out of {path.name} for being empty or repeating the header: {counted(count, 'row')}, "
                f"at {'row' if is_workbook else 'line'} {places}."
            )
        yield layout, without_footer(path, chunk, categories, for_training)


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
    if not path.exists():
        others = (file.name for file in path.parent.glob("*"))
        raise UserError(f"There is no file {path}.{did_you_mean(path.name, others)}")
    if not path.is_file() and not path.is_dir():
        raise UserError(f"{path} is a pipe or a device. Save the rows to a file and name that.")


def _check_extent(path: Path, first: pl.DataFrame) -> None:
    """Refuse a file far too large by its first chunk and its unpacked size. The rows are estimated from below."""
    if is_parquet(path):
        rows, size, _ = parquet_extent(path)
        limits.check_size(path, rows, first.width)
        limits.check_unpacked(path, size)
    elif path.suffix.lower() not in EXCEL:
        for size in unpacked_sizes(path):
            limits.check_size(path, first.height * size // (2 * BLOCK_CHARACTERS), first.width)
            limits.check_unpacked(path, size)


def _data_rows(block: Block) -> tuple[pl.DataFrame, np.ndarray]:
    """Drop empty rows, and the header where concatenated files repeat it. Return the others, and the dropped lines."""
    chunk, names = block.cells, block.layout.names
    if chunk.width == 1:
        return chunk.drop_nulls(), block.lines[chunk.to_series().is_null().to_numpy()]
    first = chunk.to_series().str.strip_chars().fill_null("")
    suspects = ((first == "") | (first == names[0])).arg_true()
    if suspects.is_empty():
        return chunk, block.lines[:0]
    cells = [pl.nth(at).str.strip_chars().fill_null("") for at in range(chunk.width)]
    no_data = pl.all_horizontal(cell.is_in(["", name]) for cell, name in zip(cells, names, strict=True))
    dropped = suspects.filter(chunk[suspects].select(no_data).to_series())
    return chunk.filter(pl.repeat(True, chunk.height, eager=True).scatter(dropped, False)), block.lines[
        dropped.to_numpy()
    ]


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
