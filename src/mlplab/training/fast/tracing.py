"""One training step as a function of tensors, and its record as a flat list of tensor operations.

Replaying the list skips modules, autograd, autocast and the optimizer's Python, and runs the same kernels.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, fx, nn
from torch._guards import TracingContext, tracing
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.optim import Optimizer

Step = Callable[..., tuple[Tensor, Tensor]]


def whole_step(loss_and_outputs: Step, optimizer: Optimizer, bf16: bool, clip: Callable[[], None] | None) -> Step:
    """Make `step(features, targets, *rates) -> (loss, outputs)`, which updates the weights in place."""
    groups = optimizer.param_groups
    parameters = [parameter for group in groups for parameter in group["params"] if parameter.requires_grad]

    def step(features: Tensor, targets: Tensor, *rates: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad(), torch.autocast(features.device.type, torch.bfloat16, bf16, cache_enabled=False):
            loss, outputs = loss_and_outputs(features, targets)
        gradients = torch.autograd.grad(loss, parameters, torch.ones_like(loss), allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:  # two parameters may share a gradient, which clipping would shrink twice
                gradient = gradient.clone(memory_format=torch.contiguous_format) if clip else gradient.contiguous()
            parameter.grad = gradient
        if clip:
            clip()
        scheduled = [group["lr"] for group in groups]
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        optimizer.step()
        for group, rate in zip(groups, scheduled, strict=True):
            group["lr"] = rate
        return loss.detach(), outputs.detach()

    return step


def trace(step: Step, *example: Tensor) -> fx.GraphModule:
    """Record a step. This takes real steps, so it belongs inside `restoring_state`."""
    step(*example)  # the optimizer makes its state in its first step, which must not be part of the record
    with tracing(TracingContext(FakeTensorMode(allow_fallback_kernels=True))):  # or each operation would make its own
        traced = make_fx(step)(*example)
    for node in reversed(traced.graph.nodes):
        if getattr(node.target, "namespace", None) == "profiler":
            traced.graph.erase_node(node)
    return traced


@contextmanager
def restoring_state(module: nn.Module, optimizer: Optimizer) -> Iterator[None]:
    """Undo the steps taken inside. State that the optimizer makes in them is zeroed, which is how it starts."""

    def tensors() -> list[Tensor]:
        state = [value for values in optimizer.state.values() for value in values.values() if torch.is_tensor(value)]
        return [*module.parameters(), *module.buffers(), *state]

    saved = {tensor: tensor.detach().clone() for tensor in tensors()}
    device = next(module.parameters()).device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield
    with torch.no_grad():
        for tensor in tensors():
            if tensor in saved:
                tensor.copy_(saved[tensor])
            else:
                tensor.zero_()
