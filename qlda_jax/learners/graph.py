"""Texts recur, so the replay buffer is a graph. On it, exploring is planned and idling is found.

Axes: N steps of the buffer, B lanes, G edges, A padded actions, R recent steps.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.agents.history import History
from qlda_jax.data.episodes import NO_CHOICE
from qlda_jax.learners.replay import ReplayBuffer
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Sides

_SLOT_BITS, _EDGE_BITS = 18, 14  # Of the hash tables.
_HORIZON, _DISCOUNT = 64, 0.98  # Of the plan.
_MOST_STREAK = 12  # Steps in a row at one passage that count as different situations.
_OVERDUE = 8  # Beside an action taken n times, another is taken about √(n / 8) times at least.
_MOST_RETRIES = 3
_FEW_PASSAGES = 256
_VARIED_WEIGHT = 0.1  # Where nearly every passage is new, seeking novelty only wastes steps.
_MIXERS = np.uint32(0x9E3779B1), np.uint32(0x85EBCA77)


class Novelty(NamedTuple):
    """Hash tables by situation and action. Their salt changes, so that no collision lasts."""

    visits: Any  # How often the action was taken there.
    ahead: Any  # The novelty that can be reached through it.
    salt: Any
    weight: Any  # On all novelty.

    @classmethod
    def blank(cls) -> Novelty:
        """Returns the tables before any episode, on the host."""
        return cls._make([*np.zeros((2, 2**_SLOT_BITS), np.float32), np.uint32(0), np.float32(1)])

    def offer(self, history: History, first: Any, hashes: Sides) -> tuple[Any, Any]:
        """Returns the novelty `[B, A]` of the actions, and their places in the tables.

        A plan that has led round in a circle counts for less each time. An overdue action gets 1
        more: if it looks bad, perhaps by bad luck, novelty further on would outbid it for ever.
        """
        here = (history.observation == hashes.observation[:, None]) & ~first[:, None]
        streak = here[:, :_MOST_STREAK].cumprod(1).sum(1, keepdims=True, dtype=np.uint32)
        repeats = (here[:, None] & (history.action[:, None] == hashes.action[..., None])).sum(-1)
        slots = _slot(self.salt, hashes.observation[:, None] + streak, hashes.action)
        visits = self.visits[slots]
        overdue = _OVERDUE * (1 + (visits + 1) ** 2) <= visits.max(1, keepdims=True)
        return self.weight * (self.of(slots) / (repeats + 1.0 - streak).clip(1) + overdue), slots

    def of(self, slots: Any) -> Any:
        """Returns the novelty of the actions in these places, from 0 to 1."""
        own, ahead = (1 + self.visits[slots]) ** -0.5, self.ahead[slots]
        return own + (ahead - own).clip(0)


class Graph:
    """Each step of a buffer as an edge: from a passage, by an action, to the next passage."""

    def __init__(self, buffer: ReplayBuffer, texts: Texts, salt: Any) -> None:
        self._buffer, self._texts, self._salt = buffer, texts, jnp.uint32(salt)
        chosen = buffer.actions[buffer.first_action + jnp.maximum(buffer.choice, 0)]
        self._passage, action = texts.hashes_of(buffer.observation, chosen[:, None])
        self._action, steps = action[:, 0], jnp.arange(len(chosen))
        self._goes_on = jnp.roll(jnp.where(buffer.real, buffer.episode, -1), -1) == buffer.episode
        stays = jnp.roll(self._goes_on, 1) & (jnp.roll(self._passage, 1) == self._passage)
        streak = jnp.minimum(steps - jax.lax.cummax(steps * ~stays), _MOST_STREAK)
        self._situation = self._passage + streak.astype(jnp.uint32)
        self._chose = buffer.real & (buffer.choice != NO_CHOICE)
        self.slot = _slot(self._salt, self._situation, self._action)
        self.visits = _table(0.0).at[self.slot].add(self._chose)

    def _nodes(self, hashes: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns each step's node and the next, or 0. Nodes differ in their number of actions."""
        node = hashes + _MIXERS[0] * self._buffer.num_actions.astype(jnp.uint32)
        return node, jnp.where(self._goes_on, jnp.roll(node, -1), 0)

    def variety(self) -> Any:
        """Returns from 0 to 1 how far the game keeps showing passages that no other episode met."""
        if len(self._texts.hashes.observation) <= _FEW_PASSAGES:
            return 0.0
        slot, episode = _slot(self._salt, self._passage), self._buffer.episode
        slot = jnp.where(self._chose, slot, 2**_SLOT_BITS)
        newest = _table(len(episode)).at[slot].min(episode, mode="drop")
        oldest = _table(-1).at[slot].max(episode, mode="drop")
        return jnp.clip(jnp.sum(newest == oldest) / _FEW_PASSAGES - 1, 0, 1)

    def novelty(self) -> Novelty:
        """Value iteration for the most novel action that each action can lead to."""
        buffer, weight = self._buffer, 1 - (1 - _VARIED_WEIGHT) * self.variety()
        novelty = Novelty(self.visits, _table(0.0), self._salt, weight)
        size, steps = 2**_EDGE_BITS, jnp.arange(len(self.slot))
        node, after = self._nodes(self._situation)
        edge = _slot(self._salt, after, self.slot) % size
        count = jnp.zeros(size).at[edge].add(self._chose)
        step = jnp.zeros(size, int).at[edge].max(steps * self._chose)  # One example of each.

        def leader(own: jax.Array, wanted: jax.Array) -> jax.Array:
            """Returns an edge `[G]` whose own slot is the one wanted, or else `size`."""
            edges = jnp.where(count > 0, jnp.arange(size), size)
            return _table(size).at[own].min(edges)[wanted]

        slot, goes_on = self.slot[step], self._goes_on[step] & (count > 0)
        nodes = jnp.stack([_slot(self._salt, x[step]) for x in (node, after)])
        action, (source, target) = leader(slot, slot), leader(nodes[0], nodes)
        chance = goes_on * count / jax.ops.segment_sum(count, action, size)[action].clip(1)
        episode = buffer.episode[step]
        then = buffer.take(episode, step + 1 - buffer.start[episode])
        offered = _slot(
            self._salt, self._situation[step + 1, None], self._texts.hashes_of(*then[:2])[1]
        )
        at_once = jnp.max(novelty.of(offered) * (then.actions >= 0), 1)

        def improve(_: Any, ahead: jax.Array) -> jax.Array:
            later = jnp.zeros(size + 1).at[source].max(ahead * (count > 0))[target]
            gains = _DISCOUNT * chance * jnp.maximum(at_once, later)
            return jax.ops.segment_sum(gains, action, size)[action]

        ahead = jax.lax.fori_loop(0, _HORIZON, improve, jnp.zeros(size))
        return novelty._replace(ahead=novelty.ahead.at[slot].max(ahead * (count > 0)))

    def idling(self) -> Idling:
        """Marks the actions that have paid, or have had more than one outcome."""
        reward = self._buffer.reward
        outcome = jnp.where(self._goes_on, self._nodes(self._passage)[1], reward.view(jnp.uint32))
        slot = jnp.where(self._chose, _slot(self._salt, self._passage, self._action), 2**_SLOT_BITS)
        varies = self._chose & (
            _table(jnp.uint32(0)).at[slot].max(outcome, mode="drop")[slot] != outcome
        )
        by_action = _table(False).at[slot].max(varies | (reward > 0), mode="drop")
        by_passage = _table(False).at[_slot(self._salt, self._passage)].max(varies)
        return Idling(by_action, by_passage, self._salt)


class Idling(NamedTuple):
    """Tells a fruitless loop from one that luck, a reward or a hidden count may justify."""

    eventful_action: jax.Array
    eventful_passage: jax.Array
    salt: jax.Array

    def repeats(self, history: History, hashes: Sides, choice: jax.Array) -> jax.Array:
        """Whether a choice begins such a loop again."""
        same = history.matches(hashes._replace(action=hashes.action[choice, None]))[0]
        in_loop = jnp.arange(len(same)) <= jnp.argmax(same)
        eventful = jnp.any(in_loop & self.eventful_action[_slot(self.salt, *history)])
        return same.any() & ~eventful & ~self.eventful_passage[_slot(self.salt, hashes.observation)]

    def retries(self, history: History, hashes: Sides, choice: jax.Array) -> jax.Array:
        """Counts the earlier tries of a choice, at any passage, unless it is eventful here."""
        action = hashes.action[choice]
        eventful = self.eventful_action[_slot(self.salt, hashes.observation, action)]
        return history.tries(action).clip(max=_MOST_RETRIES) * ~eventful


def _table(value: Any) -> jax.Array:
    return jnp.full(2**_SLOT_BITS, value, jnp.result_type(value))


def _slot(salt: Any, *hashes: Any) -> Any:
    """Mixes hashes, which broadcast together, in NumPy or in JAX."""
    mixed = salt
    for own in hashes:
        mixed = (mixed + own) * _MIXERS[0]
        mixed = (mixed ^ (mixed >> 15)) * _MIXERS[1]
    return mixed >> (32 - _SLOT_BITS)
