"""Measures Q-LDA, DRRN and random play on the test folds of TextWorldExpress games.

python -m experiments.express
"""

import statistics
from collections.abc import Iterable
from typing import Any

from absl import app

from experiments import harness, tuning
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.lockstep import play_episodes, random_chooser
from qlda_jax.envs.simulator import Simulator

_EASY_TWC = "twc:numLocations=1,numItemsToPutAway=1,includeDoors=0,limitInventorySize=0"
GAMES = {"Easy twc": _EASY_TWC, "coin": "coin", "mapreader": "mapreader", "twc": "twc"}
AGENTS = {"Q-LDA": {}, "DRRN": tuning.DRRN}
SETTINGS = {"episodes_per_replay": 25, "eval_episodes": 200, "probe_share": 0}


def runs_of(game: str, seeds: Iterable[int], **settings: Any) -> list[harness.Run]:
    """Returns runs that are scored on the test fold."""
    return harness.seeds_of(game, f"twx:{GAMES[game]}", seeds, **SETTINGS, **settings)


def easy_twc(seeds: Iterable[int], **settings: Any) -> list[harness.Run]:
    """Returns runs that are scored on the dev fold, for tuning."""
    return harness.seeds_of("twc-dev", f"twx:{_EASY_TWC},fold=dev", seeds, **SETTINGS, **settings)


def random_play(game: str) -> tuple[str, str]:
    """Returns the mean score and steps of random choices on the test fold."""
    with open_game(f"twx:{game}") as simulator:
        assert isinstance(simulator, Simulator)
        episodes = play_episodes(simulator, range(500), random_chooser(), 8, "test")
    score = statistics.fmean(episode.total_reward for episode in episodes)
    return f"{score:.2f}", f"{statistics.fmean(len(e.choices) for e in episodes):.0f}"


def main(_: list[str]) -> None:
    groups = {
        (game, name): runs_of(game, range(2), **agent)
        for game in GAMES
        for name, agent in AGENTS.items()
    }
    harness.finish(groups.values())
    rows = []
    for game in GAMES:
        for name in AGENTS:
            score, steps = (
                harness.scores(groups[game, name], key)
                for key in ("return_mean", "episode_steps_mean")
            )
            rows.append((game, name, harness.each(score, 2), harness.each(steps, 0)))
        rows.append((game, "Random", *random_play(GAMES[game])))
    harness.print_table(["Game", "Agent", "Score by seed", "Steps by seed"], rows)


if __name__ == "__main__":
    app.run(main)
