"""Whole cold commands beside those of another release, in turn and in the same environment."""

import pathlib
import statistics
import sys
import tempfile

from absl import app, flags

from experiments import harness
from experiments.speed import timing
from qlda_jax.runs.directory import RunDirectory

AGAINST = flags.DEFINE_string("against", None, "A checkout of the release to compare with.")
ROUNDS = flags.DEFINE_integer("rounds", 3, "Seeds of each command beside it.", lower_bound=1)


def their_command() -> list[str]:
    """Returns that release's `qlda`, if one is named."""
    return [sys.executable, str(pathlib.Path(AGAINST.value, "launch.py"))] if AGAINST.value else []


def compare(folder: pathlib.Path, game: str, python: str, saving_john: str | None) -> None:
    """Prints each command's seconds, its return, and the speed of its updates."""
    if not (theirs := their_command()):
        raise app.UsageError("the table `release` needs --against")
    machine = [f"--game={game}", f"--game_python={python}"]
    # Release 0.2.0 does not replay an outside game for its findings.
    commands = {
        "The demo, with its report": (["--game=lighthouse", "--explain"], []),
        "Machine of Death": (machine, ["--probe_share=0"]),
        "The same, 1,000 episodes": ([*machine, "--episodes_per_replay=50"], ["--probe_share=0"]),
    }
    if saving_john:
        commands["Saving John, 200 episodes"] = (
            [f"--game={saving_john}", "--episodes_per_replay=10"],
            [],
        )

    def measure(qlda: list[str], *given: str) -> tuple[float, float, float]:
        own = tempfile.mkdtemp(dir=folder)
        cost = timing.command(f"{own}cache", "train", f"--workdir={own}", *given, qlda=qlda)
        rows, summary = RunDirectory(own).read_metrics()[1:], RunDirectory(own).read_summary()
        rate = statistics.median(row["trained_steps"] / row["update_seconds"] for row in rows)
        return cost.seconds, summary["return_mean"], rate

    def row(name: str, given: list[str], ours_only: list[str]) -> list[str]:
        rounds = [
            (*measure(harness.QLDA, *given, *ours_only, seed), *measure(theirs, *given, seed))
            for seed in map("--seed={}".format, range(ROUNDS.value))
        ]
        seconds, returns, rates, old_seconds, old_returns, old_rates = zip(*rounds, strict=True)
        cells = map(harness.each, (seconds, old_seconds, returns, old_returns))
        return [name, *cells, timing.ratio(old_seconds, seconds), timing.ratio(rates, old_rates)]

    header = ["Cold command", "Seconds", "Theirs", "Return", "Theirs"]
    harness.print_table(
        [*header, "Times as fast", "Its updates"],
        (row(name, *given) for name, given in commands.items() if harness.ONLY.value in name),
    )
