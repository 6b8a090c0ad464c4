"""Reading delimited text. chardet detects the encoding, DuckDB the separator, and Polars splits the cells."""

import bz2
import csv
import gzip
import io
import logging
import lzma
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import chardet
import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.plurals import counted
from mlplab.tables import limits
from mlplab.tables.footers import NOTE, warn_left_out
from mlplab.tables.layout import HEAD_ROWS, Block, Row, find_layout
from mlplab.tables.names import match_names
from mlplab.tables.numbers import CURRENCY, is_ambiguous, is_number
from mlplab.tables.options import ReadOptions, setting

log = logging.getLogger(__name__)

BLOCK_CHARACTERS = 2**23
SAMPLE_BYTES = 2**22
MAX_PADDING = 2**22  # cells that are added to a block to fill up its short, empty rows
DECIMAL_COMMA = r"[^,;\t|\n\w]{0,3}\d[\d. ]{0,20},\d+[^,;\t|\n]{0,6}"
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
# The encodings that spreadsheets save in. On short text, rarer code pages would win by chance.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "gb18030", "big5", "cp932", "cp949"),
)


@contextmanager
def _open_zipped(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(files) != 1:
            raise UserError(f"{path} holds {len(files)} files. Unpack it and name the table's file.")
        member = archive.getinfo(files[0])
        # Python unpacks the other methods without a bound on memory.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UserError(f"{path} has a password or an unusual compression. Unpack it and name the table's file.")
        with archive.open(member) as stream:
            yield stream


OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zipped}


def open_unpacked(path: Path) -> Any:
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


def _encoding(path: Path) -> str:
    with open_unpacked(path) as stream:
        sample = stream.read(SAMPLE_BYTES + 1)  # the extra byte tells chardet that a character may be truncated
    found = chardet.detect(sample, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS, no_match_encoding=None)
    encoding = "utf-8" if found["encoding"] == "ascii" else found["encoding"]  # text past the sample may not be ASCII
    if encoding is None:
        raise UserError(
            f"{path} is not a table in CSV, TSV, Parquet or Excel format. Check its ending; if it is text, "
            f"name its encoding, as in {setting('encoding', 'cp1252')}."
        )
    if not encoding.lower().startswith("utf"):
        log.warning(f"{path.name} is read as {encoding}. If letters look wrong, set {setting('encoding', 'NAME')}.")
    return encoding


def read_delimited(path: Path, options: ReadOptions, expected: Collection[str]) -> Iterator[Block]:
    """Yield blocks of text cells: at least one, which is empty if the file has only a header."""
    encoding = options.encoding or _encoding(path)
    csv.field_size_limit(limits.LINE_CHARACTERS)
    try:
        with open_unpacked(path) as stream:
            yield from _read_text(path, io.TextIOWrapper(stream, encoding), options, expected)
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {encoding} text throughout. Save it as UTF-8, or name its encoding, "
            f"as in {setting('encoding', 'cp1252')}."
        ) from error
    except csv.Error as error:
        raise UserError(f'{path} has a quote (") that is never closed, or is not a table.') from error


def _read_text(path: Path, text: IO[str], options: ReadOptions, expected: Collection[str]) -> Iterator[Block]:
    lines = iter(lambda: _next_line(path, text), "")
    line = sum(1 for _ in islice(lines, options.skip or 0))
    top = [first.removeprefix("\ufeff") for first in _bounded(islice(lines, HEAD_ROWS))]
    if not "".join(top).strip():
        raise UserError(f"{path} is empty{' below the skipped lines' if line else ''}.")
    separator = options.separator or (" " if _is_spaced(top, expected) else _sniff_separator(top))
    reader = _split(top, separator)
    head, ends = [], [0]
    for row in reader:
        head.append(row)
        ends.append(reader.line_num)
    if not any(cell.strip() for row in head for cell in row):
        raise UserError(f"{path} has no values in its first {HEAD_ROWS} lines.")
    limits.check_columns(path, max(map(len, head)))
    layout = find_layout(head, options, expected)
    if separator == ";" and options.decimal is None:
        _check_points(path, head[layout.first_row :])
    line += ends[layout.first_row]
    block = "".join(top[ends[layout.first_row] :])
    while True:
        block += text.read(BLOCK_CHARACTERS) + _next_line(path, text)
        if (frame := _parse_regular(block, separator, layout.names)) is not None:
            starts = _row_starts(frame, block)
            length = block.count("\n") if '"' in block or block.endswith("\n\n") else frame.height
        else:
            frame, starts, length = _parse_by_line(path, block, _bounded(lines), line, separator, layout.names)
        yield Block(layout, frame, line + 1 + starts)
        line += length
        if not (block := _next_line(path, text)):
            return


def _bounded(lines: Iterable[str]) -> Iterator[str]:
    """Yield lines until they are together as long as a single one may be."""
    length = 0
    for line in lines:
        yield line
        if (length := length + len(line)) > limits.LINE_CHARACTERS:
            return


def _row_starts(frame: pl.DataFrame, block: str) -> np.ndarray:
    """Count the block's lines above each row, which differs from its position after a cell with a line break."""
    starts = np.arange(frame.height)
    if '"' in block and block.count("\n") >= frame.height + block.endswith("\n"):
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        starts += (breaks.cum_sum() - breaks).to_numpy()
    return starts


def _check_points(path: Path, rows: list[Row]) -> None:
    """Refuse numbers like 1.000 in a file with semicolons, where the point may be a thousands separator."""
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    cells = cells.str.replace(CURRENCY, "").str.strip_chars()
    marked = cells.filter(is_number(cells) & cells.str.contains("[.,]"))
    if len(marked) >= 5 and is_ambiguous(marked).all() and not marked.str.contains(",").any():
        raise UserError(
            f"In {path}, {marked[0]} has two readings. Name the decimal mark: {setting('decimal', 'comma')}, or point."
        )


def _next_line(path: Path, text: IO[str]) -> str:
    line = text.readline(limits.LINE_CHARACTERS)
    if len(line) == limits.LINE_CHARACTERS:
        raise UserError(f"{path} has a line past the limit of {limits.LINE_CHARACTERS:,} characters. Is it a table?")
    return line


def _is_spaced(lines: list[str], expected: Collection[str]) -> bool:
    """Check that runs of spaces and tabs divide the lines evenly, and that no other reading does."""
    lines = [re.sub(r'"[^"]*"', "x", line).rstrip("\n") for line in lines[:40] if line.strip()]
    lines = [line for line in lines if not line.startswith("#")]
    rows = [line.split(maxsplit=limits.COLUMNS) for line in lines]
    if not rows or match_names(expected, lines):
        return False
    width, count = Counter(map(len, rows)).most_common(1)[0]
    is_even = count == len(rows)
    if width == 1 or not (is_even or (width > 2 and count >= 0.8 * len(rows))):
        return False
    marked = [cell for row in rows if len(row) == width for cell in row if re.search("[,;|]", cell)]
    if not is_number(pl.Series(marked, dtype=pl.String)).all():
        return False
    tabs = {line.count("\t") for line, row in zip(lines, rows, strict=True) if len(row) == width}
    if tabs == {0}:
        return not is_number(pl.Series(lines).str.strip_chars()).all()  # one column of numbers such as 1 234
    # As many tabs in each line make a TSV file, unless a cell of it would hold several numbers.
    cells = pl.Series([cell.strip() for line in lines for cell in line.split("\t", limits.COLUMNS)])
    crowded = cells.str.contains(r"^[-+.0-9eE?]+( +[-+.0-9eE?]+)+$") & ~is_number(cells)
    return len(tabs) > 1 or (is_even and bool(crowded.any()))


def _sniff_separator(lines: list[str]) -> str:
    sample = "".join(line for line in lines if line.strip())
    # DuckDB takes decimal commas for separators, and gives up at a quoted cell that the sample cuts short.
    sample = re.sub(r'"[^"]*"', "x", sample).replace('"', "")
    sample = "\n".join(line[:1000] for line in sample.split("\n", 40)[:40])
    sample = re.sub(rf"(?m)(?<=[;\t|]){DECIMAL_COMMA}(?=[;\t|]|$)|^{DECIMAL_COMMA}(?=[;\t|])", "0", sample)
    if not re.search(r"[;\t|]", sample):  # DuckDB's other candidates; without them it need not be started
        return ","
    import duckdb

    query = "select Delimiter, len(Columns) from sniff_csv(?, null_padding=true, all_varchar=true, comment='')"
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=OFFLINE) as database:
        file = Path(folder, "sample.csv")
        file.write_bytes(sample.encode(errors="replace"))
        try:
            separator, columns = database.execute(query, [str(file)]).fetchall()[0]
        except duckdb.Error as error:
            raise UserError(f"The separator is unclear. Name it, as in {setting('separator', 'tab')}.") from error
    return separator if columns > 1 else ","


def _split(lines: Any, separator: str) -> Any:
    if separator == " ":  # NumPy writes its header as a comment
        lines = (line.replace("\t", " ").strip().removeprefix("# ") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _parse_regular(block: str, separator: str, names: list[str]) -> pl.DataFrame | None:
    """Parse with Polars (fast path). None unless all quotes enclose whole cells and all rows are complete."""
    data = (block.rstrip("\n") if block.endswith("\n\n") else block).encode()
    if not data or len(names) == 1 or separator == " ":
        return None
    mark, quoted = f"\\x{ord(separator):02x}", b'"' in data
    cell = f'(?:"(?:[^"]|"")*"|[^"\\n{mark}]*)'
    if quoted and not pl.Series([block]).str.contains(f"\\A{cell}(?:[\\n{mark}]{cell})*\\z").item():
        return None
    try:
        frame = pl.read_csv(data, has_header=False, separator=separator, schema=dict.fromkeys(names, pl.String))
    except pl.exceptions.PolarsError:
        return None
    # Polars fills a short row with blanks, which would hide a broken file.
    if frame[names[-1]].has_nulls():
        inside = sum(frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)) if quoted else 0
        if data.count(separator.encode()) - inside != frame.height * (len(names) - 1):
            return None
    return frame


def _parse_by_line(
    path: Path, block: str, rest: Iterator[str], lines_before: int, separator: str, names: list[str]
) -> tuple[pl.DataFrame, np.ndarray, int]:
    """Parse a block with padded or stray quotes or empty lines, reading past its end to close a quoted cell.

    Return the rows, the count of the block's lines above each, and the count of all lines read.
    """
    lines, width = io.StringIO(block if '"' in block else block.rstrip("\n")).readlines(), len(names)
    end = "\0end of file"  # a sentinel that ends up in a cell only after an unclosed quote
    reader = _split(chain(lines, rest, [end]), separator)
    rows, starts = list[Any](), list[int]()
    while (start := reader.line_num) < len(lines):
        row = next(reader)
        if row and end in row[-1]:
            raise UserError(f'{path}, line {lines_before + start + 1:,}: a quote (") is never closed. Mend the line.')
        if len(row) < 2 and not lines[start].strip():
            if width > 1:  # an empty line, which only in a lone column could be a row
                continue
            rows.append([None])
        elif len(row) >= width and not "".join(row[width:]).strip():
            rows.append(row[:width])
        elif not "".join(row).strip():
            rows.append([""] * width)
        elif len(row) == 1 and NOTE.fullmatch(row[0].strip()):
            warn_left_out(path, row)
            continue
        else:
            raise UserError(
                f"{path}, line {lines_before + start + 1:,} has {counted(len(row), 'cell')} where the table has "
                f"{width}: {lines[start].strip()[:60]!r}. Mend or remove the line. If the file was misread, set "
                f"{setting('separator', 'semicolon')} or {setting('skip', 'LINES')}."
            )
        starts.append(start)
        if len(rows) * width > len(block) + MAX_PADDING:
            raise limits.TooLarge(f"{path} has far more empty rows than cells. Remove them.")
    columns = zip(*rows, strict=True) if rows else [()] * width
    frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in zip(names, columns, strict=True)])
    frame = frame.select(pl.all().replace("", None)) if width > 1 else frame
    return frame, np.array(starts, dtype=int), max(reader.line_num, block.count("\n"))
