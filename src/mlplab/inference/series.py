"""A forecaster's Predictor: it takes the series themselves, and cuts the windows."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
import torch

from mlplab.errors import UserError
from mlplab.inference.drift import Drift
from mlplab.inference.forward import predict_values
from mlplab.inference.frames import is_pandas
from mlplab.inference.predictor import Evaluation, PredictionBatch, Predictor
from mlplab.inference.questions import Questions
from mlplab.nn.forecast_head import forecast_outcome
from mlplab.nn.window_scaling import spikes
from mlplab.plurals import counted
from mlplab.runs.saved_model import SavedModel
from mlplab.tables.cell_text import cell
from mlplab.tables.encoding import count_outside, encode_columns, encode_inputs, encode_with_infinities
from mlplab.tables.naive import naive_errors
from mlplab.tables.names import listed, match_names, renamed_beside
from mlplab.tables.notation import Notation
from mlplab.tables.options import ReadOptions
from mlplab.tables.panel import Panel, arrange, number_series
from mlplab.tables.reading import AUTOMATIC
from mlplab.tables.schema import Schema, Step
from mlplab.tables.windows import cut, future

log = logging.getLogger(__name__)

MAX_STEPS, MAX_FORECASTS = 100_000, 20_000_000
MAX_SCORED_VALUES = 2_000_000


class SeriesPredictor(Predictor):
    def __init__(self, saved: SavedModel) -> None:
        super().__init__(saved)
        assert self.schema.series
        self.series, self.target = self.schema.series, self.schema.targets[0]
        self.lags = self.series.window or len(self.columns)

    def frame(self, rows: Any, options: ReadOptions = AUTOMATIC) -> pl.DataFrame:
        """Read all the rows, since they may come in any order."""
        if is_pandas(rows):
            rows = self._with_index(rows)
        return pl.concat(self._frames(rows, options, labelled=True))

    def _with_index(self, rows: Any) -> Any:
        """Make columns of the levels of pandas' index that hold the id or the time."""
        time = self.series.time.name if self.series.time else None
        is_dated = rows.index.dtype.kind == "M" or str(rows.index.dtype).startswith("period")
        if rows.ndim == 1 and not (is_dated or rows.index.dtype.kind == "i" or any(rows.index.names)):
            return rows  # one row of a DataFrame
        rows = rows.to_frame(self.target.name) if rows.ndim == 1 else rows
        if is_dated and time and time not in rows.columns:
            rows = rows.rename_axis(time)
        levels = [
            name for name in rows.index.names if name and name in (time, self.series.group) and name not in rows.columns
        ]
        return rows.reset_index(levels) if levels else rows

    def panel(self, frame: pl.DataFrame, options: ReadOptions = AUTOMATIC, room: int = 0) -> Panel:
        """Arrange the rows. Without the id they are one series, and without the time each is a step."""
        if not frame.height and self.series.known:
            raise UserError(f"There are no rows. Give the values of {self.target.name} so far.")
        series, notation = self.series, Notation(options)
        named = [series.group, series.time.name if series.time else None, *(column.name for column in series.others)]
        present = match_names(filter(None, named), frame.columns)
        if absent := [column.name for column in series.known if column.name not in present]:
            raise UserError(f"The forecast needs {listed(absent)}, also for the steps ahead. Add that to the rows.")
        if absent := [name for name in named if name and name not in present and self._matters(name, frame)]:
            log.warning(f"The rows have no {listed(absent)}, so the forecast goes without.")
        if not (series.time and series.time.name in present):
            series = replace(series, time=None, step=Step(), calendar=False)
        notation.sniff_decimal(frame)
        values = encode_columns([self.target], frame, notation)[:, 0]
        times = encode_columns([series.time], frame, notation)[:, 0] if series.time else None
        if times is not None and (untimed := int((np.isnan(times) & ~np.isnan(values)).sum())):
            log.warning(f"Left out for having no time: {counted(untimed, 'row')}.")
        blank = {own.name: pl.lit(None, pl.String) for own in series.others if own.name not in present}
        others = encode_inputs(Schema(series.others, ()), frame.with_columns(**blank), notation)
        if others.unknown:
            log.warning(f"Categories that were unseen or rare in training count as unknown: {listed(others.unknown)}.")
        names, owners = number_series(frame, series.group if series.group in present else None)
        if room * (1 if names is None else len(names)) > MAX_FORECASTS:
            raise UserError(f"That makes over {MAX_FORECASTS:,} forecasts. Ask for fewer steps, or split the file.")
        return arrange(series, frame, (names, owners), times, values, others.values, room)

    def _matters(self, name: str, frame: pl.DataFrame) -> bool:
        """A bare list of values is plainly in order."""
        return frame.width > 1 or not (self.series.time and name == self.series.time.name)

    def windows(self, panel: Panel, owners: np.ndarray, origins: np.ndarray) -> np.ndarray:
        raw = cut(panel, owners, origins, self.lags)
        if not self.schema.is_forecast:  # its blanks take the value before them
            places = origins[:, None] - np.arange(self.lags)
            latest = panel.latest[places.clip(0)]
            raw = np.where(np.minimum(latest, places) >= panel.starts[owners, None], panel.values[latest], np.nan)
        return np.pad(raw, [(0, 0), (0, self.schema.width - raw.shape[1])], constant_values=np.nan)

    def horizon_values(self, raw: np.ndarray) -> np.ndarray:
        """Return (rows, values, steps ahead)."""
        values = predict_values(self.model, self.schema, raw)
        return values.reshape(len(raw), values.shape[1] // self.series.horizon, self.series.horizon)

    def values(self, raw: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.horizon_values(raw)[..., 0])

    def takes_as_lags(self, frame: pl.DataFrame) -> bool:
        return bool(match_names(self.columns[:1], frame.columns))

    def batches(self, rows: Any, options: ReadOptions = AUTOMATIC, labelled: bool = False) -> Iterator[PredictionBatch]:
        """Forecast each row from the last value before it, or from a horizon before it if that is later."""
        frame = self.frame(rows, options)
        if self.takes_as_lags(frame):
            yield from super().batches(frame, options, labelled)
            return
        panel, odd = self.panel(frame, options), set[int]()
        outside = count_outside([self.target], encode_with_infinities([self.target], frame, Notation(options)))
        for start in range(0, frame.height or 1, self.batch_rows):
            positions = panel.positions[start : start + self.batch_rows]
            owners = panel.owners(positions.clip(0))
            before = np.maximum(np.where(positions > 0, panel.latest[positions - 1], -1), panel.starts[owners] - 1)
            origins = np.maximum(before, positions - self.series.horizon)
            raw = self.windows(panel, owners, origins)
            raw[positions < 0] = np.nan
            values = self.horizon_values(raw)[np.arange(len(raw)), :, (positions - origins - 1).clip(0)]
            odd.update(self._odd_positions(raw, origins))
            if start + self.batch_rows >= frame.height:
                self._warn(panel, odd, outside)
            yield PredictionBatch(
                frame.slice(start, self.batch_rows), raw, values, {}, {} if start else outside, None, None
            )

    def forecast(
        self, rows: Any, steps: int | None = None, *, interval: float | None = None, **reading: Any
    ) -> pl.DataFrame:
        """Forecast the steps after each series' last value; by default, the model's horizon."""
        options, steps = ReadOptions(**reading), self.checked_steps(steps, asked := Questions(interval))
        frame = self.frame(rows, options)
        return self.forecast_panel(self.panel(frame, options, room=steps), steps, asked)

    def checked_steps(self, steps: int | None, asked: Questions) -> int:
        steps = self.series.horizon if steps is None else steps
        if not (isinstance(steps, Integral) and 1 <= steps <= MAX_STEPS):
            raise UserError(f"A forecast can look 1 to {MAX_STEPS:,} steps ahead, not {steps}.")
        self.outputs.check(asked)
        if asked.interval and steps > self.series.horizon:
            raise UserError(
                f"Intervals reach as far as the model's horizon of {counted(self.series.horizon, 'step')}. "
                f"Look less far ahead, or train with dataset.horizon={steps}."
            )
        return int(steps)

    def forecast_panel(self, panel: Panel, steps: int, asked: Questions) -> pl.DataFrame:
        """Forecast a panel that has room for the steps. Past the horizon, forecasts stand in for values."""
        ends, horizon = panel.ends, self.series.horizon
        if (is_empty := panel.lengths == 0).all():
            raise UserError(f"A forecast needs earlier values of {self.target.name}, and the rows have none.")
        if is_empty.any():
            names = listed(map(panel.name_of, np.flatnonzero(is_empty).tolist()))
            log.warning(f"There is no value of {self.target.name} yet, and so no forecast, for {names}.")
        owners = np.repeat(np.arange(len(panel)), steps)
        positions = (ends[:, None] + np.arange(1, steps + 1)).ravel()
        self._check_known(panel, owners, positions)
        work, parts, odd = replace(panel, values=panel.values.copy()), [], set[int]()
        for done in range(0, steps, horizon):
            count, found = min(horizon, steps - done), []
            for own in np.split(np.arange(len(panel)), range(self.batch_rows, len(panel), self.batch_rows)):
                found.append(self.horizon_values(raw := self.windows(work, own, ends[own] + done))[..., :count])
                odd.update(() if done else self._odd_positions(raw, ends[own]))
            parts.append(values := np.concatenate(found))
            centres = self.model.head.decide(torch.from_numpy(values).flatten(1)).numpy()
            work.write(ends[:, None] + done + np.arange(1, count + 1), centres)
        self._warn(panel, odd, {})
        values = np.concatenate(parts, 2).transpose(0, 2, 1).reshape(len(owners), -1)
        # A forecaster's bands follow from its values alone, and those of format 1 from the one step's window.
        needs_windows = asked.interval and not self.schema.is_forecast
        raw = self.windows(panel, owners, ends) if needs_windows else np.empty((len(values), 0))
        table = self.outputs.table(raw, values, asked)
        keys = panel.keys(owners, positions)
        if panel.series.time is None or panel.series.step.unit == "rows":
            keys[-1] = pl.Series("step", positions - ends[owners])
        return pl.DataFrame([*renamed_beside(table.columns, keys), *table.get_columns()])

    def _check_known(self, panel: Panel, owners: np.ndarray, positions: np.ndarray) -> None:
        has_row = np.isin(positions, panel.positions)[:, None]
        may_be_blank = np.array([own.name in self.series.optional for own in self.series.known], dtype=bool)
        lacking = np.isnan(panel.varying[positions, : len(self.series.known)]) & ~(has_row & may_be_blank)
        lacking &= (panel.lengths > 0)[owners, None]
        if lacking.any():
            first = lacking.any(1).argmax(keepdims=True)
            names = listed(own.name for own, lacks in zip(self.series.known, lacking.any(0), strict=True) if lacks)
            raise UserError(
                f"The forecast needs future values of {names}, and {counted(int(lacking.any(1).sum()), 'step')} "
                f"lack them, first {_place(panel, owners[first], positions[first])}. Add a row for each step ahead, "
                f"with those values and a blank {self.target.name}."
            )

    def _odd_positions(self, raw: np.ndarray, origins: np.ndarray) -> list[int]:
        if not self.series.drops_spikes:
            return []
        rows, lags = np.nonzero(spikes(torch.from_numpy(raw[:, : self.lags])).numpy())
        return (origins[rows] - lags).tolist()

    def _warn(self, panel: Panel, odd: set[int], infinite: dict[str, int]) -> None:
        if infinite:
            log.warning(f"Infinite values count as blanks: {self.target.name} ({infinite[self.target.name]:,}).")
        if odd:
            places = (np.array([at]) for at in sorted(odd)[:6])
            named = [
                f"{cell(self.target, panel.values[at[0]])} ({_place(panel, panel.owners(at), at)})" for at in places
            ]
            log.warning(
                f"Values of {self.target.name} far from all those around them count as blanks: "
                f"{listed(named + [''] * (len(odd) - len(named)), 6)}."
            )

    def evaluate(self, rows: Any, **reading: Any) -> Evaluation:
        """Score the forecasts from every origin that has a window, or half of its series, before it."""
        options = ReadOptions(**reading)
        if self.takes_as_lags(frame := self.frame(rows, options)):
            raise UserError(f"A forecaster is scored on the series itself. Give {self.target.name}, and not its lags.")
        panel = self.panel(frame, options)
        owners = panel.owners(origins := np.arange(len(panel.values)))
        needed = np.minimum(self.lags, np.maximum(panel.lengths // 2, 1))
        origins = origins[(origins - panel.starts[owners] + 1 >= needed[owners]) & (origins < panel.ends[owners])]
        most = MAX_SCORED_VALUES // self.series.horizon
        origins = np.sort(np.random.default_rng(0).permutation(origins)[:most])
        chunks = np.split(origins, range(self.batch_rows, len(origins), self.batch_rows))
        values = np.concatenate([self.horizon_values(self.windows(panel, panel.owners(own), own)) for own in chunks])
        forecasts = self.model.head.decide(torch.from_numpy(values).flatten(1))
        truth = torch.from_numpy(future(panel, panel.owners(origins), origins)) + 0 * forecasts
        window, step = np.nonzero(~truth.isnan().numpy())
        if not (scored := len(np.unique(origins[window] + step))):
            raise UserError("No row has a target and values before it to score. For rows without one, use predict.")
        outcome = forecast_outcome(forecasts, truth, torch.from_numpy(naive_errors(panel, origins))[:, None])
        return Evaluation(self.scores(outcome)[0], scored, frame.height - scored, {}, None)

    def drift_of(self, encoded: Iterable[np.ndarray]) -> Drift:
        raise UserError("Drift is for tables, since a series is meant to move. Check a forecaster with evaluate.")


def _place(panel: Panel, owner: np.ndarray, position: np.ndarray) -> str:
    time = panel.time_cells(owner, position)
    return ", ".join(filter(None, [panel.name_of(owner[0]), f"{time.name} {time[0]}"]))
