"""Detection of where the table starts among a file's first rows, and whether it has a header."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlplab.tables.cells import NO_NUMBER
from mlplab.tables.names import distinct_names, listed, loose
from mlplab.tables.options import ReadOptions

log = logging.getLogger(__name__)

Row = list[str]

HEAD_ROWS = 100
NUMBER_LIKE = re.compile(r"""['"(\s]*[-+\u2212]?[$€£¥]?\s*[.,]?\d[\d.,\s'/:eETZ+\-]*[)%€]?""")


@dataclass(frozen=True)
class FileLayout:
    names: list[str]
    has_header: bool
    first_row: int  # how many rows, empty ones included, lie above the data


@dataclass(frozen=True)
class Block:
    layout: FileLayout
    cells: pl.DataFrame
    lines: np.ndarray  # where each row starts in the file or sheet, from 1


def find_layout(head: Sequence[Row], options: ReadOptions, expected: Collection[str]) -> FileLayout:
    """Find the header and the first data row. A row with the `expected` names is the header.

    `head` starts below the skipped lines and must hold a non-empty row.
    """
    rows = {at: [cell.strip() for cell in row] for at, row in enumerate(head)}
    rows = {at: row for at, row in rows.items() if any(row)}
    starts = list(rows)[: 1 if options.skip is not None else 30]
    header = None
    if options.header is not False:
        header = _named_row(rows, starts, expected)
        if header is None:
            header = _likely_header(rows, starts, forced=bool(options.header))
    if header is None:
        first = next((at for at in starts if not _is_title(rows[at], rows)), starts[0])
        below_titles = max((at + 1 for at in rows if at < first), default=0)
        _warn_of_titles(rows, first)
        return FileLayout(distinct_names([""] * _usual_length(_below(rows, first - 1))), False, below_titles)
    _warn_of_titles(rows, header)
    names, body = rows[header], _below(rows, header)
    named = max(at for at, name in enumerate(names) if name) + 1
    # Separators that end each line add columns without names or values; values without names are refused later.
    usual = _usual_length(body) if body else named
    width = usual if usual >= named and not any(any(row[len(names) :]) for row in body) else len(names)
    units = options.skip is None and _is_units_row(body)
    underlined = body and all(re.fullmatch(r"[-=:+]{3,}", cell) for cell in body[0] if cell)
    first = next(at for at in rows if at > header) + 1 if units or underlined else header + 1
    if units:
        log.warning(f"The row below the header holds units ({' '.join(body[0]).strip()[:40]}) and is left out.")
    return FileLayout(distinct_names((names + [""] * width)[:width]), True, first)


def _warn_of_titles(rows: dict[int, Row], start: int) -> None:
    if titles := [" ".join(row).strip()[:40] for at, row in rows.items() if at < start]:
        log.warning(f"The text above the table is left out: {listed(map(repr, titles), 3)}.")


def names_found(row: Row, expected: Collection[str]) -> bool:
    """Check that the row holds at least half of the names, or all of them where they could be data."""
    keys = set(map(loose, expected))
    found = keys.intersection(map(loose, row))
    if all(map(_is_number, found)):
        return found == keys and len(keys) > 2
    return 2 * len(found) >= len(keys)


def _named_row(rows: dict[int, Row], starts: list[int], expected: Collection[str]) -> int | None:
    if not expected:
        return None
    widest = max(_filled(rows[at]) for at in starts)
    return next((at for at in starts if 2 * _filled(rows[at]) > widest and names_found(rows[at], expected)), None)


def _likely_header(rows: dict[int, Row], starts: list[int], forced: bool) -> int | None:
    usual = sorted(map(_filled, rows.values()))[len(rows) // 2]
    first = next((at for at in starts if 2 * _filled(rows[at]) > usual), starts[0])
    # In a narrow table, a line such as "Exported, Monday" is more than half as wide as the header below it.
    full = next((at for at in starts if _filled(rows[at]) >= usual), first)
    if full > first and not any(map(_is_number, rows[full])) and numeric_positions(_below(rows, full)):
        first = full if len(rows[first]) < len(rows[full]) or not rows[first][-1] else first
    return first if forced or _is_header(rows[first], _below(rows, first)) else None


def _is_header(row: Row, body: list[Row]) -> bool:
    if not body:
        return not any(map(_is_number, row))
    above_numbers = [row[at] for at in numeric_positions(body) if at < len(row)]
    words = sum(map(is_word, above_numbers))
    numbers = [cell for cell in above_numbers if _is_number(cell)]
    if words:
        return words >= len(numbers) or all(cell.isdigit() for cell in numbers)
    years = [int(cell) for cell in numbers if re.fullmatch(r"(19|20)\d\d", cell)]
    if len(years) == len(numbers) > 1 and years == sorted(set(years)):
        return not any(re.fullmatch(r"(19|20)\d\d", cell) for cell in body[0])
    if numbers:  # pandas numbers its columns when they have no names
        counted = len(numbers) > 2 and numbers == [str(at) for at in range(len(numbers))]
        return counted and not any(other[:3] == row[:3] for other in body) and any("." in cell for cell in body[0])
    recurring = sum(any(other[at : at + 1] == [cell] for other in body) for at, cell in enumerate(row))
    return 2 * recurring <= len(row)


def _is_units_row(body: list[Row]) -> bool:
    if len(body) < 3 or any(map(_is_number, body[0])):
        return False
    numeric = numeric_positions(body[1:])
    filled = [at for at, cell in enumerate(body[0]) if cell]
    return set(filled) <= set(numeric) and any(is_word(body[0][at]) or body[0][at] == "-" for at in filled)


def _is_title(row: Row, rows: dict[int, Row]) -> bool:
    return _filled(row) == 1 and is_word(row[0]) and _usual_length(list(rows.values())) > 2


def numeric_positions(body: list[Row]) -> list[int]:
    balance = Counter[int]()
    for row in body[:20]:
        for at, cell in enumerate(row):
            balance[at] += 1 if _is_number(cell) else -4 * is_word(cell)
    return [at for at, lead in balance.items() if lead > 0]


def _below(rows: dict[int, Row], position: int) -> list[Row]:
    return [row for at, row in rows.items() if at > position]


def _usual_length(rows: list[Row]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_number(cell: str) -> bool:
    return NUMBER_LIKE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.casefold() not in NO_NUMBER and not _is_number(cell)
