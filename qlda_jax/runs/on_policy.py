"""A replay under REINFORCE: rounds of fresh episodes, with one gradient step on each.

The agent's Q-values, over the temperature, are the policy's logits.

Axes: N steps of all episodes end to end, T time, B lanes.
"""

import collections
import time
from typing import Any

import chex
import jax
import numpy as np
import optax

from qlda_jax.agents.base import Agent
from qlda_jax.agents.base import Params
from qlda_jax.runs.config import Config
from qlda_jax.text.bags import Bag
from qlda_jax.text.bags import Sides
from qlda_jax.text.bags import capacity
from qlda_jax.learners.acting import unroll
from qlda_jax.learners.acting import view_of
from qlda_jax._util.compiling import program
from qlda_jax.data.episodes import NO_CHOICE
from qlda_jax.data.episodes import Episodes
from qlda_jax.data.episodes import Replay
from qlda_jax.data.episodes import Steps
from qlda_jax.data.episodes import own_banks
from qlda_jax.runs.exploration import make_exploration
from qlda_jax.learners.td import decay
from qlda_jax.learners.td import rates_at
from qlda_jax.runs.games.players import Played
from qlda_jax.runs.games.players import Player
from qlda_jax.learners.words import Reader
from qlda_jax.learners.reinforce import mean_of_others
from qlda_jax.learners.reinforce import surrogate_loss
from qlda_jax.runs.snapshot import TrainState
from qlda_jax.runs.snapshot import make_room
from qlda_jax.runs.snapshot import with_sample
from qlda_jax.learners.optimizers import Rates
from qlda_jax.learners.optimizers import make_optimizer

_MOST_TEXTS = 20_000  # Past this many of one side, only the kept episodes' texts stay.
_LEAST_CHANCE = 1e-3
_KEPT_EPISODES = 128  # Played at the end of a replay, for `explain`.


def play_and_learn(
    state: TrainState,
    agent: Agent,
    config: Config,
    player: Player,
    leg: range,
    fade: float,
    play_rng: np.random.Generator,
    learn_rng: np.random.Generator,
) -> tuple[TrainState, dict[str, Any]]:
    """Returns the state after one replay, and its metrics."""
    state = state._replace(met=Sides(*(side.copy() for side in state.met)))
    exploration = make_exploration(0.0, config.temperature)
    num_rounds = min(config.passes_per_replay, config.episodes_per_replay)
    counts = np.diff(np.linspace(0, config.episodes_per_replay, num_rounds + 1).astype(int))
    totals: dict[str, Any] = collections.Counter()
    for index, count in enumerate(counts.tolist()):
        started = time.perf_counter()
        played, guided = player.practice(state.actor(agent, exploration), count, play_rng)
        state = _remember(state, agent, config, played)
        episodes = state.replay
        totals["play_seconds"] += time.perf_counter() - started

        factor = decay(config, (leg.stop - len(state.metrics) - index / num_rounds) / len(leg))
        reader = Reader(agent, config, state.met, state.sizes, learn_rng)
        params = reader.step(state.params, factor)
        gains = advantages(episodes, config.discount, guided)
        gains /= (gains.std() or 1) * count  # The step then depends on no unit of reward.
        numbers, steps, banks = lay_out(episodes, state, config.batch_size)
        knobs = (rates_at(config, factor), config.temperature, config.entropy_bonus * fade / count)
        arrays = (params, state.optimizer_state, *knobs, banks, steps, gains[numbers])
        (params, optimizer_state, loss), took = _update.timed(agent, config.optimizer, *arrays)
        state = state._replace(params=params, optimizer_state=optimizer_state)
        totals["loss"] += loss.item() / num_rounds
        totals["update_seconds"] += took
        totals["trained_steps"] += int(np.sum(episodes.choice != NO_CHOICE))
        totals["behavior_return_mean"] += float(episodes.returns.sum() / config.episodes_per_replay)
    totals["episode_steps_mean"] = totals["trained_steps"] / config.episodes_per_replay
    played = player.play(state.actor(agent, exploration), _KEPT_EPISODES, play_rng)
    state = _remember(state, agent, config, played)
    totals["episodes"] = config.episodes_per_replay + _KEPT_EPISODES
    if max(map(len, state.met)) > _MOST_TEXTS:
        state = with_sample(state, state.replay)
    return state, dict(totals)


def _remember(state: TrainState, agent: Agent, config: Config, played: Played) -> TrainState:
    """Makes these episodes the whole replay memory. It adds their texts to `state.met` in place."""
    known, episodes = state.num_known, played.episodes.translate(played.texts, state.met)
    return make_room(
        state._replace(replay=episodes), agent, config, known, episodes.num_actions.max()
    )


def advantages(episodes: Episodes, discount: float, guided: bool = False) -> np.ndarray:
    """Returns each step's return less its baseline, `[N]`.

    The baseline is the mean return of the other episodes at the same time, most of all of those
    that began at the same text. No choice affects its own baseline, so the gradient is unbiased.
    A `guided` last choice was not the policy's own draw, and so has none. Guided returns are also
    taken relative to their start's mean, so that a start that rarely succeeds counts in full.
    """
    returns, step_time = episodes.returns_to_go(discount), episodes.time
    opening = np.repeat(episodes.observation[episodes.start], episodes.length).astype(np.int64)
    _, peers = np.unique(opening * len(step_time) + step_time, return_inverse=True)

    def group(key: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return returns, np.bincount(key, returns)[key], np.bincount(key)[key]

    baseline = mean_of_others(*group(peers), mean_of_others(*group(step_time)), weight=1)
    if not guided:
        return (returns - baseline).astype(np.float32)
    baseline[episodes.start + episodes.length - 1] = 0
    _, total, count = group(peers)
    return ((returns - baseline) / (total / count + _LEAST_CHANCE)).astype(np.float32)


def lay_out(
    episodes: Episodes, state: TrainState, num_lanes: int
) -> tuple[np.ndarray, Steps, Sides[Bag]]:
    """Returns whole episodes end to end in lanes: step numbers and steps `[T, B]`, and texts."""
    replay = Replay(episodes, state.sizes.num_actions)
    numbers = replay.in_order(1, num_lanes)[:-1]
    # Few different lengths, since each is compiled.
    length = len(numbers) if len(numbers) <= 4 else capacity(len(numbers), 32)
    numbers = np.pad(numbers, ((0, length - len(numbers)), (0, 0)), constant_values=-1)
    steps, least = replay.steps(numbers), Sides(*(min(n, 1024) for n in state.sizes.num_texts))
    return numbers, *own_banks(steps, state.met, least, state.sizes.width)


def policy_loss(
    params: Params,
    agent: Agent,
    temperature: chex.Numeric,
    entropy_bonus: chex.Numeric,
    banks: Sides[Bag],
    steps: Steps,
    gains: chex.Array,
) -> jax.Array:
    """Returns the surrogate loss of steps `[T, B]` with these advantages."""
    memory = jax.vmap(lambda _: agent.initial_memory())(steps.first[0])
    views = view_of(banks, steps.observation, steps.actions)
    _, (q, _) = unroll(agent, params, memory, steps.first, views, steps.choice)
    real = steps.choice != NO_CHOICE
    return surrogate_loss(
        q / temperature, steps.choice, gains, real, entropy_bonus
    ) + agent.penalty(params)


@program(num_static=2)
def _update(
    agent: Agent,
    optimizer_kind: str,
    params: Params,
    optimizer_state: optax.OptState,
    rates: Rates,
    *arguments: Any,
) -> tuple[Params, optax.OptState, jax.Array]:
    loss, gradient = jax.value_and_grad(policy_loss)(params, agent, *arguments)
    optimizer = make_optimizer(optimizer_kind, rates)
    updates, optimizer_state = optimizer.update(gradient, optimizer_state, params)
    return optax.apply_updates(params, updates), optimizer_state, loss
