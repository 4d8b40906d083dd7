"""Simulates sweeps of equal settings, to see how often a table's intervals and claims are wrong.

python -m experiments.coverage [--sweeps=2000]
"""

import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np
from absl import app, flags

from experiments import harness
from qlda_jax.sweeps.grid import Member
from qlda_jax.sweeps.results import Outcome, Results, summarize

SWEEPS = flags.DEFINE_integer("sweeps", 2000, "Simulated sweeps in each cell.", lower_bound=1)
SEEDS, SETTINGS = (2, 3, 5, 10), (2, 3, 6)


def _two_valued(share: float) -> Callable[[np.random.Generator, Any], np.ndarray]:
    return lambda rng, shape: share - (rng.random(shape) < share) + rng.normal(0, 0.02, shape)


# Each has a mean of 0.
NOISES = {
    "Normal": lambda rng, shape: rng.normal(size=shape),
    "Half of the seeds collapse": _two_valued(0.5),
    "A tenth collapse": _two_valued(0.1),
}


def results_of(dev: Any, test: Any) -> Results:
    """Returns the results of a sweep over topic counts, from scores `[settings, seeds]`."""
    return summarize(
        [
            Outcome(
                Member(pathlib.Path(), "", {}, {"num_topics": index + 1, "seed": seed}),
                {"dev_return_mean": float(score), "return_mean": float(test[index][seed])},
                [],
                None,
            )
            for index, scores in enumerate(dev)
            for seed, score in enumerate(scores)
        ]
    )


def has_claim(results: Results) -> bool:
    """Whether some setting is said to be better than another."""
    return any(row["worse"] for row in results.table)


def main(_: list[str]) -> None:
    rng, covered, claimed = np.random.default_rng(0), [], []
    for name, noise_fn in NOISES.items():
        cells: dict[int, list[list[Results]]] = {count: [] for count in SETTINGS}
        for count, own in cells.items():
            for num_seeds in SEEDS:
                draws = noise_fn(rng, (SWEEPS.value, count, num_seeds))
                own.append([results_of(scores, scores) for scores in draws])
            claimed.append([name, count, *(f"{np.mean([*map(has_claim, x)]):.1%}" for x in own)])
        tables = [[row for results in own for row in results.table] for own in cells[SETTINGS[-1]]]
        hits = ([row["return_low"] <= 0 <= row["return_high"] for row in own] for own in tables)
        covered.append([name, *(f"{np.mean(own):.1%}" for own in hits)])
    seeds = [f"{count} seeds" for count in SEEDS]
    harness.print_table(["Intervals that cover the true mean", *seeds], covered)
    harness.print_table(["Sweeps with a false claim", "Settings", *seeds], claimed)


if __name__ == "__main__":
    app.run(main)
