"""Flax's layers as functions of their weights, which the tasks call inside their own scans."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from qlda_jax.agents.base import Params

Cell = tuple[jax.Array, jax.Array]  # An LSTM's c and h.
# By gate, so that a new LSTM remembers most of a sentence.
_FIRST_BIASES = {"f": 2.0, "i": -1.0, "o": 0.0, "g": 0.0}
# Flax traces initialisers to check shapes. The default ones are slow, and fail on no inputs.
_UNUSED = nn.initializers.zeros


def new_dense(key: jax.Array, inputs: int, outputs: int, scale: float = 1.0) -> Params:
    """Returns the weights of an `nn.Dense`."""
    draw = nn.initializers.normal(scale / max(inputs, 1) ** 0.5)
    return {"kernel": draw(key, (inputs, outputs)), "bias": jnp.zeros(outputs)}


def dense(layer: Params, x: jax.Array) -> jax.Array:
    """Applies an affine layer to the last axis."""
    return nn.Dense(len(layer["bias"]), kernel_init=_UNUSED).bind({"params": layer})(x)


def new_lstm(key: jax.Array, inputs: int, units: int) -> Params:
    """Returns the weights of an `nn.OptimizedLSTMCell`.

    The cell's own `init` gives all gates one bias, and its eight draws take seconds to compile.
    """
    keys, lstm = jax.random.split(key), {}
    drawn = new_dense(keys[0], inputs, 4 * units), new_dense(keys[1], units, 4 * units, 0.5)
    kernels = (jnp.split(layer["kernel"], 4, 1) for layer in drawn)
    for (gate, bias), of_input, of_h in zip(_FIRST_BIASES.items(), *kernels, strict=True):
        lstm[f"i{gate}"] = {"kernel": of_input}
        lstm[f"h{gate}"] = {"kernel": of_h, "bias": jnp.full(units, bias, float)}
    return lstm


def blank(lstm: Params) -> Cell:
    """Returns an LSTM's first state."""
    return (jnp.zeros_like(lstm["hf"]["bias"]),) * 2


def advance(lstm: Params, cell: Cell, x: jax.Array) -> Cell:
    """Takes one step of an LSTM."""
    layer = nn.OptimizedLSTMCell(len(cell[0]), kernel_init=_UNUSED, recurrent_kernel_init=_UNUSED)
    return layer.bind({"params": lstm})(cell, x)[0]


def either(condition: jax.Array, one: Cell, other: Cell) -> Cell:
    """Returns `one` if the condition holds, and else `other`."""
    return jnp.where(condition, one[0], other[0]), jnp.where(condition, one[1], other[1])


def run_lstm(lstm: Params, inputs: jax.Array, real: jax.Array) -> jax.Array:
    """Returns h after each of the inputs `[T, ...]`. Padding repeats the last."""

    def step(cell: Cell, inputs: tuple[jax.Array, jax.Array]) -> tuple[Cell, jax.Array]:
        cell = either(inputs[1], advance(lstm, cell, inputs[0]), cell)
        return cell, cell[1]

    return jax.lax.scan(step, blank(lstm), (inputs, real))[1]


def choose(
    policy: Params, state: list[jax.Array], push: jax.Array, prior: Any = 0.0
) -> tuple[jax.Array, jax.Array]:
    """Returns a linear policy's logits and its choice. Its gradient does not reach the model."""
    features, prior = jax.lax.stop_gradient((jnp.concatenate(state), prior))
    logits = dense(policy, features) + prior
    return logits, jnp.argmax(logits + push)
