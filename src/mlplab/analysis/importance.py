"""Permutation and gradient importance of the input columns, measured on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mlplab.analysis.trained_run import TrainedRun
from mlplab.nn import metrics
from mlplab.nn.heads import Outcome
from mlplab.nn.model import Member, in_chunks
from mlplab.tables.schema import Image, Schema

MAX_SHUFFLED = 64  # of a wider table, the columns with the largest gradients
PATCHES = 7  # along each side of an image: neighbouring pixels are redundant, so they are shuffled together


@dataclass(frozen=True)
class Importance:
    """One number for each input column."""

    gradient: np.ndarray  # the output's mean change, to first order, over the column's spread; 0 if not needed
    permutation: np.ndarray  # the rise in `error` when the column is shuffled; NaN where it was not tried
    error: str

    @property
    def ranking(self) -> np.ndarray:
        return np.lexsort([-self.gradient, -np.nan_to_num(self.permutation, nan=-np.inf)])


def importance(run: TrainedRun) -> Importance:
    image, gradient = run.schema.image, np.zeros(len(run.schema.inputs))
    if image or len(gradient) > MAX_SHUFFLED:
        gradient = gradient_sizes(run)
    leading = np.argsort(-gradient, kind="stable")[:MAX_SHUFFLED].tolist()
    groups = _patches(image) if image else [np.array(run.schema.slots_of(at)) for at in leading]
    error_name, error = _error(run.schema)
    permutation = np.full(run.schema.width, np.nan)
    for columns, rise in zip(groups, _error_increases(run, groups, error), strict=True):
        permutation[columns] = rise
    return Importance(gradient, permutation[: len(gradient)], error_name)


def _error(schema: Schema) -> tuple[str, Callable[[Outcome], float]]:
    if schema.classes:
        return "log loss", metrics.log_loss
    if len(schema.targets) > 1:  # in RMSE the target with the largest unit would drown the others
        return "unexplained variance", lambda outcome: 1 - metrics.r2(outcome)
    return "RMSE", metrics.rmse


def gradient_sizes(run: TrainedRun) -> np.ndarray:
    return np.mean([_gradient(run, member, sample.raw) for member, sample in run.by_member], axis=0)


def _gradient(run: TrainedRun, member: Member, raw: Tensor) -> np.ndarray:
    raw = raw[: -(-run.row_budget(1000, passes=3) // len(run.by_member))].clone().requires_grad_()
    with torch.enable_grad():
        outputs = member.outputs(raw)
        # Differentiate each row's predicted class; with several targets, the rows cycle through them.
        several = len(run.schema.targets) > 1
        chosen = (torch.arange(len(raw)) % outputs.shape[1] if several else outputs.argmax(1))[:, None]
        output = outputs.gather(1, chosen)
        (slopes,) = torch.autograd.grad(output.sum(), raw, materialize_grads=True)
    raw, other = raw.detach(), raw.detach().roll(1, 0)
    sizes = (slopes.abs().nanmean(0) * (raw - other).abs().nanmean(0)).nan_to_num()[: len(run.schema.inputs)]

    # A category or a text has no gradient, so measure the change when it is replaced by another row's.
    categories = [at for at, column in enumerate(run.schema.inputs) if column.kind not in ("number", "date")]
    rows = slice(run.row_budget(len(raw), passes=max(len(categories), 1) * len(run.by_member)))
    for at in categories:
        changed = raw[rows].clone()
        changed[:, run.schema.slots_of(at)] = other[rows][:, run.schema.slots_of(at)]
        sizes[at] = (in_chunks(member.outputs, changed).gather(1, chosen[rows]) - output[rows].detach()).abs().mean()
    return sizes.numpy()


def _patches(image: Image) -> list[np.ndarray]:
    pixels = np.arange(image.height * image.width).reshape(image.height, image.width)
    bands = np.array_split(pixels, image.height if image.height < 2 * PATCHES else PATCHES)
    across = image.width if image.width < 2 * PATCHES else PATCHES
    return [patch.flatten() for band in bands for patch in np.array_split(band, across, axis=1)]


def _error_increases(run: TrainedRun, groups: Sequence[np.ndarray], error: Callable[[Outcome], float]) -> np.ndarray:
    each = -(-run.row_budget(2000, passes=len(groups)) // len(run.by_member))
    rises: list[list[float]] = []
    random = np.random.default_rng(0)
    for member, sample in run.by_member:
        rows = np.resize(np.arange(len(sample)), each)  # a small sample is shuffled several times over
        raw, before = sample.raw[rows], sample.outcome[torch.from_numpy(rows)]
        donors, unshuffled = sample.raw[random.permutation(rows)], error(before)
        rises.append([])
        for columns in map(torch.from_numpy, groups):
            kept, raw[:, columns] = raw[:, columns], donors[:, columns]
            rises[-1].append(
                error(member.head.outcome(in_chunks(member, raw), before.targets, before.weights)) - unshuffled
            )
            raw[:, columns] = kept
    return np.mean(rises, axis=0)
