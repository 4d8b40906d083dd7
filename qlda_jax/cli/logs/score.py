"""Predict how whole chats end, and name the turn where each went wrong.

The chats need no outcomes. They are read as the run's own logs were, unless flags say otherwise.
"""

from typing import Any

from absl import flags

from qlda_jax.cli import options, terminal
from qlda_jax.logs.notes import counted
from qlda_jax.logs.settings import SCORING_SETTINGS

MAIN = ("workdir", "logs", "out")


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "workdir", str, "The directory of a run on logs.")
    options.define(values, "logs", str, "The chats to score, in any format that fit reads.")
    options.define(values, "out", str, "A new CSV file, which gets a row for each chat.")
    options.define_settings(values, SCORING_SETTINGS, "logs", defaults=False)
    options.define_policy(values)


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, *MAIN)
    from qlda_jax.logs.advice.scoring import score

    terminal.say(f"Scored {counted(len(score(**given)), 'episode')}, saved in {given['out']}")
