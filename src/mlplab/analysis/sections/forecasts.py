"""A forecaster's sections: its errors by step, its forecasts with their bands, and the series that it did worst on."""

from typing import cast

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mlplab.analysis.drawing import AXIS_MARGINS, BLUE, FULL, GREY, ORANGE, panels, picture, shorten
from mlplab.analysis.page import Block, Listing, PageSection, PageTable
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import number
from mlplab.data.series.datamodule import SeriesRows
from mlplab.inference.forward import predict_bounds, predict_values
from mlplab.nn.forecast_head import ForecastHead
from mlplab.runs.folder import RunFolder
from mlplab.tables.cell_text import cell
from mlplab.tables.naive import naive_errors
from mlplab.tables.panel import Panel
from mlplab.tables.windows import cut
from mlplab.training.forecasting import LEVEL

MAX_DRAWN, MAX_LISTED, MIN_HISTORY, MAX_HISTORY = 4, 10, 40, 400


def forecast_sections(run: TrainedRun, folder: RunFolder) -> list[PageSection]:
    panel, tested = cast(SeriesRows, run.data.rows).windows.panel, pl.DataFrame()
    if run.result.test and folder.predictions_file.exists():
        numbers = dict.fromkeys(("true", "prediction", "lower", "upper", "naive"), pl.Float64)
        columns = ["row", "split", "ahead", *numbers]
        tested = pl.read_csv(folder.predictions_file, columns=columns, schema_overrides=numbers).filter(split="test")
        positions = panel.positions[tested["row"].to_numpy()]
        origins = positions - tested["ahead"].to_numpy()
        tested = tested.with_columns(
            position=positions, owner=panel.owners(positions), scale=naive_errors(panel, origins)
        )
    return [
        PageSection("Forecasts", _ahead(run, panel)),
        PageSection("By step", _by_step(run)),
        PageSection(
            "Worst series" if len(panel) > 1 else "Backtest", _worst(run, panel, tested) if tested.height else []
        ),
        PageSection("Data", [Listing(run.data.description())]),
    ]


def _ahead(run: TrainedRun, panel: Panel) -> list[Block]:
    series, model, head = panel.series, run.model, cast(ForecastHead, run.model.head)
    owners = np.flatnonzero(panel.lengths > 0)[:MAX_DRAWN]
    raw = cut(panel, owners, origins := panel.ends[owners], series.window)
    values = predict_values(model, run.schema, raw)
    forecasts = values.reshape(len(owners), head.channels, -1)[:, head.middle]
    ends = np.full((len(owners), 2 * series.horizon), np.nan)
    if model.intervals and model.intervals.highest_level >= LEVEL:
        ends = predict_bounds(model, raw, values, model.intervals.limits(LEVEL))
    figure, axes = _panels(len(owners))
    for plot, owner, origin, centre, own in zip(axes, owners, origins, forecasts, ends, strict=False):
        _history(plot, run, panel, owner, origin, origin)
        _forecast(plot, origin + np.arange(1, series.horizon + 1), centre, *np.split(own, 2))
    caption = f"The saved model's forecast after the last value, with its {LEVEL:.0%} band."
    caption += f" These are the first {len(owners)} of {len(panel):,} series." if len(panel) > len(owners) else ""
    caption += " Known columns count as usual where the file has no future values." if series.known else ""
    return [picture(figure, "forecasts", caption)]


def _by_step(run: TrainedRun) -> list[Block]:
    steps = run.result.by_step
    names = [name for name in ("mase", "smape", "rmse") if steps and name in steps[0]["test"]]
    if len(steps) < 2 or not names:
        return []
    figure, axes = panels(len(names), width=FULL, height=2.7, margins=AXIS_MARGINS)
    for plot, name in zip(axes, names, strict=True):
        for model, colour in zip(steps[0], (BLUE, ORANGE, GREY), strict=False):
            scores = [step[model].get(name, np.nan) for step in steps]
            label = "this model" if model == "test" else model
            plot.plot(range(1, len(steps) + 1), scores, marker="." * (len(steps) < 30), color=colour, label=label)
        plot.set(title=name, xlabel="steps ahead", ylim=(0, None))
        plot.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes[0].legend()
    return [picture(figure, "errors by step", "On the backtest's test steps.")]


def _worst(run: TrainedRun, panel: Panel, tested: pl.DataFrame) -> list[Block]:
    ours, naive = ((pl.col(name) - pl.col("true")).abs() for name in ("prediction", "naive"))
    mase = (ours / pl.col("scale")).fill_nan(None).mean()
    by_series = tested.group_by("owner").agg(mase=mase, mae=ours.mean(), naive=naive.mean())
    by_series = by_series.sort("mase", "mae", "owner", descending=True, nulls_last=True)
    figure, axes = _panels(min(by_series.height, MAX_DRAWN))
    for plot, owner in zip(axes, by_series["owner"][:MAX_DRAWN], strict=False):
        own = tested.filter(owner=owner).with_columns(origin=pl.col("position") - pl.col("ahead")).sort("position")
        origins = own["origin"].to_numpy()
        own = own.filter((origins.max() - origins) % panel.series.horizon == 0)  # forecasts that do not overlap
        _history(plot, run, panel, owner, own["position"][0] - 1, own["position"][-1])
        _forecast(plot, *own["position", "prediction", "lower", "upper"].to_numpy().T)
    caption = "Forecasts of the backtest, by a model that had seen none of these steps."
    if (covered := tested["true"].is_between(tested["lower"], tested["upper"]).mean()) is not None:
        caption += f" Over all series, their {LEVEL:.0%} bands hold {cast(float, covered):.0%} of the values."
    blocks: list[Block] = [picture(figure, "backtest", caption)]
    if len(panel) > 1:
        rows = [
            [panel.name_of(owner), *(number(np.nan if score is None else score) for score in scores)]
            for owner, *scores in by_series.head(MAX_LISTED).iter_rows()
        ]
        blocks.append(PageTable(["series", "mase", "mae", "naive mae"], rows, "The highest MASE first."))
    return blocks


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    rows = -(-count // 2)
    figure, axes = panels(min(count, 2), rows, width=FULL, height=2.5 * rows)
    for plot in axes[count:]:
        plot.set_visible(False)
    return figure, axes


def _history(plot: Axes, run: TrainedRun, panel: Panel, owner: int, origin: int, end: int) -> None:
    series = panel.series
    shown = min(max(3 * series.horizon, 2 * series.season, MIN_HISTORY), MAX_HISTORY)
    positions = np.arange(max(panel.starts[owner], origin + 1 - shown), end + 1)
    plot.plot(positions, panel.values[positions], color="#333333", linewidth=1, marker=".", markersize=2)
    plot.set_title(shorten(panel.name_of(owner) or run.schema.targets[0].name, 48))
    plot.xaxis.set_major_locator(MaxNLocator(3, integer=True))

    def time(position: float, _: object) -> str:
        return str(panel.time_cells(np.array([owner]), np.array([round(position)]))[0]).removesuffix(":00")

    plot.xaxis.set_major_formatter(time)
    plot.yaxis.set_major_formatter(lambda value, _: cell(run.schema.targets[0], value))


def _forecast(plot: Axes, positions: np.ndarray, centre: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    if len(positions) == 1:
        plot.vlines(positions, lower, upper, color=BLUE, alpha=0.3, linewidth=5)
    plot.fill_between(positions, lower, upper, color=BLUE, alpha=0.2, linewidth=0)
    plot.plot(positions, centre, color=BLUE, marker="." * (len(positions) < 30))
