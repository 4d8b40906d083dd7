"""Algorithm 1: play, add the episodes to the replay memory, learn from it."""

import math
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from qlda_jax.agents.base import Agent
from qlda_jax.config import Config
from qlda_jax.errors import QldaError
from qlda_jax.text.bags import Sides, capacity
from qlda_jax.training.acting import fresh_memory
from qlda_jax.training.episodes import NO_CHOICE, Episodes, Replay
from qlda_jax.training.exploration import greedy, plan_exploration, replay_slots
from qlda_jax.training.players import Player
from qlda_jax.training.state import TrainState, add_episodes
from qlda_jax.training.targets import TargetRule, compute_targets
from qlda_jax.training.update import Batch, Objective, Rates, update

_PLAY, _LEARN, _EVALUATE = range(3)  # Independent random streams of one seed.


def run_replay(
    state: TrainState, agent: Agent, config: Config, player: Player, leg: range
) -> TrainState:
    """Runs the next replay. `leg` holds the replays over which the learning rates decay."""
    started, number = time.perf_counter(), len(state.metrics)
    scouting = _rate_factor(config, leg, number) == 1
    actor = state.actor(agent, plan_exploration(config, state.replay, state.met, scouting))
    rng = np.random.default_rng([config.seed, _PLAY, number])
    played = player.play(actor, config.episodes_per_replay, rng)
    state = add_episodes(state, agent, config, played)
    play_seconds = time.perf_counter() - started
    state, learned = _learn(state, agent, config, leg)
    leaves = jax.tree.leaves((state.params, state.optimizer_state, learned["loss"]))
    if not all(np.isfinite(np.asarray(leaf)).all() for leaf in leaves):
        raise QldaError(
            f"training turned non-finite in replay {number + 1}; "
            "lower the learning rates or step_size, in a new directory"
        )
    row = {
        "replay": number + 1,
        "episodes": len(state.replay.length),
        "behavior_return_mean": float(played.episodes.returns.mean()),
        "episode_steps_mean": mean_steps(played.episodes),
        "observation_words": len(state.met.observation.vocabulary),
        "action_words": len(state.met.action.vocabulary),
        "reward_scale": state.reward_scale,
        **learned,
        "play_seconds": play_seconds,
        "replay_seconds": time.perf_counter() - started,
    }
    return state._replace(metrics=(*state.metrics, row))


def mean_steps(episodes: Episodes) -> float:
    """Returns the mean number of choices in an episode."""
    return float(np.sum(episodes.choice != NO_CHOICE) / len(episodes.length))


def evaluate(
    state: TrainState, agent: Agent, player: Player, num_episodes: int, seed: int
) -> dict[str, Any]:
    """Scores the greedy policy on fresh episodes."""
    rng = np.random.default_rng([seed, _EVALUATE])
    episodes = player.play(
        state.actor(agent, greedy(player.num_lanes)), num_episodes, rng, test=True
    ).episodes
    random_return, optimal_return = player.bounds(rng, num_episodes)
    returns = episodes.returns
    spread = float(returns.std(ddof=1)) if num_episodes > 1 else None
    return {
        "return_mean": math.fsum(returns) / num_episodes,
        "return_stderr": spread and spread / math.sqrt(num_episodes),
        "random_return": random_return,
        "optimal_return": optimal_return,
        "eval_episodes": num_episodes,
        "episode_steps_mean": mean_steps(episodes),
        "cut_off_share": float(episodes.cut_off.mean()),
    }


def _rate_factor(config: Config, leg: range, replays_done: float) -> float:
    left = (leg.stop - replays_done) / len(leg)
    return min(1.0, left / config.decay_share) if config.decay_share else 1.0


def _learn(
    state: TrainState, agent: Agent, config: Config, leg: range
) -> tuple[TrainState, dict[str, Any]]:
    number, sizes = len(state.metrics), state.sizes
    rng = np.random.default_rng([config.seed, _LEARN, number])
    replay = Replay(state.replay, sizes.num_actions, rng)
    sides = zip(state.met, sizes.num_texts, sizes.width, strict=True)
    banks = Sides(*(met.encode(list(met.ids), rows, width) for met, rows, width in sides))
    rule = TargetRule._make(getattr(config, name) for name in TargetRule._fields)
    objective = Objective(config.reward_variance, 1 / len(state.replay.choice))
    banks, rule, objective = jax.device_put((banks, rule, objective))
    full_rates = (config.topic_rate, config.value_rate, config.chain_rate, config.network_rate)

    _, taken = replay_slots(state.replay, state.met)
    weights = np.bincount(taken)[taken] ** -config.rarity_weight
    weights = (weights / weights.mean()).astype(np.float32)

    params, optimizer_state = state.params, state.optimizer_state
    memory = fresh_memory(agent, config.batch_size)
    squared_error, trained_steps, seconds = 0.0, 0, 0.0
    for index, streams in enumerate(_passes(replay, config, len(state.replay.length))):
        factor = _rate_factor(config, leg, number + index / config.passes_per_replay)
        rates = jax.device_put(Rates._make(rate * factor for rate in full_rates))
        frozen = params
        for numbers in streams:
            steps = replay.steps(numbers)
            trained_steps += int(np.sum(steps.choice[:-1] != NO_CHOICE))
            steps = jax.device_put(steps._replace(reward=steps.reward / state.reward_scale))
            targets, next_memory = compute_targets(agent, frozen, rule, banks, memory, steps)
            static = (agent, config.optimizer, config.window or len(targets))
            kept = rng.random((*targets.shape, sizes.width.action)) >= config.word_dropout
            batch = Batch(steps, targets, weights[numbers], kept)
            arguments = (params, optimizer_state, rates, objective, banks, memory, batch)
            if (shape := (static, sizes, numbers.shape)) not in _compiled:
                _compiled[shape] = update.lower(*static, *arguments).compile()
            targets.block_until_ready()
            started = time.perf_counter()
            params, optimizer_state, error = _compiled[shape](*arguments)
            squared_error += error.item()
            seconds += time.perf_counter() - started
            memory = next_memory
    learned = {
        "loss": squared_error / max(trained_steps, 1),
        "trained_steps": trained_steps,
        "update_seconds": seconds,
    }
    return state._replace(params=params, optimizer_state=optimizer_state), learned


# Compiling ahead of the call keeps its time out of `update_seconds`.
_compiled: dict[Any, jax.stages.Compiled] = {}


def _passes(replay: Replay, config: Config, num_episodes: int) -> Iterator[list[np.ndarray]]:
    """Yields each pass's streams of step numbers `[T + 1, B]`; the last row only bootstraps."""
    if config.window:
        length = config.window * config.updates_per_pass
        numbers = replay.lanes(config.passes_per_replay * length + 1, config.batch_size)
        for start in range(0, len(numbers) - 1, length):
            yield [numbers[start : start + length + 1]]
        return
    for _ in range(config.passes_per_replay):
        num_batches = -(-num_episodes // config.batch_size)
        yield [_padded(replay.episodes(config.batch_size)) for _ in range(num_batches)]


def _padded(episodes: list[np.ndarray]) -> np.ndarray:
    numbers = np.full((capacity(max(map(len, episodes)), 8) + 1, len(episodes)), -1)
    for lane, episode in enumerate(episodes):
        numbers[: len(episode), lane] = episode
    return numbers
