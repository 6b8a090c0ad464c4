"""How the forecaster adapts to its series: the season, the window, and the length of training."""

from dataclasses import replace

import numpy as np
import torch

from mlplab.nn.window_scaling import spikes
from mlplab.tables.panel import Panel
from mlplab.tables.schema import Series
from mlplab.tables.steps import calendar_season
from mlplab.tables.windows import cut

ONE_STEP_WINDOW, MAX_WINDOW, MAX_RECENT = 24, 1000, 14
EARLY_SHARE = 0.6  # of the time: what is inferred from values uses only these, which no backtest reaches by default
MAX_SEASON, MIN_CORRELATION, SAMPLE_SERIES, SAMPLE_WINDOWS = 400, 0.2, 200, 5000
USUAL_SPIKES = 0.1  # where more windows than this have one, they are the series' nature
SAMPLES, MIN_EPOCHS, MAX_EPOCHS = 360_000, 3, 40


def completed(panel: Panel, horizon: int | None, window: int | None, season: int | None, is_plain: bool) -> Series:
    """Fill in what the user has left open. A plain run forecasts one step from the target alone."""
    series, early = panel.series, _early_parts(panel)
    horizon, season = horizon or 1, season or calendar_season(series.step) or _season_of(early)
    is_fine = series.step.unit == "weekdays" or (series.step.unit == "days" and series.step.size <= 1)
    if window is None:
        window = ONE_STEP_WINDOW if is_plain and season <= ONE_STEP_WINDOW else _window(panel, horizon, season, is_fine)
    recent = min(max(horizon, min(season, MAX_RECENT), 4), MAX_RECENT, window) if series.known or series.past else 0
    series = replace(series, window=window, horizon=horizon, season=season, recent=recent)
    sizes = np.abs(np.concatenate(early))
    usual = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0
    return replace(series, calendar=is_fine and not is_plain, usual_size=usual, drops_spikes=_are_rare(panel, window))


def _window(panel: Panel, horizon: int, season: int, is_fine: bool) -> int:
    """Take three horizons and two seasons; at least 12 steps of months or 28 others, and of hours a week."""
    wanted = max(
        3 * horizon, 2 * season + (horizon if season > 12 else 1), 12 if panel.series.step.unit == "months" else 28
    )
    if is_fine and panel.series.step.size < 1 and season <= 48:
        wanted = max(wanted, 7 * season + horizon)
    return min(wanted, MAX_WINDOW, 2 * int(np.diff(panel.starts).max()))


def _early_counts(panel: Panel) -> np.ndarray:
    lengths = np.diff(panel.starts)
    until = EARLY_SHARE * np.median(panel.first_steps + lengths)
    return np.clip(until - panel.first_steps, 0, lengths).astype(int)


def _early_parts(panel: Panel) -> list[np.ndarray]:
    counts = _early_counts(panel)
    chosen = np.flatnonzero(counts)[:: len(panel) // SAMPLE_SERIES + 1]
    return [panel.values[panel.starts[at] :][: counts[at]] for at in chosen] or [np.zeros(0)]


def _season_of(parts: list[np.ndarray]) -> int:
    """Find the lag at which the changes are most alike, for series without a calendar."""
    sums, counts = np.zeros(MAX_SEASON + 2), np.zeros(MAX_SEASON + 2)
    for values in parts:
        changes = np.nan_to_num(np.diff(values[-20 * MAX_SEASON :]))
        if len(changes) > 5 and changes.std() > 0:
            changes = np.clip((changes - changes.mean()) / changes.std(), -4, 4)
            lags = min(len(changes) // 2, MAX_SEASON + 2)
            sums[:lags] += np.correlate(changes, changes, "full")[len(changes) - 1 :][:lags]
            counts[:lags] += len(changes)
    alike = sums / np.maximum(counts, 1)
    is_peak = (alike[2:-1] > alike[1:-2]) & (alike[2:-1] >= alike[3:])
    peaks = alike[2:-1] * is_peak * (alike[2:-1] > np.maximum(MIN_CORRELATION, 4 / np.sqrt(counts[2:-1] + 1)))
    return int(np.flatnonzero(peaks >= 0.9 * peaks.max())[0]) + 2 if peaks.any() else 1


def _are_rare(panel: Panel, window: int) -> bool:
    counts, random = _early_counts(panel), np.random.default_rng(0)
    owners = random.choice(np.flatnonzero(counts), SAMPLE_WINDOWS) if counts.any() else np.zeros(1, dtype=int)
    origins = panel.starts[owners] + (random.random(len(owners)) * counts[owners]).astype(int)
    lags = torch.from_numpy(cut(panel, owners, origins, window)[:, :window])
    return bool(spikes(lags).any(1).double().mean() < USUAL_SPIKES)


def overrides(windows: int) -> list[str]:
    epochs = min(max(round(SAMPLES / windows), MIN_EPOCHS), MAX_EPOCHS)
    batch_size = 256 if windows > 4000 else 128 if windows > 1500 else 64 if windows > 300 else 32
    return [f"trainer.max_epochs={epochs}", f"dataset.batch_size={batch_size}"]
