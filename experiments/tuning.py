"""Picks the rates of the baselines and of the paper recipe, on seeds that are never reported."""

import statistics
from collections.abc import Sequence
from typing import Any

from experiments import harness

Settings = dict[str, Any]

DRRN: Settings = {"agent": "drrn", "network_rate": 0.001}
# The first entry is the paper's own.
PAPER_GRID = [
    {"topic_rate": topic_rate, "value_rate": value_rate, "chain_rate": chain_rate}
    for value_rate, chain_rate in ((1.0, 0.01), (0.1, 0.001))
    for topic_rate in (1e-4, 1e-3, 1e-2)
]
FIRST_SEED = 100
SEEDS = range(FIRST_SEED, FIRST_SEED + 2)


def best(title: str, trials: Sequence[tuple[Settings, list[harness.Run]]]) -> Settings:
    """Trains every trial and prints its scores. Returns the settings of the first best one."""
    harness.finish(runs for _, runs in trials)
    returns = [harness.scores(runs) for _, runs in trials]
    rows = [
        (harness.describe(t[0]), harness.each(r, 2)) for t, r in zip(trials, returns, strict=True)
    ]
    harness.print_table([f"Tuning: {title}", "Return"], rows)
    means = [
        round(statistics.fmean(values), 2) if len(values) == len(runs) else -float("inf")
        for values, (_, runs) in zip(returns, trials, strict=True)
    ]
    return trials[means.index(max(means))][0]
