"""The server's answers for a forecaster, with the history that its page draws."""

from typing import Any

import numpy as np
import polars as pl

from mlplab.errors import UserError
from mlplab.inference.http_rows import Json, JsonRows, request_error
from mlplab.inference.predictor import NO_FORECASTER, Predictor
from mlplab.inference.questions import Questions
from mlplab.inference.series import SeriesPredictor
from mlplab.inference.uploads import first_rows, noting
from mlplab.tables.cells import as_text
from mlplab.tables.limits import TooLarge
from mlplab.tables.options import ReadOptions
from mlplab.tables.panel import Panel
from mlplab.tables.reading import AUTOMATIC

MAX_AHEAD, MAX_FORECASTS = 1000, 100_000
MAX_DRAWN, MIN_HISTORY = 50, 40


def answer_json(predictor: Predictor, rows: JsonRows, body: bytes, steps: int | None, asked: Questions) -> Json:
    if not isinstance(predictor, SeriesPredictor):
        raise UserError(NO_FORECASTER)
    try:
        counts: Json
        with noting() as notes:
            if steps is None:
                batches = list(predictor.batches(rows.frame(body)))
                table = pl.concat(predictor.outputs.table(own.raw, own.values, asked) for own in batches)
                counts = {"unknown": batches[0].unknown, "outside": batches[0].outside}
            else:
                table, panel = forecast(predictor, rows.frame(body), AUTOMATIC, steps, asked)
                counts = {"unknown": {}, "outside": {}, "charts": _charts(table, panel, steps)}
    except UserError as error:
        raise request_error(error, "rows") from error
    return {"predictions": table.to_dicts(), **counts, "notes": notes}


def forecast(
    predictor: Predictor, rows: Any, options: ReadOptions, steps: int, asked: Questions
) -> tuple[pl.DataFrame, Panel]:
    if not isinstance(predictor, SeriesPredictor):
        raise UserError(NO_FORECASTER)
    too_many = TooLarge(
        f"The server looks {MAX_AHEAD:,} steps ahead, for {MAX_FORECASTS:,} forecasts in all. Ask for fewer."
    )
    if predictor.checked_steps(steps, asked) > MAX_AHEAD:
        raise too_many
    if len(panel := predictor.panel(predictor.frame(rows, options), options, room=steps)) * steps > MAX_FORECASTS:
        raise too_many
    return predictor.forecast_panel(panel, steps, asked), panel


def preview(table: pl.DataFrame, panel: Panel, steps: int) -> Json:
    keys = 1 + (panel.names is not None)
    shown = {"count": table.height, "rows": first_rows(table), "columns": table.columns, "inputs": keys}
    return shown | {"unknown": {}, "outside": {}, "moved": [], "charts": _charts(table, panel, steps)}


def _charts(table: pl.DataFrame, panel: Panel, steps: int) -> list[Json]:
    """Give each of the first series' latest values, and its forecasts."""
    drawn = []
    for owner, end in enumerate(panel.ends[:MAX_DRAWN]):
        shown = max(3 * steps, 2 * panel.series.season, MIN_HISTORY)
        positions = np.arange(max(panel.starts[owner], end + 1 - shown), end + 1 + steps)
        times = as_text(panel.time_cells(np.full(len(positions), owner), positions)).str.strip_suffix(":00.000")
        own = table.slice(owner * steps, steps).select("^(prediction|lower|upper)$").to_dict(as_series=False)
        values = int((~np.isnan(panel.values[panel.starts[owner] : end + 1])).sum())
        history = panel.values[positions[:-steps]].tolist()
        drawn.append(
            {"name": panel.name_of(owner), "times": times.to_list(), "history": history, "values": values, **own}
        )
    return drawn
