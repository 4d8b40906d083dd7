"""Fits made-up logs whose truth is known: noise has no signal, and a tool's reward is learned.

python -m experiments.logged.truths [--truths=noise,tools]
"""

import functools
import pathlib

import numpy as np
from absl import app, flags

import qlda_jax
from experiments import harness, made_up_logs
from qlda_jax._util import files
from qlda_jax.data.export import write_rows
from qlda_jax.runs.directory import RunDirectory

TABLES = flags.DEFINE_list("truths", ["noise", "tools"], "Which tables to produce.")
FIRST_SEED = flags.DEFINE_integer("first_data_seed", 5000, "Of the made-up logs.")
_SIZES = (150, 300, 600, 1200)  # Episodes.
_SETS_PER_KIND = 20
_TOOL_CHATS, _TOOL_SETS = 300, 3


def fit_of(name: str, seed: int, rows: list[made_up_logs.Row], **settings: object) -> harness.Run:
    """Writes logs, and returns their run."""
    name = f"made_up/{name.replace(' ', '_')}_{seed}"
    (path := pathlib.Path(harness.OUT.value, f"{name}.jsonl")).parent.mkdir(
        parents=True, exist_ok=True
    )
    write_rows(path, rows)
    return harness.Run(name, str(path), {"seed": 0, **settings}, "logs")


def reported(run: harness.Run) -> made_up_logs.Row:
    """Returns the content of a finished run's findings.json."""
    if not (path := RunDirectory(run.workdir).findings).exists():
        qlda_jax.report(run.workdir)
    return files.read_json(path)


@functools.cache
def calls(workdir: pathlib.Path) -> bool:
    """Whether `rank` says that one of two random replies is the better."""
    heard, *replies = map(made_up_logs.sentence, [np.random.default_rng(0)] * 3)
    best = qlda_jax.rank(workdir, heard, replies)[0]
    return bool(best.interval) and not best.too_close


def noise() -> None:
    """Prints how often each kind of noise is said to have signal, or gets a finding."""
    groups: dict[str, list[harness.Run]] = {name: [] for name in made_up_logs.NOISE}
    for kind, (name, make) in enumerate(made_up_logs.NOISE.items()):
        for seed in range(FIRST_SEED.value, FIRST_SEED.value + _SETS_PER_KIND):
            rows = make(np.random.default_rng([seed, kind]), _SIZES[seed % len(_SIZES)])
            groups[name].append(fit_of(name, seed, rows))
    harness.finish(groups.values())
    groups["All"] = [run for runs in groups.values() for run in runs]
    found = {name: harness.scores(runs, "has_signal") for name, runs in groups.items()}
    harness.print_table(
        ["Noise", "Signal found", "Any finding", "`rank` calls", "Highest R²"],
        [
            (
                name,
                f"{sum(own)} of {len(own)}",
                sum(bool(own["findings"] + own["topic_findings"]) for own in map(reported, runs)),
                sum(calls(run.workdir) for run in runs),
                f"{max(harness.scores(runs, 'test_r2')):z.2f}",
            )
            for (name, runs), own in zip(groups.items(), found.values(), strict=True)
        ],
    )


def tools() -> None:
    """Prints R² where the reward follows only the tool called, in each form of message."""

    def runs(form: str, closing: bool) -> list[harness.Run]:
        def rows(seed: int) -> list[made_up_logs.Row]:
            return made_up_logs.tool_chats(np.random.default_rng(seed), _TOOL_CHATS, form, closing)

        seeds = range(FIRST_SEED.value, FIRST_SEED.value + _TOOL_SETS)
        return [fit_of(f"{form} {closing}", seed, rows(seed)) for seed in seeds]

    groups = {form: [runs(form, False), runs(form, True)] for form in made_up_logs.FORMS}
    harness.finish(own for pair in groups.values() for own in pair)
    harness.print_table(
        ["R², three sets", "The call is last", "A stock reply follows"],
        [
            (form, *(harness.each(harness.scores(own, "test_r2"), 3) for own in pair))
            for form, pair in groups.items()
        ],
    )


def main(_: list[str]) -> None:
    for table in (noise, tools):
        if table.__name__ in TABLES.value:
            table()


if __name__ == "__main__":
    app.run(main)
