"""Score a run's greedy policy on fresh episodes.

Flags that are left out take the run's values. The run directory is not changed.
"""

import json
from typing import Any

from absl import flags

from qlda_jax.cli import options, terminal
from qlda_jax.envs.protocol import RESETS


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "workdir", str, "The run directory.")
    options.define_game(values)
    options.define_settings(
        values, ["eval_episodes", "seed", "max_steps", "repeat_penalty"], defaults=False
    )
    options.define_policy(values)
    fold = "The episodes to play. [test; with --export: train]"
    flags.DEFINE_enum("fold", None, list(RESETS), fold, flag_values=values)
    options.define(
        values, "export", str, "A new .jsonl(.gz) file for the episodes, as logs for fit."
    )
    options.define(
        values, "random", bool, "Play at random instead, as for logs of a random player."
    )
    options.define(values, "json", bool, "Print the scores as JSON.")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "workdir")
    options.config_of(given)
    from qlda_jax.runs import api as runs

    as_json = given.pop("json", False)
    score = runs.evaluate(**given)
    if as_json:
        terminal.say(json.dumps(score, indent=2))
    else:
        terminal.say_score(score)
