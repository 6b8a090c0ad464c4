"""Preprocessing of a table's raw rows into features, in operations that export to ONNX."""

from itertools import accumulate
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from mlplab.nn.feature_layout import FeatureLayout, register_constants
from mlplab.nn.scaling import Preprocessor
from mlplab.nn.target_encoding import TargetEncoder, signals_of
from mlplab.nn.term_scores import TermScores
from mlplab.tables.schema import Schema

SEARCH_STEPS = 6
KNOTS = 2**SEARCH_STEPS  # quantiles kept of each numeric column
FEW_SCORES = 500  # for which comparing with every knot takes fewer operations
SAMPLE_ROWS = 2**16  # enough to estimate the quantiles
SOFT_LIMIT = 3.0  # in interquartile ranges: how far an outlier can lie from the median
REACH = 3.0  # in training ranges: how far past the data a number is followed before it levels off


def calendar(dates: Tensor) -> Tensor:
    """Convert days since 1970 to the day of the year (from 1 March), month and week, and the time of day."""
    missing = dates.isnan()
    since_year_zero = torch.where(missing, 0.0, dates).clamp(-719_468, 3e6) + 719_468
    day = since_year_zero.long()
    # H. Hinnant's civil_from_days: with years that start in March, the leap day comes last.
    of_era = day % 146_097
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    of_month = of_year - (153 * ((5 * of_year + 2) // 153) + 2) // 5
    parts = of_year.double(), of_month.double(), ((day + 2) % 7).double(), since_year_zero - day.double()
    return torch.cat([torch.where(missing, dates, part) for part in parts], 1)


class Numbers(nn.Module):
    """An encoder of numeric columns: a softly clipped robust score, a rank from -1 to 1, and a missing indicator.

    Missing values are imputed with the median. A feature that was constant in training stays zero, since no weight
    was trained for it. With `linear`, the score is not clipped, and ranks and calendar parts stay zero.
    """

    positions: Tensor
    dates: Tensor
    median: Tensor
    scale: Tensor
    had_blanks: Tensor
    knots: Tensor
    ranks: Tensor
    slopes: Tensor

    def __init__(self, layout: FeatureLayout, linear: bool = False) -> None:
        super().__init__()
        self.linear = linear
        register_constants(self, positions=torch.tensor(layout.numbers), dates=torch.tensor(layout.dates).long())
        # float64 keeps the precision of a column with a large offset.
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
        ordered = self._select(raw[sample]).clamp(-1e150, 1e150).sort(0).values  # NaN sorts last
        present = (~ordered.isnan()).sum(0)

        def quantiles(levels: Tensor) -> Tensor:
            return ordered.gather(0, (levels[:, None] * (present - 1).clamp_min(0)).round().long()).nan_to_num()

        lower, median, upper = quantiles(torch.tensor([0.25, 0.5, 0.75]))
        rms = (ordered - median).square().nanmean(0).sqrt()
        spread = torch.where(upper > lower, upper - lower, rms)
        if self.linear:
            spread = rms * (torch.arange(len(rms)) < len(self.positions))
        self.median.copy_(median)
        self.scale.copy_(torch.where(spread > 1e-150, 1 / spread, 0.0))
        self.had_blanks.copy_(present < len(ordered))

        knots = self._score(quantiles(torch.linspace(0, 1, KNOTS))).T.contiguous()
        first, after = (torch.searchsorted(knots, knots, right=right) for right in (False, True))
        ranks = (first + after - 1) / (KNOTS - 1) - 1  # tied knots share their middle rank
        self.knots.copy_(knots.T)
        self.ranks.copy_(ranks.T)
        self.slopes[:-1] = (ranks.diff() / knots.diff().clamp_min(1e-30)).T

    def _last_knots(self, scores: Tensor) -> Tensor:
        """Find the last knot up to each score. ONNX has no searchsorted, so the binary search is written out."""
        if not torch.compiler.is_exporting() and scores.numel() < FEW_SCORES:
            return (self.knots[1:, None] <= scores).sum(0)
        index = torch.zeros_like(scores, dtype=torch.long)
        for step in reversed(range(SEARCH_STEPS)):
            index = index + (self.knots[2**step :].gather(0, index) <= scores).long() * 2**step
        return index

    def _rank(self, scores: Tensor) -> Tensor:
        scores = torch.maximum(scores, self.knots[0])
        index = self._last_knots(scores)
        return self.ranks.gather(0, index) + (scores - self.knots.gather(0, index)) * self.slopes.gather(0, index)

    def _bounded(self, scores: Tensor) -> Tensor:
        low, high = self.knots[0, : scores.shape[1]], self.knots[-1, : scores.shape[1]]
        return torch.minimum(torch.maximum(scores, low - REACH * (high - low)), high + REACH * (high - low))

    def unclipped(self, raw: Tensor) -> Tensor:
        """Scale each number and date linearly, so that its training range runs from -1 to 1."""
        numbers, count = raw.index_select(1, self.positions), len(self.positions)
        scores = ((numbers - self.median[:count]) * self.scale[:count]).clamp(-1e15, 1e15).float()
        low, high = self.knots[0, :count], self.knots[-1, :count]
        bounded = self._bounded(torch.where(scores.isnan(), 0.0, scores))
        return (2 * bounded - low - high) / (high - low).clamp_min(1e-30)

    def forward(self, raw: Tensor) -> Tensor:
        numbers = self._select(raw)
        missing = numbers.isnan()
        scores = self._score(torch.where(missing, self.median, numbers))
        if self.linear:
            return torch.cat([self._bounded(scores), torch.zeros_like(scores), missing.float() * self.had_blanks], 1)
        clipped = scores / (1 + (scores / SOFT_LIMIT).square()).sqrt()
        return torch.cat([clipped, self._rank(scores), missing.float() * self.had_blanks], 1)


class Categories(nn.Module):
    """A one-hot or binary encoder of categorical columns. A category seen fewer than twice counts as unknown."""

    positions: Tensor
    unknown: Tensor
    starts: Tensor
    columns: Tensor
    slots: Tensor
    powers: Tensor
    seen: Tensor

    def __init__(self, layout: FeatureLayout) -> None:
        super().__init__()
        self.low_cardinality = len(layout.low_cardinality)
        starts = torch.tensor([0, *accumulate(layout.slots)][:-1])
        columns = torch.tensor(layout.one_hot_columns, dtype=torch.long)
        positions = torch.tensor(layout.low_cardinality + layout.high_cardinality)
        register_constants(self, positions=positions, unknown=torch.tensor(layout.sizes))
        register_constants(self, starts=starts, columns=columns, slots=torch.arange(len(columns)) - starts[columns])
        register_constants(self, powers=2 ** torch.arange(layout.bits))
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
        if len(self.columns):
            features.append((codes.index_select(1, self.columns) == self.slots).float() * self.seen[: len(self.slots)])
        if len(self.powers):
            features.append((codes[:, self.low_cardinality :, None] // self.powers % 2).flatten(1).float())
        return torch.cat(features, 1)


class TableFeatures(Preprocessor):
    """The preprocessor that imputes, scales and encodes a table's columns, in the order of `FeatureLayout`.

    With `extrapolate`, a regression's features end with an unclipped copy of each number, for a trend to follow.
    With `linear`, they are linear in every number. Without `crosses`, only a column that has no other features gets
    a target encoding.
    """

    def __init__(self, schema: Schema, extrapolate: bool = False, linear: bool = False, crosses: bool = True) -> None:
        super().__init__()
        layout = FeatureLayout.of(schema)
        self.unclipped = len(layout.numbers) if extrapolate and not (linear or schema.classes) else 0
        self.width = sum(layout.widths) + self.unclipped
        self.parts = nn.ModuleDict()
        if layout.numbers:
            self.parts["numbers"] = Numbers(layout, linear)
        if layout.sizes:
            self.parts["categories"] = Categories(layout)
        self.schema, self.layout = schema, layout
        self.encoders = nn.ModuleList()  # those that learn from the targets
        for column, blocks in schema.term_slots.items():
            self.encoders.extend(
                TermScores(slots, layout.signals, schema.inputs[column].kind == "text") for slots in blocks
            )
        if layout.crosses:
            self.encoders.append(TargetEncoder(layout, choose=crosses and not linear))

    def fit(self, raw: Tensor) -> None:
        for part in self.parts.values():
            part.fit(raw.double())  # type: ignore[operator]

    @property
    def uses_targets(self) -> bool:
        return len(self.encoders) > 0

    def cross_fit(self, raw: Tensor, targets: Tensor, inner_folds: np.ndarray, is_fitted: bool = False) -> Tensor:
        """Fit the encoders, unless they are fitted, and return their features of these training rows, out of fold."""
        rows = raw.double(), signals_of(targets, self.schema, self.layout.signals), inner_folds
        encoders = cast(list[TermScores | TargetEncoder], self.encoders)
        return torch.cat(
            [each.out_of_fold(*rows) if is_fitted else each.fit(*rows, self._base) for each in encoders], 1
        )

    def _base(self, raw: Tensor) -> Tensor:
        """Return the features of a model with a curve for each number and a level for each category."""
        features = self.without_targets(raw)
        ranks = features[:, self.layout.values : 2 * self.layout.values]
        return torch.cat([features, *((ranks - kink).relu() for kink in (-0.6, -0.2, 0.2, 0.6))], 1)

    def without_targets(self, raw: Tensor) -> Tensor:
        return torch.cat([raw[:, :0].float(), *(part(raw.double()) for part in self.parts.values())], 1)

    def encodings(self, raw: Tensor) -> Tensor:
        return torch.cat([encoder(raw.double()) for encoder in self.encoders], 1)

    def forward(self, raw: Tensor, out_of_fold: Tensor | None = None) -> Tensor:
        raw = raw.double()
        features = [part(raw) for part in self.parts.values()]
        features += [encoder(raw) for encoder in self.encoders] if out_of_fold is None else [out_of_fold]
        if self.unclipped:
            features.append(cast(Numbers, self.parts["numbers"]).unclipped(raw))
        return torch.cat(features, 1)
