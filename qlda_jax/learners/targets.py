"""Regression targets for Q, from frozen parameters.

Axes: T time, B lanes, A padded actions.
"""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from qlda_jax._util.compiling import program
from qlda_jax.agents.base import Agent, Memory, Params
from qlda_jax.data.episodes import NO_CHOICE, Steps
from qlda_jax.learners.acting import read, view_of
from qlda_jax.runs.config import Config
from qlda_jax.text.bags import Bag, Sides


class TargetRule(NamedTuple):
    """Watkins's Q(λ) with advantage learning. With λ and the gap at 0 it is equation 36.

    Attributes:
      discount: γ.
      trace_decay: λ.
      trace_tolerance: A trace runs through actions whose Q is at most this far below the best.
      action_gap: The share of an action's shortfall that is taken off its target (Bellemare et
        al. 2016). It keeps the best action, and parts it from loops that cost almost nothing.
      gap_limit: Shortfalls count up to this size; larger ones need no widening.
      follows: Value the actions that were taken, not the best ones: SARSA(λ).
    """

    discount: float
    trace_decay: float
    trace_tolerance: float
    action_gap: float
    gap_limit: float
    follows: bool = False

    @classmethod
    def of(cls, config: Config) -> "TargetRule":
        """Returns a run's rule."""
        numbers = [getattr(config, name) for name in cls._fields[:-1]]
        return cls._make([*numbers, config.learner == "sarsa"])


def lane_targets(rule: TargetRule, q: jax.Array, steps: Steps) -> jax.Array:
    """Returns one lane's targets `[T]` from Q `[T + 1, A]` (-inf for padding) and its steps."""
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

    inputs = (steps.reward[:-1], discount[:-1], value[1:], trace[1:])
    _, returns = jax.lax.scan(back, value[-1], inputs, reverse=True)
    return returns - rule.action_gap * jnp.minimum(shortfall[:-1], rule.gap_limit)


@program(num_static=1)
def compute_targets(
    agent: Agent, params: Params, rule: TargetRule, banks: Sides[Bag], memory: Memory, steps: Steps
) -> tuple[jax.Array, Memory]:
    """Returns targets `[T, B]` for steps `[T + 1, B]`, and the memory that meets the last step."""

    def lane(memory: Memory, steps: Steps) -> tuple[jax.Array, Memory]:
        def forward(carry: tuple[Memory, Memory], step: Steps) -> tuple[tuple, jax.Array]:
            _, memory = carry
            view = view_of(banks, step.observation, step.actions)
            q, features = read(agent, params, memory, step.first, view)
            return (memory, agent.remember(params, features, jnp.maximum(step.choice, 0))), q

        (memory, _), q = jax.lax.scan(forward, (memory, memory), steps)
        return lane_targets(rule, q, steps), memory

    return jax.vmap(lane, in_axes=(0, 1), out_axes=(1, 0))(memory, steps)
