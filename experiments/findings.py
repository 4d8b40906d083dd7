"""Checks the findings of games against exact calculations.

python -m experiments.findings [--saving_john=story.json]
"""

import json
from typing import Any

import numpy as np
from absl import app

import qlda_jax
from experiments import generate, harness, stories
from experiments.exact import exact_effects
from qlda_jax.envs.catalog import open_game

_NUM_MAZES, _NUM_CUES = 10, 20
# Without memory and with little training, it cannot follow the bundled story's cue.
_WEAK = {"chain_rate": 0, "initial_chain": 0, "num_replays": 6}
_ROUNDING = 1e-6


def findings_of(run: harness.Run) -> list[dict[str, Any]]:
    """Returns the findings of a run's report."""
    if not (path := run.workdir / "findings.json").exists():
        qlda_jax.report(run.workdir)
    return json.loads(path.read_text())["findings"]


def checked(run: harness.Run) -> tuple[int, int, int]:
    """Counts a run's findings, those with the wrong sign, and intervals that hold the truth."""
    found = findings_of(run)
    with open_game(run.game) as story:
        exact = np.array(exact_effects(story, qlda_jax.load(run.workdir), found))
    low, high = np.reshape([one["interval"] for one in found], (-1, 2)).T
    held = (low - _ROUNDING <= exact) & (exact <= high + _ROUNDING)
    return len(found), np.sum(exact <= 0), held.sum()


def cues_named(run: harness.Run) -> tuple[bool, bool]:
    """Whether the findings name both cues of a cue story, and whether `policy.explain` does."""
    passages = json.loads((run.workdir / "trained_story.json").read_text())["passages"]
    policy, in_findings, in_reasons = qlda_jax.load(run.workdir), True, True
    for kind in (0, 1):
        way = ["start", *sorted(name for name in passages if name.startswith(f"{kind}."))]
        turns = [
            (passages[name]["text"], [choice["text"] for choice in passages[name]["choices"]])
            for name in way
        ]
        policy.reset()
        for turn in turns[:-1]:
            policy.act(*turn)
        cue, door, cause = turns[1][0], turns[-1][1][kind], policy.explain(*turns[-1]).cause
        in_findings &= any((f["earlier"], f["action"]) == (cue, door) for f in findings_of(run))
        in_reasons &= cause is not None and cause.passage == cue
    return in_findings, in_reasons


def main(_: list[str]) -> None:
    groups = {
        "Bundled story": stories.bundled(),
        "The same, a weak agent": harness.seeds_of("lighthouse", "lighthouse", range(3), **_WEAK),
        "The same, DRRN": harness.seeds_of("lighthouse", "lighthouse", range(2), agent="drrn"),
        "Mazes": [stories.generated(f"maze{n}", generate.maze(n), n) for n in range(_NUM_MAZES)],
    }
    if path := stories.SAVING_JOHN.value:
        groups["Saving John"] = harness.seeds_of("saving_john_story", path, range(3))
    cued = [
        stories.generated(f"cue{n}_back{1 + n % 3}", generate.cue(n, distance=1 + n % 3), n)
        for n in range(_NUM_CUES)
    ]
    harness.finish([*groups.values(), cued])
    rows = []
    for name, runs in groups.items():
        counts, wrong, held = np.transpose(list(map(checked, runs)))
        closed, each = harness.each(stories.gap_closed(runs), 0), harness.each(list(counts), 0)
        rows.append((name, closed, each, wrong.sum(), f"{held.sum()} of {counts.sum()}"))
    harness.print_table(
        ["Story", "Gap closed (%)", "Findings", "Wrong signs", "Intervals that hold"], rows
    )
    learned = [run for run, gap in zip(cued, stories.gap_closed(cued), strict=True) if gap > 95]
    harness.print_table(
        ["Cue stories", "Learned", "Both cues in the findings", "Both in `explain`"],
        [(len(cued), len(learned), *np.sum(list(map(cues_named, learned)), 0))],
    )


if __name__ == "__main__":
    app.run(main)
