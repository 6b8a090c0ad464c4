"""The data: its sizes, its target, and the columns of a sample of the training rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mlplab.analysis.drawing import ACROSS, BLUE, FULL, HALF, gallery, panels, picture, short
from mlplab.analysis.page import Block, Listing, Table
from mlplab.analysis.study import Study
from mlplab.analysis.wording import cell
from mlplab.plurals import counted
from mlplab.tables.schema import Column

MOST_LISTED, MOST_DRAWN, MOST_CORRELATED, MOST_BARS = 500, 8, 15, 6


def data(study: Study, ranking: np.ndarray) -> list[Block]:
    schema, split, folds = study.schema, study.splits[0], len(study.splits)
    fitting = (
        f"{len(split.train) + len(split.val):,} in {folds} folds"
        if folds > 1
        else f"{len(split.train):,} to train, {len(split.val):,} to validate"
    )
    image = schema.image
    each = f"{image.height} by {image.width} pixels" if image else counted(len(schema.inputs), "input column")
    blocks: list[Block] = [
        f"{len(study.data.rows.inputs):,} rows of {each}: {fitting} and {len(study.data.test_rows):,} to test."
    ]
    if schema.classes:
        blocks.append(_balance(study))
    if image:
        truth = study.training.outcome.targets[:, 0].numpy()
        rows = np.concatenate([np.flatnonzero(truth == value)[:1] for value in np.unique(truth)[:ACROSS]])
        titles = [[cell(schema.targets[0], truth[row])] for row in rows]
        return [*blocks, gallery(image, study.training.raw[rows].numpy(), titles, "examples", "Training images.")]
    blocks += [_columns(study, ranking), *_distributions(study, ranking), *_correlations(study, ranking)]
    if description := study.data.description():
        blocks.append(Listing(description, folded_under="How the file was read"))
    return blocks


def _balance(study: Study) -> Table:
    schema, targets, split = study.schema, study.data.rows.targets.numpy(), study.splits[0]
    parts = {"training": split.train, "validation": split.val}
    if len(study.splits) > 1:
        parts = {"in folds": np.concatenate([split.train, split.val])}
    parts = {name: rows for name, rows in {**parts, "test": study.data.test_rows}.items() if len(rows)}
    if len(schema.targets) > 1:
        names, counts = [target.name for target in schema.targets], [targets[rows].sum(0) for rows in parts.values()]
    else:
        names = list(schema.classes)
        counts = [np.bincount(targets[rows, 0].astype(int), minlength=len(names)) for rows in parts.values()]
    shares = np.sum(counts, 0) / sum(map(len, parts.values()))
    rows = [[name, *(f"{n[at]:,.0f}" for n in counts), f"{shares[at]:.1%}"] for at, name in enumerate(names)]
    return Table(["class", *parts, "share"], rows[:MOST_LISTED], "Class balance.")


def _columns(study: Study, ranking: np.ndarray) -> Table:
    schema, inputs, rows = study.schema, study.data.rows.inputs.numpy(), []
    for at in np.sort(ranking[:MOST_LISTED]):
        column, values = schema.inputs[at], study.training.raw[:, at].numpy()
        blanks = np.count_nonzero(np.isnan(inputs[:, at]))
        missing = f"{blanks:,} ({blanks / len(inputs):.1%})" if blanks else "0"
        rows.append([column.name, column.kind, missing, *_typical(column, values[~np.isnan(values)])])
    caption = f"Blanks are counted in all rows; the rest describes {len(study.training):,} training rows."
    if len(ranking) > MOST_LISTED:
        caption += f" These are the {MOST_LISTED} most important columns."
    return Table(["column", "kind", "missing", "distinct", "median or commonest", "lowest", "highest"], rows, caption)


def _typical(column: Column, values: np.ndarray) -> list[str]:
    distinct, counts = np.unique(values, return_counts=True)
    if not len(values):
        return ["0", "", "", ""]
    if column.categories or column.words:
        return [f"{len(distinct):,}", cell(column, distinct[counts.argmax()]), "", ""]
    return [f"{len(distinct):,}", *(cell(column, value) for value in np.quantile(values, [0.5, 0, 1], method="lower"))]


def _with_targets(study: Study, inputs: list[int]) -> list[tuple[Column, np.ndarray]]:
    schema, sample = study.schema, study.training
    targets = zip(schema.targets[:3], sample.outcome.targets.T.numpy(), strict=False)
    return [*targets, *((schema.inputs[at], sample.raw[:, at].numpy()) for at in inputs)]


def _distributions(study: Study, ranking: np.ndarray) -> list[Block]:
    drawn = _with_targets(study, list(ranking[:MOST_DRAWN]))
    drawn = [pair for pair in drawn if not (study.schema.classes and pair[0] in study.schema.targets)][:MOST_DRAWN]
    rows = -(-len(drawn) // 4)
    figure, axes = panels(4, rows, width=FULL, height=1.7 * rows)
    for plot, (column, values) in zip(axes, drawn, strict=False):
        _distribution(plot, column, values[~np.isnan(values)])
    for plot in axes[len(drawn) :]:
        plot.set_visible(False)
    return [picture(figure, "distributions", "Distributions in the training rows, the most important columns first.")]


def _distribution(plot: Axes, column: Column, values: np.ndarray) -> None:
    plot.set_title(short(column.name, 26))
    if column.categories or column.words:
        codes, counts = np.unique(values, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:MOST_BARS][::-1]
        plot.barh(range(len(top)), counts[top], color=BLUE, tick_label=[short(cell(column, c), 14) for c in codes[top]])
    else:
        plot.hist(values, 24, color=BLUE, histtype="stepfilled")
        plot.set_yticks([])
        plot.spines["left"].set_visible(False)
    plot.xaxis.set_major_locator(MaxNLocator(2 if column.kind == "date" else 3))
    if column.kind == "date":
        plot.xaxis.set_major_formatter(lambda days, _: cell(column, round(days)))


def _correlations(study: Study, ranking: np.ndarray) -> list[Block]:
    ordered = [at for at in ranking if len(study.schema.inputs[at].categories) <= 2]  # more have no order
    pairs = _with_targets(study, ordered[:MOST_CORRELATED])
    pairs = [pair for pair in pairs if len(pair[0].categories) <= 2 and np.nanstd(pair[1]) > 0][:MOST_CORRELATED]
    if len(pairs) < 2:
        return []
    matrix = np.corrcoef([np.nan_to_num(values - np.nanmean(values)) for _, values in pairs])
    labels, side = [short(column.name, 18) for column, _ in pairs], HALF if len(pairs) > 6 else 3.4
    figure, (plot,) = panels(width=side + 0.8, height=side)
    figure.colorbar(plot.imshow(matrix, "RdBu_r", vmin=-1, vmax=1), ax=plot, shrink=0.7, ticks=[-1, 0, 1])
    plot.set_xticks(range(len(labels)), labels, rotation=90)
    plot.set_yticks(range(len(labels)), labels)
    return [
        picture(figure, "correlations", "Pearson correlations of the most important numeric and two-valued columns.")
    ]
