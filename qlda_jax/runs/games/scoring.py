"""Scores a policy on a game, and asks the game what its choices are worth."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from qlda_jax.agents.base import Agent
from qlda_jax.data.episodes import NO_CHOICE, Played
from qlda_jax.envs.protocol import CompiledGame
from qlda_jax.envs.simulator import Simulator, simulator_of
from qlda_jax.envs.stories.story import Story
from qlda_jax.learners.acting import BLIND
from qlda_jax.runs.config import Config
from qlda_jax.runs.games.host import HostPlayer, HostRollouts
from qlda_jax.runs.games.players import ArrayPlayer, Player
from qlda_jax.runs.probing.probe import probe
from qlda_jax.runs.probing.rollouts import Rollouts
from qlda_jax.runs.probing.stories import StoryRollouts
from qlda_jax.runs.snapshot import Snapshot

_EVALUATE, _PROBE = 2, 3  # Random streams of one seed, apart from that of training.
_FALSE_PRAISE = 0.01  # The chance that random play is said to beat itself.


def make_player(
    game: CompiledGame | Simulator, config: Config, agent: Agent, snapshot: Snapshot
) -> Player:
    """Returns the fastest player of a game."""
    return (HostPlayer if isinstance(game, Simulator) else ArrayPlayer)(
        game, config, agent, snapshot
    )


def score(
    player: Player, random: bool = False, on_played: Callable[[Played], None] | None = None
) -> dict[str, Any]:
    """Scores the greedy policy, or a random one, on fresh episodes."""
    rng, count = np.random.default_rng([player.config.seed, _EVALUATE]), player.config.eval_episodes
    played = player.play(player.greedy._replace(temperature=BLIND * random), count, rng)
    if on_played:
        on_played(played)
    random_returns, optimal_return = player.bounds(rng, count)
    episodes, returns = played.episodes, played.episodes.returns
    return {
        "return_mean": math.fsum(returns) / count,
        "return_stderr": float(returns.std(ddof=1)) / math.sqrt(count) if count > 1 else None,
        "random_return": float(np.mean(random_returns)),
        "beats_random": _is_higher(returns, random_returns),
        "optimal_return": optimal_return,
        "eval_episodes": count,
        "episode_steps_mean": float(np.sum(episodes.choice != NO_CHOICE) / count),
        "cut_off_share": float(episodes.cut_off.mean()),
        **({} if random else player.assess()),
    }


def _is_higher(returns: np.ndarray, other: np.ndarray | float) -> bool:
    """Whether the mean is clearly above that of another sample, or above an exact one."""
    samples = [own for own in (returns, other) if isinstance(own, np.ndarray)]
    if (fewest := min(map(len, samples))) < 2:
        return False
    error = math.sqrt(sum(own.var(ddof=1) / len(own) for own in samples))
    margin = special.stdtrit(fewest - 1, 1 - _FALSE_PRAISE) * error
    return bool(returns.mean() - np.mean(other) > margin + 1e-6 * np.abs(returns).max())


def gather_evidence(player: Player) -> dict[str, Any]:
    """Asks the game what the greedy policy's choices are worth."""
    game, config, snapshot = player.game, player.config, player.snapshot
    rollouts: Rollouts
    if isinstance(game, Story) and isinstance(player, ArrayPlayer):
        rollouts = StoryRollouts(game, player.actor, player.greedy)
    else:
        rollouts = HostRollouts(
            HostPlayer(simulator_of("the game", game), config, player.agent, snapshot)
        )
    episodes = np.diff([0, *(row["episodes"] for row in snapshot.metrics)])
    steps = episodes @ [row["episode_steps_mean"] for row in snapshot.metrics]
    rng = np.random.default_rng([config.seed, _PROBE])
    return probe(rollouts, snapshot.replay, config.probe_share * steps, rng)
