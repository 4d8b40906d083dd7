"""Learn the ranking weights of several search scenarios together, on simulated customers.

The same command again resumes the run; with a larger --num_replays it extends it.
"""

import time
from typing import Any

from absl import flags

from qlda_jax.cli import explain, options, terminal

MAIN = ("workdir", "method", "coupling", "seed", "simulator", "explain")


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "simulator", str, "shop (bundled), or python:MODULE:FACTORY. [shop]")
    options.define_training(values, "multirank")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "workdir")
    started, config = time.perf_counter(), options.config_of(given, "multirank")
    from qlda_jax.tutorial.multirank import runs

    with explain.afterwards(given):
        with terminal.progress(config.num_replays) as show:
            on_replay = terminal.replay_listener(show, "multirank", config.num_replays)
            summary = runs.multirank(**given, on_replay=on_replay, started=started)
        terminal.say(f"{summary['verdict']}\nSaved in {given['workdir']}")
