"""Reading a Parquet file, or a folder of them as Spark, Dask and pandas write it."""

import glob
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mlplab.errors import UserError
from mlplab.tables import limits
from mlplab.tables.delimited import OFFLINE
from mlplab.tables.names import distinct_names, listed

log = logging.getLogger(__name__)

PARQUET = (".parquet", ".pq", ".parq")
CHUNK_BYTES = 2**26
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET or path.is_dir()


def read_parquet(path: Path) -> Iterator[pl.DataFrame]:
    """Yield chunks of bounded size: at least one, which may be empty."""
    files = _files(path)
    if path.is_dir() and path.suffix.lower() not in PARQUET:
        log.warning(f"{path.name} is read as one table: {listed((str(file.relative_to(path)) for file in files), 3)}.")
    scans = [_scan(path, file) for file in files]
    columns = scans[0].collect_schema().names()
    limits.check_columns(path, len(columns))
    for file, scan in zip(files, scans, strict=True):
        if odd := set(columns) ^ set(scan.collect_schema()):
            raise UserError(f"{files[0]} and {file} differ in the columns {listed(sorted(odd))}. Name one file.")
    table = pl.concat([scan.select(pl.selectors.by_name(columns)) for scan in scans], how="vertical_relaxed")
    rows, size, largest_group = parquet_extent(path)
    limits.check_unpacked(path, largest_group)
    step = max(CHUNK_BYTES * rows // max(size, 1), 1)
    for start in range(0, rows or 1, step):
        chunk = table.slice(start, step).collect()
        chunk.columns = distinct_names(columns)
        # A long text that is stored once may fill many cells.
        yield from chunk.iter_slices(max(CHUNK_BYTES * step // limits.size_of(chunk), 1)) if chunk.height else [chunk]


def parquet_extent(path: Path) -> tuple[int, int, int]:
    """Return the rows, their bytes in memory, and the bytes of the largest row group, from the metadata alone."""
    import duckdb

    query = f"""
        select any_value(row_group_num_rows), sum(total_uncompressed_size + {limits.CELL_BYTES}::hugeint * num_values),
            sum(total_uncompressed_size + {limits.CELL_BYTES}::hugeint * (num_values - row_group_num_rows))
        from parquet_metadata(?) group by file_name, row_group_id"""
    try:
        with duckdb.connect(config=OFFLINE) as database:
            groups = database.execute(query, [[glob.escape(str(file.absolute())) for file in _files(path)]]).fetchall()
    except duckdb.Error as error:
        raise OSError("its Parquet metadata is damaged or missing") from error
    rows, sizes, pages = zip((0, 0, 0), *groups, strict=True)
    return sum(rows), sum(sizes), max(pages)


def _files(path: Path) -> list[Path]:
    """List the parts in their natural order, without markers such as _SUCCESS and hidden checksums."""
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").exists() or (path / ".hoodie").exists() or any(path.glob("metadata/*.metadata.json")):
        raise UserError(f"{path} is a versioned table, whose files include old rows. Export it as plain Parquet.")
    files = [
        file
        for file in path.rglob("*")
        if not any(re.fullmatch(r"[._][^=]*", name) for name in file.relative_to(path).parts) and file.is_file()
    ]
    others = [file.name for file in files if file.suffix.lower() not in (*PARQUET, "")]
    if others or not files:
        holds = f"holds {listed(others, 3)}" if others else "has no Parquet files"
        raise UserError(f"{path} is a folder that {holds}. Name the table's file, or a folder of only Parquet files.")
    return sorted(files, key=lambda file: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(file)))


def _scan(path: Path, file: Path) -> pl.LazyFrame:
    """Scan one part, with a column for each folder such as year=2024 between `path` and it."""
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    for folder in file.relative_to(path).parts[:-1]:
        name, is_partition, value = map(unquote, folder.partition("="))
        if is_partition and name not in scan.collect_schema():
            scan = scan.with_columns(pl.lit(None if value == NO_VALUE else value, pl.String).alias(name))
    return scan
