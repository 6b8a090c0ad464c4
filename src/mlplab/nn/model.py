"""A whole model: raw rows in, probabilities or values out."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mlplab.nn.bands import Bands
from mlplab.nn.column_summary import ColumnSummary
from mlplab.nn.forecast_head import ForecastHead
from mlplab.nn.heads import Head
from mlplab.nn.intervals import Intervals, Limits
from mlplab.nn.scaling import Preprocessor
from mlplab.tables.schema import Schema

ROWS_AT_ONCE = 2048  # bounds the activations' memory, and keeps them in the CPU's cache


@dataclass(frozen=True)
class Part:
    """A class or function with its settings."""

    make: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def build(self, *arguments: Any, **offered: Any) -> Any:
        """Call `make` with its settings, and with those of the offered values that its signature names."""
        wanted = inspect.signature(self.make).parameters if offered else {}
        return self.make(*arguments, **{**{k: v for k, v in offered.items() if k in wanted}, **self.settings})


class Member(nn.Module):
    """One network with the preprocessing and the head that were fitted on its training rows."""

    def __init__(self, preprocessor: Preprocessor, network: nn.Module, head: Head) -> None:
        super().__init__()
        self.preprocessor = preprocessor
        self.network = network
        self.head = head

    def outputs(self, raw: Tensor) -> Tensor:
        return self.network(self.preprocessor(raw))

    def forward(self, raw: Tensor) -> Tensor:
        return self.head.for_rows(self.head(self.outputs(raw)), raw)


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a member with untrained weights."""

    schema: Schema
    preprocessor: Part
    network: Part
    head: Part

    def build(self) -> Member:
        preprocessor = self.preprocessor.build(schema=self.schema)
        head = self.head.build(schema=self.schema)
        network = self.network.build(inputs=preprocessor.width, outputs=head.outputs, schema=self.schema)
        return Member(preprocessor, network, head)


class Model(nn.Module):
    """The mean of its members' values: one member, or one for each fold.

    A finished one also has a `summary` of its training columns and, for a regression, `intervals`.
    """

    def __init__(self, blueprint: Blueprint, members: Sequence[Member]) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.members: Sequence[Member] = nn.ModuleList(members)  # type: ignore[assignment]
        self.summary: ColumnSummary | None = None
        self.intervals: Intervals | Bands | None = None

    def add_summary(self) -> ColumnSummary:
        self.summary = ColumnSummary(self.blueprint.schema)
        return self.summary

    def add_bands(self) -> Bands:
        assert isinstance(self.head, ForecastHead)
        self.intervals = Bands(self.head.channels, self.head.middle)
        return self.intervals

    def add_intervals(self) -> Intervals:
        schema = self.blueprint.schema
        features = self.error_features(torch.zeros(1, schema.width, dtype=torch.float64))
        self.intervals = Intervals(features.shape[1], len(schema.targets))
        return self.intervals

    def error_features(self, raw: Tensor) -> Tensor:
        return self.members[0].preprocessor.without_targets(raw)

    def bounds(self, raw: Tensor, values: Tensor, limits: Limits) -> tuple[Tensor, Tensor]:
        """Return the ends of each row's interval. `limits` come from `intervals.limits`."""
        assert self.intervals
        if isinstance(self.intervals, Bands):
            return self.intervals(values, self.head.floor, limits)
        return self.intervals(self.error_features(raw), self.head.decide(values), self.head.floor, limits)

    @property
    def head(self) -> Head:
        """The first member's head. They all decide alike."""
        return self.members[0].head

    def forward(self, raw: Tensor) -> Tensor:
        return average([member(raw) for member in self.members])


def average(values: Sequence[Tensor]) -> Tensor:
    return values[0] if len(values) == 1 else torch.stack(list(values)).mean(0)


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Compute `function(rows)` in bounded memory."""
    first, *rest = rows.split(ROWS_AT_ONCE)
    start = function(first)
    if not rest:
        return start
    result = start.new_empty((len(rows), *start.shape[1:]))
    result[: len(first)] = start
    for chunk, place in zip(rest, result.split(ROWS_AT_ONCE)[1:], strict=True):
        place.copy_(function(chunk))
    return result
