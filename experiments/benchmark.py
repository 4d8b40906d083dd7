"""Times qlda-jax and its peers in turn, on the same cores and inputs. It needs the extra `peers`.

python -m experiments.benchmark --checkout=DIR [--game_python=python2.7] [--tables=...]
"""

import os
import pathlib
import tempfile

from absl import app, flags

from experiments import harness, stories
from experiments.speed import commands, kernels, release

_TABLES = [
    "first_run",
    "findings",
    "commands",
    "large_logs",
    "race",
    "release",
    "updates",
    "inference",
    "vocabulary",
]
TABLES = flags.DEFINE_list("tables", _TABLES, "Which tables to produce.")
flags.register_validator(TABLES, lambda names: set(names) <= set(_TABLES), f"choose from {_TABLES}")
LIMIT = flags.DEFINE_float("drrn_seconds", 600, "When DRRN gives up the race.")


def keep_to_one_core() -> None:
    """Pins every thread of this process, for good."""
    core = {min(os.sched_getaffinity(0))}
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), core)


def main(_: list[str]) -> None:
    def machine() -> tuple[str, str]:
        return f"text-games:{harness.checkout()}:machineofdeath", harness.GAME_PYTHON.value

    whole = {
        "first_run": commands.first_run,
        "findings": lambda folder: commands.findings(folder, *machine()),
        "commands": commands.every_command,
        "large_logs": commands.large_logs,
        "race": lambda folder: commands.race(folder, *machine(), LIMIT.value),
        "release": lambda folder: release.compare(folder, *machine(), stories.SAVING_JOHN.value),
    }
    on_one_core = {
        "updates": lambda: kernels.updates(
            {"Machine of Death": machine(), "Bundled story": ("lighthouse", None)}
        ),
        "inference": kernels.inference,
        "vocabulary": kernels.vocabulary,
    }
    for name in (name for name in _TABLES if name in TABLES.value):
        if name in whole:
            with tempfile.TemporaryDirectory() as folder:
                whole[name](pathlib.Path(folder))
        else:
            keep_to_one_core()
            on_one_core[name]()


if __name__ == "__main__":
    app.run(main)
