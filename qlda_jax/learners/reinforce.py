"""REINFORCE (Williams 1992): its loss and its baseline, for agents and for labelling policies.

Axes: A actions of one choice; any axes before it number the choices.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp


def surrogate_loss(
    logits: jax.Array,
    choice: chex.Array,
    advantage: chex.Array,
    real: chex.Array,
    entropy_bonus: chex.Numeric,
) -> jax.Array:
    """Returns a sum whose gradient is minus the policy gradient, and minus the entropy bonus's.

    Args:
      logits: `[..., A]`, -inf where an action is not offered.
      choice: `[...]`, drawn from the softmax of `logits`.
      advantage: `[...]`, the return from here on, less a baseline that the choice did not affect.
      real: `[...]`, False for padding.
      entropy_bonus: The weight of each choice's entropy.
    """
    log_probs = jax.nn.log_softmax(jnp.maximum(logits, -1e9))
    chosen = jnp.take_along_axis(log_probs, jnp.maximum(choice, 0)[..., None], -1)[..., 0]
    entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, -1)
    gain = jax.lax.stop_gradient(advantage) * chosen + entropy_bonus * entropy
    return -jnp.sum(jnp.where(real, gain, 0))


def mean_of_others(own: Any, total: Any, count: Any, fallback: Any = 0.0, weight: float = 0) -> Any:
    """Returns the baseline of a return `own`: the mean of the others in its group.

    The group has `count` returns that add up to `total`. `fallback` joins it as `weight` more.
    """
    others = count - 1 + weight
    return (total - own + weight * fallback) / (others + (others == 0))
