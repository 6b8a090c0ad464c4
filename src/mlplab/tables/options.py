"""The options for reading a table."""

from dataclasses import dataclass

from mlplab.errors import UserError

MARKS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " ", "pipe": "|", "point": "."}
SPREADSHEET = "spreadsheet"  # the date format of serial numbers, in which 45322 is 2024-01-31
DATE_FORMATS = (None, "day-first", "month-first", SPREADSHEET)


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for the reader. Each is inferred from the file where it is None."""

    encoding: str | None = None
    separator: str | None = None  # one character, or comma, semicolon, tab, space or pipe
    decimal: str | None = None  # point or comma
    header: bool | None = None
    skip: int | None = None  # lines above the table
    date_format: str | None = None  # day-first, month-first, spreadsheet, or a strptime format
    sheet: str | None = None  # its name, or its number from 1

    def __post_init__(self) -> None:
        for name in ("separator", "decimal"):
            object.__setattr__(self, name, MARKS.get(getattr(self, name), getattr(self, name)))
        if self.separator is not None and (len(str(self.separator).encode()) != 1 or self.separator in '"\r\n'):
            raise UserError("The separator must be one ASCII character, or comma, semicolon, tab, space or pipe.")
        if self.decimal not in (None, ".", ","):
            raise UserError(f"The decimal mark must be point or comma, not {self.decimal}.")
        if self.header not in (None, True, False):
            raise UserError(f"header must be true or false, not {self.header}.")
        if self.skip is not None and (not isinstance(self.skip, int) or not 0 <= self.skip < 2**31):
            raise UserError(f"skip is the number of lines above the table, so it cannot be {self.skip}.")
        if self.date_format not in DATE_FORMATS and "%" not in str(self.date_format):
            raise UserError(
                "The date format must be day-first, month-first, spreadsheet, or a pattern such as %d/%m/%Y."
            )
        if self.encoding is not None:
            try:
                "a".encode(str(self.encoding))
            except (LookupError, ValueError):
                raise UserError(f"Unknown encoding {self.encoding}. Try utf-8, utf-16, cp1252 or gb18030.") from None


def setting(name: str, value: str) -> str:
    """Format an option as both an override and a flag, for messages that training and prediction share."""
    return f"dataset.{name}={value} (for a trained model, --{name.replace('_', '-')} {value})"
