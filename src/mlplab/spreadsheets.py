"""Users' text in a CSV file, kept from being run by a spreadsheet."""

import re

FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"


def as_text(cell: str) -> str:
    return f"'{cell}" if re.search(FORMULA_START, cell) else cell
