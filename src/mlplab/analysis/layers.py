"""The state of each layer of any network: its weights, their gradients, and its dead units."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

FLAT = 1e-4  # an activation's slope below which it passes no gradient


@dataclass(frozen=True)
class Layer:
    name: str
    weights: Tensor
    gradient: float  # the norm of the loss's gradient with respect to these weights
    dead: float | None = None  # the share of its units whose activation is flat on every row


@torch.enable_grad()
def probe(network: nn.Module, loss: nn.Module, features: Tensor, targets: Tensor) -> list[Layer]:
    """Run one forward and backward pass, without changing the network. Return the layers in execution order."""
    weights: dict[str, Tensor] = {}
    dead: dict[str, float] = {}
    names = {module: name or type(module).__name__ for name, module in network.named_modules()}

    def watch(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if own := [p for p in module.parameters(recurse=False) if p.dim() > 1 and p.requires_grad]:
            weights[names[module]] = own[0]
        elif weights and type(module).__module__ == nn.ReLU.__module__:
            dead[next(reversed(weights))] = _flat_share(module, inputs[0])

    hooks = [module.register_forward_pre_hook(watch) for module in names]
    try:
        value = loss(network(features), targets)
    finally:
        for hook in hooks:
            hook.remove()
    gradients = torch.autograd.grad(value, list(weights.values()), materialize_grads=True) if weights else ()
    return [
        Layer(name, own.detach(), float(gradient.double().norm()), dead.get(name))
        for (name, own), gradient in zip(weights.items(), gradients, strict=True)
    ]


def _flat_share(activation: nn.Module, inputs: Tensor) -> float:
    inputs = inputs.detach().requires_grad_()
    (slopes,) = torch.autograd.grad(activation.forward(inputs.clone()).sum(), inputs)
    return float((slopes.abs().amax(0) < FLAT).double().mean())


@torch.no_grad()
def chance_loss(loss: nn.Module, targets: Tensor, outputs: int) -> float:
    """Compute the loss of all-zero outputs: uniform probabilities for classes, the mean for regression."""
    return float(loss(torch.zeros(len(targets), outputs), targets))
