"""Networks, losses and metrics tried on a few rows, so that a mistake in one costs no training and no wrong result."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, nn

from mlplab.data.base import DataModule
from mlplab.data.folds import Batch
from mlplab.errors import UserError
from mlplab.nn.heads import ClassHead
from mlplab.nn.loss_wrappers import InOwnUnits, Weighted, split_weights
from mlplab.nn.metrics import Metrics
from mlplab.nn.model import Blueprint, Member
from mlplab.training.module import MLPModule
from mlplab.training.parts import blamed_on, cause_of, is_outside, outside_name
from mlplab.training.scoring import outcome_of

SAMPLE_ROWS, METRIC_SAMPLE_ROWS = 16, 20_000
SQUASHINGS = {"SoftmaxBackward0": "softmax", "SigmoidBackward0": "sigmoid"}


def check_members(module: MLPModule, data: DataModule) -> None:
    """Try the module's parts on a few rows. This changes no weight and draws no random number."""
    ensemble, folds = module.ensemble, data.prepared_data().folds
    first, fold = ensemble.members[0], folds[0]
    for at in range(len(folds) if outside_name(first.network) else 1):
        batch = folds[at].train.sample(0, SAMPLE_ROWS)
        _try_member(ensemble.blueprint, ensemble.members[at], ensemble.losses[at], batch)
    if own_metrics := {name: metric for name, metric in module.metrics.items() if is_outside(metric)}:
        sample = (fold.val if len(fold.val) else fold.train).sample(0, METRIC_SAMPLE_ROWS)
        _try_metrics(first, own_metrics, sample, module.is_weighted)
    has_batch_norm = any(isinstance(layer, nn.BatchNorm1d) for layer in first.network.modules())
    if has_batch_norm and min(data.batch_size, len(fold.train)) == 1:
        raise UserError("BatchNorm needs two rows in a batch. Raise dataset.batch_size, or use model.norm=layer.")
    with blamed_on("optimizer or scheduler"):
        module.optimization.build(module.network, module.loss, total_steps=100)


def _try_member(blueprint: Blueprint, member: Member, loss: nn.Module, batch: Batch) -> None:
    features, targets = batch
    outputs = _outputs(member, features)
    with isolate_rng(include_cuda=False):
        if isinstance(loss, Weighted):  # its own faults come first, and under its own name
            _try_loss(loss.loss, outputs, split_weights(targets, member.head, is_weighted=True)[0])
            with _refusing("Weights need a loss that runs on each row alone, under torch.vmap"):
                loss(outputs, targets)
        else:
            _try_loss(loss, outputs, targets)
        if outside_name(member.network):
            _try_network(blueprint, member, features)


def _try_metrics(member: Member, metrics: Metrics, batch: Batch, is_weighted: bool) -> None:
    """Try the metrics on many rows, since a sound metric may need every class."""
    (features, targets), head = batch, member.head
    outcome = outcome_of(head, head(_outputs(member, features)), targets, is_weighted)
    for name, metric in metrics.items():
        with isolate_rng(include_cuda=False), _refusing(f"The metric {name} must take an Outcome and return a number"):
            float(metric(outcome))


@torch.no_grad()
def _outputs(member: Member, features: Tensor) -> Tensor:
    name, wanted = type(member.network).__name__, member.head.outputs
    if not any(parameter.requires_grad for parameter in member.network.parameters()):
        raise UserError(f"The network {name} has no parameters to learn. Keep lists of layers in an nn.ModuleList.")
    with _refusing(f"The network {name} fails on (rows, {features.shape[1]}) features"):
        outputs = _leaving_unchanged(member.network.eval(), features.clone())
    member.network.train()
    found = tuple(outputs.shape) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
    if found != (len(features), wanted):  # the loss might broadcast it silently
        raise UserError(f"The network must return (rows, {wanted}) outputs; for {len(features)} rows it gave {found}.")
    return outputs


def _try_loss(loss: nn.Module, outputs: Tensor, targets: Tensor) -> None:
    name = type(loss.loss if isinstance(loss, InOwnUnits) else loss).__name__
    with _refusing(f"The loss {name} fails on {tuple(outputs.shape)} outputs and {tuple(targets.shape)} targets"):
        value = _leaving_unchanged(loss.eval(), outputs.clone().requires_grad_().clone(), targets.clone())
    loss.train()
    if not isinstance(value, Tensor) or value.dim():
        raise UserError(f"The loss {name} must return one number, the mean over the batch, as a tensor.")
    if not value.requires_grad:
        raise UserError(f"The loss {name} has no gradient. Compute it without argmax, detach, item or NumPy.")


def _try_network(blueprint: Blueprint, member: Member, features: Tensor) -> None:
    """Refuse the faults that would leave a model that predicts other values than those that were scored."""
    name, network = type(member.network).__name__, copy.deepcopy(member.network)
    with _refusing(f"The network {name} fails in training"):
        outputs = _leaving_unchanged(network, features.clone())
        outputs.sum().backward()
    if isinstance(member.head, ClassHead) and (last := SQUASHINGS.get(type(outputs.grad_fn).__name__)):
        raise UserError(f"The network {name} ends in a {last}, which would be applied twice. Return the logits.")

    with torch.no_grad(), _refusing(f"The network {name} fails when it is saved, loaded or given one row"):
        for parameter in network.parameters():  # a layer that starts at zero would hide all that is before it
            parameter.add_(torch.randn_like(parameter), alpha=0 if parameter.any() else 0.1)
        loaded = blueprint.build().network.eval()
        loaded.load_state_dict(network.eval().state_dict())
        outputs, again, reloaded = (each(features) for each in (network, network, loaded))
        alone = torch.cat([network(row) for row in features.split(1)])
    faults = {
        "is random outside training. Draw random numbers only `if self.training`": again,
        "keeps values that would not be saved. Use register_buffer for tensors, and nn.ModuleList for layers": reloaded,
        "gives a row other outputs alone than in a batch. Mix rows only `if self.training`": alone,
    }
    for fault, other in faults.items():
        if other.shape != outputs.shape or (other - outputs).abs().max() > 1e-3 * outputs.abs().max():
            raise UserError(f"The network {name} {fault}.")


def _leaving_unchanged(module: nn.Module, *arguments: Tensor) -> Tensor:
    """Call the module, and refuse it if it changes its arguments, which go on to be scored."""
    before = [argument.detach().clone() for argument in arguments]
    result = module(*arguments)
    if not all(old.allclose(new, 0, 0, equal_nan=True) for old, new in zip(before, arguments, strict=True)):
        raise UserError(f"{type(module).__name__} changes its input in place. Write x = x * 2 instead of x *= 2.")
    return result


@contextmanager
def _refusing(fault: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{fault}: {cause_of(error)}.") from error
