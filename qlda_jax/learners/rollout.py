"""Plays a game made of arrays. A lane that finishes an episode starts the next at once.

Axes: E episodes, T time, B lanes, A padded actions.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax._util.platforms import either
from qlda_jax.agents.base import AgentState, Params
from qlda_jax.data.episodes import NO_CHOICE
from qlda_jax.envs.arrays import luck_of
from qlda_jax.envs.protocol import RESETS, ArrayTurn, CompiledGame
from qlda_jax.learners.acting import Actor, Exploration
from qlda_jax.learners.graph import Novelty
from qlda_jax.learners.replay import Rollout

MAX_SLOTS = 2**28  # Of E · T · A: 1 GiB.
_CHUNK_STEPS = 16


class _Lanes(NamedTuple):
    episode: jax.Array  # [B]; -1 between episodes
    time: jax.Array  # [B]
    game: tuple[Any, ArrayTurn]  # [B, ...]
    agent: AgentState  # [B, ...]
    num_started: jax.Array
    novelty: Novelty | None


class Match(NamedTuple):
    """The first episodes of a round: `num_pairs` by other parameters, then as many by the actor.

    Both play greedily, and with the same luck.
    """

    rival: Params
    num_pairs: Any


class Arena(struct.PyTreeNode):
    """The rules of a game, and the sizes at which they are played."""

    rules: Any
    max_steps: int = struct.field(pytree_node=False)
    num_lanes: int = struct.field(pytree_node=False)
    repeats: int = struct.field(pytree_node=False)
    folds: tuple[str, ...] = struct.field(pytree_node=False)
    parts: tuple[int, ...] = struct.field(pytree_node=False)  # The shape of an observation.
    num_actions: int = struct.field(pytree_node=False)

    @classmethod
    def of(cls, game: CompiledGame, num_lanes: int) -> Arena:
        """Puts a game on the device."""
        rules = jax.device_put(game.rules)
        _, turn = jax.eval_shape(lambda: rules.reset(jax.random.key(0)))
        shapes = (turn.observation.shape, len(turn.actions))
        return cls(rules, game.max_steps, num_lanes, game.repeats, game.folds, *shapes)

    @property
    def most_episodes(self) -> int:
        """How many episodes can be recorded at once."""
        return MAX_SLOTS // ((self.max_steps + 1) * self.num_actions)

    def own_fold(self, fold: str) -> str:
        """Returns the fold whose episodes the game plays for this one."""
        return fold if fold in self.folds else "train"

    def play(
        self,
        actor: Actor,
        exploration: Exploration,
        key: jax.Array,
        num_episodes: int,
        count: Any,
        novelty: Novelty | None = None,
        match: Match | None = None,
        fold: str | None = None,
    ) -> Rollout:
        """Plays `count` episodes, into arrays with room for `num_episodes`.

        With a `fold` they are for scoring, and each begins on its own.
        """
        if num_episodes > self.most_episodes:
            size = f"episodes of {self.max_steps:,} steps and {self.num_actions:,} actions"
            raise QldaError(
                f"at most {self.most_episodes:,} {size} fit in a round; "
                "lower episodes_per_replay or max_steps"
            )
        num_lanes, pairs = min(self.num_lanes, num_episodes), match.num_pairs if match else 0
        numbers = jnp.arange(num_episodes)
        keys = jax.random.split(key, (num_episodes, self.max_steps + 1, 2))
        keys = keys[numbers - pairs * ((numbers >= pairs) & (numbers < 2 * pairs))]
        reset = getattr(self.rules, RESETS[self.own_fold(fold or "train")])
        repeats = 1 if fold else self.repeats
        starts = jax.vmap(reset)(keys[numbers // repeats, -1, 0])

        def step(actor: Actor, count: Any, lanes: _Lanes) -> tuple[_Lanes, tuple]:
            number = lanes.num_started + jnp.cumsum(lanes.episode < 0) - 1
            first = (lanes.episode < 0) & (number < count)
            episode, time = jnp.where(first, number, lanes.episode), jnp.where(first, 0, lanes.time)
            state, turn = jax.tree.map(
                lambda new, old: jax.vmap(jnp.where)(first, new[number], old), starts, lanes.game
            )
            lanes = lanes._replace(episode=episode, num_started=lanes.num_started + first.sum())
            own, explores = keys[episode, time], episode >= 2 * pairs
            moment = (first, turn, luck_of(own[:, 0]), explores)
            choice, success, lanes = _choose(actor, exploration, lanes, *moment)
            state, turn = jax.vmap(self.rules.step)(state, choice, own[:, 1])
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

        def unfinished(lanes: _Lanes, count: Any) -> jax.Array:
            playing = (lanes.episode >= 0) & (lanes.episode < count)
            return (lanes.num_started < count) | playing.any()

        def chunk(carry: tuple[_Lanes, Rollout]) -> tuple[_Lanes, Rollout]:
            own = actor, count
            if match:
                both = (match.rival, pairs), (actor.params, count)
                params, most = either(unfinished(carry[0], pairs), *both)
                own = actor.replace(params=params), most
            length = min(_CHUNK_STEPS, self.max_steps)
            lanes, steps = jax.lax.scan(lambda x, _: step(*own, x), carry[0], length=length)
            return lanes, _written(carry[1], *steps)

        idle, game = jnp.full(num_lanes, -1), jax.tree.map(lambda x: x[:num_lanes], starts)
        lanes = _Lanes(idle, idle + 1, game, actor.initial(num_lanes), jnp.zeros((), int), novelty)
        _, record = jax.lax.while_loop(
            lambda carry: unfinished(carry[0], count), chunk, (lanes, self._blank(starts[1]))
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
    luck: jax.Array,
    explores: jax.Array,
) -> tuple[jax.Array, jax.Array | None, _Lanes]:
    """Returns the choices `[B]`, the policy's chances of an answer, and the lanes after them."""
    pick = jax.vmap(lambda row, index: row[index])
    order = None
    if not actor.agent.independent_actions:  # It must see no gaps, as in learning and in `Policy`.
        order = jnp.argsort(turn.actions < 0, 1)
        actions, answers = jax.tree.map(lambda x: pick(x, order), (turn.actions, turn.answers))
        turn = turn._replace(actions=actions, answers=answers)
    view, novelty = actor.texts.view(*turn[:2]), lanes.novelty
    push = jnp.zeros(view.offered.shape)
    if novelty:
        push, slots = novelty.offer(lanes.agent.history, first, view.hashes)
        push *= exploration.bonus
    inputs = (lanes.agent, first, view, push, luck, explores)
    choice, state, _, chances, _ = actor.act(exploration, *inputs)
    if novelty:
        visits = novelty.visits.at[pick(slots, choice)].add(lanes.episode >= 0)
        novelty = novelty._replace(visits=visits)
    success = None if turn.answers is None else jnp.sum(chances * turn.answers, 1)
    choice = choice if order is None else pick(order, choice)
    return choice, success, lanes._replace(agent=state, novelty=novelty)


def _written(record: Rollout, episode: jax.Array, time: jax.Array, *steps: Any) -> Rollout:
    """Writes the turns that steps `[T, B]` led to, their choices and their chances of success."""

    def write(tree: Any, values: Any, time: jax.Array) -> Any:
        return jax.tree.map(lambda x, own: x.at[episode, time].set(own, mode="drop"), tree, values)

    choice, success = write((record.choice, record.success), steps[1:], time)
    return Rollout(None, write(record.turns, steps[0], time + 1), choice, success)
