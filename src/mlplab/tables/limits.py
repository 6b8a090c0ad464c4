"""Size limits for tables, which give a message before the memory runs out."""

from pathlib import Path

import polars as pl

from mlplab.errors import UserError
from mlplab.memory import total_memory

ROWS = 50_000_000
COLUMNS = 20_000
CLASSES = 2_000
CATEGORIES = 1_000  # an input with more gets only a target encoding
VOCABULARY = 500_000  # categories of one input; rarer ones share the code of unknown categories
LINE_CHARACTERS = 2**24
BYTES_PER_CELL = 48  # at the peak of reading, encoding and training
BYTES_PER_CHARACTER = 3  # the same, for long text
CELL_BYTES = 16  # of a cell in Polars, without its text


class TooLarge(UserError):
    """A file that is refused for its size."""


def check_columns(path: Path, columns: int) -> None:
    if columns > COLUMNS:
        raise TooLarge(f"{path} has {columns:,} columns, past the limit of {COLUMNS:,}. Keep fewer of them.")


def check_size(path: Path, rows: int, columns: int) -> None:
    """Refuse a table too large to hold in memory. `rows` may be an estimate, or the count so far."""
    if rows > ROWS:
        raise TooLarge(f"{path} has more rows than the limit of {ROWS:,}. Train on a sample of them.")
    memory = total_memory()
    if rows * columns * BYTES_PER_CELL > memory:
        raise TooLarge(
            f"{path} is too large for the {memory / 1e9:.1f} GB of memory at hand, which hold about "
            f"{memory // (columns * BYTES_PER_CELL):,} rows of its {columns:,} columns. Train on a sample of the rows."
        )


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file of which `size` bytes would have to be held at once."""
    if size * BYTES_PER_CHARACTER > (memory := total_memory()):
        raise TooLarge(
            f"{path} holds {size / 1e9:.1f} GB or more when unpacked, too much for the {memory / 1e9:.1f} GB of "
            "memory at hand. Keep fewer rows, or remove columns of long text."
        )


def size_of(frame: pl.DataFrame) -> int:
    """Count the bytes that the cells take once each has its own copy of its text."""
    return sum(map(_column_size, frame))


def _column_size(cells: pl.Series) -> int:
    size = CELL_BYTES * len(cells)
    if cells.dtype.is_nested():
        return size + (size_of(cells.struct.unnest()) if cells.dtype == pl.Struct else _column_size(cells.explode()))
    if cells.dtype in (pl.Categorical, pl.Enum):
        lengths = cells.cat.len_bytes()
    elif cells.dtype in (pl.String, pl.Binary):
        lengths = cells.cast(pl.Binary).bin.size()
    else:
        return size
    return size + int(lengths.cast(pl.Int64).sum())
