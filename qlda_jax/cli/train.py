"""Train an agent on a game.

The same command again resumes the run; with a larger --num_replays it extends it.
"""

import time
from typing import Any

from absl import flags

from qlda_jax.cli import explain, options, terminal

MAIN = (
    "game",
    "workdir",
    "explain",
    "num_topics",
    "num_replays",
    "episodes_per_replay",
    "seed",
    "agent",
    "learner",
    "recipe",
)


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define_game(values)
    options.define_training(values, "game")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "game", "workdir")
    started, config = time.perf_counter(), options.config_of(given, "game")
    from qlda_jax.runs import api as runs

    with explain.afterwards(given) as rehearse:
        with terminal.progress(config.num_replays) as show:
            tell = terminal.replay_listener(show, "game", config.num_replays)

            def on_replay(row: dict[str, Any]) -> None:
                tell(row)
                # The first has been saved by then. A better policy needs more of the report's code.
                if row["replay"] in (2, 2 + config.num_replays // 2):
                    rehearse()

            summary = runs.train(**given, on_replay=on_replay, started=started)
        episodes = summary["train_episodes"]
        terminal.say(f"Trained on {episodes:,} episodes, saved in {given['workdir']}")
        terminal.say_score(summary)
