"""A forecaster's raw rows: windows that are cut from a panel as they are needed."""

from dataclasses import replace

import numpy as np

from mlplab.tables.panel import Panel
from mlplab.tables.schema import Column, Series


def window_columns(target: str, series: Series) -> tuple[Column, ...]:
    """Name a window's values. Lags start with the latest."""

    def numbered(column: Column, word: str, count: int) -> list[Column]:
        return [replace(column, name=f"{column.name}_{word}_{number}") for number in range(1, count + 1)]

    return (
        *numbered(Column(target), "lag", series.window),
        *(own for column in (*series.known, *series.past) for own in numbered(column, "lag", series.recent)),
        *(own for column in series.known for own in numbered(column, "ahead", series.horizon)),
        *series.constant,
        *([series.time] if series.calendar and series.time else []),
    )


def cut(
    panel: Panel, owners: np.ndarray, origins: np.ndarray, lags: int, visible: np.ndarray | None = None
) -> np.ndarray:
    """Cut a window at each origin. Of the known columns it sees `visible` steps ahead, or else the whole horizon."""
    series, rows = panel.series, len(origins)
    parts = [_around(panel, panel.values, owners, origins, -np.arange(lags))]
    if panel.varying.shape[1]:
        recent = _around(panel, panel.varying, owners, origins, -np.arange(series.recent))
        ahead = _ahead(panel, panel.varying[:, : len(series.known)], owners, origins, visible)
        parts += [own.transpose(0, 2, 1).reshape(rows, own.shape[1] * own.shape[2]) for own in (recent, ahead)]
    parts += [panel.constant[owners], *([panel.times(owners, origins + 1)[:, None]] if series.calendar else [])]
    return np.concatenate(parts, 1)


def future(panel: Panel, owners: np.ndarray, origins: np.ndarray, visible: np.ndarray | None = None) -> np.ndarray:
    """Return the values of the horizon after each origin."""
    return _ahead(panel, panel.values, owners, origins, visible)


def _ahead(
    panel: Panel, values: np.ndarray, owners: np.ndarray, origins: np.ndarray, visible: np.ndarray | None
) -> np.ndarray:
    ahead = np.arange(1, panel.series.horizon + 1)
    found = _around(panel, values, owners, origins, ahead)
    if visible is not None:
        found[ahead > visible[:, None]] = np.nan
    return found


def _around(panel: Panel, values: np.ndarray, owners: np.ndarray, origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Take the values so many steps from each origin, with blanks past either end of its series."""
    places = origins[:, None] + steps
    found = values[places.clip(0, len(values) - 1)]
    found[(places < panel.starts[owners, None]) | (places >= panel.starts[owners + 1, None])] = np.nan
    return found
