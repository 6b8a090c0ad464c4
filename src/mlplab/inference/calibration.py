"""Temperature scaling (Guo et al. 2017): one number divides the logits, so no member's ranking changes."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

FEW_ERRORS = 10
MIN_GAIN = 1.92  # in total log likelihood: a likelihood-ratio test at the 5% level
MAX_TEMPERATURE = 4.0
MAX_LOGITS = 2**20


def fit_temperature(logits: Tensor, targets: Tensor, weights: Tensor | None = None) -> float:
    """Fit the temperature on held-out rows. Return 1 if the gain is not significant.

    `targets` holds a class code for each row, or a 0 or 1 for each logit.
    """
    from scipy.optimize import minimize_scalar

    weights = torch.ones(len(logits)) if weights is None else weights
    if logits.numel() > MAX_LOGITS:
        rows = torch.randperm(len(logits), generator=torch.Generator().manual_seed(0))[: MAX_LOGITS // logits.shape[1]]
        logits, targets, weights = logits[rows], targets[rows], weights[rows]
    weights = weights.double() * weights.sum() / weights.square().sum()  # they add up to the effective number of rows
    logits, per_logit = logits.double(), targets.shape == logits.shape
    if not logits.isfinite().all():
        return 1.0
    # Without an error the best temperature would be 0. Platt's smoothing of the labels counts one more.
    errors = ((logits >= 0 if per_logit else logits.argmax(1)) != targets).sum()
    doubt = 1 / (len(logits) + 2) if errors < FEW_ERRORS else 0.0
    loss: Callable[..., Tensor]
    if per_logit:
        loss, targets = functional.binary_cross_entropy_with_logits, targets.double() * (1 - 2 * doubt) + doubt
    else:
        loss = partial(functional.cross_entropy, label_smoothing=doubt)

    def nll(log_temperature: float) -> float:
        return float((weights @ loss(logits / math.exp(log_temperature), targets, reduction="none")).sum())

    bound = math.log(MAX_TEMPERATURE)
    best = minimize_scalar(nll, bounds=(-bound, bound), method="bounded", options={"xatol": 1e-3})
    return math.exp(best.x) if nll(0) - best.fun > MIN_GAIN else 1.0
