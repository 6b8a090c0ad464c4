"""Target leakage: a column that fixes the target exactly. A merely strong one may be honest, and is never reported."""

import numpy as np
from torch import Tensor

from mlplab.analysis.trained_run import TrainedRun
from mlplab.tables.schema import Column

MIN_ROWS = 50
MIN_ORDERED_ROWS = 200  # fewer rows of an honest measurement can be in perfect order by luck
MIN_OTHER_ROWS = 10  # outside the target's commonest value
CANDIDATE = 0.9  # of the variation, explained by one column


def find_leak(run: TrainedRun) -> tuple[Column, Column] | None:
    """Return an input and the target that it gives away, judged on a sample of the training rows."""
    schema, sample = run.schema, run.training
    if schema.image or schema.series or len(schema.inputs) < 2 or len(sample) < MIN_ROWS:
        return None
    rows = min(len(sample), max(MIN_ORDERED_ROWS, 10**6 // len(schema.inputs)))
    columns = sample.raw[:rows, : len(schema.inputs)].T.contiguous()
    order = columns.argsort(stable=True)  # ties stay in the sample's random order
    for target, truth in zip(schema.targets, sample.outcome.targets.T, strict=True):
        for at in (_explained(truth[:rows], order, target) > CANDIDATE).nonzero().flatten().tolist():
            column, values = schema.inputs[at], sample.raw[:, at].double().numpy()
            if column.kind == "date" or column.name == run.config.dataset.arguments.get("time"):
                values = np.isnan(values).astype(float)  # a trend is no leak, but a date that is blank may be
            if _gives_away(values, truth.numpy(), column, target):
                return column, target
    return None


def _explained(truth: Tensor, order: Tensor, target: Column) -> Tensor:
    """Estimate what each column explains, from how alike the targets of adjacent rows are (Chatterjee 2021)."""
    steps, rows = truth[order].diff(), len(truth)
    if not target.categories:
        return 1 - ((steps**2).sum(1) - (steps**2).amax(1)) / (2 * (rows - 1) * truth.var())
    counts = truth.long().bincount().double()
    needed = (counts > 0).sum() - 1  # even a perfect column changes class so often
    return 1 - ((steps != 0).sum(1) - needed) / (rows - (counts**2).sum() / rows - needed)


def _gives_away(values: np.ndarray, truth: np.ndarray, column: Column, target: Column) -> bool:
    if len(truth) - np.unique(truth, return_counts=True)[1].max() < MIN_OTHER_ROWS:
        return False
    distinct, first, inverse, counts = np.unique(values, return_index=True, return_inverse=True, return_counts=True)
    answers = truth[first]  # for each distinct value, in order; a blank comes last
    if (answers[inverse] != truth).any():
        return False
    recur = len(values) - counts.max() >= 3 * (len(distinct) - 1)  # a value that is seen once proves nothing
    if column.kind == "category":
        return recur
    if recur and len(distinct) == len(np.unique(truth)):  # a code for each of the target's values
        return True
    if target.categories:
        return _is_cut(distinct, answers, len(truth))
    return _is_converted(distinct, answers, len(truth))


def _is_cut(distinct: np.ndarray, classes: np.ndarray, rows: int) -> bool:
    """Tell whether the classes are ranges that were cut from a number, and not clusters that merely lie apart."""
    changes, sizes = np.diff(classes) != 0, np.unique(classes, return_counts=True)[1]
    if changes.sum() >= len(sizes):
        return False
    if sizes.min() == 1:  # such as an amount that is 0 or blank for one class only
        return True
    gaps = np.diff(distinct)
    widest = np.nanmax(gaps[changes], initial=0)
    is_code = widest > 0.8 * np.nansum(gaps)
    return rows >= MIN_ORDERED_ROWS and (is_code or widest <= 10 * np.nanmedian(gaps))


def _is_converted(distinct: np.ndarray, answers: np.ndarray, rows: int) -> bool:
    """Tell whether the target is the same quantity on another scale: it never turns back as the column rises."""
    known = ~np.isnan(distinct)
    distinct, answers = distinct[known], answers[known]
    if len(distinct) < MIN_OTHER_ROWS:
        return False
    gaps, steps = np.diff(distinct) / np.diff(distinct).min(), np.diff(answers)
    if len(distinct) == rows and np.median(gaps) < 10 and np.allclose(gaps, gaps.round(), 0, 1e-3):
        return False  # a counter, along which any steady trend is in order
    if not ((steps >= 0).all() or (steps <= 0).all()) or not steps.any():
        return False
    return len(distinct) >= MIN_ORDERED_ROWS or abs(np.corrcoef(distinct, answers)[0, 1]) > 1 - 1e-8
