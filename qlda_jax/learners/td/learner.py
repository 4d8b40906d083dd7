"""Q-learning and SARSA: passes of gradient steps on equation 7, each on freshly frozen targets.

Axes: N steps of the replay buffer, T time, B lanes, W word slots of an action.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from qlda_jax.agents.base import Agent, Memory, Params, View, initial_state, taken, unroll
from qlda_jax.agents.qlda import QLda
from qlda_jax.data.episodes import NO_CHOICE, Steps
from qlda_jax.learners.acting import Exploration
from qlda_jax.learners.base import Experience, Learned, is_off, unless_dry
from qlda_jax.learners.descent import GradientLearner, gradient_through_time
from qlda_jax.learners.graph import Graph, Idling
from qlda_jax.learners.settings import TdSettings
from qlda_jax.learners.td.outlook import Outlook
from qlda_jax.learners.td.packing import all_values
from qlda_jax.learners.td.sampling import Sampler
from qlda_jax.learners.td.sparse import SparseTopics
from qlda_jax.learners.td.targets import lane_targets
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Bag

_CHUNK_STEPS = 8  # Of a whole episode.
_RETRY = 1.5  # Its cost, against that of a loop.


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
    idling: tuple[Idling, Any, Any] | None = None  # With the cost of a loop, and that of a retry.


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
        idling = None
        if not is_off(self.idle_cost):
            cost = self.idle_cost * outlook.prize
            idling = graph.idling(), cost, variety if is_off(variety) else _RETRY * variety * cost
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
            params, state, memory, sparse = carry
            own, views = params, _views(agent, setup.texts, batch)
            if sparse:
                own, views, words = sparse.narrowed(params, views)
            gradient_fn = jax.grad(self.loss, has_aux=True)
            gradient, (memory, errors) = gradient_fn(own, agent, memory, setup, batch, views)
            if sparse:
                sparse = sparse.after(words, own, gradient, self.topic_rate * setup.factor)
            fixed = ("topics", "voices") if sparse else ()
            params, state = self.descend(params, state, gradient, setup.factor, fixed)
            return (params, state, memory, sparse), errors

        windows = jax.tree.map(lambda x: x.reshape(-1, self.window, *x.shape[1:]), batch)
        sparse = None
        if isinstance(agent, QLda) and agent.topic_prior == 1 and self.optimizer == "adam":
            views = jax.eval_shape(functools.partial(_views, agent), setup.texts, batch)
            sparse = SparseTopics.if_worth_it(params, state, views, len(windows.targets))
        start = (params, state, memory, sparse)
        (params, state, _, sparse), errors = jax.lax.scan(descend, start, windows)
        if sparse:
            params, state = sparse.put_into(params, state)
        return params, state, errors.sum()

    def loss(
        self,
        params: Params,
        agent: Agent,
        memory: Memory,
        setup: Setup,
        batch: Batch,
        views: View | None = None,
    ) -> tuple[jax.Array, tuple[Memory, jax.Array]]:
        """Returns the loss of steps `[T, B]`, the last memory and the sum of squared errors."""
        steps, real = batch.steps, batch.steps.choice != NO_CHOICE
        choice = jnp.zeros_like(steps.choice) if agent.independent_actions else steps.choice
        stream = (steps.first, views or _views(agent, setup.texts, batch), choice)
        memory, (q, *_) = unroll(agent, params, memory, *stream, table=setup.texts.cues)
        errors = jnp.sum(batch.weights * jnp.where(real, batch.targets - taken(q, choice), 0) ** 2)
        prior = setup.prior_share * real.sum() * agent.penalty(params)
        return errors / (2 * self.reward_variance) + prior, (memory, errors)

    def _targets(
        self, agent: Agent, frozen: Params, memory: Memory, setup: Setup, steps: Steps
    ) -> tuple[jax.Array, Memory]:
        """Returns targets `[T, B]` for steps `[T + 1, B]`, and the memory that meets the last."""
        q, states = all_values(agent, frozen, memory, setup.texts, steps)
        gaps = jnp.zeros_like(steps.reward)
        if setup.idling:
            idling, loop_cost, retry_cost = setup.idling
            hashes = setup.texts.hashes_of(steps.observation, steps.actions)
            past = (states.history, hashes, steps.choice)
            idle = jax.vmap(jax.vmap(idling.repeats))(*past)
            steps = steps._replace(reward=steps.reward - loop_cost * idle)
            if not is_off(retry_cost):
                gaps = retry_cost * jax.vmap(jax.vmap(idling.retries))(*past)
        in_lane = functools.partial(lane_targets, self, bounds=setup.bounds)
        targets = jax.vmap(in_lane, 1, 1)(q, steps, gaps)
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


def _views(agent: Agent, texts: Texts, batch: Batch) -> View:
    """Returns what the loss reads: only the action taken, if its value depends on no other."""
    observation, actions, choice = batch.steps[:3]
    if agent.independent_actions:
        actions = taken(actions, choice)[..., None]
    views = texts.view(observation, actions)
    kept = Bag(views.actions.words, views.actions.counts * batch.kept[:, :, None])
    return views._replace(actions=kept)


@dataclasses.dataclass(frozen=True)
class Sarsa(QLearning):
    """Learns the values of the actions that were taken."""

    name = "sarsa"
    follows = True
    action_gap: float = 0.0
