"""Learn from logged dialogues, with no simulator.

The logs are JSON, CSV, TSV (gzipped too), a workbook or Parquet. A row is a decision, with episode,
observation, action and reward; or a chat, with messages and an outcome; or a message, with its
chat's id, a speaker and a text. `qlda check --logs` shows how a file is understood.
"""

import time
from typing import Any

from absl import flags

from qlda_jax.cli import explain, options, terminal
from qlda_jax.logs.notes import LEFT_OUT, about_gain

MAIN = (
    "logs",
    "workdir",
    "explain",
    "reward_column",
    "role",
    "outcomes",
    "outcome_words",
    "group_column",
    "covariates",
    "seed",
)


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(
        values, "logs", str, "The file of logs, or synthetic_support for a made-up sample."
    )
    options.define_training(values, "logs")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "logs", "workdir")
    started, config = time.perf_counter(), options.config_of(given, "logs")
    from qlda_jax.logs import fitting

    with explain.afterwards(given):
        with terminal.progress(config.num_replays, "reading") as show:
            on_replay = terminal.replay_listener(show, "logs", config.num_replays)
            summary = fitting.fit(**given, on_replay=on_replay, on_progress=show, started=started)
        _say_summary(summary, given["workdir"], config.learner)


def _say_summary(summary: dict[str, Any], workdir: str, learner: str) -> None:
    terminal.say(f"Learned from {summary['train_episodes']:,} episodes, saved in {workdir}")
    for note in summary["notes"]:
        if not note.startswith(LEFT_OUT):  # Those were warnings, before the training.
            terminal.say(note)
    if not summary["has_signal"] and learner != "q_learning":
        terminal.say("No signal: the test does not show that the model beats the mean outcome.")
    terminal.say(f"R² for the last reward of {summary['test_episodes']:,} test episodes:")
    names = {"test_r2": "This model", "ridge_r2": "Tf-idf ridge", "mean_r2": "The mean"}
    for key, name in names.items():
        terminal.say(f"{name:14} {summary[key]:z.3f}")
    if "test_auc" in summary:
        terminal.say(
            f"AUC is {summary['test_auc']:.3f}, and the ridge's {summary['ridge_auc']:.3f}."
        )
    terminal.say(about_gain(summary))
