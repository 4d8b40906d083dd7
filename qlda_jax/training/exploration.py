"""Softmax exploration, with a bonus for actions that are little tried or lead to such actions.

An action in a situation is counted in a slot of a hash table, by the content of the two texts.
"""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.config import Config
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.training.episodes import NO_CHOICE, Episodes

NUM_SLOTS = 2**18
_LOOKAHEAD_STEPS = 30
_LOOKAHEAD_DECAY = 0.9


class Exploration(NamedTuple):
    """The policy softmax((Q + bonus · max(1 / √(1 + visits), ahead)) / temperature)."""

    temperature: chex.Array  # []; 0 is the arg max
    bonus: chex.Array  # [B] per lane
    visits: chex.Array  # [NUM_SLOTS]
    ahead: chex.Array  # [NUM_SLOTS] the novelty that lies beyond an action

    def push(self, slots: chex.Array, gumbel: chex.Array) -> jax.Array:
        """Returns what to add to Q `[B, A]` so that its arg max is a draw from the policy."""
        novelty = jnp.maximum(jax.lax.rsqrt(1.0 + self.visits[slots]), self.ahead[slots])
        return self.bonus[:, None] * novelty + self.temperature * gumbel


def greedy(num_lanes: int) -> Exploration:
    """Returns no exploration at all."""
    shapes = ((), num_lanes, NUM_SLOTS, NUM_SLOTS)
    return Exploration._make(np.zeros(shape, np.float32) for shape in shapes)


def plan_exploration(
    config: Config, replay: Episodes, met: Sides[Corpus], scouting: bool
) -> Exploration:
    """Returns the exploring policy of the next replay.

    While `scouting`, a quarter of the lanes have a bonus so large that they head for untried
    actions even through passages that have ended badly so far.
    """
    bonus = np.full(config.num_copies, config.bonus, np.float32)
    if scouting:
        bonus[3::4] = max(config.bonus, config.scout_bonus)
    plan = greedy(config.num_copies)._replace(
        temperature=np.float32(config.temperature), bonus=bonus
    )
    if not len(replay.length) or not bonus.any():
        return plan
    offered, taken = replay_slots(replay, met)
    visits = np.bincount(taken[replay.choice != NO_CHOICE], minlength=NUM_SLOTS)
    ahead = _novelty_ahead(replay, offered, taken, visits)
    return plan._replace(visits=visits.astype(np.float32), ahead=ahead.astype(np.float32))


def fingerprints(texts: Iterable[str]) -> np.ndarray:
    """Hashes texts by content, so that visit counts don't depend on any numbering."""
    return np.array([zlib.crc32(text.encode(errors="surrogatepass")) for text in texts], np.uint32)


def visit_slots(observation: Any, action: Any) -> Any:
    """Hashes the fingerprints of observations and actions, which broadcast together."""
    return (observation * np.uint32(2654435761) + action) % np.uint32(NUM_SLOTS)


def replay_slots(replay: Episodes, met: Sides[Corpus]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the slot of every action offered, and of the one taken at each step."""
    prints = Sides(*(fingerprints(side.ids) for side in met))
    situation = np.repeat(prints.observation[replay.observation], replay.num_actions)
    offered = visit_slots(situation, prints.action[replay.actions]).astype(np.int64)
    return offered, offered[replay.first_action + np.maximum(replay.choice, 0)]


def _novelty_ahead(
    replay: Episodes, offered: np.ndarray, taken: np.ndarray, visits: np.ndarray
) -> np.ndarray:
    """Runs value iteration for novelty on the transitions seen between texts."""
    situation = np.repeat(replay.observation.astype(np.int64), replay.num_actions)
    situation, slot = np.divmod(np.unique(situation * NUM_SLOTS + offered), NUM_SLOTS)
    used, slot = np.unique(slot, return_inverse=True)
    step = np.delete(np.arange(len(taken)), replay.start + replay.length - 1)
    moves = replay.observation[step + 1].astype(np.int64) * NUM_SLOTS + taken[step]
    moves, times = np.unique(moves, return_counts=True)
    arrival, origin = np.divmod(moves, NUM_SLOTS)
    chance, origin = times / visits[origin], np.searchsorted(used, origin)

    starts = np.flatnonzero(np.diff(situation, prepend=-1))
    novelty, ahead = (1.0 + visits[used]) ** -0.5, np.zeros(len(used))
    for _ in range(_LOOKAHEAD_STEPS):
        best = np.maximum.reduceat(np.maximum(novelty, ahead)[slot], starts)
        ahead = _LOOKAHEAD_DECAY * np.bincount(origin, chance * best[arrival], len(used))
    table = np.zeros(NUM_SLOTS)
    table[used] = ahead
    return table
