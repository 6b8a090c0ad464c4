"""Whether the fast route, or a stack, would do exactly what Lightning's standard loop does for one network."""

import copy
import inspect
import pickle
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import BaseFinetuning, GradientAccumulationScheduler, StochasticWeightAveraging
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from mlplab.nn.stack import Stack
from mlplab.training.experiment import Fold
from mlplab.training.optimization import Optimization
from mlplab.training.parts import outside_name

# Any other flag is unknown to the fast route, and must be at its default.
HONOURED_FLAGS = {
    *("accelerator", "devices", "precision", "max_epochs", "min_epochs", "deterministic", "benchmark"),
    *("check_val_every_n_epoch", "limit_val_batches", "num_sanity_val_steps", "inference_mode", "default_root_dir"),
    *("logger", "log_every_n_steps", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"),
}
PER_STEP_HOOKS = (
    *("on_train_batch_start", "on_train_batch_end", "on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_before_zero_grad"),
)
TRACEABLE_OPTIMIZERS = (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW)  # fused, and their state starts at zero
LOOP_CHANGERS = (BaseFinetuning, GradientAccumulationScheduler, StochasticWeightAveraging)  # from epoch hooks
PLAIN = (bool, int, float, str, type(None))


def obstacle_in_settings(
    flags: Mapping[str, Any], callbacks: Sequence[Callback], optimization: Optimization
) -> str | None:
    """What needs the standard loop, if anything does."""
    defaults = inspect.signature(Trainer).parameters
    for flag, value in flags.items():
        if flag not in HONOURED_FLAGS and value != defaults[flag].default:
            return f"trainer.{flag}={value}"
    if flags["precision"] not in ("32-true", "bf16-mixed") or flags["accelerator"] not in ("cpu", "cuda"):
        return f"{flags['precision']} precision on {flags['accelerator']}"
    for callback in callbacks:
        hooked = any(getattr(type(callback), hook) is not getattr(Callback, hook) for hook in PER_STEP_HOOKS)
        if (hooked and not getattr(callback, "per_block", False)) or isinstance(callback, LOOP_CHANGERS):
            return f"the callback {type(callback).__name__}, which acts on every batch"
    optimizer, scheduler = optimization.optimizer, optimization.scheduler
    if optimizer.make not in TRACEABLE_OPTIMIZERS or optimizer.settings.get("dampening"):
        return f"the optimizer {optimizer.make.__name__}"
    if not optimizer.settings.get("fused", True):
        return "optimizer.fused=false"
    if scheduler and "cycle_momentum" in inspect.signature(scheduler.make).parameters:
        return f"the scheduler {scheduler.make.__name__}, which changes more than the rate"
    return None


def obstacle_in_code(network: nn.Module, loss: nn.Module, features: Tensor, targets: Tensor) -> str | None:
    """Outside code is tried on a copy: a trace cannot follow Python that branches on values or keeps state."""
    both = nn.ModuleList([network, loss])
    if any(module._forward_hooks or module._forward_pre_hooks or module._backward_hooks for module in both.modules()):
        return "a hook on the network"
    if not (name := outside_name(network, loss)):
        return None
    trial = copy.deepcopy(both).train()

    def python_state() -> object:
        return fingerprint(trial), random.getstate(), pickle.dumps(np.random.get_state())

    def gradients(features: Tensor, targets: Tensor) -> object:
        learned = [parameter for parameter in trial.parameters() if parameter.requires_grad]
        return torch.autograd.grad(trial[1](trial[0](features), targets), learned, allow_unused=True)

    def on_other_rows(function: Callable[..., Any]) -> Any:
        with torch.random.fork_rng(devices=[]):
            return function(features.flip(0) * 0.5, targets.flip(0))

    before = python_state()
    try:
        traced = make_fx(gradients)(features, targets)
        if python_state() != before:
            return f"{name}, which keeps state or draws random numbers in Python"
        if any(map(_has_varying_shape, traced.graph.nodes)):
            return f"{name}, whose shapes depend on the values in a batch"
        state = copy.deepcopy(trial.state_dict())
        replayed = on_other_rows(traced)
        trial.load_state_dict(state)
        torch.testing.assert_close(replayed, on_other_rows(gradients), rtol=0, atol=0, equal_nan=True)
    except Exception:  # it has run without a trace, so the trace is the cause
        return f"{name}, whose Python a trace cannot follow"
    return None


def _has_varying_shape(node: fx.Node) -> bool:
    """Such as the rows that a mask selects: the trace would keep their number."""
    if node.target is torch.ops.aten.index.Tensor:
        return any(index.meta["val"].dtype == torch.bool for index in node.all_input_nodes)
    return torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())


def obstacle_to_stacking(folds: Sequence[Fold], precision: str, features: Tensor, targets: Tensor) -> str | None:
    """A stack runs the first member's Python once for all members, under vmap. Outside code is tried on copies."""
    networks, losses = [fold.member.network for fold in folds], [fold.loss for fold in folds]
    features, targets = (torch.stack([part] * len(folds)) for part in (features, targets))
    try:
        network, loss = Stack(networks), Stack(losses)
        with torch.no_grad():
            outputs = network.eval()(features)
            own = [copy.deepcopy(each).eval()(*rows) for each, *rows in zip(losses, outputs, targets, strict=True)]
            torch.testing.assert_close(loss.eval()(outputs, targets), torch.stack(own))
        with torch.autocast("cpu", torch.bfloat16, enabled=precision != "32-true"):
            values = loss.train()(network.train()(features), targets)
        values.sum().backward()
    except Exception:  # each member has run alone, so the stack is the cause
        return f"{outside_name(networks[0], losses[0])}, whose members must run in turn"
    return None


def fingerprint(module: nn.Module) -> list[object]:
    """All that a trace takes for constant: plain attributes, hooks, and which tensors are in use and learn."""
    found: list[object] = []
    for part in module.modules():
        found += [value for value in vars(part).values() if isinstance(value, PLAIN)]
        found += [list(map(id, value)) for value in vars(part).values() if isinstance(value, list | tuple)]
        found += [list(map(id, value.values())) for value in vars(part).values() if isinstance(value, dict)]
        tensors = (*vars(part).values(), *part._parameters.values(), *part._buffers.values())
        found += [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors if isinstance(tensor, Tensor)]
    return found
