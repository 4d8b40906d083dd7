"""Measures the default recipe on stories, against their exact solutions.

python -m experiments.stories [--saving_john=story.json]
"""

import json
import pathlib
from collections.abc import Iterable
from typing import Any

from absl import app, flags

from experiments import generate, harness, tuning

SAVING_JOHN = flags.DEFINE_string(
    "saving_john", None, "Saving John as a story file, if you have it."
)
# Enough that sampling noise stays near half a percent of the gap.
EVALUATION = {"eval_episodes": 10_000}


def written(name: str, story: dict[str, Any]) -> str:
    """Writes a generated story beside the runs, and returns its path."""
    path = pathlib.Path(harness.OUT.value, f"{name}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(story))
    return str(path)


def generated(name: str, story: dict[str, Any], seed: int, **settings: Any) -> harness.Run:
    """Returns a run on a generated story."""
    return harness.Run(name, written(name, story), {"seed": seed, **EVALUATION, **settings})


def bundled(seeds: Iterable[int] = range(5), **settings: Any) -> list[harness.Run]:
    """Returns runs on the bundled story."""
    return harness.seeds_of("lighthouse", "lighthouse", seeds, **EVALUATION, **settings)


def saving_john(seeds: Iterable[int], **settings: Any) -> list[harness.Run]:
    """Returns runs of 200 episodes on Saving John as a story, if there is the file."""
    path, short = SAVING_JOHN.value, {"episodes_per_replay": 10}
    return harness.seeds_of("saving_john_story", path, seeds, **short, **settings) if path else []


def for_tuning() -> dict[str, str]:
    """Returns the bundled story, and one of each family at its hardest that no result is on."""
    return {"Bundled": "lighthouse"} | {
        name: written(f"{name}-tuning", make(tuning.FIRST_SEED, 9))
        for name, make in generate.FAMILIES.items()
    }


def gap_closed(runs: list[harness.Run]) -> list[float]:
    """Returns `harness.gap_closed` of each finished run."""
    keys = ("return_mean", "random_return", "optimal_return")
    return list(map(harness.gap_closed, *(harness.scores(runs, key) for key in keys)))


def main(_: list[str]) -> None:
    groups = {
        "Bundled story": bundled(range(50)),
        "Saving John, 200 episodes": saving_john(range(20)),
    }
    for name, make in generate.FAMILIES.items():
        groups[name] = [generated(f"{name}{seed}", make(seed, seed), seed) for seed in range(10)]
    groups["Cues, without memory"] = [
        generated(f"Cues{seed}", generate.FAMILIES["Cues"](seed, seed), seed, chain_rate=0)
        for seed in range(2)
    ]
    harness.finish(groups.values())
    gaps = {label: gap_closed(runs) for label, runs in groups.items()}
    harness.print_table(
        ["Story", "Solved", "Gap closed (%), from seed 0"],
        [
            (label, f"{harness.num_solved(own)} of {len(own)}", harness.each(own, 0))
            for label, own in gaps.items()
        ],
    )


if __name__ == "__main__":
    app.run(main)
