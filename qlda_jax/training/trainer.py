"""Algorithm 1: play, add the episodes to the replay memory, learn from it."""

import math
import time
from typing import Any

import jax
import numpy as np

from qlda_jax.agents.base import Agent
from qlda_jax.config import Config
from qlda_jax.errors import QldaError
from qlda_jax.training.episodes import NO_CHOICE, Episodes
from qlda_jax.training.exploration import make_exploration, taken_slots
from qlda_jax.training.learner import learn
from qlda_jax.training.players import Player
from qlda_jax.training.state import TrainState, add_episodes

_PLAY, _LEARN, _EVALUATE = range(3)  # Independent random streams of one seed.


def run_replay(
    state: TrainState, agent: Agent, config: Config, player: Player, leg: range
) -> TrainState:
    """Runs the next replay. `leg` holds the replays over which the learning rates decay."""
    started, number = time.perf_counter(), len(state.metrics)
    taken = taken_slots(state.replay, state.met)[state.replay.choice != NO_CHOICE]
    fade = (leg.stop - number) / len(leg) if config.fade_exploration else 1.0
    actor = state.actor(
        agent,
        make_exploration(
            config.repeat_penalty, config.temperature * fade, config.bonus * fade, taken
        ),
    )
    rng = np.random.default_rng([config.seed, _PLAY, number])
    played = player.play(actor, config.episodes_per_replay, rng)
    state = add_episodes(state, agent, config, played)
    play_seconds = time.perf_counter() - started
    rng = np.random.default_rng([config.seed, _LEARN, number])
    state, learned = learn(state, agent, config, leg, rng)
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


def evaluate(state: TrainState, agent: Agent, config: Config, player: Player) -> dict[str, Any]:
    """Scores the greedy policy on fresh episodes."""
    rng, num_episodes = np.random.default_rng([config.seed, _EVALUATE]), config.eval_episodes
    episodes = player.play(
        state.actor(agent, make_exploration(config.repeat_penalty)), num_episodes, rng, test=True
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
