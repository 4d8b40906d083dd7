"""Episodes on the device, in arrays of fixed size: one round's, and the replay buffer.

Axes: E episodes, N steps end to end, S actions of all steps end to end, T time, A padded actions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from qlda_jax.data.episodes import NO_CHOICE, Episodes, Steps
from qlda_jax.envs.protocol import ArrayTurn
from qlda_jax.learners.texts import Texts


class Capacity(NamedTuple):
    """The size of a replay buffer: E, N and S."""

    episodes: int
    steps: int
    actions: int


class Recorded(struct.PyTreeNode):
    """Whole episodes. One that was cut off has a last step without a choice, to bootstrap from."""

    length: Any  # [E]; 0 where there is no episode

    def take(self, episode: jax.Array, time: jax.Array) -> Steps:
        """Returns steps by episode and time, which broadcast. Past an end they are padding."""
        episode, time = jnp.broadcast_arrays(episode, time)
        real = time < self.length[episode]

        def masked(x: jax.Array, padding: int) -> jax.Array:
            return jnp.where(real.reshape(real.shape + (1,) * (x.ndim - real.ndim)), x, padding)

        *ids, choice, reward = map(masked, self._rows(episode, time), (-1, -1, NO_CHOICE, 0))
        ended = (time + 1 == self.length[episode]) & (choice != NO_CHOICE)
        return Steps._make([*ids, choice, reward, (time == 0) | ~real, ended])

    def padded(self, max_steps: int) -> Steps:
        """Returns all steps, `[E, max_steps + 1]`."""
        return self.take(jnp.arange(len(self.length))[:, None], jnp.arange(max_steps + 1))

    def _rows(self, episode: jax.Array, time: jax.Array) -> tuple[jax.Array, ...]:
        raise NotImplementedError


class Rollout(Recorded):
    """The episodes of one round."""

    turns: ArrayTurn  # [E, T + 1]
    choice: jax.Array  # [E, T + 1]
    success: jax.Array | None  # [E, T + 1]: the policy's chance of one of the turn's `answers`

    def _rows(self, episode: jax.Array, time: jax.Array) -> tuple[jax.Array, ...]:
        choice, rewards = self.choice[episode, time], self.turns.reward
        reward = rewards[episode, time + 1] * (choice != NO_CHOICE) + rewards[episode, time] * (
            time == 0
        )
        return (
            self.turns.observation[episode, time],
            self.turns.actions[episode, time],
            choice,
            reward,
        )


class ReplayBuffer(Recorded):
    """Episodes end to end, the newest first. Those that no longer fit are forgotten."""

    start: Any  # [E]
    episode: Any  # [N]
    observation: Any  # [N] or [N, P]
    choice: Any  # [N]
    reward: Any  # [N]
    first_action: Any  # [N]
    num_actions: Any  # [N]
    actions: Any  # [S]
    width: int = struct.field(pytree_node=False)  # A

    @classmethod
    def of(cls, episodes: Episodes, capacity: Capacity, width: int, xp: Any = np) -> ReplayBuffer:
        """Returns a buffer with the newest of the host's episodes."""
        own = episodes.select(np.arange(len(episodes.length))[::-1][: capacity.episodes])
        action_ends = np.cumsum(own.num_actions)[own.start + own.length - 1]
        fits = (own.start + own.length <= capacity.steps) & (action_ends <= capacity.actions)
        per_step = (own.episode, own.observation, own.choice, own.reward, own.first_action)

        def padded(x: np.ndarray, size: int) -> Any:
            x = x[:size].astype(np.float32 if x.dtype.kind == "f" else np.int32)
            return xp.pad(x, [(0, size - len(x))] + [(0, 0)] * (x.ndim - 1))

        columns = [padded(x, capacity.episodes) for x in (own.length * fits, own.start)]
        columns += [padded(x, capacity.steps) for x in (*per_step, own.num_actions)]
        return cls(*columns, padded(own.actions, capacity.actions), width)  # type: ignore[call-arg]

    def on_host(self) -> Episodes:
        """Returns the episodes, the oldest first."""
        own = jax.device_get(self)
        length, steps = own.length[own.length > 0], slice(own.length.sum())
        counts = own.num_actions[steps]
        per_step = (own.actions[: counts.sum()], own.choice[steps], own.reward[steps])
        episodes = Episodes(length, own.observation[steps], counts, *per_step)
        return episodes.select(np.arange(len(length))[::-1])

    @property
    def real(self) -> jax.Array:
        """Whether each place `[N]` holds a step."""
        return jnp.arange(len(self.choice)) < self.length.sum()

    @property
    def cut_off(self) -> jax.Array:
        """Whether each episode `[E]` met the time limit."""
        return (self.length > 0) & (self.choice[self.start + self.length - 1] == NO_CHOICE)

    def add(self, rollout: Rollout) -> ReplayBuffer:
        """Returns the buffer with a round's episodes, or as many of them as it has room for."""
        count, num_times = jnp.sum(rollout.length[: len(self.length)] > 0), rollout.choice.shape[1]
        order = count - 1 - jnp.arange(min(len(rollout.length), len(self.length)))
        length = jnp.where(order >= 0, rollout.length[order], 0)
        times = jnp.where(order[:, None] >= 0, jnp.arange(num_times), num_times)
        steps = rollout.take(order[:, None], times)
        offered, start = steps.actions >= 0, jnp.cumsum(length) - length
        counts, rank = offered.sum(-1), jnp.cumsum(offered, -1) - 1
        first_action = jnp.cumsum(counts).reshape(counts.shape) - counts
        choice = jnp.take_along_axis(rank, steps.choice[..., None], -1)[..., 0]
        push_episodes = _pusher(length > 0, jnp.arange(len(length)))
        push_steps = _pusher(counts > 0, start[:, None] + times)
        push_actions = _pusher(offered, first_action[..., None] + rank)
        pushed = self.replace(
            length=push_episodes(length, self.length),
            start=push_episodes(start, self.start + length.sum()),
            episode=push_steps(jnp.indices(counts.shape)[0], self.episode + count),
            observation=push_steps(steps.observation, self.observation),
            choice=push_steps(jnp.minimum(steps.choice, choice), self.choice),
            reward=push_steps(steps.reward, self.reward),
            first_action=push_steps(first_action, self.first_action + counts.sum()),
            num_actions=push_steps(counts, self.num_actions),
            actions=push_actions(steps.actions, self.actions),
        )
        last = pushed.start + pushed.length - 1
        fits = pushed.first_action[last] + pushed.num_actions[last] <= len(self.actions)
        return pushed.replace(length=pushed.length * (fits & (last < len(self.choice))))

    def sum_by_episode(self, values: jax.Array) -> jax.Array:
        """Adds values `[N]` up to `[E]`."""
        return jax.ops.segment_sum(jnp.where(self.real, values, 0), self.episode, len(self.length))

    def marks(self, texts: Texts) -> Any:
        """Returns `[D]` for each side: whether a text is in the buffer."""
        used = jnp.arange(len(self.actions)) < jnp.sum(self.num_actions * self.real)
        observations = jnp.where(self.real, self.observation.T, -1)
        return texts.marks(observations, jnp.where(used, self.actions, -1))

    def _rows(self, episode: jax.Array, time: jax.Array) -> tuple[jax.Array, ...]:
        step, slots = self.start[episode] + time, jnp.arange(self.width)
        actions = self.actions[self.first_action[step][..., None] + slots]
        actions = jnp.where(slots < self.num_actions[step][..., None], actions, -1)
        return self.observation[step], actions, self.choice[step], self.reward[step]


def locate(lengths: jax.Array, places: jax.Array) -> tuple[jax.Array, jax.Array]:
    """With episodes of these lengths end to end, returns each place's episode and time."""
    ends = jnp.cumsum(lengths)
    episode = jnp.minimum(jnp.searchsorted(ends, places, "right"), len(lengths) - 1)
    return episode, places - (ends - lengths)[episode]


def _pusher(keep: jax.Array, places: jax.Array) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """Returns a function that puts the new values to `keep` at `places`, and the old after them."""
    places, count = jnp.where(keep, places, keep.size).ravel(), keep.sum()
    source = jnp.zeros_like(places).at[places].set(jnp.arange(keep.size), mode="drop")

    def push(new: jax.Array, old: jax.Array) -> jax.Array:
        index, new = jnp.arange(len(old)), new.reshape(keep.size, *old.shape[1:])
        rows = jax.vmap(jnp.where)(index < count, new[source[index]], old[index - count])
        return rows.astype(old.dtype)

    return push
