"""Times a sweep against one `train` command per member, each with an empty compilation cache.

python -m experiments.sweep_speed --game=GAME [-- more flags of train]
"""

import itertools
import tempfile

from absl import app, flags

from experiments import harness
from experiments.speed import timing

GAME = flags.DEFINE_string("game", "lighthouse", "The game.")
VMAPPED = flags.DEFINE_bool("vmapped", False, "Also time the sweep with its seeds vmapped.")
TIMED = flags.DEFINE_integer(
    "timed_seeds", 5, "Seeds of train to time; the rest count as those.", 1, 5
)
TOPICS, SEEDS = (20, 50, 100), range(5)


def cold_seconds(*arguments: str) -> float:
    """Returns how long a `qlda` command takes in a new directory, with a new cache."""
    with tempfile.TemporaryDirectory() as folder:
        flags = (f"--game={GAME.value}", f"--workdir={folder}/run")
        return timing.command(f"{folder}/cache", *arguments, *flags).seconds


def main(argv: list[str]) -> None:
    axes = {"num_topics": TOPICS, "seed": SEEDS}
    sweep = ["sweep", *(f"--sweep={n}={','.join(map(str, v))}" for n, v in axes.items()), *argv[1:]]
    seconds = {"One sweep": cold_seconds(*sweep)}
    if VMAPPED.value:
        seconds["One sweep, vmapped"] = cold_seconds(*sweep, f"--members_per_device={len(SEEDS)}")
    seconds["15 train commands"] = apart = (
        len(SEEDS)
        / TIMED.value
        * sum(
            cold_seconds("train", f"--num_topics={k}", f"--seed={seed}", *argv[1:])
            for k, seed in itertools.product(TOPICS, SEEDS[: TIMED.value])
        )
    )
    rows = [(name, f"{value:.0f}", f"{value / apart:.2f}") for name, value in seconds.items()]
    harness.print_table(["20, 50 and 100 topics × 5 seeds", "Seconds", "Share"], rows)


if __name__ == "__main__":
    app.run(main)
