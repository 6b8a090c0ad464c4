"""One training step as a function of tensors, and its record as a flat list of tensor operations.

Replaying the list skips modules, autograd, autocast and the optimizer's Python, and runs the same kernels.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.optim import Optimizer

Step = Callable[..., tuple[Tensor, Tensor]]


def whole_step(loss_and_outputs: Step, optimizer: Optimizer, bf16: bool) -> Step:
    """Gives `step(features, targets, *rates) -> (loss, outputs)`, which updates the weights in place."""
    groups = optimizer.param_groups
    parameters = [parameter for group in groups for parameter in group["params"] if parameter.requires_grad]

    def step(features: Tensor, targets: Tensor, *rates: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad(), torch.autocast(features.device.type, torch.bfloat16, bf16, cache_enabled=False):
            loss, outputs = loss_and_outputs(features, targets)
        gradients = torch.autograd.grad(loss, parameters, torch.ones_like(loss), allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = None if gradient is None else gradient.contiguous()
        scheduled = [group["lr"] for group in groups]
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
        optimizer.step()
        for group, rate in zip(groups, scheduled, strict=True):
            group["lr"] = rate
        return loss.detach(), outputs.detach()

    return step


def trace(step: Step, *example: Tensor) -> fx.GraphModule:
    """Takes real steps, so it belongs in a rehearsal."""
    step(*example)  # the optimizer makes its state in its first step, which must not be part of the record
    traced = make_fx(step)(*example)
    for node in reversed(traced.graph.nodes):
        if getattr(node.target, "namespace", None) == "profiler":
            traced.graph.erase_node(node)
    return traced


@contextmanager
def rehearsal(module: nn.Module, optimizer: Optimizer) -> Iterator[None]:
    """Steps taken inside leave no mark. State that the optimizer makes in them is zeroed, which is how it starts."""

    def tensors() -> list[Tensor]:
        state = [value for values in optimizer.state.values() for value in values.values() if torch.is_tensor(value)]
        return [*module.parameters(), *module.buffers(), *state]

    saved = {tensor: tensor.detach().clone() for tensor in tensors()}
    device = next(module.parameters()).device
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        yield
    with torch.no_grad():
        for tensor in tensors():
            tensor.copy_(saved[tensor]) if tensor in saved else tensor.zero_()
