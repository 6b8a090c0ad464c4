"""Preprocessing of a series' windows: features of the whole window, then a few for each step of the horizon."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mlplab.nn.scaling import Preprocessor
from mlplab.nn.window_scaling import cleaned, known_mean, scaling_of
from mlplab.tables.schema import Column, Schema, Series

SEASONS = 3  # how many earlier ones each step sees
LIMIT = 10.0
PAST_SHARE = 0.5  # a column that is known only for the past starts with less say
YEAR = 365.2425
CYCLES = (1, 1 / 2, 7, 7 / 2, 7 / 3, YEAR, YEAR / 2, YEAR / 3)  # in days
SAMPLE_ROWS = 2**15


def series_of(schema: Schema) -> Series:
    assert schema.series
    return schema.series


def _width(columns: Sequence[Column]) -> int:
    return sum(len(column.categories) if column.kind == "category" else 2 for column in columns)


def feature_widths(series: Series) -> tuple[int, int]:
    """Count the features of the window, and those of each step."""
    others = (series.recent + 1) * len([own for own in (*series.known, *series.past) if own.kind != "category"])
    others += _width([own for own in series.past if own.kind == "category"]) + _width(series.constant)
    others += (series.horizon + series.recent) * _width([own for own in series.known if own.kind == "category"])
    others += series.horizon * len([own for own in series.known if own.kind != "category"])
    return 2 * series.window + 3 + others + 2 * len(CYCLES) * series.calendar, 2 * SEASONS + 7 + _width(series.known)


def feature_count(schema: Schema) -> int:
    whole, each = feature_widths(series_of(schema))
    return whole + each * series_of(schema).horizon


class ColumnEncoder(nn.Module):
    """Another column's values at some steps: a category one-hot, and a number standardised. A blank becomes 0."""

    centre: Tensor
    scales: Tensor  # of a number, and of its distance from its own recent mean
    seen: Tensor

    def __init__(self, column: Column) -> None:
        super().__init__()
        self.is_category = column.kind == "category"
        self.register_buffer("centre", torch.zeros((), dtype=torch.float64))
        self.register_buffer("scales", torch.zeros(2, dtype=torch.float64))
        self.register_buffer("seen", torch.zeros(len(column.categories), dtype=torch.float64))

    def fit(self, values: Tensor, recent: Tensor) -> None:
        if self.is_category:
            self.seen.copy_(torch.isin(torch.arange(len(self.seen)), values))
            return
        self.centre.copy_(values.nanmean().nan_to_num())
        spreads = torch.stack([own.square().nanmean().sqrt() for own in (values - self.centre, values - recent)])
        self.scales.copy_(torch.where(spreads > 1e-9 * self.centre.abs(), 0.5 / spreads, 0))

    def forward(self, values: Tensor, recent: Tensor) -> Tensor:  # (rows, steps) -> (rows, steps, features)
        if self.is_category:
            return (values[..., None] == torch.arange(len(self.seen), dtype=values.dtype)) * self.seen
        return _filled(torch.stack([values - self.centre, values - recent], 2) * self.scales).clamp(-3, 3)


class WindowFeatures(Preprocessor):
    cycles: Tensor

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.series = series = series_of(schema)
        self.width = feature_count(schema)
        self.encoders: Sequence[ColumnEncoder] = nn.ModuleList(map(ColumnEncoder, series.others))  # type: ignore[assignment]
        self.register_buffer("cycles", torch.zeros(len(CYCLES), dtype=torch.float64))  # the angle of a day in each

    def _columns(self, raw: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each other column's recent values and its coming ones. A constant has one of the first sort."""
        series, varying = self.series, len(self.series.known) + len(self.series.past)
        sizes = [*[series.recent] * varying, *[series.horizon] * len(series.known), *[1] * len(series.constant)]
        parts = list(raw[:, series.window : series.window + sum(sizes)].split(sizes, 1)) if sizes else []
        recent, ahead = parts[:varying] + parts[varying + len(series.known) :], parts[varying:][: len(series.known)]
        return list(zip(recent, ahead + [raw[:, :0]] * (len(recent) - len(ahead)), strict=True))

    def fit(self, raw: Tensor) -> None:
        raw = raw[:: len(raw) // SAMPLE_ROWS + 1]
        for encoder, (recent, ahead) in zip(self.encoders, self._columns(raw), strict=True):
            encoder.fit(torch.cat([recent, ahead], 1), known_mean(recent))
        if self.series.calendar:  # a cycle that has not come round twice would only tell the dates apart
            days, periods = raw[:, -1], torch.tensor(CYCLES, dtype=torch.float64)
            is_seen = (periods < 10) | (days.max() - days.min() > 1.5 * YEAR)
            self.cycles.copy_(2 * math.pi / periods * is_seen)

    def forward(self, raw: Tensor) -> Tensor:
        series, given = self.series, raw.double()[:, : self.series.window]
        lags = cleaned(given, series)
        level, scale, size, _ = scaling_of(lags, series)
        scaled = (lags - level) / (2 * scale)
        facts = [(scale / size).log().clamp_min(-8) / 2 + 1, (level / scale).clamp(-LIMIT, LIMIT) / LIMIT]
        facts.append((given.isnan() & ~lags.isnan()).double().mean(1, keepdim=True))
        whole, each = [_filled(scaled), -lags.isnan().double(), *map(_filled, facts)], [self._by_step(scaled)]
        for at, (encoder, (recent, ahead)) in enumerate(zip(self.encoders, self._columns(raw.double()), strict=True)):
            is_known, is_constant = at < len(series.known), at >= len(series.known) + len(series.past)
            features = encoder(torch.cat([recent, ahead], 1) if is_known else recent, known_mean(recent))
            if is_known:
                each.append(features[:, series.recent :])
            if is_constant or encoder.is_category:
                whole.append(features.flatten(1) if is_known else features[:, 0])
            else:
                whole += [features[:, :1, 0], features[..., 1] * (1 if is_known else PAST_SHARE)]
        if series.calendar:
            angles = ((raw[:, -1:].double() * self.cycles) % (2 * math.pi)).float()
            whole += [_filled(own.double()) / 2 for own in (angles.sin(), angles.cos())]
        return torch.cat([*whole, torch.cat(each, 2).flatten(1)], 1).clamp(-LIMIT, LIMIT).float()

    def _by_step(self, scaled: Tensor) -> Tensor:
        """Give each step its earlier seasons, the last of those moved by the change since, and some averages."""
        season, window, steps = self.series.season, self.series.window, torch.arange(self.series.horizon)
        padded = torch.cat([scaled, torch.full_like(scaled[:, :1], torch.nan)], 1)

        def at(lags: Tensor) -> Tensor:
            return padded.index_select(1, lags.clamp_max(window))

        earlier = [at(season - 1 - steps % season + count * season) for count in range(SEASONS)]
        latest = torch.arange(season if season <= 12 else min(season // 6, 8))
        changes = at(latest) - at(latest + season)
        moved = [earlier[0] + known_mean(changes), earlier[0] + changes[:, :1]]
        means = [known_mean(own).expand(-1, len(steps)) for own in (at(latest), scaled[:, : window // 3 + 1], scaled)]
        place = [
            *means,
            _known_median(scaled).expand(-1, len(steps)),
            torch.zeros_like(scaled[:, :1]) + steps / len(steps),
        ]
        return torch.stack([*map(_filled, (*earlier, *moved, *place)), *(own.isnan().double() for own in earlier)], 2)


def _known_median(values: Tensor) -> Tensor:
    middle = ((~values.isnan()).long().sum(1, keepdim=True) - 1).clamp_min(0) // 2
    return torch.where(values.isnan(), LIMIT, values).float().sort(1).values.gather(1, middle).double()


def _filled(values: Tensor) -> Tensor:
    return torch.where(values.isnan(), 0.0, values)
