"""The schema of a model's raw rows. It is saved with the model, so it holds plain data only."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, Self

Kind = Literal["number", "category", "boolean", "date", "text", "sparse"]


@dataclass(frozen=True)
class Column:
    """One column of the user's table, encoded as one value: a number, a category code, a date or a text's length."""

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    words: tuple[str, ...] = ()  # how a boolean's 0 and 1 are written
    aliases: tuple[str, ...] = ()  # the training file's other spellings of its categories or words, padding included
    blanks: tuple[str, ...] = ()  # the column's own words for a missing value
    as_written: bool = False  # 2.10 is not the category 2.1, nor 01 the category 1
    unit: str = ""  # such as $ or kg
    clock: str | None = None  # for durations and times of day, in seconds: whether 12:30 is h:mm or m:ss
    zone: str | None = None  # whose clock a date is encoded on (see `zones`); None for UTC
    # The training file's formats. They resolve cells such as 1,234 and 01/02/55 when a later file cannot.
    decimal: str | None = None
    date_format: str | None = None
    first_year: int | None = None  # the pivot for two-digit years
    in_thousands: bool = False  # its numbers were whole and reached 1000
    usual_percent: float = 0.0  # the median absolute value of its percentages
    bounds: tuple[float, ...] = ()  # past these, a number or date is well outside its training range
    repeats: bool = False  # its values recur in the training rows, so it may get a target encoding
    slots: tuple[int, ...] = ()  # how many words, then character n-grams, of a text the raw row holds (see `terms`)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        lists = ("slots", "categories", "words", "aliases", "blanks", "bounds")
        return cls(**{**stored, **{key: tuple(stored.get(key, ())) for key in lists}})


@dataclass(frozen=True)
class Image:
    """Inputs that are the pixels of one greyscale image, row by row, from 0 (background) to `brightest`."""

    height: int
    width: int
    brightest: int = 255
    extent: int | None = None  # the longer side of the box that each subject was scaled to fit; None for whole pictures


@dataclass(frozen=True)
class Step:
    """The time between two values of a series."""

    unit: Literal["rows", "numbers", "days", "weekdays", "months"] = "rows"
    size: float = 1
    weekdays: str = "1111111"  # from Monday, those that count


@dataclass(frozen=True)
class Series:
    """Inputs that are a window of a series, in the order of `windows.window_columns`."""

    time: Column | None = None
    group: str | None = None
    step: Step = Step()
    window: int = 0  # of the target's values; 0 in format 1, whose inputs are all lags, with their blanks filled
    horizon: int = 1
    season: int = 1
    recent: int = 0  # the window of the other columns
    known: tuple[Column, ...] = ()  # in advance
    optional: tuple[str, ...] = ()  # the known columns that are often blank
    past: tuple[Column, ...] = ()
    constant: tuple[Column, ...] = ()
    calendar: bool = False  # whether the time of the first forecast step is an input
    usual_size: float = 1.0  # of the values, for a window of zeros
    drops_spikes: bool = False

    @property
    def others(self) -> tuple[Column, ...]:
        return (*self.known, *self.past, *self.constant)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        columns = {role: tuple(map(Column.from_json, stored.get(role, ()))) for role in ("known", "past", "constant")}
        time = Column.from_json(stored["time"]) if stored["time"] else None
        return cls(
            **{
                **stored,
                **columns,
                "time": time,
                "optional": tuple(stored.get("optional", ())),
                "step": Step(**stored.get("step", {})),
            }
        )


@dataclass(frozen=True)
class Schema:
    inputs: tuple[Column, ...]
    targets: tuple[Column, ...]
    image: Image | None = None
    file_columns: tuple[str, ...] = ()  # all of the training file's, in order: they name a file that has no header
    series: Series | None = None
    weight: Column | None = None  # how much each row counts in the loss and the scores
    exposure: Column | None = None  # the targets are amounts for each unit of this, which also weighs the rows

    @property
    def is_forecast(self) -> bool:
        """Whether it describes a forecaster's windows. A series of format 1 is a plain regression on its lags."""
        return bool(self.series and self.series.window)

    @property
    def is_weighted(self) -> bool:
        return bool(self.weight or self.exposure)

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels in the order of their codes; empty for a numeric target. Of two, the second is the positive."""
        return self.targets[0].categories

    @cached_property
    def term_slots(self) -> dict[int, list[slice]]:
        """Where each text's terms lie in a raw row, after the columns' own values. The keys are their positions."""
        blocks, end = dict[int, list[slice]](), len(self.inputs)
        for at, column in enumerate(self.inputs):
            for size in column.slots:
                blocks.setdefault(at, []).append(slice(end, end := end + size))
        return blocks

    @cached_property
    def width(self) -> int:
        """The number of values in a raw row."""
        return len(self.inputs) + sum(sum(column.slots) for column in self.inputs)

    def slots_of(self, at: int) -> list[int]:
        """List all the places in a raw row that an input fills."""
        return [at, *(slot for block in self.term_slots.get(at, ()) for slot in range(block.start, block.stop))]

    @cached_property
    def json_text(self) -> str:
        return json.dumps(self.to_json())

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
            weight=Column.from_json(stored["weight"]) if stored.get("weight") else None,
            exposure=Column.from_json(stored["exposure"]) if stored.get("exposure") else None,
        )


def numeric_columns(names: Iterable[object]) -> tuple[Column, ...]:
    return tuple(Column(str(name)) for name in names)


def label_column(name: str, classes: Iterable[object]) -> Column:
    return Column(name, "category", tuple(map(str, classes)))
