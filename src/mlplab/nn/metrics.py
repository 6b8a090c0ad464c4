"""Metrics: functions of an Outcome. NaN stands for "undefined on these rows".

Precision, recall and F1 describe the positive class of a binary task; with more classes or labels they are macro
averages, as are AUROC and average precision. Regression metrics are means over the targets.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torchmetrics.functional import classification, regression

from mlplab.nn.heads import Outcome


def _is_multiclass(outcome: Outcome) -> bool:
    return outcome.targets.shape[1] == 1 and outcome.values.shape[1] > 2


def _macro_average(outcome: Outcome, ratio: Callable[[Tensor, Tensor, Tensor], Tensor]) -> float:
    """Average a ratio of the true, predicted and actual positives over the classes or labels that have rows.

    The precision of one that has rows and is never predicted counts as 0.
    """
    decisions, targets, width = outcome.decisions.long(), outcome.targets.long(), outcome.values.shape[1]
    if _is_multiclass(outcome):
        # With deterministic algorithms, torchmetrics would count in a tensor of rows * classes**2 integers.
        correct = targets[decisions == targets]
        true, predicted, actual = (codes.flatten().bincount(minlength=width) for codes in (correct, decisions, targets))
    else:
        true, predicted, actual = (decisions * targets).sum(0), decisions.sum(0), targets.sum(0)
    return float(ratio(true, predicted, actual)[actual > 0].nan_to_num().mean())


def _one_vs_rest(metric: Callable[..., Tensor], outcome: Outcome) -> float:
    """Average a binary ranking metric over the classes that have both positive and negative rows."""
    scores, positive = outcome.values, outcome.targets == 1
    if _is_multiclass(outcome):
        positive = outcome.targets == torch.arange(scores.shape[1], device=scores.device)
    elif positive.shape[1] == 1:
        scores = scores[:, 1:].log() - scores[:, :1].log()  # log odds do not saturate
    results = []
    for score, truth in zip(scores.T, positive.T, strict=True):
        if truth.any() and not truth.all():
            # Ranks within [0, 1] stop torchmetrics from taking the scores for logits and squashing them.
            ranks = score.unique(return_inverse=True)[1].double() / len(score)
            results.append(float(metric(ranks, truth.long(), validate_args=False)))
    return sum(results) / len(results) if results else float("nan")


def accuracy(outcome: Outcome) -> float:
    return float((outcome.decisions == outcome.targets).sum() / outcome.targets.numel())


def precision(outcome: Outcome) -> float:
    return _macro_average(outcome, lambda true, predicted, _: true / predicted)


def recall(outcome: Outcome) -> float:
    return _macro_average(outcome, lambda true, _, actual: true / actual)


def f1(outcome: Outcome) -> float:
    return _macro_average(outcome, lambda true, predicted, actual: 2 * true / (predicted + actual))


def auroc(outcome: Outcome) -> float:
    return _one_vs_rest(classification.binary_auroc, outcome)


def average_precision(outcome: Outcome) -> float:
    return _one_vs_rest(classification.binary_average_precision, outcome)


def log_loss(outcome: Outcome) -> float:
    """Compute the plain cross-entropy of the probabilities, whatever loss the model was trained on."""
    values, targets = outcome.values, outcome.targets
    likelihood = values.gather(1, targets.long()) if targets.shape[1] == 1 else (values - (1 - targets)).abs()
    return float(-likelihood.clamp_min(torch.finfo(torch.float64).eps).log().mean())


def rmse(outcome: Outcome) -> float:
    width = outcome.targets.shape[1]
    return float(regression.mean_squared_error(outcome.values, outcome.targets, False, width).mean())


def mae(outcome: Outcome) -> float:
    return float(regression.mean_absolute_error(outcome.values, outcome.targets))


def r2(outcome: Outcome) -> float:
    std, mean = torch.std_mean(outcome.targets, 0, correction=0)
    if not std.all():
        return float("nan")
    # Standardising leaves R2 as it is; without it torchmetrics loses a large offset or a tiny variance.
    return float(regression.r2_score((outcome.values - mean) / std, (outcome.targets - mean) / std))
