"""How the prediction moves with each leading column: partial dependence (Friedman 2001)."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mlplab.analysis.drawing import FULL, panels, picture, shorten
from mlplab.analysis.page import Block
from mlplab.analysis.trained_run import TrainedRun
from mlplab.nn.model import in_chunks
from mlplab.tables.cell_text import cell

MAX_COLUMNS, PER_ROW, MAX_POINTS, MAX_CATEGORIES, MAX_LINES, MAX_ROWS = 6, 3, 16, 8, 5, 200


def effects(run: TrainedRun, ranking: np.ndarray) -> list[Block]:
    schema = run.schema
    grids = {at: _grid(run, at) for at in ranking[: 2 * MAX_COLUMNS] if not schema.inputs[at].slots}
    grids = dict([(at, grid) for at, grid in grids.items() if len(grid) > 1][:MAX_COLUMNS])
    if not grids:
        return []
    lines, rows = _lines(run), -(-len(grids) // PER_ROW)
    figure, axes = panels(PER_ROW, rows, width=FULL, height=2.5 * rows)
    for plot, (at, grid) in zip(axes, grids.items(), strict=False):
        _draw(plot, run, at, grid, _dependence(run, at, grid)[:, list(lines)])
        plot.sharey(axes[0])
    for plot in axes[len(grids) :]:
        plot.set_visible(False)
    axes[0].autoscale(axis="y")
    if len(lines) > 1:
        figure.legend(axes[0].lines, [shorten(name) for name in lines.values()], loc="outside right upper")
    what = "probability" if schema.classes else "prediction"
    what += f" of {next(iter(lines.values()))}" if len(lines) == 1 else ""
    caption = (
        f"The mean {what} when every one of some {run.held_out_name} rows is given this value. It shows what the "
        "model has learned, and no cause. `mlplab predict --explain` gives the effects for single rows."
    )
    return [picture(figure, "effects", caption)]


def _lines(run: TrainedRun) -> dict[int, str]:
    """Choose the model's values to draw, and name them."""
    schema = run.schema
    if not schema.classes:
        return {0: schema.targets[0].name}
    if len(schema.targets) > 1:
        return {at: target.name for at, target in enumerate(schema.targets[:MAX_LINES])}
    counts = run.training.outcome.targets[:, 0].long().bincount(minlength=len(schema.classes))
    codes = [1] if len(schema.classes) == 2 else sorted(counts.argsort(descending=True)[:MAX_LINES].tolist())
    return {code: schema.classes[code] for code in codes}


def _grid(run: TrainedRun, at: int) -> np.ndarray:
    """Choose values that occur in training, which every encoding knows."""
    values = run.training.raw[:, at].numpy()
    values = values[~np.isnan(values)]
    if run.schema.inputs[at].kind in ("category", "boolean") or not len(values):
        codes, counts = np.unique(values, return_counts=True)
        return np.sort(codes[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]])
    distinct = np.unique(values)
    levels = np.linspace(0.01, 0.99, MAX_POINTS)
    return distinct if len(distinct) <= MAX_POINTS else np.unique(np.quantile(values, levels, method="nearest"))


def _dependence(run: TrainedRun, at: int, grid: np.ndarray) -> np.ndarray:
    each, means = -(-run.row_budget(MAX_ROWS, MAX_COLUMNS * MAX_POINTS) // len(run.by_member)), []
    for member, sample in run.by_member:
        raw = sample.raw[:each].repeat(len(grid), 1, 1)
        raw[..., at] = torch.from_numpy(grid)[:, None]
        values = in_chunks(member, raw.flatten(0, 1))
        values = values if run.schema.classes else member.head.decide(values)
        means.append(values.unflatten(0, raw.shape[:2]).mean(1))
    return torch.stack(means).mean(0).numpy()


def _draw(plot: Axes, run: TrainedRun, at: int, grid: np.ndarray, means: np.ndarray) -> None:
    column = run.schema.inputs[at]
    plot.set_title(shorten(column.name, 36))
    if column.kind in ("category", "boolean"):
        labels = [shorten(cell(column, code), 12) for code in grid]
        slant = {"rotation": 35, "ha": "right"} if sum(map(len, labels)) > 28 else {}
        plot.plot(means, "o")
        plot.set_xticks(range(len(grid)), labels, **slant)  # type: ignore[arg-type]
        plot.set_xlim(-0.5, len(grid) - 0.5)
    else:
        plot.plot(grid, means, marker=".")
        plot.xaxis.set_major_locator(MaxNLocator(3 if column.kind == "date" else 4))
        plot.xaxis.set_major_formatter(lambda value, _: cell(column, round(value) if column.kind == "date" else value))
    target = run.schema.targets[0]
    plot.yaxis.set_major_formatter(PercentFormatter(1) if run.schema.classes else lambda value, _: cell(target, value))
