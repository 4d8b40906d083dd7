"""Algorithm 1 as pure functions: play, add the episodes to the replay buffer, learn from them."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax._util.platforms import either
from qlda_jax.agents.base import Agent, Params, init_params
from qlda_jax.data.episodes import NO_CHOICE, Episodes
from qlda_jax.envs.protocol import check_fold
from qlda_jax.learners.acting import Actor, Exploration
from qlda_jax.learners.base import Experience, Learner, Metrics, is_off, unless_dry, with_rates
from qlda_jax.learners.graph import Graph
from qlda_jax.learners.replay import Capacity, ReplayBuffer, Rollout
from qlda_jax.learners.rollout import Arena, Match
from qlda_jax.learners.texts import Texts, admit
from qlda_jax.text.bags import Sides

_PLAY, _LEARN = range(2)  # Independent random streams of one round.
# Other metrics are means over the rounds.
_TOTALS = ("return", "steps", "trained_steps", "update_seconds")
_FIRST_SHARE = 0.1  # Of `match_share`, in the first replays.


class State(NamedTuple):
    """All that the next replay needs."""

    params: Params
    learner_state: Any
    key: jax.Array  # Never used up: each draw derives from it and the replay's number.
    replay: Any  # How many are done.
    schedule: Any  # [2]: the replays at which rates and exploration start to fall, and reach 0.
    rates: dict[str, Any]  # The learner's.
    lent_scale: Any = 0.0  # After a warm start, the return for which a Q of 1 stood.
    kept: Params | None = None  # The parameters that won the last match.
    kept_replay: Any = 0  # How many replays those had learned from.
    buffer: Any = None  # A `ReplayBuffer`.
    word_rows: Any = None  # For each side, `[V]`: a word's row in the parameters, or -1.

    @property
    def best_replay(self) -> Any:
        """The replay whose parameters act: the last, unless the one before lost its match."""
        return self.kept_replay + (self.kept_replay + 1 == self.replay)


class Learning(struct.PyTreeNode):
    """The half of the algorithm that is the same whoever plays: the host, or compiled code."""

    agent: Agent = struct.field(pytree_node=False)
    learner: Learner = struct.field(pytree_node=False)  # Without its rates.
    num_episodes: int = struct.field(pytree_node=False)  # In a replay.
    max_steps: int = struct.field(pytree_node=False)
    rates: dict[str, Any]

    @property
    def num_rounds(self) -> int:
        """The rounds in a replay."""
        return min(self.learner.num_rounds, self.num_episodes)

    @property
    def keeps_best(self) -> bool:
        """Whether each replay begins with a match."""
        return not is_off(self.learner.match_share)

    def init(
        self, key: jax.Array, num_words: Sides[int], num_actions: int, num_cues: Sides[int]
    ) -> tuple[Params, Any]:
        """Returns parameters that know no word yet, and the learner's state."""
        params = init_params(self.agent, key, num_words, num_actions, num_cues)
        none = Sides(*jnp.zeros(2, int))
        params = self.agent.admit_words(params, key, none, none)
        arrays = params, with_rates(self.learner, self.rates).init(params)
        # A weakly typed leaf would turn strong in the first update, and compile everything twice.
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), arrays)

    def with_words(self, params: Params, kept: Params | None, *words: Any) -> tuple[Params, Any]:
        """Applies the agent's `admit_words` to the newest parameters and to any that are kept."""
        return self.agent.admit_words(params, *words), kept and self.agent.admit_words(kept, *words)

    def plan(self, state: State, number: Any, rewarded: Any) -> tuple[Any, Exploration, Any, Any]:
        """Returns how many episodes a round plays, its exploration, its match's pairs, and its key.

        As exploration fades, matches take over. Until a reward is met, there is nothing to judge.
        """
        share, rest = divmod(self.num_episodes, self.num_rounds)
        learner, left = with_rates(self.learner, state.rates), self._share_left(state, 0)
        count, rise = share + (number < rest), _FIRST_SHARE + (1 - _FIRST_SHARE) * (1 - left) ** 2
        num_pairs = jnp.round(rewarded * learner.match_share * rise * (count // 2)).astype(int)
        return count, learner.exploration(left), num_pairs, self._key(state, number, _PLAY)

    def judge(self, state: State, returns: jax.Array, num_pairs: Any) -> State:
        """Keeps the newest parameters, unless they lost the match by over a standard error."""
        played = jnp.arange(len(returns)) < num_pairs
        lead = jnp.where(played, jnp.roll(returns, -num_pairs) - returns, 0)
        mean = lead.sum() / jnp.maximum(num_pairs, 1)
        error = jnp.sqrt(jnp.sum(played * (lead - mean) ** 2)) / jnp.maximum(num_pairs, 1)
        old, new = (state.kept, state.kept_replay), (state.params, state.replay)
        kept, replay = either(mean < -error, old, new)
        return state._replace(kept=kept, kept_replay=replay)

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
        run = (self.max_steps, state.replay, state.lent_scale, dry)
        experience = Experience(episodes, texts, met, num_words, *progress, *run)
        learner, key = with_rates(self.learner, state.rates), self._key(state, number, _LEARN)
        step = functools.partial(learner.step, self.agent, experience=experience, key=key)
        arrays = (state.params, state.learner_state)
        params, own, metrics = unless_dry(None if learner.prepares else dry, step, *arrays)
        numbers = jax.tree.leaves((params, own, metrics))
        metrics = {"trained_steps": jnp.int32(0), "reward_scale": jnp.float32(1), **metrics}
        metrics["finite"] = jnp.isfinite(jnp.concatenate([jnp.ravel(x) for x in numbers])).all()
        return state._replace(params=params, learner_state=own), metrics

    def summarize(self, state: State, num_words: Any, rounds: Metrics) -> Metrics:
        """Returns a replay's metrics, from the state after it and the metrics of its rounds."""
        metrics = {name: x.sum() if name in _TOTALS else x.mean() for name, x in rounds.items()}
        metrics |= {"best_replay": state.best_replay} if self.keeps_best else {}
        return metrics | {
            "behavior_return_mean": metrics.pop("return") / self.num_episodes,
            "episode_steps_mean": metrics.pop("steps") / self.num_episodes,
            "finite": rounds["finite"].all(),
            "observation_words": num_words.observation,
            "action_words": num_words.action,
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
    num_cues: Sides[int] = struct.field(pytree_node=False)
    capacity: Capacity = struct.field(pytree_node=False)

    @jax.jit
    def init(self, key: jax.Array | None = None, **rates: Any) -> State:
        """Returns the first state. `rates` replace the learner's, and can be vmapped."""
        learning, key = self.learning, jax.random.key(self.seed) if key is None else key
        fields = dataclasses.fields(learning.learner)
        known = {
            *learning.rates,
            *(field.name for field in fields if isinstance(field.default, float)),
        }
        for name in rates.keys() - known:
            raise QldaError(f"{name} is no rate of the learner; it has {', '.join(sorted(known))}")
        none = Episodes.empty()._replace(observation=np.zeros((0, *self.arena.parts), int))
        params, own = learning.init(key, self.num_words, self.arena.num_actions, self.num_cues)
        return State(
            params,
            own,
            key=key,
            replay=jnp.int32(0),
            schedule=jnp.array([0, self.num_replays], jnp.int32),
            rates=jax.tree.map(jnp.float32, learning.rates | rates),
            lent_scale=jnp.float32(0),
            kept=params if learning.keeps_best else None,
            kept_replay=jnp.int32(0),
            buffer=ReplayBuffer.of(none, self.capacity, self.arena.num_actions, jnp),
            word_rows=Sides(*(jnp.full(size, -1, jnp.int32) for size in self.num_words)),
        )

    @jax.jit
    def step(self, state: State, dry: Any = None) -> tuple[State, Metrics]:
        """Plays a replay and learns from it. `dry` skips the updates, so that they can be timed."""
        learning = self.learning

        def one_round(state: State, number: jax.Array) -> tuple[State, Metrics]:
            rewarded = jnp.any(state.buffer.reward != 0)
            count, exploration, num_pairs, key = learning.plan(state, number, rewarded)
            novelty = None
            if exploration.bonus is not None:
                novelty = Graph(state.buffer, self.texts, state.replay).novelty()
            match = Match(state.kept, num_pairs) if state.kept else None
            room, actor = -(-learning.num_episodes // learning.num_rounds), self._actor(state)
            rollout = self.arena.play(actor, exploration, key, room, count, novelty, match)
            steps = rollout.padded(self.arena.max_steps)
            if match:
                state = learning.judge(state, steps.reward.sum(1), num_pairs)
            state = self._remember(state, rollout)
            episodes = rollout if learning.learner.on_policy else state.buffer
            texts = (self._actor(state).texts, state.buffer.marks(self.texts), _num_words(state))
            state, metrics = learning.learn(state, number, episodes, *texts, dry)
            return state, metrics | {
                "return": steps.reward.sum(),
                "steps": jnp.sum(steps.choice != NO_CHOICE),
            }

        state, rounds = jax.lax.scan(one_round, state, jnp.arange(learning.num_rounds))
        state = state._replace(replay=state.replay + 1)
        return state, learning.summarize(state, _num_words(state), rounds)

    @functools.partial(jax.jit, static_argnames=("num_episodes", "fold"))
    def evaluate(
        self, state: State, key: jax.Array, num_episodes: int, fold: str = "test"
    ) -> jax.Array:
        """Returns the greedy policy's undiscounted returns `[num_episodes]`."""
        check_fold(fold)
        sizes = (num_episodes, num_episodes)
        rollout = self.arena.play(self.policy(state), Exploration(), key, *sizes, fold=fold)
        return rollout.padded(self.arena.max_steps).reward.sum(1)

    def policy(self, state: State) -> Actor:
        """Returns the agent with the parameters that act."""
        if state.kept:
            newest = state.best_replay == state.replay
            state = state._replace(params=either(newest, state.params, state.kept))
        return self._actor(state)

    def _actor(self, state: State) -> Actor:
        """Returns the agent as it stands, which reads only the words that it has met."""
        return Actor(self.learning.agent, state.params, self.texts.known_by(state.word_rows))

    def _remember(self, state: State, rollout: Rollout) -> State:
        """Adds a round to the buffer, and gives rows to its new words."""
        ids = rollout.padded(self.arena.max_steps)[:2]

        def is_new(bag: Any, rows: jax.Array, ids: jax.Array) -> jax.Array:
            return jnp.any(jnp.any((bag.counts > 0) & (rows[bag.words] < 0), 1)[ids] & (ids >= 0))

        def grow(params: Params, kept: Params | None, rows: Sides[jax.Array]) -> tuple:
            rows = Sides(*map(admit, rows, self.texts.bags, self.texts.marks(*ids)))
            sizes = _num_words(state), _num_words(state._replace(word_rows=rows))
            return *self.learning.with_words(params, kept, state.key, *sizes), rows

        has_new = jnp.logical_or(*map(is_new, self.texts.bags, state.word_rows, ids))
        old = (state.params, state.kept, state.word_rows)
        params, kept, rows = jax.lax.cond(has_new, grow, lambda *same: same, *old)
        buffer = state.buffer.add(rollout)
        return state._replace(params=params, kept=kept, word_rows=rows, buffer=buffer)


def _num_words(state: State) -> Sides[jax.Array]:
    return Sides(*(rows.max() + 1 for rows in state.word_rows))
