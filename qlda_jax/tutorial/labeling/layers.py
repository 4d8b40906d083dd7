"""The few layers that the labelling models share, as functions of their weights."""

from typing import Any

import jax
import jax.numpy as jnp

from qlda_jax.agents.base import Params

Cell = tuple[jax.Array, jax.Array]  # An LSTM's c and h.


def new_dense(key: jax.Array, inputs: int, outputs: int, scale: float = 1.0) -> Params:
    """Returns the weights of an affine layer."""
    weights = jax.random.normal(key, (inputs, outputs)) * scale / max(inputs, 1) ** 0.5
    return {"weights": weights, "bias": jnp.zeros(outputs)}


def dense(layer: Params, x: jax.Array) -> jax.Array:
    """Applies an affine layer to the last axis."""
    return x @ layer["weights"] + layer["bias"]


def new_lstm(key: jax.Array, inputs: int, units: int) -> Params:
    """Returns an LSTM. `dense` applies its input layer, to all steps at once where it can."""
    keys = jax.random.split(key)
    return new_dense(keys[0], inputs, 4 * units) | {
        "recurrent": new_dense(keys[1], units, 4 * units, 0.5)["weights"]
    }


def blank(lstm: Params) -> Cell:
    """Returns an LSTM's first state."""
    return (jnp.zeros(len(lstm["recurrent"])),) * 2


def advance(lstm: Params, cell: Cell, projected: jax.Array) -> Cell:
    """Takes one step on an input that went through `dense`."""
    forget, admit, show, news = jnp.split(projected + cell[1] @ lstm["recurrent"], 4)
    # The offset makes a new LSTM remember most of a sentence.
    c = jax.nn.sigmoid(forget + 2) * cell[0] + jax.nn.sigmoid(admit - 1) * jnp.tanh(news)
    return c, jax.nn.sigmoid(show) * jnp.tanh(c)


def either(condition: jax.Array, one: Cell, other: Cell) -> Cell:
    """Returns `one` if the condition holds, and else `other`."""
    return jnp.where(condition, one[0], other[0]), jnp.where(condition, one[1], other[1])


def run_lstm(lstm: Params, inputs: jax.Array, real: jax.Array) -> jax.Array:
    """Returns h after each of the inputs `[T, ...]`. Padding repeats the last."""

    def step(cell: Cell, inputs: tuple[jax.Array, jax.Array]) -> tuple[Cell, jax.Array]:
        cell = either(inputs[1], advance(lstm, cell, inputs[0]), cell)
        return cell, cell[1]

    return jax.lax.scan(step, blank(lstm), (dense(lstm, inputs), real))[1]


def choose(
    policy: Params, state: list[jax.Array], push: jax.Array, prior: Any = 0.0
) -> tuple[jax.Array, jax.Array]:
    """Returns a linear policy's logits and its choice. Its gradient does not reach the model."""
    features, prior = jax.lax.stop_gradient((jnp.concatenate(state), prior))
    logits = dense(policy, features) + prior
    return logits, jnp.argmax(logits + push)
