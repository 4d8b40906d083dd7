"""Plays a game made of arrays. A lane that finishes an episode starts the next at once.

Axes: E episodes, T time, B lanes, A padded actions.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax.data.episodes import NO_CHOICE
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
            raise QldaError(
                f"at most {self.most_episodes:,} episodes of {self.max_steps:,} steps and "
                f"{self.num_actions:,} actions fit in a round; lower episodes_per_replay or max_steps"
            )
        num_lanes, (start_key, key) = min(self.num_lanes, num_episodes), jax.random.split(key)
        keys = jax.random.split(start_key, num_episodes)
        if not test:
            keys = keys[jnp.arange(num_episodes) // self.repeats]
        starts = jax.vmap(self.rules.reset_test if test else self.rules.reset)(keys)

        def step(lanes: _Lanes, chance: tuple[jax.Array, jax.Array]) -> tuple[_Lanes, tuple]:
            number = lanes.num_started + jnp.cumsum(lanes.episode < 0) - 1
            first = (lanes.episode < 0) & (number < count)
            episode, time = jnp.where(first, number, lanes.episode), jnp.where(first, 0, lanes.time)
            state, turn = jax.tree.map(
                lambda new, old: jax.vmap(jnp.where)(first, new[number], old), starts, lanes.game
            )
            choice, agent, success, visits = _choose(
                actor, exploration, lanes, first, episode >= 0, turn, chance[0]
            )
            game = jax.vmap(self.rules.step)(state, choice, chance[1])
            goes_on, is_late = jnp.any(game[1].actions >= 0, 1), time + 1 == self.max_steps
            playing, length = (
                jnp.where(goes_on & ~is_late, episode, -1),
                time + 1 + (goes_on & is_late),
            )
            lanes = _Lanes(playing, time + 1, game, agent, lanes.num_started + first.sum(), visits)
            return lanes, (episode, time, Rollout(length, game[1], choice, success))

        def chunk(carry: tuple[_Lanes, Rollout, jax.Array]) -> tuple[_Lanes, Rollout, jax.Array]:
            lanes, rollout, key = carry
            key, luck_key, game_key = jax.random.split(key, 3)
            shape = (min(_CHUNK_STEPS, self.max_steps), num_lanes)
            chance = jax.random.uniform(luck_key, shape), jax.random.split(game_key, shape)
            lanes, (episode, time, new) = jax.lax.scan(step, lanes, chance)
            return (
                lanes,
                _written(rollout, jnp.where(episode < 0, num_episodes, episode), time, new),
                key,
            )

        def unfinished(carry: tuple[_Lanes, Rollout, jax.Array]) -> jax.Array:
            return (carry[0].num_started < count) | jnp.any(carry[0].episode >= 0)

        idle = jnp.full(num_lanes, -1)
        game, agent = (
            jax.tree.map(lambda x: x[:num_lanes], starts),
            AgentState.initial(actor.agent, num_lanes),
        )
        lanes = _Lanes(idle, idle + 1, game, agent, jnp.zeros((), int), visits)
        return jax.lax.while_loop(unfinished, chunk, (lanes, self._blank(starts[1]), key))[1]

    def _blank(self, starts: ArrayTurn) -> Rollout:
        shape = (len(starts.actions), self.max_steps + 1)

        def column(x: jax.Array) -> jax.Array:
            return jnp.zeros(shape + x.shape[1:], x.dtype).at[:, 0].set(x)

        success = None if starts.answers is None else jnp.zeros(shape)
        turns = jax.tree.map(column, starts)
        return Rollout(jnp.zeros(shape[0], int), turns, jnp.full(shape, NO_CHOICE), success)


def _choose(
    actor: Actor,
    exploration: Exploration,
    lanes: _Lanes,
    first: jax.Array,
    playing: jax.Array,
    turn: ArrayTurn,
    luck: jax.Array,
) -> tuple[jax.Array, AgentState, jax.Array | None, jax.Array | None]:
    """Returns the choices `[B]`, the agent's states, its chances of an answer, and the visits."""
    pick = jax.vmap(lambda row, index: row[index])
    actions, order, visits = turn.actions, None, lanes.visits
    if not actor.agent.independent_actions:  # It must see no gaps, as in learning and in `Policy`.
        order = jnp.argsort(actions < 0, 1)
        actions = pick(actions, order)
    view, slots = (
        actor.texts.view(turn.observation, actions),
        actor.texts.slots(turn.observation, actions),
    )
    push = exploration.push(visits, slots)
    choice, state, _, chances, _ = actor.act(
        exploration, lanes.agent, first, view, slots, push, luck
    )
    if visits is not None:
        visits = visits.at[pick(slots, choice)].add(playing)
    answers = turn.answers
    if order is not None:
        choice, answers = pick(order, choice), jax.tree.map(lambda x: pick(x, order), answers)
    return choice, state, None if answers is None else jnp.sum(chances * answers, 1), visits


def _written(rollout: Rollout, episode: jax.Array, time: jax.Array, new: Rollout) -> Rollout:
    """Writes steps `[T, B]`, each with the turn that it led to, at their episode and time."""

    def write(tree: Any, values: Any, time: jax.Array) -> Any:
        return jax.tree.map(lambda x, own: x.at[episode, time].set(own, mode="drop"), tree, values)

    return Rollout(
        rollout.length.at[episode].max(new.length, mode="drop"),
        write(rollout.turns, new.turns, time + 1),
        *write((rollout.choice, rollout.success), (new.choice, new.success), time),
    )
