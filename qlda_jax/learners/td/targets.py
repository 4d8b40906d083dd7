"""Regression targets for Q.

Axes: T time, A padded actions.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp

from qlda_jax.data.episodes import NO_CHOICE, Steps


def lane_targets(
    rule: Any, q: jax.Array, steps: Steps, gaps: Any = 0.0, bounds: Any = (None, None)
) -> jax.Array:
    """Returns one lane's targets `[T]` from Q `[T + 1, A]` (-inf for padding) and its steps.

    `rule` is a `QLearning` or a `Sarsa`. Its action gap (Bellemare et al. 2016) keeps the best
    action, and parts it from loops that cost almost nothing. Any but the best action also loses
    its step's entry of `gaps`. `bounds` clip what is bootstrapped.
    """
    chex.assert_rank([q, steps.choice], [2, 1])
    chose = steps.choice != NO_CHOICE
    taken = q[jnp.arange(len(q)), steps.choice]
    value = jnp.where(steps.actions[:, 0] >= 0, jnp.where(rule.follows & chose, taken, q.max(1)), 0)
    shortfall = jnp.where(chose, value - taken, 0)
    trace = rule.trace_decay * (chose & (shortfall <= rule.trace_tolerance))
    discount = rule.discount * (chose & ~steps.ended)

    def back(return_next: jax.Array, step: tuple) -> tuple[jax.Array, jax.Array]:
        reward, discount, value_next, trace_next = step
        result = reward + discount * (value_next + trace_next * (return_next - value_next))
        return result, result

    inputs = (steps.reward[:-1], discount[:-1], value[1:].clip(*bounds), trace[1:])
    _, returns = jax.lax.scan(back, inputs[2][-1], inputs, reverse=True)
    gaps = rule.action_gap * jnp.minimum(shortfall, rule.gap_limit) + gaps * (shortfall > 0)
    return returns - gaps[:-1]
