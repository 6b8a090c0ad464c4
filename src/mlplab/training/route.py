"""Whether the fast route would do exactly what Lightning's standard loop does."""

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
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from mlplab.training.optimization import Optimization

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
    outside = [m for m in both.modules() if not type(m).__module__.startswith(("torch.", "mlplab."))]
    if any(module._forward_hooks or module._forward_pre_hooks or module._backward_hooks for module in both.modules()):
        return "a hook on the network"
    if not outside:
        return None
    name, trial = type(outside[0]).__name__, copy.deepcopy(both).train()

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
        state = copy.deepcopy(trial.state_dict())
        replayed = on_other_rows(traced)
        trial.load_state_dict(state)
        torch.testing.assert_close(replayed, on_other_rows(gradients), rtol=0, atol=0, equal_nan=True)
    except (RuntimeError, AssertionError):
        return f"{name}, whose Python depends on the values in a batch"
    return None


def fingerprint(module: nn.Module) -> list[object]:
    """All that a trace takes for constant: plain attributes, and which tensors are in use and learn."""
    found: list[object] = []
    for part in module.modules():
        found += [value for value in vars(part).values() if isinstance(value, PLAIN)]
        found += [list(map(id, value)) for value in vars(part).values() if isinstance(value, list | tuple)]
        tensors = (*vars(part).values(), *part._parameters.values(), *part._buffers.values())
        found += [(tensor.data_ptr(), tensor.requires_grad) for tensor in tensors if isinstance(tensor, Tensor)]
        found.append(len(part._forward_hooks))
    return found
