"""Train a policy that labels the words, sentences or utterances of a text, or apply one.

--task=distill deletes words for a classifier, and phrases finds phrases for it. denoise rejects
wrongly labelled sentences. segment labels a dialogue's topics from a few keywords.
"""

import json
import time
from typing import Any

from absl import flags

from qlda_jax._util import files, stores
from qlda_jax._util.errors import QldaError
from qlda_jax.cli import explain, options, terminal

MAIN = (
    "task",
    "data",
    "workdir",
    "explain",
    "apply",
    "output",
    "text_column",
    "label_column",
    "keywords",
    "vectors",
)


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "data", str, "The table to learn from: CSV, TSV, JSON Lines or Parquet.")
    options.define(values, "apply", str, "A table of new text, to label with the run in --workdir.")
    options.define(values, "output", str, "With --apply, a new CSV file. [JSON Lines, printed]")
    options.define_training(values, "label")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    if "apply" in given:
        _apply(given)
        return
    options.require(given, "task", "data", "workdir")
    if "output" in given:
        raise flags.Error("--output goes with --apply")
    started, config = time.perf_counter(), options.config_of(given, "label")
    from qlda_jax.tutorial.labeling import runs

    with explain.afterwards(given):
        with terminal.progress(config.num_replays, "reading") as show:
            on_replay = terminal.replay_listener(show, "label", config.num_replays)
            summary = runs.label(**given, on_replay=on_replay, started=started)
        terminal.say(f"{summary['verdict']}\nSaved in {given['workdir']}")


def _apply(given: dict[str, Any]) -> None:
    options.require(given, "apply", "workdir")
    if others := sorted(
        set(given) - {"apply", "output", "workdir", "task", "tokenizer", "vectors"}
    ):
        raise flags.Error(f"--{others[0]} does not go with --apply")
    output = stores.path_of(given["output"]) if "output" in given else None
    if output and output.exists():
        raise QldaError(f"{output} exists; choose another name")
    from qlda_jax.data import tables
    from qlda_jax.tutorial.labeling import runs

    rows = runs.apply_labels(given["workdir"], given["apply"], **options.opening(given))
    if output:
        files.write_csv(output, tables.flat(rows))
    else:
        terminal.say("\n".join(json.dumps(row, default=str) for row in rows))
