"""Train an agent on a game.

The same command again resumes the run; with a larger --num_replays it extends it.
"""

import time
from typing import Any

from absl import flags

from qlda_jax.cli import options, terminal
from qlda_jax.config import SETTINGS, make_config


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define_training(values, "The run directory.")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "game", "workdir")
    started = time.perf_counter()
    from qlda_jax.training import runs

    config = make_config({name: given[name] for name in given if name in SETTINGS})
    with terminal.progress(config.num_replays) as show:

        def on_replay(row: dict[str, Any]) -> None:
            show(row["replay"], terminal.describe_replay(row, config.num_replays))

        summary = runs.train(**given, on_replay=on_replay, started=started)
    terminal.say(f"Trained on {summary['train_episodes']:,} episodes, saved in {given['workdir']}")
    terminal.say_score(summary)
