"""The features of a table, as they follow from its schema. The preprocessor and the network both go by this."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from mlplab.tables.limits import CATEGORIES
from mlplab.tables.schema import Column, Schema

MAX_ONE_HOT = 100  # a column with more categories is binary-encoded
CALENDAR_PARTS = 4
MAX_SIGNALS = 16
MAX_CROSSES, MAX_ENCODINGS = 24, 96


@dataclass(frozen=True)
class FeatureLayout:
    """The features in order: values, ranks, missing indicators, one-hot, binary, term scores and target encodings."""

    numbers: list[int]  # positions in the raw row, dates and the lengths of texts included
    dates: list[int]
    low_cardinality: list[int]
    high_cardinality: list[int]
    sizes: list[int]  # the number of categories of each low-cardinality, then each high-cardinality column
    repeating: list[int]  # the columns that may get a target encoding
    encoded_only: list[int]  # those with too many categories for anything else
    term_blocks: int
    signals: int  # the values that stand for a row's targets

    @classmethod
    def of(cls, schema: Schema) -> Self:
        columns = enumerate(schema.inputs)
        sizes = {index: _cardinality(column) for index, column in columns if column.kind in ("category", "boolean")}
        low = [index for index, size in sizes.items() if size <= MAX_ONE_HOT]
        high = [index for index, size in sizes.items() if MAX_ONE_HOT < size <= CATEGORIES]
        return cls(
            numbers=[index for index in range(len(schema.inputs)) if index not in sizes],
            dates=[index for index, column in enumerate(schema.inputs) if column.kind == "date"],
            low_cardinality=low,
            high_cardinality=high,
            sizes=[sizes[index] for index in low + high],
            repeating=[index for index, column in enumerate(schema.inputs) if column.repeats],
            encoded_only=[index for index, size in sizes.items() if size > CATEGORIES],
            term_blocks=sum(len(column.slots) for column in schema.inputs),
            signals=min(len(schema.classes) if len(schema.classes) > 2 else len(schema.targets), MAX_SIGNALS),
        )

    @property
    def values(self) -> int:
        return len(self.numbers) + CALENDAR_PARTS * len(self.dates)

    @property
    def slots(self) -> list[int]:
        """The number of codes of each categorical column: its categories, then unknown, then missing."""
        return [size + 2 for size in self.sizes]

    @property
    def one_hot_columns(self) -> list[int]:
        """The low-cardinality column that each one-hot feature belongs to."""
        return [column for column, slots in enumerate(self.slots[: len(self.low_cardinality)]) for _ in range(slots)]

    @property
    def bits(self) -> int:
        """The width of one high-cardinality column's binary encoding."""
        return (max(self.slots) - 1).bit_length() if self.high_cardinality else 0

    @property
    def crosses(self) -> int:
        """The most columns and crosses that get a target encoding."""
        most = min(MAX_CROSSES, MAX_ENCODINGS // (self.signals + 1), 2 ** len(self.repeating) - 1)
        return max(most, len(self.encoded_only))

    @property
    def widths(self) -> list[int]:
        categories = [len(self.one_hot_columns), self.bits * len(self.high_cardinality)]
        encodings = self.crosses * (self.signals + 1) + 1 if self.crosses else 0
        return [*[self.values] * 3, *categories, self.term_blocks * self.signals, encodings]


def _cardinality(column: Column) -> int:
    return 2 if column.kind == "boolean" else len(column.categories)


def register_constants(module: nn.Module, **constants: Tensor) -> None:
    """Register non-persistent buffers, for tensors that follow from the schema and the settings."""
    for name, constant in constants.items():
        module.register_buffer(name, constant, persistent=False)
