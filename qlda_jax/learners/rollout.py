"""Plays a game made of arrays. A lane that finishes an episode starts the next at once.

Axes: E episodes, T time, B lanes, A padded actions.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax.data.episodes import NO_CHOICE
from qlda_jax.envs.arrays import luck_of
from qlda_jax.envs.protocol import ArrayTurn, CompiledGame
from qlda_jax.learners.acting import Actor, AgentState, Exploration
from qlda_jax.learners.replay import Rollout

MAX_SLOTS = 2**28  # Of E · T · A: 1 GiB.
_CHUNK_STEPS = 16


class _Lanes(NamedTuple):
    episode: jax.Array  # [B]; -1 between episodes
    time: jax.Array  # [B]
    game: tuple[Any, ArrayTurn]  # [B, ...]
    agent: AgentState  # [B, ...]
    num_started: jax.Array
    visits: jax.Array | None


class Arena(struct.PyTreeNode):
    """The rules of a game, and the sizes at which they are played."""

    rules: Any
    max_steps: int = struct.field(pytree_node=False)
    num_lanes: int = struct.field(pytree_node=False)
    repeats: int = struct.field(pytree_node=False)
    parts: tuple[int, ...] = struct.field(pytree_node=False)  # The shape of an observation.
    num_actions: int = struct.field(pytree_node=False)

    @classmethod
    def of(cls, game: CompiledGame, num_lanes: int) -> "Arena":
        """Puts a game on the device."""
        rules = jax.device_put(game.rules)
        _, turn = jax.eval_shape(lambda: rules.reset(jax.random.key(0)))
        shapes = (turn.observation.shape, len(turn.actions))
        return cls(rules, game.max_steps, num_lanes, game.repeats, *shapes)

    @property
    def most_episodes(self) -> int:
        """How many episodes can be recorded at once."""
        return MAX_SLOTS // ((self.max_steps + 1) * self.num_actions)

    def play(
        self,
        actor: Actor,
        exploration: Exploration,
        key: jax.Array,
        num_episodes: int,
        count: Any,
        visits: jax.Array | None = None,
        test: bool = False,
    ) -> Rollout:
        """Plays `count` episodes, into arrays with room for `num_episodes`."""
        if num_episodes > self.most_episodes:
            size = f"episodes of {self.max_steps:,} steps and {self.num_actions:,} actions"
            raise QldaError(
                f"at most {self.most_episodes:,} {size} fit in a round; "
                "lower episodes_per_replay or max_steps"
            )
        num_lanes, keys = min(self.num_lanes, num_episodes), jax.random.split(key, num_episodes + 1)
        reset, repeats = (self.rules.reset_test, 1) if test else (self.rules.reset, self.repeats)
        starts = jax.vmap(reset)(keys[jnp.arange(num_episodes) // repeats])

        def step(lanes: _Lanes, keys: jax.Array) -> tuple[_Lanes, tuple]:
            number = lanes.num_started + jnp.cumsum(lanes.episode < 0) - 1
            first = (lanes.episode < 0) & (number < count)
            episode, time = jnp.where(first, number, lanes.episode), jnp.where(first, 0, lanes.time)
            state, turn = jax.tree.map(
                lambda new, old: jax.vmap(jnp.where)(first, new[number], old), starts, lanes.game
            )
            lanes = lanes._replace(episode=episode, num_started=lanes.num_started + first.sum())
            choice, success, lanes = _choose(actor, exploration, lanes, first, turn, keys[0])
            state, turn = jax.vmap(self.rules.step)(state, choice, keys[1])
            goes_on = jnp.any(turn.actions >= 0, 1) & (time + 1 < self.max_steps)
            playing = jnp.where(goes_on, episode, -1)
            lanes = lanes._replace(episode=playing, time=time + 1, game=(state, turn))
            return lanes, (
                jnp.where(episode < 0, num_episodes, episode),
                time,
                turn,
                choice,
                success,
            )

        def chunk(carry: tuple) -> tuple:
            lanes, record, key = carry
            keys = jax.random.split(key, (min(_CHUNK_STEPS, self.max_steps) + 1, 2, num_lanes))
            lanes, steps = jax.lax.scan(step, lanes, keys[1:])
            return lanes, _written(record, *steps), keys[0, 0, 0]

        def unfinished(carry: tuple) -> jax.Array:
            return (carry[0].num_started < count) | jnp.any(carry[0].episode >= 0)

        idle, game = jnp.full(num_lanes, -1), jax.tree.map(lambda x: x[:num_lanes], starts)
        agent = AgentState.initial(actor.agent, num_lanes)
        start = _Lanes(idle, idle + 1, game, agent, jnp.zeros((), int), visits)
        _, record, _ = jax.lax.while_loop(
            unfinished, chunk, (start, self._blank(starts[1]), keys[-1])
        )
        num_choices = jnp.sum(record.choice != NO_CHOICE, 1)
        cut_off = (num_choices == self.max_steps) & jnp.any(record.turns.actions[:, -1] >= 0, 1)
        return record.replace(length=num_choices + cut_off)

    def _blank(self, starts: ArrayTurn) -> Rollout:
        shape = (len(starts.actions), self.max_steps + 1)
        turns = jax.tree.map(lambda x: jnp.repeat(x[:, None], shape[1], 1), starts)
        success = None if starts.answers is None else jnp.zeros(shape)
        return Rollout(None, turns, jnp.full(shape, NO_CHOICE), success)


def _choose(
    actor: Actor,
    exploration: Exploration,
    lanes: _Lanes,
    first: jax.Array,
    turn: ArrayTurn,
    keys: jax.Array,
) -> tuple[jax.Array, jax.Array | None, _Lanes]:
    """Returns the choices `[B]`, the policy's chances of an answer, and the lanes after them."""
    pick = jax.vmap(lambda row, index: row[index])
    order = None
    if not actor.agent.independent_actions:  # It must see no gaps, as in learning and in `Policy`.
        order = jnp.argsort(turn.actions < 0, 1)
        actions, answers = jax.tree.map(lambda x: pick(x, order), (turn.actions, turn.answers))
        turn = turn._replace(actions=actions, answers=answers)
    view, slots, visits = actor.texts.view(*turn[:2]), actor.texts.slots(*turn[:2]), lanes.visits
    inputs = (lanes.agent, first, view, slots, exploration.push(visits, slots), luck_of(keys))
    choice, state, _, chances, _ = actor.act(exploration, *inputs)
    if visits is not None:
        visits = visits.at[pick(slots, choice)].add(lanes.episode >= 0)
    success = None if turn.answers is None else jnp.sum(chances * turn.answers, 1)
    choice = choice if order is None else pick(order, choice)
    return choice, success, lanes._replace(agent=state, visits=visits)


def _written(record: Rollout, episode: jax.Array, time: jax.Array, *steps: Any) -> Rollout:
    """Writes the turns that steps `[T, B]` led to, their choices and their chances of success."""

    def write(tree: Any, values: Any, time: jax.Array) -> Any:
        return jax.tree.map(lambda x, own: x.at[episode, time].set(own, mode="drop"), tree, values)

    choice, success = write((record.choice, record.success), steps[1:], time)
    return Rollout(None, write(record.turns, steps[0], time + 1), choice, success)
