"""One sheet of a workbook, as text cells like those of a CSV file."""

from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from mlplab.errors import UserError
from mlplab.tables import limits
from mlplab.tables.cells import as_text
from mlplab.tables.layout import HEAD_ROWS, FileLayout, Row, find_layout, names_found
from mlplab.tables.names import listed
from mlplab.tables.numbers import is_ambiguous
from mlplab.tables.options import ReadOptions, setting


def read_excel(path: Path, options: ReadOptions, expected: Collection[str]) -> tuple[FileLayout, pl.DataFrame]:
    try:
        book = fastexcel.read_excel(path)
        sheets = {name: _cells(book, name, options, "string") for name in _candidates(path, book.sheet_names, options)}
        name = _choose(path, sheets, expected)
        limits.check_columns(path, sheets[name].width)
        frame = pl.DataFrame(map(_exact, sheets[name], _cells(book, name, options, "float")))
        layout = find_layout(_head(frame), options, expected)
        frame = frame[layout.first_row :]
        if frame.height and (respelled := _disambiguate(frame, options)):
            typed = _cells(book, name, options, "boolean")[layout.first_row :]  # null where a cell holds text
            frame = frame.with_columns(
                cells.zip_with(typed[cells.name].is_not_null(), frame[cells.name]) for cells in respelled
            )
    except fastexcel.FastExcelError as error:
        raise UserError(
            f"{path} cannot be read as a workbook: it is damaged, locked or of another format. "
            "Open it and save it as .xlsx or CSV, without a password."
        ) from error
    frame.columns = layout.names
    return layout, frame


def _candidates(path: Path, names: list[str], options: ReadOptions) -> list[str]:
    if options.sheet is None:
        return names
    choices = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
    if str(options.sheet) not in choices:
        raise UserError(f"{path} has no sheet {options.sheet!r}. Its sheets are: {listed(names, 30)}.")
    return [choices[str(options.sheet)]]


def _choose(path: Path, sheets: dict[str, pl.DataFrame], expected: Collection[str]) -> str:
    heads = {name: _head(cells) for name, cells in sheets.items()}
    filled = [name for name, head in heads.items() if any(cell.strip() for row in head for cell in row)]
    if not filled:
        raise UserError(f"{path} is empty.")
    names = [name for name in filled if any(names_found(row, expected) for row in heads[name][:30])] or filled
    if len(names) > 1:
        raise UserError(f"{path} has several sheets: {listed(names, 30)}. Choose with {setting('sheet', 'NAME')}.")
    return names[0]


def _cells(book: fastexcel.ExcelReader, name: str, options: ReadOptions, dtype: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(name, header_row=None, skip_rows=options.skip or 0, dtypes=dtype).to_polars()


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
