"""Draws the steps that a pass learns from.

Axes: N steps of the replay buffer, T time, B lanes.
"""

from typing import Any

import jax
import jax.numpy as jnp

from qlda_jax.data.episodes import Steps
from qlda_jax.envs.arrays import luck_of
from qlda_jax.learners.replay import ReplayBuffer, locate


class Sampler:
    """Draws episodes from the buffer, with their rewards in units of `scale`.

    Each step should count in the loss by its `importance` `[N]`. Episodes are drawn by the mean
    importance of their steps, and weights make up the rest. So a step's expected weight does not
    depend on what happened after it, which would bias the values of chancy actions.
    """

    def __init__(self, buffer: ReplayBuffer, importance: jax.Array, scale: Any = 1.0) -> None:
        self.buffer, self._importance, self._scale = buffer, importance, scale
        self._priority = buffer.sum_by_episode(importance) / jnp.maximum(buffer.length, 1)
        self._cumulative, self.num_episodes = jnp.cumsum(self._priority), jnp.sum(buffer.length > 0)

    def draw(self, key: jax.Array, *shape: int) -> jax.Array:
        """Returns the numbers of random episodes."""
        luck = jax.random.uniform(key, shape) * self._cumulative[-1]
        return jnp.minimum(jnp.searchsorted(self._cumulative, luck), self.num_episodes - 1)

    def lanes(self, key: jax.Array, num_steps: int, num_lanes: int) -> tuple[jax.Array, jax.Array]:
        """Returns the episodes and times `[T, B]` of random episodes end to end in lanes.

        A lane enters a long first episode anywhere, or the ends of such would never be reached.
        """

        def lane(drawn: jax.Array, luck: jax.Array) -> tuple[jax.Array, jax.Array]:
            lengths = self.buffer.length[drawn]
            skipped = (luck * lengths[0]).astype(int) * (lengths[0] > num_steps // 8)
            which, time = locate(lengths, skipped + jnp.arange(num_steps))
            return drawn[which], time

        keys = jax.random.split(key, num_lanes + 1)
        return jax.vmap(lane, out_axes=1)(
            self.draw(keys[0], num_lanes, num_steps), luck_of(keys[1:])
        )

    def take(self, episode: jax.Array, time: jax.Array) -> tuple[Steps, jax.Array]:
        """Returns steps and their weights."""
        steps = self.buffer.take(episode, time)
        weights = self._importance[self.buffer.start[episode] + time] / self._priority[episode]
        return steps._replace(reward=steps.reward / self._scale), weights
