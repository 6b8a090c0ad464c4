"""Users' text in a CSV file, kept from being run by a spreadsheet."""

import re

FORMULA = r"(?s)^(?:\s*[=@\uff1d\uff20]|\s*[-+\uff0b\uff0d].|[\t\r\n])"


def as_text(cell: str) -> str:
    return f"'{cell}" if re.search(FORMULA, cell) else cell
