"""JAX: a whole epoch of 784-256-10 as one compiled `lax.scan`, in float32, without validation or checkpoints."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import optax
from jax import numpy as jnp

from benchmarks.peers.material import tensors
from benchmarks.timing import seconds


def epoch_timer(batch_size: int, rows: int) -> Callable[[], float]:
    """Compiles first; that is not counted."""
    features, labels = (jnp.asarray(part[:rows].numpy()) for part in tensors("mnist")["train"])
    key, adam, steps = jax.random.key(0), optax.adam(1e-3), rows // batch_size
    layers = [
        (jax.random.normal(key, shape) * shape[0] ** -0.5, jnp.zeros(shape[1])) for shape in pairwise((784, 256, 10))
    ]

    def loss(layers: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        (w1, b1), (w2, b2) = layers
        return optax.softmax_cross_entropy_with_integer_labels(jax.nn.relu(x @ w1 + b1) @ w2 + b2, y).mean()

    @jax.jit
    def epoch(state: Any, features: jax.Array, labels: jax.Array) -> Any:
        def step(state: Any, batch: jax.Array) -> Any:
            layers, moments = state
            value, gradients = jax.value_and_grad(loss)(layers, features[batch], labels[batch])
            updates, moments = adam.update(gradients, moments)
            return (optax.apply_updates(layers, updates), moments), value

        return jax.lax.scan(step, state, jax.random.permutation(key, rows)[: steps * batch_size].reshape(steps, -1))

    def run() -> float:
        return seconds(lambda: jax.block_until_ready(epoch((layers, adam.init(layers)), features, labels)))

    run()
    return run
