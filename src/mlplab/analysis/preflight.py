"""The checks to make before a long run. Each works on its own copy of the untrained network."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from mlplab.analysis.layers import chance_loss
from mlplab.data.base import DataModule
from mlplab.data.folds import Batch, Subset
from mlplab.plurals import counted
from mlplab.training.module import MLPModule
from mlplab.training.optimization import Optimization
from mlplab.training.scoring import outcome_of

LARGEST_INPUT, SMALLEST_INPUT = 5.0, 0.02  # for the root mean square of the largest feature
LOWEST_START, HIGHEST_START = 0.1, 2.0  # times the loss of chance; a small network can start low by luck
# A long step can cross a ReLU's kink and a short one drown in rounding; a wrong gradient disagrees at all of them.
STEPS, GRADIENT_TOLERANCE = (1e-6, 1e-7, 1e-8), 1e-4
BATCH_ROWS, MAX_STEPS, MAX_ERROR = 16, 2000, 0.02


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str
    cure: str  # if it failed


def preflight(module: MLPModule, data: DataModule) -> Iterator[Check]:
    rows = data.prepared_data().folds[0].train
    yield _inputs(rows)
    sample = rows.sample(0, 4096)
    yield from (check(module, sample) for check in (_first_loss, _gradients, _overfit))


def _copies(module: MLPModule) -> tuple[nn.Module, nn.Module]:
    return copy.deepcopy((module.ensemble.members[0].network, module.ensemble.losses[0]))


def _inputs(rows: Subset) -> Check:
    name = "Inputs are finite and scaled"
    chunks = (rows.features(positions) for positions in torch.arange(len(rows)).split(2**14))
    squares = sum((chunk.double().square().sum(0) for chunk in chunks), torch.zeros(()))
    if not (squares.isfinite().all() and rows.encoded_targets().isfinite().all()):
        return Check(name, False, "Some features or targets are NaN or infinite.", "Mend or drop those rows.")
    size = float((squares.max() / len(rows)).sqrt())
    detail = f"The largest feature has a root mean square of {size:.3g} over {len(rows):,} training rows."
    return Check(name, SMALLEST_INPUT <= size <= LARGEST_INPUT, detail, "Try dataset.scaling=standard.")


@torch.no_grad()
def _first_loss(module: MLPModule, sample: Batch) -> Check:
    (network, loss), (features, targets) = _copies(module), sample
    first = float(loss(network(features), targets))
    chance = chance_loss(loss, targets, module.ensemble.members[0].head.outputs)
    name, detail = "The first loss is what chance predicts", f"It is {first:.4g}, and chance gives {chance:.4g}."
    if callable(getattr(network, "prepare", None)) and first < chance:
        return Check(name, True, f"{detail} This network starts from a guess fitted to the rows.", "")
    if first < LOWEST_START * chance:
        return Check(name, False, detail, "An untrained network cannot know so much: look at the loss's code.")
    cure = "The outputs start too large. Try dataset.scaling=standard, or model.init=default."
    return Check(name, first <= HIGHEST_START * chance, detail, cure)


def _gradients(module: MLPModule, sample: Batch) -> Check:
    """Check the gradients along one random direction in each parameter tensor, which tests all its entries at once."""
    name, both = "Gradients agree with finite differences", nn.ModuleList(_copies(module)).double()
    features, targets = (
        part[:BATCH_ROWS].double() if part.is_floating_point() else part[:BATCH_ROWS] for part in sample
    )
    parameters = {key.partition(".")[2]: value for key, value in both.named_parameters() if value.requires_grad}

    def loss() -> Tensor:
        torch.manual_seed(0)  # the same dropout every time
        return both[1](both[0](features), targets)

    with torch.no_grad():
        torch.manual_seed(1)
        directions = [torch.randn_like(parameter) for parameter in parameters.values()]
        for parameter in parameters.values():  # off the kinks, and off zeros that would hide the layers before them
            parameter.add_(torch.randn_like(parameter), alpha=0.01)
    try:
        value = loss()
    except RuntimeError as error:
        return Check(name, False, f"They cannot be computed in float64: {error}.", "Let tensors keep their dtype.")
    gradients = torch.autograd.grad(value, list(parameters.values()), materialize_grads=True)
    rounding, errors = 1e-5 * abs(value.item()) + 1e-12, {}  # smaller slopes are lost in the loss's last digits
    with torch.no_grad():
        for (key, parameter), gradient, direction in zip(parameters.items(), gradients, directions, strict=True):
            unit = direction / direction.norm()
            numeric = torch.stack([_slope(loss, parameter, unit, step) for step in STEPS])
            analytic = (gradient * unit).sum()
            relative_error = (numeric - analytic).abs() / (numeric.abs() + analytic.abs() + rounding)
            errors[key] = float(relative_error.nan_to_num(torch.inf).min())
    worst = max(errors, key=errors.__getitem__)
    detail = f"In float64 the largest relative error among {len(errors)} tensors is {errors[worst]:.1e}, in {worst}."
    cure = "Look for a detach(), a hand-written backward or a cast to float32 in the network or the loss."
    return Check(name, errors[worst] < GRADIENT_TOLERANCE, detail, cure)


def _slope(loss: Callable[[], Tensor], parameter: Tensor, unit: Tensor, step: float) -> Tensor:
    start, ends = parameter.clone(), []
    for sign in (1, -1):
        parameter.copy_(start + sign * step * unit)
        ends.append(loss())
    parameter.copy_(start)
    return (ends[0] - ends[1]) / (2 * step)


def _overfit(module: MLPModule, sample: Batch) -> Check:
    """Overfit one batch with the run's optimizer and learning rate, and no regularisation."""
    name, head = "One batch can be overfitted", module.ensemble.members[0].head
    (network, loss), (features, targets) = _copies(module), _varied_batch(sample)
    if module.is_weighted:  # a row with little weight would be learned last
        targets[:, -1] = 1
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d):
            layer.train()
    part = module.optimization.optimizer
    settings = {key: 0.0 if key == "weight_decay" else value for key, value in part.settings.items()}
    optimizer, _ = Optimization(replace(part, settings=settings)).build(network, loss, MAX_STEPS)
    classify = bool(module.ensemble.blueprint.schema.classes)
    for step in range(MAX_STEPS + 1):
        outputs = network(features)
        outcome = outcome_of(head, head(outputs.detach()), targets, module.is_weighted)
        decided, truth = outcome.decisions, outcome.targets
        if classify:
            error = float((decided != truth).any(1).double().mean())
        else:
            error = float(((decided - truth).square().mean(0) / truth.var(0, correction=0).clamp_min(1e-300)).mean())
        if error < MAX_ERROR:
            return Check(name, True, f"{len(features)} rows were learned in {counted(step, 'step')}.", "")
        if not outputs.isfinite().all():
            cure = f"Try optimizer.lr={settings['lr'] / 10:g}."
            return Check(name, False, f"The outputs blew up after {counted(step, 'step')}.", cure)
        optimizer.zero_grad()
        loss(outputs, targets).backward()
        optimizer.step()
    missing = f"of {len(features)} rows are still wrong" if classify else "of the variance is still unexplained"
    cure = "Try another optimizer.lr, or a larger model.hidden."
    return Check(name, False, f"After {MAX_STEPS:,} steps {error:.0%} {missing}.", cure)


def _varied_batch(sample: Batch) -> Batch:
    """Pick rows with distinct inputs from each class in turn: a batch of one class would prove nothing."""
    features, targets = sample
    input_ids = features.unique(dim=0, return_inverse=True)[1].tolist()
    class_ids = targets.unique(dim=0, return_inverse=True)[1].tolist()
    turns: dict[int, int] = {}
    seen: Counter[int] = Counter()
    for row in {input_id: row for row, input_id in enumerate(input_ids)}.values():
        turns[row] = seen[class_ids[row]]
        seen[class_ids[row]] += 1
    rows = sorted(turns, key=turns.__getitem__)[:BATCH_ROWS]
    rows = rows if len(rows) > 1 else list(range(min(len(features), BATCH_ROWS)))
    return Batch(features[rows], targets[rows])
