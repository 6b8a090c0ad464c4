"""Metrics: functions of an Outcome. NaN stands for "undefined on these rows".

Precision, recall and F1 describe the positive class of a binary task; with more classes or labels they are macro
averages, as are AUROC and average precision. Regression metrics are means over the targets. Weights count as
scikit-learn's `sample_weight` does.
"""

from collections.abc import Callable, Mapping
from importlib import import_module

import torch
from torch import Tensor

from mlplab.nn.heads import Outcome
from mlplab.tables.schema import Schema

SKLEARN_NAMES = {"auroc": "roc_auc_score", "average_precision": "average_precision_score"}

Metrics = Mapping[str, Callable[[Outcome], float]]


def score(metrics: Metrics, outcome: Outcome) -> dict[str, float]:
    return {name: float(metric(outcome)) for name, metric in metrics.items()}


def scores_by_target(metrics: Metrics, outcome: Outcome, schema: Schema) -> dict[str, dict[str, float]]:
    """Score each of several targets alone, by the built-in metrics. A user's own may need them all."""
    if len(schema.targets) == 1:
        return {}
    built_in = {name: metric for name, metric in metrics.items() if getattr(metric, "__module__", "") == __name__}
    return {target.name: score(built_in, outcome.of_target(at)) for at, target in enumerate(schema.targets)}


def _is_multiclass(outcome: Outcome) -> bool:
    return outcome.targets.shape[1] == 1 and outcome.values.shape[1] > 2


def _mean(values: Tensor, outcome: Outcome) -> Tensor:
    """Average over the rows, by their weights."""
    if outcome.weights is None:
        return values.mean(0)
    return outcome.weights.double() @ values / outcome.weights.double().sum()


def _macro_average(outcome: Outcome, ratio: Callable[[Tensor, Tensor, Tensor], Tensor]) -> float:
    """Average a ratio of the true, predicted and actual positives over the classes or labels that have rows.

    The precision of one that has rows and is never predicted counts as 0.
    """
    decisions, targets, width = outcome.decisions.long(), outcome.targets.long(), outcome.values.shape[1]
    weights = outcome.row_weights[:, None]
    if _is_multiclass(outcome):
        # With deterministic algorithms, torchmetrics would count in a tensor of rows * classes**2 integers.
        counted = ((targets, weights * (decisions == targets)), (decisions, weights), (targets, weights))
        true, predicted, actual = (codes[:, 0].cpu().bincount(own[:, 0].cpu(), width) for codes, own in counted)
    else:
        true, predicted, actual = ((own * weights).sum(0) for own in (decisions * targets, decisions, targets))
    return float(ratio(true, predicted, actual)[actual > 0].nan_to_num().mean())


def _one_vs_rest(name: str, outcome: Outcome) -> float:
    """Average a binary ranking metric over the classes that have both positive and negative rows.

    Its library is imported only here, since that takes seconds, and prediction needs none.
    """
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
            if outcome.weights is None:
                metric = getattr(import_module("torchmetrics.functional.classification"), f"binary_{name}")
                results.append(float(metric(ranks, truth.long(), validate_args=False)))
            else:  # torchmetrics takes no weights
                weighted = getattr(import_module("sklearn.metrics"), SKLEARN_NAMES[name])
                results.append(float(weighted(truth.cpu(), ranks.cpu(), sample_weight=outcome.weights.cpu())))
    return sum(results) / len(results) if results else float("nan")


def accuracy(outcome: Outcome) -> float:
    return float(_mean((outcome.decisions == outcome.targets).double(), outcome).mean())


def precision(outcome: Outcome) -> float:
    return _macro_average(outcome, lambda true, predicted, _: true / predicted)


def recall(outcome: Outcome) -> float:
    return _macro_average(outcome, lambda true, _, actual: true / actual)


def f1(outcome: Outcome) -> float:
    return _macro_average(outcome, lambda true, predicted, actual: 2 * true / (predicted + actual))


def auroc(outcome: Outcome) -> float:
    return _one_vs_rest("auroc", outcome)


def average_precision(outcome: Outcome) -> float:
    return _one_vs_rest("average_precision", outcome)


def log_loss(outcome: Outcome) -> float:
    """Compute the plain cross-entropy of the probabilities, whatever loss the model was trained on."""
    values, targets = outcome.values, outcome.targets
    likelihood = values.gather(1, targets.long()) if targets.shape[1] == 1 else (values - (1 - targets)).abs()
    return float(_mean(-likelihood.clamp_min(torch.finfo(torch.float64).eps).log(), outcome).mean())


def rmse(outcome: Outcome) -> float:
    return float(_mean((outcome.values - outcome.targets) ** 2, outcome).sqrt().mean())


def mae(outcome: Outcome) -> float:
    return float(_mean((outcome.values - outcome.targets).abs(), outcome).mean())


def r2(outcome: Outcome) -> float:
    targets = outcome.targets
    if (targets == targets[:1]).all(0).any():
        return float("nan")
    variance = _mean((targets - _mean(targets, outcome)) ** 2, outcome)
    return float((1 - _mean((outcome.values - targets) ** 2, outcome) / variance).mean())


def mase(outcome: Outcome) -> float:
    """Average the absolute errors, each over its series' past naive error (Hyndman and Koehler 2006)."""
    if (scales := outcome.naive_errors) is None:
        return float("nan")
    return float(((outcome.values - outcome.targets).abs()[:, 0] / scales)[scales > 0].mean())


def smape(outcome: Outcome) -> float:
    """Compute the symmetric percentage error, from 0 to 200. Forecasting 0 for 0 is no error."""
    sizes = outcome.values.abs() + outcome.targets.abs()
    return float(_mean(200 * (outcome.values - outcome.targets).abs() / sizes.clamp_min(1e-300), outcome).mean())
