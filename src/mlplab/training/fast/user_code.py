"""Whether a user's own network and loss behave under a trace, and under vmap, as they do alone."""

import copy
import pickle
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

from mlplab.data.folds import Subset
from mlplab.nn.stack import Stack
from mlplab.training.fast.blocks import fingerprint
from mlplab.training.module import MLPModule
from mlplab.training.parts import outside_name
from mlplab.training.sanity import SAMPLE_ROWS


def check(module: MLPModule, rows: Subset, precision: str) -> str | None:
    """Name the code that rules out the fast route, if any. A stack of code that passes then runs under vmap."""
    if any(part._forward_hooks or part._backward_hooks for part in module.modules()):
        return "a hook on the network"
    networks, losses = [member.network for member in module.ensemble.members], module.ensemble.losses
    if any(part._forward_pre_hooks for own in (networks[0], losses[0]) for part in own.modules()):
        return "a hook on the network"
    if not (name := outside_name(networks[0], losses[0])):
        return None
    batch = rows.sample(0, SAMPLE_ROWS)
    with isolate_rng(include_cuda=False):
        fault = _tracing_fault(networks[0], losses[0], *batch)
        if not fault and module.stacked and not _runs_under_vmap(networks, losses, precision, *batch):
            fault = "whose members must run in turn"
    for part in (module.network, module.loss):
        if isinstance(part, Stack):
            part.sequential = bool(fault)
    return fault and f"{name}, {fault}"


def _tracing_fault(network: nn.Module, loss: nn.Module, features: Tensor, targets: Tensor) -> str | None:
    """Trace a copy. A trace cannot follow Python that branches on values or keeps state."""
    trial = copy.deepcopy(nn.ModuleList([network, loss])).cpu().train()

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
            return "which keeps state or draws random numbers in Python"
        if any(map(_has_varying_shape, traced.graph.nodes)):
            return "whose shapes depend on the values in a batch"
        state = copy.deepcopy(trial.state_dict())
        replayed = on_other_rows(traced)
        trial.load_state_dict(state)
        torch.testing.assert_close(replayed, on_other_rows(gradients), rtol=0, atol=0, equal_nan=True)
    except Exception:  # it has run without a trace, so the trace is the cause
        return "whose Python a trace cannot follow"
    return None


def _has_varying_shape(node: fx.Node) -> bool:
    """Tell whether the result's shape depends on values, as with a mask. A trace would keep the first shape."""
    if node.target is torch.ops.aten.index.Tensor:
        return any(index.meta["val"].dtype == torch.bool for index in node.all_input_nodes)
    return torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())


def _runs_under_vmap(
    networks: Sequence[nn.Module], losses: Sequence[nn.Module], precision: str, features: Tensor, targets: Tensor
) -> bool:
    """Try copies of the members as a stack, which runs the first one's Python once for them all."""
    features, targets = (torch.stack([part] * len(networks)) for part in (features, targets))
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
        return False
    return True
