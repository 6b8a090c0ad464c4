"""A table's raw rows as features, in operations that export to ONNX."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor, nn

from mlplab.nn.scaling import Preprocessor
from mlplab.tables.schema import Column, Schema

SEARCH_STEPS = 6
KNOTS = 2**SEARCH_STEPS  # quantiles kept of each number
SAMPLE_ROWS = 2**16  # enough to find them
SOFT_LIMIT = 3.0  # in interquartile ranges: how far an outlier can lie from the median
MOST_ONE_HOT = 100  # a column with more categories is written in binary digits
CALENDAR_PARTS = 4


@dataclass(frozen=True)
class Layout:
    """Where the columns go. The features are: values, ranks, blank flags, one-hot slots, binary digits."""

    numbers: list[int]  # positions in the raw row, dates included
    dates: list[int]
    few_valued: list[int]
    many_valued: list[int]
    sizes: list[int]  # the number of categories of each few-valued, then each many-valued column

    @classmethod
    def of(cls, schema: Schema) -> Self:
        sizes = {at: _size(column) for at, column in enumerate(schema.inputs) if column.kind in ("category", "boolean")}
        few = [at for at, size in sizes.items() if size <= MOST_ONE_HOT]
        many = [at for at, size in sizes.items() if size > MOST_ONE_HOT]
        return cls(
            numbers=[at for at in range(len(schema.inputs)) if at not in sizes],
            dates=[at for at, column in enumerate(schema.inputs) if column.kind == "date"],
            few_valued=few,
            many_valued=many,
            sizes=[sizes[at] for at in few + many],
        )

    @property
    def values(self) -> int:
        return len(self.numbers) + CALENDAR_PARTS * len(self.dates)

    @property
    def slots(self) -> list[int]:
        """Of each category column: its categories, then one for the unknown and one for a blank."""
        return [size + 2 for size in self.sizes]

    @property
    def one_hot_owners(self) -> list[int]:
        """For each one-hot feature, which of the few-valued columns it belongs to."""
        return [column for column, slots in enumerate(self.slots[: len(self.few_valued)]) for _ in range(slots)]

    @property
    def digits(self) -> int:
        """Of each many-valued column."""
        return (max(self.slots) - 1).bit_length() if self.many_valued else 0

    @property
    def widths(self) -> list[int]:
        return [self.values] * 3 + [len(self.one_hot_owners), self.digits * len(self.many_valued)]


def _size(column: Column) -> int:
    return 2 if column.kind == "boolean" else len(column.categories)


def fix(module: nn.Module, **constants: Tensor) -> None:
    """Registers tensors that follow from the schema and the settings, and so are not saved."""
    for name, constant in constants.items():
        module.register_buffer(name, constant, persistent=False)


def calendar(dates: Tensor) -> Tensor:
    """Days since 1970 to the day of the year (from 1 March), of the month and of the week, and the time of day."""
    blank = dates.isnan()
    since_year_zero = torch.where(blank, 0.0, dates).clamp(-719_468, 3e6) + 719_468
    day = since_year_zero.long()
    # H. Hinnant's civil_from_days: with years that start in March, the leap day comes last.
    of_era = day % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    of_month = of_year - (153 * ((5 * of_year + 2) // 153) + 2) // 5
    parts = of_year.double(), of_month.double(), ((day + 2) % 7).double(), since_year_zero - day.double()
    return torch.cat([torch.where(blank, dates, part) for part in parts], 1)


class Numbers(nn.Module):
    """Each number as a softly clipped robust score, as its rank from -1 to 1, and as a flag for a blank.

    A blank counts as the median. What never varied in the training rows stays zero: no weight was trained for it.
    """

    positions: Tensor
    dates: Tensor
    median: Tensor
    scale: Tensor
    had_blanks: Tensor
    knots: Tensor
    ranks: Tensor
    slopes: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        fix(self, positions=torch.tensor(layout.numbers), dates=torch.tensor(layout.dates, dtype=torch.long))
        # float64 keeps the digits of a column with a large offset.
        for name in ("median", "scale"):
            self.register_buffer(name, torch.zeros(layout.values, dtype=torch.float64))
        self.register_buffer("had_blanks", torch.zeros(layout.values))
        for name in ("knots", "ranks", "slopes"):
            self.register_buffer(name, torch.zeros(KNOTS, layout.values))

    def _select(self, raw: Tensor) -> Tensor:
        numbers = raw.index_select(1, self.positions)
        return torch.cat([numbers, calendar(raw.index_select(1, self.dates))], 1) if len(self.dates) else numbers

    def _score(self, numbers: Tensor) -> Tensor:
        return ((numbers - self.median) * self.scale).clamp(-1e15, 1e15).float()

    def fit(self, raw: Tensor) -> None:
        sample = torch.randperm(len(raw), generator=torch.Generator().manual_seed(0))[:SAMPLE_ROWS]
        ordered = self._select(raw[sample]).clamp(-1e150, 1e150).sort(0).values  # blanks come last
        present = (~ordered.isnan()).sum(0)

        def quantiles(shares: Tensor) -> Tensor:
            return ordered.gather(0, (shares[:, None] * (present - 1).clamp_min(0)).round().long()).nan_to_num()

        lower, median, upper = quantiles(torch.tensor([0.25, 0.5, 0.75]))
        deviation = (ordered - median).square().nanmean(0).sqrt()
        spread = torch.where(upper > lower, upper - lower, deviation)
        self.median.copy_(median)
        self.scale.copy_(torch.where(spread > 1e-150, 1 / spread, 0.0))
        self.had_blanks.copy_(present < len(ordered))

        knots = self._score(quantiles(torch.linspace(0, 1, KNOTS))).T.contiguous()
        first, after = (torch.searchsorted(knots, knots, right=right) for right in (False, True))
        ranks = (first + after - 1) / (KNOTS - 1) - 1  # tied knots share their middle rank
        self.knots.copy_(knots.T)
        self.ranks.copy_(ranks.T)
        self.slopes[:-1] = (ranks.diff() / knots.diff().clamp_min(1e-30)).T

    def _rank(self, scores: Tensor) -> Tensor:
        """Interpolates between the knots. ONNX has no search of a sorted list, so the halving is written out."""
        scores = torch.maximum(scores, self.knots[0])
        at = torch.zeros_like(scores, dtype=torch.long)
        for step in reversed(range(SEARCH_STEPS)):
            at = at + (self.knots[2**step :].gather(0, at) <= scores).long() * 2**step
        return self.ranks.gather(0, at) + (scores - self.knots.gather(0, at)) * self.slopes.gather(0, at)

    def forward(self, raw: Tensor) -> Tensor:
        numbers = self._select(raw)
        blank = numbers.isnan()
        scores = self._score(torch.where(blank, self.median, numbers))
        clipped = scores / (1 + (scores / SOFT_LIMIT).square()).sqrt()
        return torch.cat([clipped, self._rank(scores), blank.float() * self.had_blanks], 1)


class Categories(nn.Module):
    """One-hot slots or binary digits. A category with fewer than two training rows counts as unknown."""

    positions: Tensor
    unknown: Tensor
    starts: Tensor
    owners: Tensor
    slots: Tensor
    powers: Tensor
    seen: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.few_valued = len(layout.few_valued)
        starts = torch.tensor([0, *accumulate(layout.slots)][:-1])
        owners = torch.tensor(layout.one_hot_owners, dtype=torch.long)
        fix(self, positions=torch.tensor(layout.few_valued + layout.many_valued), unknown=torch.tensor(layout.sizes))
        fix(self, starts=starts, owners=owners, slots=torch.arange(len(owners)) - starts[owners])
        fix(self, powers=2 ** torch.arange(layout.digits))
        self.register_buffer("seen", torch.zeros(sum(layout.slots)))

    def _codes(self, raw: Tensor) -> Tensor:
        cells = raw.index_select(1, self.positions).float()
        codes = torch.where(cells.isnan(), self.unknown.float() + 1, cells).long()
        return torch.where((codes < 0) | (codes > self.unknown + 1), self.unknown, codes)

    def fit(self, raw: Tensor) -> None:
        counts = torch.zeros_like(self.seen, dtype=torch.long)
        for rows in raw.split(SAMPLE_ROWS):
            counts += (self._codes(rows) + self.starts).flatten().bincount(minlength=len(counts))
        self.seen.copy_(counts >= 2)
        for start, unknown in zip(self.starts, self.starts + self.unknown, strict=True):
            self.seen[unknown] = (counts[unknown] > 0) | (counts[start : unknown + 2] == 1).any()

    def forward(self, raw: Tensor) -> Tensor:
        codes = self._codes(raw)
        codes = torch.where(self.seen[codes + self.starts] > 0, codes, self.unknown)
        features = []
        if len(self.owners):
            features.append((codes.index_select(1, self.owners) == self.slots).float() * self.seen[: len(self.slots)])
        if len(self.powers):
            features.append((codes[:, self.few_valued :, None] // self.powers % 2).flatten(1).float())
        return torch.cat(features, 1)


class TableFeatures(Preprocessor):
    """Fills, scales and encodes every kind of column, for any network. `Layout` says where each goes."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        layout = Layout.of(schema)
        self.width = sum(layout.widths)
        self.parts = nn.ModuleDict()
        if layout.numbers:
            self.parts["numbers"] = Numbers(layout)
        if layout.sizes:
            self.parts["categories"] = Categories(layout)

    def fit(self, raw: Tensor) -> None:
        for part in self.parts.values():
            part.fit(raw.double())  # type: ignore[operator]

    def forward(self, raw: Tensor) -> Tensor:
        return torch.cat([part(raw.double()) for part in self.parts.values()], 1)
