"""What a model's raw rows look like. It is saved with the model, so it holds plain data only."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

Kind = Literal["number", "category", "boolean", "date"]


@dataclass(frozen=True)
class Column:
    """One column of the user's table, and one slot of the raw array: a number, a category's position or a date."""

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    words: tuple[str, ...] = ()  # how a boolean's 0 and 1 are written
    aliases: tuple[str, ...] = ()  # the training file's other spellings of its categories or words, padding included
    blanks: tuple[str, ...] = ()  # the column's own words for a missing value
    unit: str = ""  # written beside its numbers, such as $ or kg
    # How the training file wrote it. These settle cells such as 1,234 and 01/02/55 when a later file cannot.
    decimal: str | None = None
    date_format: str | None = None
    first_year: int | None = None  # of the hundred years around its dates
    in_thousands: bool = False  # its numbers were whole and reached 1000
    usual_percent: float = 0.0  # the median size of its percentages

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        lists = ("categories", "words", "aliases", "blanks")
        return cls(**{**stored, **{key: tuple(stored.get(key, ())) for key in lists}})


@dataclass(frozen=True)
class Image:
    """The inputs are the pixels of one grey image, row by row, from 0 (background) to `brightest`."""

    height: int
    width: int
    brightest: int = 255
    extent: int | None = None  # the longer side of the box that each subject was scaled to fit; None for whole pictures


@dataclass(frozen=True)
class Series:
    """The inputs are the target's earlier values, the latest first. Rows are in the order of `time`, if it is known."""

    time: Column | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(Column.from_json(stored["time"]) if stored["time"] else None)


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]
    image: Image | None = None
    file_columns: tuple[str, ...] = ()  # all of the training file's, in order: they name a file that has no header
    series: Series | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels in the order of their codes; empty for a numeric target. Of two, the second is the positive."""
        return self.targets[0].categories

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            inputs=tuple(map(Column.from_json, stored["inputs"])),
            targets=tuple(map(Column.from_json, stored["targets"])),
            image=Image(**stored["image"]) if stored["image"] else None,
            file_columns=tuple(stored.get("file_columns", ())),
            series=Series.from_json(stored["series"]) if stored.get("series") else None,
        )


def numeric_columns(names: Iterable[object]) -> tuple[Column, ...]:
    return tuple(Column(str(name)) for name in names)


def label_column(name: str, classes: Iterable[object]) -> Column:
    return Column(name, "category", tuple(map(str, classes)))
