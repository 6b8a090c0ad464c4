"""The data: its sizes, its target, and the columns of a sample of the training rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlplab.analysis.drawing import BLUE, FULL, HALF, IMAGES_PER_ROW, gallery, panels, picture, shorten
from mlplab.analysis.page import Block, Listing, PageTable
from mlplab.analysis.trained_run import TrainedRun
from mlplab.plurals import counted
from mlplab.tables.cell_text import cell
from mlplab.tables.schema import Column

MAX_LISTED, MAX_DRAWN, MAX_CORRELATED, MAX_BARS = 500, 8, 15, 6


def data(run: TrainedRun, ranking: np.ndarray) -> list[Block]:
    schema, split, folds = run.schema, run.splits[0], len(run.splits)
    fitting = (
        f"{len(split.train) + len(split.val):,} in {folds} folds"
        if folds > 1
        else f"{len(split.train):,} to train, {len(split.val):,} to validate"
    )
    image = schema.image
    each = f"{image.height} by {image.width} pixels" if image else counted(len(schema.inputs), "input column")
    blocks: list[Block] = [
        f"{len(run.data.rows.inputs):,} rows of {each}: {fitting} and {len(run.data.test_rows):,} to test."
    ]
    if schema.classes:
        blocks.append(_balance(run))
    if image:
        truth = run.training.outcome.targets[:, 0].numpy()
        rows = np.concatenate([np.flatnonzero(truth == value)[:1] for value in np.unique(truth)[:IMAGES_PER_ROW]])
        titles = [[cell(schema.targets[0], truth[row])] for row in rows]
        return [*blocks, gallery(image, run.training.raw[rows].numpy(), titles, "examples", "Training images.")]
    blocks += [_columns(run, ranking), *_distributions(run, ranking), *_correlations(run, ranking)]
    if description := run.data.description():
        blocks.append(Listing(description, folded_under="How the file was read"))
    return blocks


def _balance(run: TrainedRun) -> PageTable:
    schema, targets, split = run.schema, run.data.rows.targets.numpy(), run.splits[0]
    parts = {"training": split.train, "validation": split.val}
    if len(run.splits) > 1:
        parts = {"in folds": np.concatenate([split.train, split.val])}
    parts = {name: rows for name, rows in {**parts, "test": run.data.test_rows}.items() if len(rows)}
    if len(schema.targets) > 1:
        names, counts = [target.name for target in schema.targets], [targets[rows].sum(0) for rows in parts.values()]
    else:
        names = list(schema.classes)
        counts = [np.bincount(targets[rows, 0].astype(int), minlength=len(names)) for rows in parts.values()]
    shares = np.sum(counts, 0) / sum(map(len, parts.values()))
    rows = [[name, *(f"{n[at]:,.0f}" for n in counts), f"{shares[at]:.1%}"] for at, name in enumerate(names)]
    return PageTable(["class", *parts, "share"], rows[:MAX_LISTED], "Class balance.")


def _columns(run: TrainedRun, ranking: np.ndarray) -> PageTable:
    schema, inputs, rows = run.schema, run.data.rows.inputs.numpy(), []
    for at in np.sort(ranking[:MAX_LISTED]):
        column, values = schema.inputs[at], run.training.raw[:, at].numpy()
        blanks = np.count_nonzero(np.isnan(inputs[:, at]))
        missing = f"{blanks:,} ({blanks / len(inputs):.1%})" if blanks else "0"
        rows.append([column.name, column.kind, missing, *_typical(column, values[~np.isnan(values)])])
    caption = f"Blanks are counted in all rows; the rest describes {len(run.training):,} training rows."
    if len(ranking) > MAX_LISTED:
        caption += f" These are the {MAX_LISTED} most important columns."
    return PageTable(
        ["column", "kind", "missing", "distinct", "median or commonest", "lowest", "highest"], rows, caption
    )


def _typical(column: Column, values: np.ndarray) -> list[str]:
    distinct, counts = np.unique(values, return_counts=True)
    if not len(values):
        return ["0", "", "", ""]
    if column.categories or column.words:
        return [f"{len(distinct):,}", cell(column, distinct[counts.argmax()]), "", ""]
    return [f"{len(distinct):,}", *(cell(column, value) for value in np.quantile(values, [0.5, 0, 1], method="lower"))]


def _with_targets(run: TrainedRun, inputs: list[int]) -> list[tuple[Column, np.ndarray]]:
    schema, sample = run.schema, run.training
    targets = zip(schema.targets[:3], sample.outcome.targets.T.numpy(), strict=False)
    return [*targets, *((schema.inputs[at], sample.raw[:, at].numpy()) for at in inputs)]


def _distributions(run: TrainedRun, ranking: np.ndarray) -> list[Block]:
    drawn = _with_targets(run, list(ranking[:MAX_DRAWN]))
    drawn = [pair for pair in drawn if not (run.schema.classes and pair[0] in run.schema.targets)][:MAX_DRAWN]
    rows = -(-len(drawn) // 4)
    figure, axes = panels(4, rows, width=FULL, height=1.7 * rows)
    for plot, (column, values) in zip(axes, drawn, strict=False):
        _distribution(plot, column, values[~np.isnan(values)])
    for plot in axes[len(drawn) :]:
        plot.set_visible(False)
    return [picture(figure, "distributions", "Distributions in the training rows, the most important columns first.")]


def _distribution(plot: Axes, column: Column, values: np.ndarray) -> None:
    plot.set_title(shorten(column.name, 26))
    if column.categories or column.words:
        codes, counts = np.unique(values, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:MAX_BARS][::-1]
        labels = [shorten(cell(column, code), 14) for code in codes[top]]
        plot.barh(range(len(top)), counts[top], color=BLUE, tick_label=labels)
    else:
        plot.hist(values, 24, color=BLUE, histtype="stepfilled")
        plot.set_yticks([])
        plot.spines["left"].set_visible(False)
    plot.xaxis.set_major_locator(MaxNLocator(2 if column.kind == "date" else 3))
    if column.kind == "date":
        plot.xaxis.set_major_formatter(lambda days, _: cell(column, round(days)))


def _correlations(run: TrainedRun, ranking: np.ndarray) -> list[Block]:
    ordered = [at for at in ranking if len(run.schema.inputs[at].categories) <= 2]  # more categories have no order
    pairs = _with_targets(run, ordered[:MAX_CORRELATED])
    pairs = [pair for pair in pairs if len(pair[0].categories) <= 2 and np.nanstd(pair[1]) > 0][:MAX_CORRELATED]
    if len(pairs) < 2:
        return []
    matrix = np.corrcoef([np.nan_to_num(values - np.nanmean(values)) for _, values in pairs])
    labels, side = [shorten(column.name, 18) for column, _ in pairs], HALF if len(pairs) > 6 else 3.4
    figure, (plot,) = panels(width=side + 0.8, height=side)
    figure.colorbar(plot.imshow(matrix, "RdBu_r", vmin=-1, vmax=1), ax=plot, shrink=0.7, ticks=[-1, 0, 1])
    plot.set_xticks(range(len(labels)), labels, rotation=90)
    plot.set_yticks(range(len(labels)), labels)
    return [
        picture(figure, "correlations", "Pearson correlations of the most important numeric and two-valued columns.")
    ]
