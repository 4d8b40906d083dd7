"""Runs many trainings, each once, and collects their scores. The experiment scripts share it."""

import itertools
import pathlib
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags, logging

import qlda_jax
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.sweeps.grid import Member, describe
from qlda_jax.sweeps.members import Training
from qlda_jax.sweeps.runner import make_source

QLDA = [sys.executable, str(pathlib.Path(__file__).parents[1] / "launch.py")]
OUT = flags.DEFINE_string("out", "runs/experiments", "Where the runs are kept and found again.")
WORKERS = flags.DEFINE_integer("workers", 0, "Runs at a time; 0 is one per core.", lower_bound=0)
ONLY = flags.DEFINE_string("only", "", "Train only the runs whose names contain this.")
CHECKOUT = flags.DEFINE_string("checkout", None, "Your checkout of jvking/text-games.")
VECTORS = flags.DEFINE_string(
    "vectors", "hf:sentence-transformers/all-MiniLM-L6-v2", "Word vectors."
)
PARTS = flags.DEFINE_list("parts", [], "Which of a script's tables to produce; all by default.")
GAME_PYTHON = flags.DEFINE_string("game_python", "python2.7", "Python 2.7 with numpy.")
# Orbax reports every file that it touches. absl would raise a level left at its default.
flags.FLAGS.verbosity = logging.WARNING

Row = dict[str, Any]
_SOLVED = 97  # Percent of the gap.


class Run(NamedTuple):
    """One training."""

    game_name: str
    game: str
    settings: Mapping[str, Any]
    kind: str = "game"

    @property
    def workdir(self) -> pathlib.Path:
        """A directory named by the game and the settings, so that scripts share their runs."""
        return pathlib.Path(OUT.value, self.game_name, describe(self.settings).replace("/", "_"))

    def summary(self) -> Row | None:
        """Returns the scores, if the run has finished."""
        return RunDirectory(self.workdir).read_summary()

    def metrics(self) -> list[Row]:
        """Returns a row per finished replay."""
        return RunDirectory(self.workdir).read_metrics()


def checkout() -> str:
    """Returns the value of --checkout, which must be given."""
    if not CHECKOUT.value:
        raise app.UsageError("--checkout is required; docs/games.md says how to get one")
    return CHECKOUT.value


def run_parts(**parts: Callable[[], None]) -> None:
    """Calls those that --parts names."""
    if unknown := set(PARTS.value) - parts.keys():
        raise app.UsageError(f"--parts has {', '.join(parts)}; not {', '.join(sorted(unknown))}")
    for name in PARTS.value or parts:
        parts[name]()


def seeds_of(game_name: str, game: str, seeds: Iterable[int], **settings: Any) -> list[Run]:
    """Returns a run per seed."""
    return [Run(game_name, game, {**settings, "seed": seed}) for seed in seeds]


def text_game(name: str, seeds: Iterable[int], **settings: Any) -> list[Run]:
    """Returns a run per seed on one of the paper's simulators."""
    return seeds_of(name, f"text-games:{checkout()}:{name}", seeds, **settings)


def game_python(run: Run) -> str | None:
    """Returns the interpreter that a run's game needs."""
    return GAME_PYTHON.value if run.game.startswith("text-games:") else None


def finish(groups: Iterable[Sequence[Run]]) -> None:
    """Trains or resumes the unfinished runs."""
    runs = {run.workdir: run for group in groups for run in group}
    todo = [run for path, run in runs.items() if ONLY.value in str(path) and not run.summary()]

    members = [Member(run.workdir, run.game, run.settings, kind=run.kind) for run in todo]
    sources = {own.game: make_source(own, game_python(runs[own.workdir])) for own in members}

    def tell(member: Member, row: Row) -> None:
        if row["replay"] == member.config.num_replays:
            print(f"{member.workdir}: trained", flush=True)

    training = Training(lambda member: sources[member.game], on_replay=tell)
    training.run_all(members, workers=WORKERS.value)
    for workdir, failure in training.failures.items():
        print(f"{workdir}: {failure}", flush=True)


def evaluations(runs: Sequence[Run], game: str | None = None, **options: Any) -> list[float]:
    """Returns each finished run's return with other options of `evaluate`, or on another game."""
    return [
        qlda_jax.evaluate(run.workdir, game or run.game, game_python=game_python(run), **options)[
            "return_mean"
        ]
        for run in runs
        if run.summary()
    ]


def scores(runs: Sequence[Run], key: str = "return_mean") -> list[float]:
    """Returns one score of each finished run."""
    return [summary[key] for run in runs if (summary := run.summary())]


def gap_closed(ours: Any, random: Any, best: Any) -> Any:
    """Returns the percent of the way to best play, from the higher of random play and 0."""
    floor = np.maximum(random, 0)
    return 100 * (ours - floor) / (best - floor)


def num_solved(gaps: Any) -> int:
    """Counts the runs that closed nearly all of the gap."""
    return int(np.sum(np.asarray(gaps) >= _SOLVED))


def mean_and_spread(values: Sequence[float], digits: int = 1) -> str:
    """Formats values as `mean (standard deviation)`."""
    if len(values) < 2:
        return each(values, digits)
    return f"{statistics.fmean(values):.{digits}f} ({statistics.stdev(values):.{digits}f})"


def each(values: Sequence[float], digits: int = 1) -> str:
    """Formats every value."""
    return ", ".join(f"{value:.{digits}f}" for value in values) or "not run"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table."""
    print()
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
