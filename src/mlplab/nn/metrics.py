"""Metrics: functions of an Outcome, computed by torchmetrics. NaN stands for "undefined on these rows".

Precision, recall and F1 describe the positive class of a binary task; with more classes or labels they are plain
means over those, as are AUROC and average precision. Regression metrics are means over the targets.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torchmetrics.functional import classification, regression

from mlplab.nn.heads import Outcome


def _is_multiclass(outcome: Outcome) -> bool:
    return outcome.targets.shape[1] == 1 and outcome.values.shape[1] > 2


def _of_decisions(metric: Callable[..., Tensor], outcome: Outcome, average: str = "macro") -> float:
    decisions, targets, width = outcome.decisions, outcome.targets.long(), outcome.values.shape[1]
    if targets.shape[1] > 1:
        return float(metric(decisions, targets, "multilabel", num_labels=width, average=average, validate_args=False))
    task = "multiclass" if _is_multiclass(outcome) else "binary"
    return float(metric(decisions[:, 0], targets[:, 0], task, num_classes=width, average=average, validate_args=False))


def _of_ranking(metric: Callable[..., Tensor], outcome: Outcome) -> float:
    """The mean of a binary ranking metric over the classes that have both kinds of row."""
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
    return _of_decisions(classification.accuracy, outcome, average="micro")


def precision(outcome: Outcome) -> float:
    return _of_decisions(classification.precision, outcome)


def recall(outcome: Outcome) -> float:
    return _of_decisions(classification.recall, outcome)


def f1(outcome: Outcome) -> float:
    return _of_decisions(classification.f1_score, outcome)


def auroc(outcome: Outcome) -> float:
    return _of_ranking(classification.binary_auroc, outcome)


def average_precision(outcome: Outcome) -> float:
    return _of_ranking(classification.binary_average_precision, outcome)


def log_loss(outcome: Outcome) -> float:
    """Plain cross-entropy of the probabilities, whatever loss the model was trained on."""
    values, targets = outcome.values, outcome.targets
    likelihood = values.gather(1, targets.long()) if targets.shape[1] == 1 else (values - (1 - targets)).abs()
    return float(-likelihood.clamp_min(torch.finfo(torch.float64).eps).log().mean())


def rmse(outcome: Outcome) -> float:
    width = outcome.targets.shape[1]
    return float(regression.mean_squared_error(outcome.values, outcome.targets, False, width).mean())


def mae(outcome: Outcome) -> float:
    return float(regression.mean_absolute_error(outcome.values, outcome.targets))


def r2(outcome: Outcome) -> float:
    spread, centre = torch.std_mean(outcome.targets, 0, correction=0)
    if not spread.all():
        return float("nan")
    # Standardising leaves R2 as it is; without it torchmetrics loses a large offset or a tiny spread.
    return float(regression.r2_score((outcome.values - centre) / spread, (outcome.targets - centre) / spread))
