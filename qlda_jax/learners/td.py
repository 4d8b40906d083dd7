"""Q-learning and SARSA: passes of gradient steps on equation 7, each on freshly frozen targets.

Axes: E episodes, N steps of the replay buffer, T time, B lanes, W word slots of an action.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from qlda_jax.agents.base import Agent, Memory, Params, initial_state, taken, unroll
from qlda_jax.data.episodes import NO_CHOICE, Steps
from qlda_jax.envs.arrays import luck_of
from qlda_jax.learners.acting import Exploration
from qlda_jax.learners.base import Experience, Learned, is_off, unless_dry
from qlda_jax.learners.descent import GradientLearner, gradient_through_time
from qlda_jax.learners.graph import Graph, Idling
from qlda_jax.learners.packing import all_values
from qlda_jax.learners.replay import ReplayBuffer, locate
from qlda_jax.learners.settings import TdSettings
from qlda_jax.learners.targets import Outlook, lane_targets
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Bag

_CHUNK_STEPS = 8  # Of a whole episode.


class Batch(NamedTuple):
    """What a gradient step learns from."""

    steps: Steps  # [T, B]
    targets: Any  # [T, B]
    weights: Any  # [T, B] of the squared errors
    kept: Any  # [T, B, W]; False hides that word of the actions


class Setup(NamedTuple):
    """What stays the same through a pass."""

    texts: Texts
    prior_share: Any  # The share of the prior that each step carries: 1 / N.
    factor: Any  # On the learning rates.
    dry: Any = None
    bounds: Any = (None, None)  # Of the values that are bootstrapped from.
    idling: tuple[Idling, Any] | None = None  # With its cost.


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


@dataclasses.dataclass(frozen=True)
class QLearning(TdSettings, GradientLearner):
    """Learns the values of the best actions."""

    name = "q_learning"
    follows = False

    def exploration(self, share_left: jax.Array) -> Exploration:
        fade = self.fade(share_left)
        return Exploration(
            self.temperature * fade, None if is_off(self.bonus) else self.bonus * fade
        )

    def step(
        self, agent: Agent, params: Params, state: Any, experience: Experience, key: jax.Array
    ) -> Learned:
        buffer, texts, num_passes = experience.episodes, experience.texts, self.passes_per_replay
        graph = Graph(buffer, texts, experience.replay)
        outlook = Outlook.of(self, buffer, experience.lent_scale, variety := graph.variety())
        self = dataclasses.replace(self, discount=outlook.discount)
        idling = (
            None if is_off(self.idle_cost) else (graph.idling(), self.idle_cost * outlook.prize)
        )
        importance = jnp.maximum(graph.visits, 1) ** -self.rarity_weight
        sampler = Sampler(buffer, importance[graph.slot], outlook.scale)
        pull = self.word_pull(agent, params, experience, variety)
        keys = jax.random.split(key, (num_passes + 1, 2))
        if self.window:
            run_pass = self._on_windows(agent, sampler, keys[-1, 0])
        else:
            run_pass = self._on_whole_episodes(agent, sampler, experience.max_steps)

        def one_pass(carry: tuple, index: jax.Array) -> tuple[tuple, tuple]:
            factor = self.decay(experience.share_left - experience.share * index / num_passes)
            setup = Setup(
                texts, 1 / buffer.length.sum(), factor, experience.dry, outlook.bounds, idling
            )
            params = pull(carry[0], factor, keys[index, 0])
            return run_pass((params, *carry[1:]), setup, index, keys[index, 1])

        start = (params, state, initial_state(agent, self.batch_size))
        (params, state, _), (errors, counts) = jax.lax.scan(one_pass, start, jnp.arange(num_passes))
        loss = errors.sum() / jnp.maximum(counts.sum(), 1)
        units = {"reward_scale": outlook.scale, "discount": outlook.discount}
        return params, state, {"loss": loss, "trained_steps": counts.sum(), **units}

    def learn_stream(
        self, agent: Agent, carry: tuple, setup: Setup, steps: Steps, weights: Any, key: jax.Array
    ) -> tuple[tuple, tuple[jax.Array, jax.Array]]:
        """Freezes the targets of steps `[T + 1, B]`, and takes a gradient step per `window`.

        Args:
          agent: The Q-function.
          carry: Its parameters, the optimiser's state, and the memory that meets the first step.
          setup: Of this pass.
          steps: The last serves only the targets.
          weights: `[T + 1, B]`.
          key: For word dropout.

        Returns:
          The carry that meets the last step; and the sum of squared errors, and their count.
        """
        params, state, memory = carry
        targets, last_memory = self._targets(agent, params, memory, setup, steps)
        batch = self._batch(setup.texts, steps, weights, targets, key)
        update = functools.partial(self.update, agent, memory=memory, setup=setup, batch=batch)
        params, state, errors = unless_dry(setup.dry, update, params, state)
        return (params, state, last_memory), (errors, jnp.sum(batch.steps.choice != NO_CHOICE))

    def update(
        self, agent: Agent, params: Params, state: Any, memory: Memory, setup: Setup, batch: Batch
    ) -> tuple[Params, optax.OptState, jax.Array]:
        """Takes those gradient steps. Memory crosses from window to window; gradients do not."""

        def descend(carry: tuple, batch: Batch) -> tuple[tuple, jax.Array]:
            params, state, memory = carry
            gradient_fn = jax.grad(self.loss, has_aux=True)
            gradient, (memory, errors) = gradient_fn(params, agent, memory, setup, batch)
            return (*self.descend(params, state, gradient, setup.factor), memory), errors

        windows = jax.tree.map(lambda x: x.reshape(-1, self.window, *x.shape[1:]), batch)
        (params, state, _), errors = jax.lax.scan(descend, (params, state, memory), windows)
        return params, state, errors.sum()

    def loss(
        self, params: Params, agent: Agent, memory: Memory, setup: Setup, batch: Batch
    ) -> tuple[jax.Array, tuple[Memory, jax.Array]]:
        """Returns the loss of steps `[T, B]`, the last memory and the sum of squared errors."""
        steps = batch.steps
        actions, choice, real = steps.actions, steps.choice, steps.choice != NO_CHOICE
        if agent.independent_actions:
            actions, choice = taken(actions, choice)[..., None], jnp.zeros_like(choice)
        views = setup.texts.view(steps.observation, actions)
        kept = Bag(views.actions.words, views.actions.counts * batch.kept[:, :, None])
        stream = (steps.first, views._replace(actions=kept), choice)
        memory, (q, *_) = unroll(agent, params, memory, *stream, table=setup.texts.cues)
        errors = jnp.sum(batch.weights * jnp.where(real, batch.targets - taken(q, choice), 0) ** 2)
        prior = setup.prior_share * real.sum() * agent.penalty(params)
        return errors / (2 * self.reward_variance) + prior, (memory, errors)

    def _targets(
        self, agent: Agent, frozen: Params, memory: Memory, setup: Setup, steps: Steps
    ) -> tuple[jax.Array, Memory]:
        """Returns targets `[T, B]` for steps `[T + 1, B]`, and the memory that meets the last."""
        q, states = all_values(agent, frozen, memory, setup.texts, steps)
        if setup.idling:
            idling, cost = setup.idling
            hashes = setup.texts.hashes_of(steps.observation, steps.actions)
            idle = jax.vmap(jax.vmap(idling.repeats))(states.history, hashes, steps.choice)
            steps = steps._replace(reward=steps.reward - cost * idle)
        targets = jax.vmap(functools.partial(lane_targets, self, bounds=setup.bounds), 1, 1)(
            q, steps
        )
        return targets, jax.tree.map(lambda x: x[-1], states)

    def _batch(
        self, texts: Texts, steps: Steps, weights: Any, targets: Any, key: jax.Array
    ) -> Batch:
        """Drops the last step, and hides about half the action's words in a share of the others.

        Most steps stay whole: noise in all of them blurs the memory that actions leave behind.
        """
        steps, weights = jax.tree.map(lambda x: x[:-1], (steps, weights))
        # Slots lead, so that the padded width changes no draw.
        luck = jax.random.uniform(key, (texts.bags.action.words.shape[1] + 1, *targets.shape))
        kept = (luck[0] >= self.word_dropout) | (luck[1:] < 0.5)
        return Batch(steps, targets, weights, jnp.moveaxis(kept, 0, -1))

    def _on_windows(self, agent: Agent, sampler: Sampler, key: jax.Array) -> Callable[..., Any]:
        """Each pass goes on in the lanes where the last one stopped."""
        length = self.window * self.updates_per_pass
        lanes = sampler.lanes(key, self.passes_per_replay * length + 1, self.batch_size)

        def run_pass(carry: tuple, setup: Setup, index: jax.Array, key: jax.Array) -> Any:
            places = (jax.lax.dynamic_slice_in_dim(x, index * length, length + 1) for x in lanes)
            return self.learn_stream(agent, carry, setup, *sampler.take(*places), key)  # type: ignore[call-arg]

        return run_pass

    def _on_whole_episodes(
        self, agent: Agent, sampler: Sampler, max_steps: int
    ) -> Callable[..., Any]:
        """Algorithm 1: a pass draws as many episodes as the buffer holds."""
        most_chunks, times = -(-max_steps // _CHUNK_STEPS), jnp.arange(_CHUNK_STEPS + 1)[:, None]
        fresh = initial_state(agent, self.batch_size)

        def learn(frozen: Params, params: Params, state: Any, setup: Setup, key: jax.Array) -> Any:
            episodes = sampler.draw(jax.random.fold_in(key, most_chunks), self.batch_size)
            num_chunks = -(
                -sampler.buffer.length[episodes].max().clip(max=max_steps) // _CHUNK_STEPS
            )

            def prepare(index: jax.Array, carry: tuple) -> tuple:
                steps, _ = sampler.take(episodes, index * _CHUNK_STEPS + times)
                own, memory = self._targets(agent, frozen, carry[1], setup, steps)
                return (
                    carry[0].at[index].set(own),
                    memory,
                    carry[2] + jnp.sum(steps.choice[:-1] >= 0),
                )

            def loss(params: Params, memory: Memory, index: jax.Array) -> Any:
                chunk = (*sampler.take(episodes, index * _CHUNK_STEPS + times), targets[index])
                batch = self._batch(setup.texts, *chunk, jax.random.fold_in(key, index))
                return self.loss(params, agent, memory, setup, batch)

            def update(params: Params, state: Any) -> tuple:
                gradient, errors = gradient_through_time(
                    loss, params, fresh, num_chunks, most_chunks
                )
                return *self.descend(params, state, gradient, setup.factor), errors

            blank = jnp.zeros((most_chunks, _CHUNK_STEPS, self.batch_size))
            targets, _, count = jax.lax.fori_loop(0, num_chunks, prepare, (blank, fresh, 0))
            return *unless_dry(setup.dry, update, params, state), count

        def run_pass(carry: tuple, setup: Setup, _: jax.Array, key: jax.Array) -> Any:
            def add(number: jax.Array, so_far: tuple) -> tuple:
                *arrays, errors, count = learn(
                    carry[0], so_far[0], so_far[1], setup, jax.random.fold_in(key, number)
                )
                return *arrays, so_far[2] + errors, so_far[3] + count

            num_updates = -(-sampler.num_episodes // self.batch_size)
            params, state, *tallies = jax.lax.fori_loop(0, num_updates, add, (*carry[:2], 0.0, 0))
            return (params, state, fresh), tallies

        return run_pass


@dataclasses.dataclass(frozen=True)
class Sarsa(QLearning):
    """Learns the values of the actions that were taken."""

    name = "sarsa"
    follows = True
    action_gap: float = 0.0
