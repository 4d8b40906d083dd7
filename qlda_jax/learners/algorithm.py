"""Algorithm 1 as pure functions: play, add the episodes to the replay buffer, learn from them."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Agent, Params
from qlda_jax.data.episodes import NO_CHOICE, Episodes
from qlda_jax.learners.acting import Actor, Exploration
from qlda_jax.learners.base import Experience, Learner, Metrics, unless_dry, with_rates
from qlda_jax.learners.replay import Capacity, ReplayBuffer, Rollout
from qlda_jax.learners.rollout import Arena
from qlda_jax.learners.texts import Texts, admit
from qlda_jax.text.bags import Sides

_PLAY, _LEARN = range(2)  # Independent random streams of one round.
_TOTALS = (
    "return",
    "steps",
    "trained_steps",
    "update_seconds",
)  # Other metrics are means over the rounds.


class State(NamedTuple):
    """All that the next replay needs."""

    params: Params
    learner_state: Any
    key: jax.Array  # Never used up: each draw derives from it and the replay's number.
    replay: Any  # How many are done.
    schedule: Any  # [2]: the replays at which rates and exploration start to fall, and reach 0.
    rates: dict[str, Any]  # The learner's.
    reward_scale: Any  # The return for which a Q of 1 stands.
    buffer: Any = None  # A `ReplayBuffer`.
    word_rows: Any = None  # For each side, `[V]`: a word's row in the parameters, or -1.


class Learning(struct.PyTreeNode):
    """The half of the algorithm that is the same whoever plays: the host, or compiled code."""

    agent: Agent = struct.field(pytree_node=False)
    learner: Learner = struct.field(pytree_node=False)  # Without its rates.
    num_episodes: int = struct.field(pytree_node=False)  # In a replay.
    max_steps: int = struct.field(pytree_node=False)
    rates: dict[str, Any]
    repeat_penalty: Any

    @property
    def num_rounds(self) -> int:
        """The rounds in a replay."""
        return min(self.learner.num_rounds, self.num_episodes)

    def init(self, key: jax.Array, num_words: Sides[int], num_actions: int) -> tuple[Params, Any]:
        """Returns parameters that know no word yet, and the learner's state."""
        params, none = self.agent.init(key, num_words, num_actions), Sides(*jnp.zeros(2, int))
        params = self.agent.admit_words(params, key, none, none)
        arrays = params, with_rates(self.learner, self.rates).init(params)
        # A weakly typed leaf would turn strong in the first update, and compile everything twice.
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), arrays)

    def plan(self, state: State, number: Any) -> tuple[Any, Exploration, jax.Array]:
        """Returns how many episodes a round plays, its exploration and its key."""
        share, rest = divmod(self.num_episodes, self.num_rounds)
        exploration = with_rates(self.learner, state.rates).exploration(self._share_left(state, 0))
        if not self.learner.on_policy:
            exploration = exploration._replace(repeat_penalty=self.repeat_penalty)
        return share + (number < rest), exploration, self._key(state, number, _PLAY)

    def learn(
        self,
        state: State,
        number: Any,
        episodes: Any,
        texts: Texts,
        met: Any,
        num_words: Any,
        dry: Any,
    ) -> tuple[State, Metrics]:
        """Hands a round to the learner."""
        share = 1 / ((state.schedule[1] - state.schedule[0]) * self.num_rounds)
        progress = (self._share_left(state, number / self.num_rounds), share)
        experience = Experience(episodes, texts, met, num_words, *progress, self.max_steps, dry)
        learner, key = with_rates(self.learner, state.rates), self._key(state, number, _LEARN)
        step = functools.partial(learner.step, self.agent, experience=experience, key=key)
        arrays = (state.params, state.learner_state)
        params, own, metrics = unless_dry(None if learner.prepares else dry, step, *arrays)
        scale = jnp.float32(metrics.pop("reward_scale", 1.0))
        numbers = jax.tree.leaves((params, own, metrics))
        metrics = {"trained_steps": jnp.int32(0), **metrics}
        metrics["finite"] = jnp.stack([jnp.isfinite(x).all() for x in numbers]).all()
        return state._replace(params=params, learner_state=own, reward_scale=scale), metrics

    def summarize(self, state: State, num_words: Any, rounds: Metrics) -> Metrics:
        """Returns a replay's metrics, from those of its rounds."""
        metrics = {name: x.sum() if name in _TOTALS else x.mean() for name, x in rounds.items()}
        return metrics | {
            "behavior_return_mean": metrics.pop("return") / self.num_episodes,
            "episode_steps_mean": metrics.pop("steps") / self.num_episodes,
            "finite": rounds["finite"].all(),
            "observation_words": num_words.observation,
            "action_words": num_words.action,
            "reward_scale": state.reward_scale,
        }

    def _share_left(self, state: State, within: Any) -> jax.Array:
        start, stop = state.schedule
        return jnp.maximum(stop - state.replay - within, 0) / (stop - start)

    def _key(self, state: State, number: Any, stream: int) -> jax.Array:
        return jax.random.fold_in(state.key, 2 * (state.replay * self.num_rounds + number) + stream)


class Algorithm(struct.PyTreeNode):
    """An agent and a learner on a game made of arrays. `qlda_jax.make_algorithm` builds one."""

    learning: Learning
    arena: Arena
    texts: Texts  # All of the game's, in the game's own word ids.
    num_replays: int
    seed: int
    num_words: Sides[int] = struct.field(pytree_node=False)
    capacity: Capacity = struct.field(pytree_node=False)

    @jax.jit
    def init(self, key: jax.Array | None = None, **rates: Any) -> State:
        """Returns the state before any episode. `rates` replace the learner's, and can be vmapped."""
        learning, key = self.learning, jax.random.key(self.seed) if key is None else key
        fields = dataclasses.fields(learning.learner)
        known = {
            *learning.rates,
            *(field.name for field in fields if isinstance(field.default, float)),
        }
        for name in rates.keys() - known:
            raise QldaError(f"{name} is no rate of the learner; it has {', '.join(sorted(known))}")
        none = Episodes.empty()._replace(observation=np.zeros((0, *self.arena.parts), int))
        return State(
            *learning.init(key, self.num_words, self.arena.num_actions),
            key=key,
            replay=jnp.int32(0),
            schedule=jnp.array([0, self.num_replays], jnp.int32),
            rates=jax.tree.map(jnp.float32, learning.rates | rates),
            reward_scale=jnp.float32(1),
            buffer=ReplayBuffer.of(none, self.capacity, self.arena.num_actions, jnp),
            word_rows=Sides(*(jnp.full(size, -1, jnp.int32) for size in self.num_words)),
        )

    @jax.jit
    def step(self, state: State, dry: Any = None) -> tuple[State, Metrics]:
        """Plays a replay and learns from it. `dry` skips the updates, so that they can be timed."""
        learning = self.learning

        def one_round(state: State, number: jax.Array) -> tuple[State, Metrics]:
            count, exploration, key = learning.plan(state, number)
            visits = None if exploration.bonus is None else state.buffer.visits(self.texts)
            room = -(-learning.num_episodes // learning.num_rounds)
            rollout = self.arena.play(self.actor(state), exploration, key, room, count, visits)
            steps = rollout.padded(self.arena.max_steps)
            state = self._remember(state, rollout)
            episodes = rollout if learning.learner.on_policy else state.buffer
            texts = (self.actor(state).texts, state.buffer.marks(self.texts), _num_words(state))
            state, metrics = learning.learn(state, number, episodes, *texts, dry)
            return state, metrics | {
                "return": steps.reward.sum(),
                "steps": jnp.sum(steps.choice != NO_CHOICE),
            }

        state, rounds = jax.lax.scan(one_round, state, jnp.arange(learning.num_rounds))
        return state._replace(replay=state.replay + 1), learning.summarize(
            state, _num_words(state), rounds
        )

    @functools.partial(jax.jit, static_argnames="num_episodes")
    def evaluate(self, state: State, key: jax.Array, num_episodes: int) -> jax.Array:
        """Returns the greedy policy's undiscounted returns `[num_episodes]`, on the test fold."""
        greedy = Exploration(repeat_penalty=self.learning.repeat_penalty)
        rollout = self.arena.play(
            self.actor(state), greedy, key, num_episodes, num_episodes, test=True
        )
        return rollout.padded(self.arena.max_steps).reward.sum(1)

    def actor(self, state: State) -> Actor:
        """Returns the agent as it stands, which reads only the words that it has met."""
        return Actor(self.learning.agent, state.params, self.texts.known_by(state.word_rows))

    def _remember(self, state: State, rollout: Rollout) -> State:
        """Adds a round to the buffer, and gives rows to its new words."""
        ids = rollout.padded(self.arena.max_steps)[:2]

        def is_new(bag: Any, rows: jax.Array, ids: jax.Array) -> jax.Array:
            return jnp.any(jnp.any((bag.counts > 0) & (rows[bag.words] < 0), 1)[ids] & (ids >= 0))

        def grow(params: Params, rows: Sides[jax.Array]) -> tuple[Params, Sides[jax.Array]]:
            rows = Sides(*map(admit, rows, self.texts.bags, self.texts.marks(*ids)))
            sizes = _num_words(state), _num_words(state._replace(word_rows=rows))
            return self.learning.agent.admit_words(params, state.key, *sizes), rows

        has_new = jnp.logical_or(*map(is_new, self.texts.bags, state.word_rows, ids))
        params, rows = jax.lax.cond(
            has_new, grow, lambda *same: same, state.params, state.word_rows
        )
        return state._replace(params=params, word_rows=rows, buffer=state.buffer.add(rollout))


def _num_words(state: State) -> Sides[jax.Array]:
    return Sides(*(rows.max() + 1 for rows in state.word_rows))
