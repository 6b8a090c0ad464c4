"""A classifier on the test rows: its confusion matrix, ROC and precision-recall curves, and calibration."""

import numpy as np
from matplotlib.colors import PowerNorm
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import (
    ConfusionMatrixDisplay,
    PrecisionRecallDisplay,
    RocCurveDisplay,
    confusion_matrix,
    precision_recall_fscore_support,
)

from mlplab.analysis.drawing import AXIS_MARGINS, BLUE, FULL, GREY, ORANGE, panels, picture, shorten
from mlplab.analysis.page import Block, PageTable, Picture
from mlplab.analysis.trained_run import TrainedRun, ideal_values
from mlplab.analysis.wording import threshold_sentence, threshold_table

MAX_IN_MATRIX, MAX_IN_TABLE, WORST_DRAWN = 15, 300, 3


def classes(run: TrainedRun) -> list[Block]:
    outcome, schema = run.scored.outcome, run.schema
    truth, decided = outcome.targets.long().numpy(), outcome.decisions.numpy()
    if several := len(schema.targets) > 1:
        names, codes = [target.name for target in schema.targets], None
    else:
        names, codes, truth, decided = list(schema.classes), np.arange(len(schema.classes)), truth[:, 0], decided[:, 0]
    weights = outcome.row_weights.numpy()
    precision, recall, f1, rows = precision_recall_fscore_support(
        truth, decided, labels=codes, zero_division=0, sample_weight=weights
    )
    worst_first = np.lexsort([f1, rows == 0])
    listed = worst_first[:MAX_IN_TABLE] if len(names) > MAX_IN_MATRIX else range(len(names))
    table = PageTable(
        ["label" if several else "class", "precision", "recall", "F1", "rows" if outcome.weights is None else "weight"],
        [
            [names[at], *(f"{own[at]:.3f}" if rows[at] else "" for own in (precision, recall, f1)), f"{rows[at]:,.0f}"]
            for at in listed
        ],
        f"On {run.scored_name}" + (", the lowest F1 first." if len(names) > MAX_IN_MATRIX else "."),
    )
    confusion = _label_errors(names, truth, decided) if several else _confusion(names, truth, decided)
    return [confusion, table, *_ranking_curves(run, names, worst_first)]


def _label_errors(names: list[str], truth: np.ndarray, decided: np.ndarray) -> PageTable:
    counts = [((truth == actual) & (decided == pred)).sum(0) for actual, pred in ((1, 1), (1, 0), (0, 1), (0, 0))]
    rows = [[name, *(f"{count[at]:,}" for count in counts)] for at, name in enumerate(names[:MAX_IN_TABLE])]
    return PageTable(
        ["label", "found", "missed", "false alarms", "rightly absent"], rows, "Each label's confusion matrix."
    )


def _confusion(names: list[str], truth: np.ndarray, decided: np.ndarray) -> Picture:
    shown, caption = np.arange(len(names)), "Confusion matrix."
    if len(names) > MAX_IN_MATRIX:
        wrong = truth != decided
        pairs, counts = np.unique(np.c_[truth[wrong], decided[wrong]], axis=0, return_counts=True)
        by_confusion = dict.fromkeys([*pairs[np.argsort(-counts, kind="stable")].flat, *shown])
        shown = np.sort(list(by_confusion)[:MAX_IN_MATRIX])
        caption = f"Confusion matrix of the {MAX_IN_MATRIX} most confused of {len(names):,} classes."
    present = np.isin(truth, shown).any()
    matrix = confusion_matrix(truth, decided, labels=shown) if present else np.zeros((len(shown),) * 2, int)
    labels, side = [shorten(names[at], 16) for at in shown], 3.0 if len(shown) < 5 else 4.4
    figure, (plot,) = panels(width=side + 0.6, height=side)
    ConfusionMatrixDisplay(matrix, display_labels=labels).plot(
        ax=plot,
        cmap="Blues",
        colorbar=False,
        include_values=False,
        xticks_rotation="vertical" if max(map(len, labels)) * len(labels) > 36 else "horizontal",
        im_kw={"norm": PowerNorm(0.5, 0, max(matrix.max(), 1))},
    )
    size = 9 if len(shown) < 5 else 7
    for (row, column), count in zip(np.argwhere(matrix), matrix[matrix > 0], strict=True):  # zeros would be clutter
        colour = "white" if count > matrix.max() / 3 else "black"
        plot.text(column, row, count, ha="center", va="center", color=colour, size=size, in_layout=False)
    return picture(figure, "confusion matrix", caption)


def _ranking_curves(run: TrainedRun, names: list[str], worst_first: np.ndarray) -> list[Block]:
    outcome, one_target = run.scored.outcome, len(run.schema.targets) == 1
    values, ideal, binary = outcome.values.numpy(), ideal_values(outcome).numpy(), one_target and len(names) == 2
    weights = outcome.row_weights.numpy()
    if binary:
        lines = [(shorten(names[1]), ideal[:, 1], values[:, 1], weights)]
    else:
        pooled = slice(max(200_000 // len(names), 100))
        lines = [("all, pooled", ideal[pooled].ravel(), values[pooled].ravel(), weights[pooled].repeat(len(names)))]
        lines += [(shorten(names[at]), ideal[:, at], values[:, at], weights) for at in worst_first[:WORST_DRAWN]]
    if not (lines := [line for line in lines if 0 < line[1].mean() < 1]):
        return ["These rows hold one class only, so there are no ROC or precision-recall curves."]

    figure, (roc, recall, calib) = panels(3, width=FULL, height=3.3, margins=AXIS_MARGINS)
    for _, truth, probability, own in lines:
        RocCurveDisplay.from_predictions(truth, probability, sample_weight=own, ax=roc)
        PrecisionRecallDisplay.from_predictions(
            truth, probability, sample_weight=own, ax=recall, drop_intermediate=True
        )
    roc.legend(roc.lines, [name for name, *_ in lines], loc="lower right")
    roc.plot([0, 1], [0, 1], ":", color=GREY)
    roc.set(title="ROC", xlabel="false alarm rate", ylabel="recall")
    recall.set(title="precision and recall", xlabel="recall", ylabel="precision")

    _, observed, predicted, own = lines[0]
    if one_target and not binary:
        observed, predicted, own = (outcome.decisions == outcome.targets)[:, 0].numpy(), values.max(1), weights
    bins = int(np.clip(len(observed) // 50, 3, 10))
    shares, came_true, said = (
        np.histogram(predicted, bins, (0, 1), weights=own / own.sum() * part)[0] for part in (1, observed, predicted)
    )
    filled = shares > 0
    CalibrationDisplay(came_true[filled] / shares[filled], said[filled] / shares[filled], predicted).plot(
        ax=calib, color=BLUE, marker="o"
    )
    calib.stairs(shares, np.linspace(0, 1, bins + 1), fill=True, color=GREY, alpha=0.2)
    of = " of the chosen class" if one_target and not binary else ""
    calib.set(title="calibration", xlabel=f"predicted probability{of}", ylabel="share that came true", aspect="equal")
    for plot in (recall, calib):
        plot.legend_ = None

    if binary:
        alarms, positive = outcome.decisions[:, 0].numpy() == 1, ideal[:, 1] == 1
        found, false_alarms = weights @ (alarms & positive), weights @ (alarms & ~positive)
        roc.plot(false_alarms / (weights @ ~positive), found / (weights @ positive), "o", color=ORANGE, clip_on=False)
        recall.plot(found / (weights @ positive), found / (found + false_alarms), "o", color=ORANGE, clip_on=False)
    drawn = "The dot is the threshold in use." if binary else "Single curves are those with the lowest F1."
    bars = "Calibration is good on the diagonal; the grey bars show what share of the rows each point rests on."
    return [picture(figure, "ROC, precision-recall and calibration", f"On {run.scored_name}. {drawn} {bars}")]


def threshold(run: TrainedRun) -> list[Block]:
    result = run.result
    if not result.threshold:
        return []
    how = "Move it with threshold=0.3, threshold=f1, threshold.recall=0.95 or threshold.miss_cost=10."
    sentence = f"{threshold_sentence(result)} {how}"
    return [sentence, threshold_table(result)] if result.threshold["table"] else [sentence]
