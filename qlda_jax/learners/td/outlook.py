"""The terms on which a replay's targets are set: unit, range and horizon.

Axes: E episodes with the newest first.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from qlda_jax.learners.base import is_off
from qlda_jax.learners.replay import ReplayBuffer

_LENT_RANGE = 10  # A warm start's unit stays, unless it is this many times too large.


class Outlook(NamedTuple):
    """The terms on which a replay learns."""

    scale: Any  # The return for which a Q of 1 stands.
    prize: Any  # The size of the best return, in those units.
    discount: Any
    bounds: tuple[Any, Any]  # Of values, in those units.

    @classmethod
    def of(cls, learner: Any, buffer: ReplayBuffer, lent_scale: Any, variety: Any = 0.0) -> Outlook:
        """Reads them from the buffer, and from the `variety` of its passages."""
        rewards, length = buffer.reward * buffer.real, buffer.length
        losses, gains = (buffer.sum_by_episode(x) for x in (rewards.clip(max=0), rewards.clip(0)))
        returns = jnp.where(length > 0, losses + gains, -jnp.inf)
        best = returns.max()
        scale = jnp.maximum(jnp.abs(best), jnp.abs(rewards).max())
        scale = jnp.where(lent_scale <= _LENT_RANGE * scale, jnp.maximum(scale, lent_scale), scale)
        scale = jnp.where(scale > 0, scale, jnp.where(lent_scale > 0, lent_scale, 1))
        scale = scale if learner.scale_rewards else jnp.ones_like(scale)
        prize = jnp.where(best != 0, jnp.abs(best), jnp.abs(rewards).max()) / scale
        discount = _discount(learner, buffer, jnp.where(length > 0, best - returns, 0), variety)
        if not learner.bound_values:
            return cls(scale, prize, discount, (None, None))
        # An episode that was cut off might have gone on earning as it did.
        unit = scale * (1 - buffer.cut_off * discount ** (length - 1)).clip(1e-6)
        return cls(scale, prize, discount, (jnp.min(losses / unit), jnp.max(gains / unit)))


def _discount(learner: Any, buffer: ReplayBuffer, regret: jax.Array, variety: Any) -> jax.Array:
    """Where episodes lose by running out of time, haste pays. Where by ending badly, foresight.

    The horizon stays at least half as long as the best episodes. Where passages vary, values are
    too coarse to tell a wasted step under a long one, so it need only reach the next reward.
    """
    haste = jnp.sum(regret * buffer.cut_off) / jnp.maximum(regret.sum(), 1e-30)
    best = (buffer.length > 0) & (regret == 0)

    def least(length: jax.Array) -> jax.Array:
        own = 1 - 2 / jnp.mean(length, where=best)
        return jnp.minimum(jnp.maximum(learner.least_discount, own), learner.discount)

    discount = learner.discount - haste**2 * (learner.discount - least(buffer.length))
    if is_off(variety):
        return discount
    gaps = buffer.length / buffer.sum_by_episode(1.0 * (buffer.reward > 0)).clip(1)
    return discount - variety * (discount - least(gaps))
