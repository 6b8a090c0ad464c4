"""`compare.html`: the ranked table, the runs' curves, and the effect of each setting. Nothing here imports torch."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlplab.analysis.comparison import Comparison, Ranking, Row
from mlplab.analysis.comparison_table import remarks, text_rows
from mlplab.analysis.drawing import BLUE, FULL, ORANGE, panels, picture, plain_log_scale, plot_style, shorten
from mlplab.analysis.events import read_curves
from mlplab.analysis.page import Block, PageSection, PageTable, write_html
from mlplab.plurals import counted

MAX_CURVES, MAX_REPEATS, MAX_SETTINGS, MAX_VALUES = 10, 5, 12, 8
PLOTS_PER_ROW = 3


def write_page(comparison: Comparison, path: Path, test: bool) -> None:
    sections = [PageSection("Remarks", remarks(comparison))]
    with plot_style():
        for ranking in comparison.rankings:
            header, *rows = text_rows(ranking, test)
            ranked = [
                [str(rank), *cells, comparison.name(row.runs[0])]
                for rank, (cells, row) in enumerate(zip(rows, ranking.rows, strict=True), 1)
            ]
            caption = f"Ranked by validation {ranking.monitor}; repeats with other seeds give the mean and its spread."
            table = PageTable(["rank", *header, "folder"], ranked, caption, marked=0)
            sections.append(PageSection(ranking.title, [table, *_curves(ranking), *_effects(ranking)]))
    finished = sum(len(row.runs) for ranking in comparison.rankings for row in ranking.rows)
    write_html(path, f"Runs in {comparison.root.name}", counted(finished, "finished run"), sections)


def _curves(ranking: Ranking) -> list[Block]:
    rows = ranking.rows[:MAX_CURVES]
    logged = [[read_curves(run.folder) for run in row.runs[:MAX_REPEATS]] for row in rows]
    present = {tag: None for repeats in logged for curves in repeats for tag in curves}
    tags = sorted(
        (tag for tag in present if tag == "train/loss" or tag.startswith("val/")), key=lambda t: "loss" not in t
    )
    if not (tags := tags[:PLOTS_PER_ROW]):
        return []
    legend_rows = -(-len(rows) // 2)
    figure, axes = panels(len(tags), width=FULL, height=3 + 0.18 * legend_rows)
    lines = {}
    for plot, tag in zip(axes, tags, strict=True):
        for rank, repeats in reversed(list(enumerate(logged))):  # the best goes on top
            for curve in (curves[tag] for curves in repeats if tag in curves):
                marker = "." if len(curve.epochs) < 3 else ""
                style = {"color": f"C{rank}", "linewidth": 1, "alpha": 0.8, "marker": marker}
                (lines[rank],) = plot.plot(*curve, **style)  # type: ignore[arg-type]
        plot.set(title=tag.replace("train/", "training ").replace("val/", "validation "), xlabel="epoch")
        plot.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if plot.dataLim.ymax > 30 * plot.dataLim.ymin > 0:
            plain_log_scale(plot.yaxis)
    ranks = sorted(lines)
    labels = [f"{rank + 1}. {shorten(_label(rows[rank]), 70)}" for rank in ranks]
    figure.legend([lines[rank] for rank in ranks], labels, loc="outside lower center", ncols=2)
    which = f"The best {len(rows)} of {len(ranking.rows):,} rows. " if len(ranking.rows) > len(rows) else ""
    return [picture(figure, "curves", f"{which}Up to {MAX_REPEATS} repeats of a row share its colour.")]


def _label(row: Row) -> str:
    return " ".join(f"{name.rpartition('.')[2]}={value}" for name, value in row.settings.items())


def _effects(ranking: Ranking) -> list[Block]:
    if not (names := ranking.settings[:MAX_SETTINGS]):
        return []
    across, down = min(len(names), PLOTS_PER_ROW), -(-len(names) // PLOTS_PER_ROW)
    figure, axes = panels(across, down, width=max(FULL * across / PLOTS_PER_ROW, 5), height=2.8 * down)
    for plot, name in zip(axes, names, strict=False):
        scores = defaultdict(list)
        for row in ranking.rows:
            for run in row.runs:
                if ranking.monitor in run.result.val:
                    scores[row.settings[name]].append(run.result.val[ranking.monitor])
        _effect(plot, scores)
        plot.set(xlabel=shorten(name, 40))
    for plot in axes[::across]:
        plot.set_ylabel(f"validation {ranking.monitor}")
    for plot in axes[len(names) :]:
        plot.set_visible(False)
    better = "Lower" if ranking.lower_is_better else "Higher"
    caption = (
        f"The effect of each setting. A dot is a run, and a bar the mean over all other settings. {better} is better."
    )
    return [picture(figure, "effects", caption)]


def _effect(plot: Axes, scores: dict[str, list[float]]) -> None:
    """Plot the runs' scores against the values of one setting. `scores` lists the best value first."""
    numbers = {}
    with suppress(ValueError):
        numbers = {value: float(value) for value in scores}
    if len(numbers) > MAX_VALUES:  # a search has drawn them from a range
        x, y = np.transpose([(numbers[value], score) for value, own in scores.items() for score in own])
        plot.scatter(x, y, s=14, color=BLUE, alpha=0.6, linewidths=0)
        if max(numbers.values()) > 30 * min(numbers.values()) > 0:
            plain_log_scale(plot.xaxis)
        return
    values = sorted(list(scores)[:MAX_VALUES], key=lambda value: numbers.get(value, (len(value), value)))
    for at, own in enumerate(scores[value] for value in values):
        jitter = np.random.default_rng(at).uniform(-0.15, 0.15, len(own)) if len(own) > 1 else 0
        plot.scatter(at + jitter, own, s=14, color=BLUE, alpha=0.6, linewidths=0)
        plot.hlines(np.mean(own), at - 0.3, at + 0.3, color=ORANGE, linewidth=2)
    labels = [shorten(value, 18) for value in values]
    plot.set_xticks(range(len(values)), labels, rotation=40 if sum(map(len, labels)) > 32 else 0)
