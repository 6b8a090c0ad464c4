"""95% confidence intervals for test scores: how far a score might move on other rows from the same source."""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import special, stats

from mlplab.inference.threshold import share_interval
from mlplab.nn import metrics
from mlplab.nn.heads import Outcome

GROUPS = 20
MAX_ROWS, MIN_ROWS = 2500, 10
BOUNDED = (metrics.accuracy, metrics.precision, metrics.recall, metrics.f1, metrics.auroc, metrics.average_precision)
NON_NEGATIVE = (metrics.log_loss, metrics.rmse, metrics.mae)


def interval(
    metric: Callable[[Outcome], float], score: float, sample: Outcome, rows: int
) -> tuple[float, float] | None:
    """Estimate the interval of a `score` over `rows` rows, of which `sample` holds some or all, in random order.

    A proportion gets a Wilson interval, and any other metric a jackknife one. None means that it cannot be estimated.
    """
    if (trials := _trials(metric, sample)) is not None:
        trials = round(trials * rows / len(sample.targets))
        return share_interval(round(score * trials), trials)
    if len(sample.targets) < MIN_ROWS:
        return None
    sample = sample[:MAX_ROWS] if sample.values.shape[1] > 2 else sample  # many classes are slow to score
    size = len(sample.targets)
    groups = min(GROUPS, size)
    # Leaving out one group at a time takes 20 evaluations of the metric, where a bootstrap takes a thousand.
    scores = np.array([metric(sample[torch.arange(size) % groups != group]) for group in range(groups)])
    margin = stats.t.ppf(0.975, groups - 1) * math.sqrt((groups - 1) * scores.var() * size / rows)
    if not margin > 1e-5 * abs(score):  # no more than the rounding of a float32 metric
        return None
    # On these scales the interval keeps within the metric's range, and is skewed away from its bounds.
    if metric in BOUNDED and 0 < score < 1:
        low, high = special.expit(special.logit(score) + np.array([-margin, margin]) / (score * (1 - score)))
    elif metric in NON_NEGATIVE and score > 0:
        low, high = score * np.exp(np.array([-margin, margin]) / score)
    elif metric is metrics.r2 and score < 1:
        low, high = 1 - (1 - score) * np.exp(np.array([margin, -margin]) / (1 - score))
    else:
        low, high = score - margin, score + margin
    return float(low), float(high)


def _trials(metric: Callable[[Outcome], float], outcome: Outcome) -> int | None:
    """Count the rows in the denominator of a metric that is a proportion. Return None for other metrics."""
    if outcome.weights is not None:
        return None
    one_target, two_classes = outcome.targets.shape[1] == 1, outcome.values.shape[1] == 2
    if one_target and metric is metrics.accuracy:
        return len(outcome.targets)
    if one_target and two_classes and metric in (metrics.recall, metrics.precision):
        return int((outcome.targets if metric is metrics.recall else outcome.decisions).sum())
    return None
