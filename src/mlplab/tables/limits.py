"""Size limits for tables, which give a message before the memory runs out."""

from pathlib import Path

from mlplab.errors import UserError

ROWS = 50_000_000
COLUMNS = 20_000
CLASSES = 2_000
CATEGORIES = 1_000  # per input column; rarer ones share the code of unknown categories
LINE_CHARACTERS = 2**24
BYTES_PER_CELL = 48  # at the peak of reading, encoding and training


def check_columns(path: Path, columns: int) -> None:
    if columns > COLUMNS:
        raise UserError(f"{path} has {columns:,} columns, past the limit of {COLUMNS:,}. Keep fewer of them.")


def check_size(path: Path, rows: int, columns: int) -> None:
    """Refuse a table too large to hold in memory. `rows` may be an estimate, or the count so far."""
    import psutil

    if rows > ROWS:
        raise UserError(f"{path} has more rows than the limit of {ROWS:,}. Train on a sample of them.")
    memory = psutil.virtual_memory().total
    if rows * columns * BYTES_PER_CELL > memory:
        raise UserError(
            f"{path} is too large for this machine's {memory / 1e9:.0f} GB of memory, which holds about "
            f"{memory // (columns * BYTES_PER_CELL):,} rows of its {columns:,} columns. Train on a sample of the rows."
        )
