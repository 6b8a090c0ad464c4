"""One sheet of a workbook, as text cells like those of a CSV file."""

import logging
import re
import zipfile
from collections.abc import Collection
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from mlplab.capped import CapExceeded, call_capped
from mlplab.errors import UserError
from mlplab.memory import free_memory, total_memory
from mlplab.tables import limits
from mlplab.tables.cells import as_text
from mlplab.tables.layout import HEAD_ROWS, Block, Row, find_layout, names_found
from mlplab.tables.names import listed
from mlplab.tables.numbers import is_ambiguous
from mlplab.tables.options import ReadOptions, setting

log = logging.getLogger(__name__)

# What a workbook may take to read. Real ones need a fraction of it for each byte of their file.
BASE_MEMORY, MEMORY_PER_BYTE = 2**30, 200
BASE_SECONDS, SECONDS_PER_BYTE = 20, 5e-6
UNCALCULATED = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_excel(path: Path, options: ReadOptions, expected: Collection[str], unpacked_size: int) -> Block:
    """Read in a capped process, since fastexcel allocates the rectangle around a sheet's cells, however few."""
    size = path.stat().st_size
    memory = min(BASE_MEMORY + MEMORY_PER_BYTE * size, free_memory(), total_memory())
    too_large = f"{path} needs more than {memory / 1e9:.1f} GB of memory, or too long, to read"
    if unpacked_size > memory:
        raise limits.TooLarge(f"{too_large}: it unpacks to {unpacked_size / 1e9:.1f} GB. Save its table as CSV.")
    try:
        seconds = BASE_SECONDS + SECONDS_PER_BYTE * size
        return call_capped(partial(_read_sheet, path, options, list(expected)), memory, seconds)
    except CapExceeded:
        raise limits.TooLarge(
            f"{too_large}. If a sheet has a stray cell far from its table (Ctrl+End goes there), delete it. "
            "Otherwise save the table as CSV."
        ) from None


def _read_sheet(path: Path, options: ReadOptions, expected: Collection[str]) -> Block:
    try:
        book = fastexcel.read_excel(path)
        sheets, hidden = {}, set()
        for name in _candidates(path, book.sheet_names, options):
            sheet = _load(book, name, options, "string")
            sheets[name] = sheet.to_polars()
            if sheet.visible != "visible" and options.sheet is None:
                hidden.add(name)
            del sheet  # its cells take more memory than the frame
        name = _choose(path, sheets, hidden, expected)
        limits.check_columns(path, sheets[name].width)
        _refuse_stray_cell(path, name, sheets[name])
        frame = pl.DataFrame(list(map(_exact, sheets[name], _load(book, name, options, "float").to_polars())))
        layout = find_layout(_head(frame), options, expected)
        frame = frame[layout.first_row :]
        if frame.height and (respelled := _disambiguate(frame, options)):
            typed = _load(book, name, options, "boolean").to_polars()[layout.first_row :]  # null for text
            frame = frame.with_columns(
                cells.zip_with(typed[cells.name].is_not_null(), frame[cells.name]) for cells in respelled
            )
    except fastexcel.FastExcelError as error:
        raise UserError(
            f"{path} cannot be read as a workbook: it is damaged, locked or of another format. "
            "Open it and save it as .xlsx or CSV, without a password."
        ) from error
    frame.columns = layout.names
    _warn_of_formulas(path)
    return Block(layout, frame, np.arange(frame.height) + (options.skip or 0) + layout.first_row + 1)


def _refuse_stray_cell(path: Path, name: str, cells: pl.DataFrame) -> None:
    """Refuse a large sheet of which under a hundredth of the rows, or of the columns, is in use."""
    filled = np.array([column.count() for column in cells])
    if cells.height * cells.width > 2**20 and min(filled.max() / cells.height, (filled > 0).mean()) < 0.01:
        raise limits.TooLarge(f"{path} has a stray cell far from the table in {name}. Delete it; Ctrl+End goes there.")


def _warn_of_formulas(path: Path) -> None:
    """Name a formula that a program wrote without its result, since fastexcel gives a blank for it."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            xml = archive.read(name) if name.startswith("xl/worksheets/") else b""
            if b"</f>" in xml and (found := UNCALCULATED.search(xml)):
                log.warning(
                    f"{path.name} has formulas without a saved result, as in cell {found[1].decode()}. They count as "
                    "blank until a spreadsheet program saves the file."
                )
                return


def _candidates(path: Path, names: list[str], options: ReadOptions) -> list[str]:
    if options.sheet is None:
        return names
    choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if str(options.sheet) not in choices:
        raise UserError(f"{path} has no sheet {options.sheet!r}. Its sheets are: {listed(names, 30)}.")
    return [choices[str(options.sheet)]]


def _choose(path: Path, sheets: dict[str, pl.DataFrame], hidden: set[str], expected: Collection[str]) -> str:
    heads = {name: _head(cells) for name, cells in sheets.items()}
    filled = [name for name, head in heads.items() if any(cell.strip() for row in head for cell in row)]
    if not filled:
        raise UserError(f"{path} is empty.")
    names = [name for name in filled if any(names_found(row, expected) for row in heads[name][:30])] or filled
    names = [name for name in names if name not in hidden] or names
    if len(names) > 1:
        raise UserError(f"{path} has several sheets: {listed(names, 30)}. Choose with {setting('sheet', 'NAME')}.")
    if names[0] in hidden:
        log.warning(f"The hidden sheet {names[0]} is read. For another, set {setting('sheet', 'NAME')}.")
    return names[0]


def _load(book: fastexcel.ExcelReader, name: str, options: ReadOptions, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=options.skip or 0, dtypes=dtype)


def _head(cells: pl.DataFrame) -> list[Row]:
    return [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]


def _disambiguate(frame: pl.DataFrame, options: ReadOptions) -> list[pl.Series]:
    """Respell the columns whose decimal point could be misread as a thousands separator."""
    respelled = []
    for cells in frame:
        points = cells.str.contains(".", literal=True)
        if points.any() and options.decimal == ",":
            respelled.append(cells.str.replace(".", ",", literal=True))
        elif points.any() and is_ambiguous(cells.filter(points)).all():
            respelled.append(cells.str.replace(r"\.[0-9]+", "${0}0"))
    return respelled


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo fastexcel's text formatting, which rounds numbers to nine decimals and gives every date a time."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers).zip_with(rounded, text.str.strip_suffix(" 00:00:00"))
