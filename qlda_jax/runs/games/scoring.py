"""Scores a policy on a game, and asks the game what its choices are worth."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy

from qlda_jax.agents.base import Agent
from qlda_jax.data.episodes import NO_CHOICE, Played
from qlda_jax.envs.protocol import CompiledGame
from qlda_jax.envs.simulator import Simulator, simulator_of
from qlda_jax.envs.stories.story import Story
from qlda_jax.learners.acting import BLIND
from qlda_jax.learners.rollout import Arena
from qlda_jax.runs.config import Config
from qlda_jax.runs.games.host import HostPlayer, HostRollouts
from qlda_jax.runs.games.players import ArrayPlayer, Player, Sample
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.probing.probe import probe
from qlda_jax.runs.probing.rollouts import Rollouts
from qlda_jax.runs.probing.stories import StoryRollouts
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Sides
from qlda_jax.text.cues.table import GameCues

_PROBE = 3  # A random stream of one seed, apart from those of training and scoring.
_FALSE_PRAISE = 0.01  # The chance that random play is said to beat itself.


def make_player(
    game: CompiledGame | Simulator, config: Config, agent: Agent, snapshot: Snapshot
) -> Player:
    """Returns the fastest player of a game."""
    if isinstance(game, CompiledGame):
        if not any(snapshot.sizes.num_cues):
            return ArrayPlayer(game, config, agent, snapshot)
        texts, split = Sides(game.observations, game.actions), snapshot.corpora.action.tokenizer
        if not Arena.of(game, 1).parts and (table := GameCues(texts, split).table(snapshot.cues)):
            return ArrayPlayer(game, config, agent, snapshot, table)
    return HostPlayer(simulator_of("the game", game), config, agent, snapshot)


def score(
    player: Player,
    fold: str = "test",
    random: bool = False,
    on_played: Callable[[Played], None] | None = None,
) -> dict[str, Any]:
    """Scores the greedy policy, or a random one, on fresh episodes."""
    sample = Sample(fold, player.config.seed, count := player.config.eval_episodes)
    played = player.play(player.greedy._replace(temperature=BLIND * random), sample)
    if on_played:
        on_played(played)
    random_returns, optimal_return = player.bounds(sample)
    episodes, returns = played.episodes, played.episodes.returns
    return {
        **_mean_return(returns),
        "random_return": float(np.mean(random_returns)),
        "random_return_stderr": _stderr(random_returns) if np.ndim(random_returns) else 0.0,
        "beats_random": _is_higher(returns, random_returns),
        "optimal_return": optimal_return,
        "eval_episodes": count,
        "episode_steps_mean": float(np.sum(episodes.choice != NO_CHOICE) / count),
        "cut_off_share": float(episodes.cut_off.mean()),
        **(player.assess() if fold == "test" and not random else {}),
    }


def dev_score(player: Player) -> dict[str, Any]:
    """Scores the greedy policy on the dev fold."""
    sample = Sample("dev", player.config.seed, player.config.eval_episodes)
    scores = _mean_return(player.play(player.greedy, sample).episodes.returns)
    return {f"dev_{name}": value for name, value in scores.items()}


def _mean_return(returns: np.ndarray) -> dict[str, Any]:
    return {"return_mean": math.fsum(returns) / len(returns), "return_stderr": _stderr(returns)}


def _stderr(returns: Any) -> float | None:
    return float(returns.std(ddof=1)) / math.sqrt(len(returns)) if len(returns) > 1 else None


def _is_higher(returns: np.ndarray, other: np.ndarray | float) -> bool:
    """Whether the mean is clearly above an exact one, or above others on the first episodes."""
    leads = (returns[: len(other)] if isinstance(other, np.ndarray) else returns) - other
    if (error := _stderr(leads)) is None:
        return False
    margin = scipy.special.stdtrit(len(leads) - 1, 1 - _FALSE_PRAISE) * error
    return bool(leads.mean() > margin + 1e-6 * np.abs(returns).max())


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
    policy = Policy(player.agent, config, snapshot) if any(snapshot.cues) else None
    return probe(rollouts, snapshot.replay, config.probe_share * steps, rng, policy)
