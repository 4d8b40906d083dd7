"""Optax transforms for parameters whose columns are probability distributions."""

import jax
import jax.numpy as jnp
import optax

# An update is added to the parameter, so it cannot express a fall by more than float32's
# precision: the sum would be zero, which is absorbing.
_MAX_FALL = 1e-5
FLOOR = 1e-12


def exponentiated_gradient(
    *, axis: int = 0, floor: float = FLOOR, limit: float | None = None
) -> optax.GradientTransformation:
    """Turns a descent step into the update for `p ← p · exp(step) / C`.

    It goes last in a chain, after the learning rate:
    `optax.chain(optax.clip(1e4), optax.rmsprop(1e-4), exponentiated_gradient())`.

    Args:
      axis: The axis along which every parameter sums to 1.
      floor: The least value of a positive entry. Entries that are exactly 0 stay 0.
      limit: If given, steps are clipped to this size, which saves a pass. It should be under 40.
    """

    def update(step: jax.Array, probs: jax.Array) -> jax.Array:
        used = probs > 0
        if limit:
            step = step.clip(-limit, limit)
        else:
            highest = jnp.where(used, step, -jnp.inf).max(axis, keepdims=True)
            step = jnp.where(used, step - jax.lax.optimization_barrier(highest), 0)
        # On a CPU, XLA leaves a short last axis unvectorised.
        moved = jax.lax.optimization_barrier(jnp.ravel(probs * jnp.exp(step))).reshape(used.shape)
        # Without the barrier, a CPU adds the column up again for every tile that reads the sum.
        moved *= jax.lax.optimization_barrier(1 / moved.sum(axis, keepdims=True))
        return jnp.where(used, jnp.maximum(moved, jnp.maximum(floor, _MAX_FALL * probs)) - probs, 0)

    return optax.stateless_with_tree_map(update)


def log_gradient() -> optax.GradientTransformation:
    """Turns ∂/∂p into ∂/∂ log p, which is on one scale for rare and common words.

    It goes first in a chain: `optax.chain(log_gradient(), optax.adam(0.03), ...)`.
    """
    return optax.stateless_with_tree_map(lambda gradient, probs: gradient * probs)
