"""Naive forecasts of a panel, and their past errors, which are the scale of MASE."""

import numpy as np

from mlplab.tables.panel import Panel


def naive_forecasts(panel: Panel, origins: np.ndarray, season: int) -> np.ndarray:
    """Repeat the last season through the horizon. Where that is blank, take the last value."""
    places = origins[:, None] + np.arange(panel.series.horizon) % season + 1 - season
    found = np.where(places >= panel.starts[panel.owners(origins), None], panel.values[places.clip(0)], np.nan)
    return np.where(np.isnan(found), panel.values[panel.latest[origins], None], found)


def naive_errors(panel: Panel, origins: np.ndarray) -> np.ndarray:
    """Return the mean absolute change over a season up to each origin; over a step, if there is no season yet."""
    owners = panel.owners(origins)
    seasonal = _mean_changes(panel, owners, origins, panel.series.season)
    if panel.series.season == 1 or not np.isnan(seasonal).any():
        return seasonal
    return np.where(np.isnan(seasonal), _mean_changes(panel, owners, origins, 1), seasonal)


def _mean_changes(panel: Panel, owners: np.ndarray, origins: np.ndarray, lag: int) -> np.ndarray:
    means, order = np.full(len(origins), np.nan), np.argsort(owners, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(order) else ():
        start = panel.starts[owners[rows[0]]]  # a sum over all the series would lose the small ones
        values = panel.values[start : origins[rows].max() + 1]
        changes = np.abs(np.append(np.full(min(lag, len(values)), np.nan), values[lag:] - values[:-lag]))
        totals, counts = (own.cumsum()[origins[rows] - start] for own in (np.nan_to_num(changes), ~np.isnan(changes)))
        means[rows] = np.where(totals > 0, totals / np.maximum(counts, 1), np.nan)
    return means
