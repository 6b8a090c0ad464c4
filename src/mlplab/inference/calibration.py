"""Temperature scaling (Guo et al. 2017): one number that divides the logits, and so changes no member's ranking."""

import math

import torch
from torch import Tensor
from torch.nn import functional

FEWEST_MISTAKES = 10  # only mistakes tell how sure a model may be: without them the best temperature is 0
LEAST_GAIN = 1.92  # in log likelihood over all rows: what chance alone gives one time in twenty
WIDEST_FACTOR = 4.0
MOST_LOGITS = 2**20


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The temperature that suits these held-out rows, or 1 where they show no clear gain.

    `targets` holds a class code for each row, or a 0 or 1 for each logit.
    """
    from scipy.optimize import minimize_scalar

    if logits.numel() > MOST_LOGITS:
        rows = torch.randperm(len(logits), generator=torch.Generator().manual_seed(0))[: MOST_LOGITS // logits.shape[1]]
        logits, targets = logits[rows], targets[rows]
    logits, per_logit = logits.double(), targets.shape == logits.shape
    loss = functional.binary_cross_entropy_with_logits if per_logit else functional.cross_entropy
    targets = targets.double() if per_logit else targets
    decisions = logits >= 0 if per_logit else logits.argmax(1)
    if (decisions != targets).sum() < FEWEST_MISTAKES or not logits.isfinite().all():
        return 1.0

    def surprise(log_temperature: float) -> float:
        return float(loss(logits / math.exp(log_temperature), targets, reduction="sum"))

    reach = math.log(WIDEST_FACTOR)
    best = minimize_scalar(surprise, bounds=(-reach, reach), method="bounded", options={"xatol": 1e-3})
    return math.exp(best.x) if surprise(0) - best.fun > LEAST_GAIN else 1.0
