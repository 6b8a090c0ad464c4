"""Matching column names, ignoring letter case, Unicode normalisation and spacing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mlplab.errors import UserError, did_you_mean

if TYPE_CHECKING:
    import polars as pl


def loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Iterable[str], present: Sequence[str]) -> dict[str, str]:
    """Map each wanted name that is present to its spelling there. A loose match counts only if it is unique."""
    wanted, exact = list(wanted), set(present)
    found = {name: name for name in wanted if name in exact}
    if len(found) < len(wanted):
        spare = [name for name in present if name not in found]
        counts = Counter(map(loose, spare))
        by_key = {loose(name): name for name in spare if counts[loose(name)] == 1}
        found |= {name: by_key.pop(loose(name)) for name in wanted if name not in found and loose(name) in by_key}
    return found


def find_column(name: str | int, columns: Sequence[str], setting: str) -> str:
    """Find a column by name, or else by position (0 is the first, -1 the last)."""
    name = str(name)
    if found := match_names([name], columns):
        return found[name]
    if re.fullmatch(r"-?\d+", name) and -len(columns) <= int(name) < len(columns):
        return columns[int(name)]
    hint = did_you_mean(name, columns)
    raise UserError(f"{setting}: there is no column {name!r}.{hint} The columns are: {listed(columns, 200)}.")


def find_columns(wanted: Iterable[str], columns: Sequence[str], setting: str) -> list[str]:
    """Find several columns. `a,b` means two, unless one has that name."""
    names = [part for name in wanted for part in ([name] if match_names([name], columns) else name.split(","))]
    return list(dict.fromkeys(find_column(name, columns, setting) for name in names))


def listed(items: Iterable[str], most: int = 8) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def distinct_names(header: Sequence[str]) -> list[str]:
    """Make names unique: a blank one becomes column_<position>, and a repeated one gets _2, _3 and so on."""
    written = [" ".join(unicodedata.normalize("NFC", name).split()) for name in header]
    written = [re.sub(r"^(\*|\^.*\$)$", r"[\1]", name) for name in written]  # Polars would take these for patterns
    reserved, names = set(written), dict[str, None]()
    for position, name in enumerate(written):
        stem = candidate = name or unnamed(position)
        copy = 1
        while candidate in names or (candidate != name and candidate in reserved):
            copy += 1
            candidate = f"{stem}_{copy}"
        names[candidate] = None
    return list(names)


def unnamed(position: int) -> str:
    return f"column_{position}"


def renamed_beside(taken: list[str], columns: list["pl.Series"]) -> list["pl.Series"]:
    """Add the suffix _2 to the columns whose names are taken."""
    names = distinct_names([*taken, *(cells.name for cells in columns)])[len(taken) :]
    return [cells.alias(name) for cells, name in zip(columns, names, strict=True)]
