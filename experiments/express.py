"""Measures Q-LDA, DRRN and random play on the test folds of TextWorldExpress games.

python -m experiments.express
"""

import statistics

from absl import app

from experiments import harness
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.lockstep import play_episodes, random_chooser
from qlda_jax.envs.simulator import Simulator

GAMES = ("coin", "mapreader", "twc")
AGENTS = {"Q-LDA": "qlda", "DRRN": "drrn"}
SEEDS = range(2)
SETTINGS = {"episodes_per_replay": 25, "eval_episodes": 200}


def random_play(game: str) -> tuple[str, str]:
    """Returns the mean score and steps of random choices on the test fold."""
    with open_game(f"twx:{game}") as simulator:
        assert isinstance(simulator, Simulator)
        episodes = play_episodes(simulator, range(500), random_chooser(), 8, test=True)
    score = statistics.fmean(episode.total_reward for episode in episodes)
    return f"{score:.2f}", f"{statistics.fmean(len(e.choices) for e in episodes):.0f}"


def main(_: list[str]) -> None:
    groups = {
        (game, name): harness.seeds_of(game, f"twx:{game}", SEEDS, agent=agent, **SETTINGS)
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
        rows.append((game, "Random", *random_play(game)))
    harness.print_table(["Game", "Agent", "Score by seed", "Steps by seed"], rows)


if __name__ == "__main__":
    app.run(main)
