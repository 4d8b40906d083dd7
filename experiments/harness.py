"""Runs many trainings, each once, and collects their scores. The experiment scripts share it."""

import concurrent.futures
import json
import multiprocessing
import os
import pathlib
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from absl import app, flags, logging

import qlda_jax

OUT = flags.DEFINE_string("out", "runs/experiments", "Where the runs are kept and found again.")
WORKERS = flags.DEFINE_integer("workers", os.cpu_count(), "Runs at a time.", lower_bound=1)
ONLY = flags.DEFINE_string("only", "", "Train only the runs whose names contain this.")
CHECKOUT = flags.DEFINE_string("checkout", None, "Your checkout of jvking/text-games.")
GAME_PYTHON = flags.DEFINE_string("game_python", "python2.7", "Python 2.7 with numpy.")
flags.FLAGS.set_default("verbosity", logging.WARNING)  # Orbax reports every file it reads.

Row = dict[str, Any]


class Run(NamedTuple):
    """One training."""

    game_name: str
    game: str
    settings: Mapping[str, Any]

    @property
    def workdir(self) -> pathlib.Path:
        """A directory named by the game and the settings, so that scripts share their runs."""
        return pathlib.Path(OUT.value, self.game_name, describe(self.settings))

    def summary(self) -> Row | None:
        """Returns the scores, if the run has finished."""
        path = self.workdir / "summary.json"
        return json.loads(path.read_text()) if path.exists() else None

    def metrics(self) -> list[Row]:
        """Returns a row per finished replay."""
        path = self.workdir / "metrics.jsonl"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def describe(settings: Mapping[str, Any]) -> str:
    """Formats settings as `name=value,...`."""
    return ",".join(f"{name}={value}" for name, value in sorted(settings.items()))


def checkout() -> str:
    """Returns the value of --checkout, which must be given."""
    if not CHECKOUT.value:
        raise app.UsageError("--checkout is required; docs/games.md says how to get one")
    return CHECKOUT.value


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
    todo.sort(key=lambda run: run.settings["seed"])  # An early stop leaves no row empty.
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(WORKERS.value, context) as pool:
        jobs = [pool.submit(_train, run, run.workdir, game_python(run)) for run in todo]
        for run, job in zip(todo, jobs, strict=True):
            print(f"{run.workdir}: {job.result()}", flush=True)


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
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def _train(run: Run, workdir: pathlib.Path, python: str | None) -> str:
    try:
        summary = qlda_jax.train(run.game, workdir, game_python=python, **run.settings)
    except qlda_jax.QldaError as error:
        return f"failed: {error}"
    return f"{summary['return_mean']:.4g} in {summary['wall_seconds']:.0f} s"
