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
from qlda_jax.config import Config
from qlda_jax.text.bags import Sides, capacity
from qlda_jax.training.acting import fresh_minds
from qlda_jax.training.episodes import NO_CHOICE, Replay, Steps
from qlda_jax.training.exploration import taken_slots
from qlda_jax.training.state import TrainState
from qlda_jax.training.targets import TargetRule, compute_targets
from qlda_jax.training.update import Batch, Objective, Rates, update

_SCAN_STEPS = 128

TargetsFn = Callable[[Memory, Steps], tuple[jax.Array, Memory]]


class _Stream(NamedTuple):
    memory: Memory  # [B, ...] before the first step
    numbers: np.ndarray  # [T, B] steps of the replay memory; -1 is padding
    steps: Steps  # [T, B]
    targets: chex.Array  # [T, B]


def learn(
    state: TrainState, agent: Agent, config: Config, leg: range, rng: np.random.Generator
) -> tuple[TrainState, dict[str, Any]]:
    """Returns the state after one replay's gradient steps, and their metrics."""
    sizes, episodes = state.sizes, state.replay
    taken = taken_slots(episodes, state.met)
    replay = Replay(
        episodes._replace(reward=episodes.reward / state.reward_scale),
        np.bincount(taken)[taken] ** -config.rarity_weight,
        sizes.num_actions,
        rng,
    )
    sides = zip(state.met, sizes.num_texts, sizes.width, strict=True)
    banks = Sides(*(met.encode(list(met.ids), rows, width) for met, rows, width in sides))
    rule = TargetRule._make(getattr(config, name) for name in TargetRule._fields)
    objective = Objective(config.reward_variance, 1 / len(episodes.choice))
    banks, rule, objective = jax.device_put((banks, rule, objective))
    next_pass = (_Windows if config.window else _WholeEpisodes)(replay, agent, config)

    params, optimizer_state = state.params, state.optimizer_state
    squared_error, trained_steps, seconds = 0.0, 0, 0.0
    for index in range(config.passes_per_replay):
        replays_done = len(state.metrics) + index / config.passes_per_replay
        rates = jax.device_put(_rates(config, (leg.stop - replays_done) / len(leg)))
        for stream in next_pass(functools.partial(compute_targets, agent, params, rule, banks)):
            steps, shape = stream.steps, stream.numbers.shape
            trained_steps += int(np.sum(steps.choice != NO_CHOICE))
            kept = _kept_words((*shape, sizes.width.action), config.word_dropout, rng)
            batch = Batch(steps, stream.targets, replay.weights[stream.numbers], kept)
            static = (agent, config.optimizer, config.window or shape[0])
            arguments = (params, optimizer_state, rates, objective, banks, stream.memory, batch)
            (params, optimizer_state, error), took = update.timed(*static, *arguments)
            squared_error += error.item()
            seconds += took
    learned = {
        "loss": squared_error / max(trained_steps, 1),
        "trained_steps": trained_steps,
        "update_seconds": seconds,
    }
    return state._replace(params=params, optimizer_state=optimizer_state), learned


class _Windows:
    """Random episodes end to end in lanes. Each pass goes on where the last one stopped."""

    def __init__(self, replay: Replay, agent: Agent, config: Config) -> None:
        self._replay, self._length = replay, config.window * config.updates_per_pass
        self._left = replay.lanes(config.passes_per_replay * self._length + 1, config.batch_size)
        self._memory = fresh_minds(agent, config.batch_size).memory

    def __call__(self, targets_fn: TargetsFn) -> Iterator[_Stream]:
        numbers, self._left = self._left[: self._length + 1], self._left[self._length :]
        memory, steps = self._memory, self._replay.steps(numbers)
        targets, self._memory = targets_fn(memory, steps)
        yield _Stream(memory, numbers[:-1], Steps._make(x[:-1] for x in steps), targets)


class _WholeEpisodes:
    """Algorithm 1: a pass draws as many episodes as the replay memory holds."""

    def __init__(self, replay: Replay, agent: Agent, config: Config) -> None:
        self._replay, self._num_lanes = replay, config.batch_size
        self._memory = fresh_minds(agent, config.batch_size).memory

    def __call__(self, targets_fn: TargetsFn) -> Iterator[_Stream]:
        targets = self._all_targets(targets_fn)
        for _ in range(0, len(self._replay), self._num_lanes):
            episodes = self._replay.episodes(self._num_lanes)
            numbers = np.full((capacity(max(map(len, episodes)), 8), len(episodes)), -1)
            for lane, episode in enumerate(episodes):
                numbers[: len(episode), lane] = episode
            yield _Stream(self._memory, numbers, self._replay.steps(numbers), targets[numbers])

    def _all_targets(self, targets_fn: TargetsFn) -> np.ndarray:
        """Returns targets `[N + 1]`; the last serves padding."""
        numbers = self._replay.in_order(_SCAN_STEPS, self._num_lanes)
        targets = np.zeros(len(self._replay.weights) + 1, np.float32)
        memory = self._memory
        for start in range(0, len(numbers) - 1, _SCAN_STEPS):
            chunk = numbers[start : start + _SCAN_STEPS + 1]
            targets[chunk[:-1]], memory = targets_fn(memory, self._replay.steps(chunk))
        return targets


def _rates(config: Config, share_left: float) -> Rates:
    factor = min(1.0, share_left / config.decay_share) if config.decay_share else 1.0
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
