"""Sliding windows over a series."""

import numpy as np
import polars as pl


def lagged(values: np.ndarray, window: int, history: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's lags, the latest first, and the history for the next chunk.

    Blanks are forward-filled, so that no window looks ahead. Lags before the first value are NaN.
    """
    past = np.concatenate([np.full(window, np.nan) if history is None else history, values])
    past = pl.Series(past, nan_to_null=True).forward_fill().to_numpy()
    return np.lib.stride_tricks.sliding_window_view(past, window)[:-1, ::-1].copy(), past[-window:]
