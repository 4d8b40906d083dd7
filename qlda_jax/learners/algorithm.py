"""Algorithm 1: play, add the episodes to the replay memory, learn from it."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from qlda_jax.agents.base import Agent
from qlda_jax.data.episodes import NO_CHOICE, Episodes
from qlda_jax.learners.td import learn
from qlda_jax.runs import on_policy
from qlda_jax.runs.config import Config
from qlda_jax.runs.exploration import make_exploration, taken_slots
from qlda_jax.runs.games.players import Played, Player
from qlda_jax.runs.probing.probe import probe
from qlda_jax.runs.snapshot import TrainState, add_episodes, check_finite
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus

_PLAY, _LEARN, _EVALUATE, _PROBE = range(4)  # Independent random streams of one seed.
_BLIND = 1e30  # A temperature at which Q no longer counts.


def run_replay(
    state: TrainState, agent: Agent, config: Config, player: Player, leg: range
) -> TrainState:
    """Runs the next replay. `leg` holds the replays over which the learning rates decay."""
    started, number = time.perf_counter(), len(state.metrics)
    fade = (leg.stop - number) / len(leg) if config.fade_exploration else 1.0
    rngs = [np.random.default_rng([config.seed, stream, number]) for stream in (_PLAY, _LEARN)]
    work = on_policy.play_and_learn if config.learner == "reinforce" else _play_then_learn
    state, learned = work(state._replace(kept=None), agent, config, player, leg, fade, *rngs)
    check_finite((state.params, state.optimizer_state, learned["loss"]), number)
    before = state.metrics[-1]["episodes"] if state.metrics else 0
    row = {
        "replay": number + 1,
        "episodes": before + learned.pop("episodes", config.episodes_per_replay),
        "observation_words": len(state.met.observation.vocabulary),
        "action_words": len(state.met.action.vocabulary),
        "reward_scale": state.reward_scale,
        **learned,
        "replay_seconds": time.perf_counter() - started,
    }
    return state._replace(metrics=(*state.metrics, row))


def rehearse(state: TrainState, agent: Agent, config: Config) -> None:
    """Learns from a made-up step and forgets it, so that learning compiles while playing does."""
    zero, one = np.zeros(1, np.int32), np.ones(1, np.int32)
    played = Played(Episodes(one, zero, one, zero, zero, np.zeros(1)), Sides([""], [""]))
    state = state._replace(replay=Episodes.empty(), met=Sides(Corpus(), Corpus()))
    brief = dataclasses.replace(config, passes_per_replay=1, word_rate=0.0, action_word_rate=0.0)
    learn(
        add_episodes(state, agent, config, played), agent, brief, range(1), np.random.default_rng(0)
    )


def _play_then_learn(
    state: TrainState,
    agent: Agent,
    config: Config,
    player: Player,
    leg: range,
    fade: float,
    play_rng: np.random.Generator,
    learn_rng: np.random.Generator,
) -> tuple[TrainState, dict[str, Any]]:
    started = time.perf_counter()
    taken = taken_slots(state.replay, state.met)[state.replay.choice != NO_CHOICE]
    exploration = make_exploration(
        config.repeat_penalty, config.temperature * fade, config.bonus * fade, taken
    )
    played = player.play(state.actor(agent, exploration), config.episodes_per_replay, play_rng)
    state = add_episodes(state, agent, config, played)
    row = {
        "behavior_return_mean": float(played.episodes.returns.mean()),
        "episode_steps_mean": _mean_steps(played.episodes),
        "play_seconds": time.perf_counter() - started,
    }
    state, learned = learn(state, agent, config, leg, learn_rng)
    return state, row | learned


def evaluate(
    state: TrainState,
    agent: Agent,
    config: Config,
    player: Player,
    random: bool = False,
    on_played: Callable[[Played], None] | None = None,
) -> dict[str, Any]:
    """Scores the greedy policy, or a random one, on fresh episodes."""
    rng, num_episodes = np.random.default_rng([config.seed, _EVALUATE]), config.eval_episodes
    actor = state.actor(agent, make_exploration(config.repeat_penalty, _BLIND * random))
    played = player.play(actor, num_episodes, rng, test=True)
    if on_played:
        on_played(played)
    random_return, optimal_return = player.bounds(rng, num_episodes)
    returns = played.episodes.returns
    spread = float(returns.std(ddof=1)) if num_episodes > 1 else None
    return {
        "return_mean": math.fsum(returns) / num_episodes,
        "return_stderr": spread and spread / math.sqrt(num_episodes),
        "random_return": random_return,
        "optimal_return": optimal_return,
        "eval_episodes": num_episodes,
        "episode_steps_mean": _mean_steps(played.episodes),
        "cut_off_share": float(played.episodes.cut_off.mean()),
        **({} if random else player.assess(actor, config.temperature)),
    }


def gather_evidence(
    state: TrainState, agent: Agent, config: Config, player: Player
) -> dict[str, Any] | None:
    """Asks the game what the greedy policy's choices are worth, if it can be asked."""
    if not (
        rollouts := player.rollouts(state.actor(agent, make_exploration(config.repeat_penalty)))
    ):
        return None
    episodes = np.diff([0, *(row["episodes"] for row in state.metrics)])
    steps = episodes @ [row["episode_steps_mean"] for row in state.metrics]
    rng = np.random.default_rng([config.seed, _PROBE])
    return probe(rollouts, state.replay, config.probe_share * steps, rng)


def _mean_steps(episodes: Episodes) -> float:
    return float(np.sum(episodes.choice != NO_CHOICE) / len(episodes.length))
