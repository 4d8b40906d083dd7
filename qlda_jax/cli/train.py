"""Train an agent on a game.

The same command again resumes the run; with a larger --num_replays it extends it.
"""

import time
from typing import Any

from absl import flags

from qlda_jax.cli import explain, options, terminal


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define_game(values)
    options.define_training(values, "game")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "game", "workdir")
    started, config = time.perf_counter(), options.config_of(given, "game")
    with_report = given.pop("explain", False)
    with terminal.progress(config.num_replays) as show:
        from qlda_jax.training import runs

        on_replay = terminal.replay_listener(show, "game", config.num_replays)
        summary = runs.train(**given, on_replay=on_replay, started=started)
    terminal.say(f"Trained on {summary['train_episodes']:,} episodes, saved in {given['workdir']}")
    terminal.say_score(summary)
    if with_report:
        explain.run_after(given)
