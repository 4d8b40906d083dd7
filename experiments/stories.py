"""Measures the default recipe on stories, against their exact solutions.

python -m experiments.stories [--saving_john=story.json]
"""

import json
import pathlib
from typing import Any

from absl import app, flags

from experiments import generate, harness

SAVING_JOHN = flags.DEFINE_string(
    "saving_john", None, "Saving John as a story file, if you have it."
)
SEEDS = range(5)
# Enough that sampling noise stays near half a percent of the gap.
EVALUATION = {"eval_episodes": 10_000}


def generated(name: str, story: dict[str, Any], seed: int, **settings: Any) -> harness.Run:
    """Writes a generated story beside the runs, and returns a run on it."""
    path = pathlib.Path(harness.OUT.value, f"{name}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(story))
    return harness.Run(name, str(path), {"seed": seed, **EVALUATION, **settings})


def bundled() -> list[harness.Run]:
    """Returns the runs on the bundled story."""
    return harness.seeds_of("lighthouse", "lighthouse", SEEDS, **EVALUATION)


def gap_closed(runs: list[harness.Run]) -> list[float]:
    """Returns how much of the way from random to optimal each run went, in percent."""
    keys = ("return_mean", "random_return", "optimal_return")
    rows = zip(*(harness.scores(runs, key) for key in keys), strict=True)
    return [100 * (ours - random) / (best - random) for ours, random, best in rows]


def main(_: list[str]) -> None:
    groups = {"Bundled story": bundled()}
    if SAVING_JOHN.value:
        groups["Saving John, 500 episodes"] = harness.seeds_of(
            "saving_john_story", SAVING_JOHN.value, SEEDS, episodes_per_replay=25
        )
    for number, scale in enumerate((1, 0.01, 100)):
        groups[f"Five mazes, rewards × {scale}"] = [
            generated(f"maze{n}", generate.maze(n, reward_scale=scale), seed)
            for n, seed in enumerate(SEEDS, number * len(SEEDS))
        ]
    for label, settings in (("", {}), (", W frozen at 0", {"chain_rate": 0})):
        groups[f"Cue three passages back{label}"] = [
            generated(f"cue{seed}", generate.cue(seed), seed, **settings) for seed in SEEDS
        ]
    harness.finish(groups.values())
    harness.print_table(
        ["Story", "Return, seeds 0 to 4", "Gap closed (%)"],
        [
            (
                label,
                ", ".join(f"{x:.4g}" for x in harness.scores(runs)),
                harness.each(gap_closed(runs)),
            )
            for label, runs in groups.items()
        ],
    )


if __name__ == "__main__":
    app.run(main)
