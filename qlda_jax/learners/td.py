"""The learning half of a replay: passes of gradient steps, each on freshly frozen targets.

Axes: N steps of the replay memory, T time, B lanes, W word slots of an action.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import chex
import jax
import numpy as np

from qlda_jax.agents.base import Agent, Memory
from qlda_jax.data.episodes import NO_CHOICE, Sampler, Steps
from qlda_jax.learners.acting import fresh_minds
from qlda_jax.learners.optimizers import Batch, Objective, Rates, update
from qlda_jax.learners.targets import TargetRule, compute_targets
from qlda_jax.learners.words import Reader
from qlda_jax.runs.config import Config
from qlda_jax.runs.exploration import taken_slots
from qlda_jax.runs.snapshot import TrainState
from qlda_jax.text.bags import Bag, Sides, capacity

_SCAN_STEPS = 128

TargetsFn = Callable[[Memory, Steps], tuple[jax.Array, Memory]]


class Stream(NamedTuple):
    """Steps to learn from, in order of time."""

    memory: Memory  # [B, ...] before the first step
    steps: Steps  # [T, B]
    targets: chex.Array  # [T, B]
    weights: chex.Array  # [T, B] of the squared errors

    @classmethod
    def of(cls, memory: Memory, steps: Steps, targets: chex.Array, weights: chex.Array) -> "Stream":
        """Takes steps `[T + 1, B]`, whose last served only the targets."""
        return cls(memory, Steps._make(x[:-1] for x in steps), targets, weights)


class Descent:
    """The gradient steps of one replay, on a memory of `num_steps`."""

    def __init__(
        self,
        agent: Agent,
        config: Config,
        state: TrainState,
        num_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self.params, self.optimizer_state = state.params, state.optimizer_state
        self.trained_steps, self._squared_error, self._seconds = 0, 0.0, 0.0
        self._agent, self._config, self._rng = agent, config, rng
        self._objective = Objective(config.reward_variance, 1 / num_steps)

    def take(self, stream: Stream, banks: Sides[Bag], factor: float) -> None:
        """Takes a step per window of the stream, at `factor` times the learning rates."""
        config, shape = self._config, stream.steps.choice.shape
        kept = _kept_words((*shape, banks.action.words.shape[1]), config.word_dropout, self._rng)
        static = (self._agent, config.optimizer, config.window or shape[0])
        knobs = (rates_at(config, factor), self._objective)
        data = (banks, stream.memory, Batch(stream.steps, stream.targets, stream.weights, kept))
        result, seconds = update.timed(*static, self.params, self.optimizer_state, *knobs, *data)
        self.params, self.optimizer_state, squared_error = result
        self.trained_steps += int(np.sum(stream.steps.choice != NO_CHOICE))
        self._squared_error += squared_error.item()
        self._seconds += seconds

    def metrics(self) -> dict[str, Any]:
        """Returns what metrics.jsonl says of the steps so far."""
        return {
            "loss": self._squared_error / max(self.trained_steps, 1),
            "trained_steps": self.trained_steps,
            "update_seconds": self._seconds,
        }


def learn(
    state: TrainState, agent: Agent, config: Config, leg: range, rng: np.random.Generator
) -> tuple[TrainState, dict[str, Any]]:
    """Returns the state after one replay's gradient steps, and their metrics."""
    sizes, episodes = state.sizes, state.replay
    taken = taken_slots(episodes, state.met)
    replay = Sampler(
        episodes._replace(reward=episodes.reward / state.reward_scale),
        np.bincount(taken)[taken] ** -config.rarity_weight,
        sizes.num_actions,
        rng,
    )
    sides = zip(state.met, sizes.num_texts, sizes.width, strict=True)
    banks = Sides(*(met.take(np.arange(len(met)), rows, width) for met, rows, width in sides))
    banks, rule = jax.device_put((banks, TargetRule.of(config)))
    next_pass = (_Windows if config.window else _WholeEpisodes)(replay, agent, config)

    reader = Reader(agent, config, state.met, sizes, rng)
    descent = Descent(agent, config, state, len(episodes.choice), rng)
    for index in range(config.passes_per_replay):
        replays_done = len(state.metrics) + index / config.passes_per_replay
        factor = decay(config, (leg.stop - replays_done) / len(leg))
        descent.params = frozen = reader.step(descent.params, factor)
        for stream in next_pass(functools.partial(compute_targets, agent, frozen, rule, banks)):
            descent.take(stream, banks, factor)
    state = state._replace(params=descent.params, optimizer_state=descent.optimizer_state)
    return state, descent.metrics()


class _Windows:
    """Random episodes end to end in lanes. Each pass goes on where the last one stopped."""

    def __init__(self, replay: Sampler, agent: Agent, config: Config) -> None:
        self._replay, self._length = replay, config.window * config.updates_per_pass
        self._left = replay.lanes(config.passes_per_replay * self._length + 1, config.batch_size)
        self._memory = fresh_minds(agent, config.batch_size).memory

    def __call__(self, targets_fn: TargetsFn) -> Iterator[Stream]:
        numbers, self._left = self._left[: self._length + 1], self._left[self._length :]
        memory, steps = self._memory, self._replay.steps(numbers)
        targets, self._memory = targets_fn(memory, steps)
        yield Stream.of(memory, steps, targets, self._replay.weights[numbers[:-1]])


class _WholeEpisodes:
    """Algorithm 1: a pass draws as many episodes as the replay memory holds."""

    def __init__(self, replay: Sampler, agent: Agent, config: Config) -> None:
        self._replay, self._num_lanes = replay, config.batch_size
        self._memory = fresh_minds(agent, config.batch_size).memory

    def __call__(self, targets_fn: TargetsFn) -> Iterator[Stream]:
        targets = self._all_targets(targets_fn)
        for _ in range(0, len(self._replay), self._num_lanes):
            episodes = self._replay.episodes(self._num_lanes)
            numbers = np.full((capacity(max(map(len, episodes)), 8), len(episodes)), -1)
            for lane, episode in enumerate(episodes):
                numbers[: len(episode), lane] = episode
            steps, weights = self._replay.steps(numbers), self._replay.weights[numbers]
            yield Stream(self._memory, steps, targets[numbers], weights)

    def _all_targets(self, targets_fn: TargetsFn) -> np.ndarray:
        """Returns targets `[N + 1]`; the last serves padding."""
        numbers = self._replay.in_order(_SCAN_STEPS, self._num_lanes)
        targets = np.zeros(len(self._replay.weights) + 1, np.float32)
        memory = self._memory
        for start in range(0, len(numbers) - 1, _SCAN_STEPS):
            chunk = numbers[start : start + _SCAN_STEPS + 1]
            targets[chunk[:-1]], memory = targets_fn(memory, self._replay.steps(chunk))
        return targets


def decay(config: Config, share_left: float) -> float:
    """Returns the factor on all learning rates, when this share of a leg is left."""
    return min(1.0, share_left / config.decay_share) if config.decay_share else 1.0


def rates_at(config: Config, factor: float) -> Rates:
    """Returns the learning rates times `factor`."""
    full = (config.topic_rate, config.value_rate, config.chain_rate, config.network_rate)
    return Rates._make(rate * factor for rate in full)


def _kept_words(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
    """Hides about half the words `[T, B, W]` in a share of the steps.

    Most steps stay whole: noise in all of them blurs the memory that actions leave behind.
    """
    kept, noisy = np.ones(shape, bool), rng.random(shape[:-1]) < share
    # Slot by slot from a stream of its own, so that the padded width changes no draw.
    kept[noisy] = rng.spawn(1)[0].random((shape[-1], noisy.sum())).T < 0.5
    return kept
