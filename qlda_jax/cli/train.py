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
    options.define_game(values)
    options.define(values, "workdir", str, "The run directory.")
    options.define_settings(values, SETTINGS)


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "game", "workdir")
    started = time.perf_counter()
    from qlda_jax.training import runs

    config = make_config({name: given[name] for name in given if name in SETTINGS})
    with terminal.progress(config.num_replays) as show:
        summary = runs.train(**given, on_replay=show, started=started)
    terminal.say(f"Trained on {summary['train_episodes']:,} episodes, saved in {given['workdir']}")
    terminal.say_score(summary)
