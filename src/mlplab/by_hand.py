"""An MLP in NumPy alone, with backpropagation written out. docs/backpropagation.md walks through it.

This is the one deliberate second copy of the maths: a lesson, and an independent check on the torch network.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np


@dataclass
class Linear:
    """The parameters of one layer. Their gradients and their velocities have the same shapes."""

    weights: np.ndarray  # (inputs, outputs)
    bias: np.ndarray  # (outputs,)


def initial_layers(widths: Sequence[int], random: np.random.Generator) -> list[Linear]:
    """Create layers with Xavier initialisation, which keeps the activations' scale from layer to layer."""
    return [Linear(random.normal(0, np.sqrt(2 / (m + n)), (m, n)), np.zeros(n)) for m, n in pairwise(widths)]


def forward(layers: Sequence[Linear], inputs: np.ndarray) -> list[np.ndarray]:
    """Return each layer's input, then the logits. The backward pass needs them all."""
    activations = [inputs]
    for layer in layers:
        z = activations[-1] @ layer.weights + layer.bias
        activations.append(z if layer is layers[-1] else np.maximum(z, 0))
    return activations


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean loss and its gradient with respect to the logits."""
    shifted = logits - logits.max(axis=1, keepdims=True)  # the softmax is the same, and exp cannot overflow
    log_probabilities = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    one_hot = np.eye(logits.shape[1])[labels]
    loss = -(one_hot * log_probabilities).sum() / len(labels)
    return loss, (np.exp(log_probabilities) - one_hot) / len(labels)


def backward(layers: Sequence[Linear], activations: Sequence[np.ndarray], delta: np.ndarray) -> list[Linear]:
    """Return each layer's gradients by the chain rule. `delta` is the gradient with respect to the layer's z."""
    gradients: list[Linear] = []
    for layer, inputs in zip(reversed(layers), reversed(activations[:-1]), strict=True):
        gradients.insert(0, Linear(weights=inputs.T @ delta, bias=delta.sum(axis=0)))
        delta = (delta @ layer.weights.T) * (inputs > 0)  # back through the product, then through the ReLU
    return gradients


def train(
    layers: Sequence[Linear], batches: Iterable[tuple[np.ndarray, np.ndarray]], rate: float, momentum: float
) -> Iterator[float]:
    """Train `layers` in place by SGD with momentum, and yield each batch's loss after its step."""
    velocities = [Linear(np.zeros_like(layer.weights), np.zeros_like(layer.bias)) for layer in layers]
    for inputs, labels in batches:
        activations = forward(layers, inputs)
        loss, delta = cross_entropy(activations[-1], labels)
        for layer, velocity, gradient in zip(layers, velocities, backward(layers, activations, delta), strict=True):
            velocity.weights = momentum * velocity.weights + gradient.weights
            velocity.bias = momentum * velocity.bias + gradient.bias
            layer.weights -= rate * velocity.weights
            layer.bias -= rate * velocity.bias
        yield loss
