"""The slides' table of GMV relative to empirical weights, in the simulated shop; and the tiny shop.

python -m experiments.multirank.table [--parts=shop,tiny]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import app

from experiments import harness
from experiments.multirank import tiny_shop
from qlda_jax.sweeps.statistics import estimate
from qlda_jax.tutorial.multirank.scoring import percent

SEEDS = range(10)
_COUPLED: dict[str, dict[str, Any]] = {
    "MA-RDPG": {"method": "ma_rdpg"},
    "Independent DDPG": {"method": "ddpg"},
    "L2R + L2R": {"method": "l2r"},
    "MA-RDPG without messages": {"method": "ma_rdpg", "messages": False},
    "EW + L2R": {"method": "l2r", "empirical": "main"},
    "L2R + EW": {"method": "l2r", "empirical": "in_shop"},
}
_UNCOUPLED = {name: own | {"coupling": 0.0} for name, own in list(_COUPLED.items())[:2]}
_TINY = {
    "Defaults": {},
    "Noise 0.3": {"noise": 0.3},
    "Noise 0.2, 320 replays": {"noise": 0.2, "num_replays": 320},
}


def _finished(name: str, simulator: str, methods: dict[str, Any]) -> dict[str, list[harness.Run]]:
    groups = {
        title: [harness.Run(name, simulator, own | {"seed": s}, "multirank") for s in SEEDS]
        for title, own in methods.items()
    }
    harness.finish(groups.values())
    return {title: runs for title, runs in groups.items() if all(run.summary() for run in runs)}


def _percent(shares: Sequence[float]) -> str:
    return percent(*estimate(shares))


def shop() -> None:
    """Prints the gains, and MA-RDPG's lead, which is paired by seed and so by test customer."""
    for methods in (_COUPLED, _UNCOUPLED):
        groups = _finished("shop", "shop", methods)
        totals = {name: np.array(harness.scores(own, "gain_total")) for name, own in groups.items()}
        rows = []
        for name, runs in groups.items():
            gains = [harness.scores(runs, f"gain_{part}") for part in ("main", "in_shop", "total")]
            lead = totals.get("MA-RDPG", np.nan) - totals[name]
            rows.append([name, *map(_percent, gains), _percent(lead) * bool(lead.any())])
        harness.print_table(["Method", "Main", "In-shop", "Total", "MA-RDPG's lead"], rows)
        each = [[name, harness.each(100 * own, 2)] for name, own in totals.items()]
        harness.print_table(["Method", "Total gain by seed, in %"], each)


def tiny() -> None:
    """Prints the share of the gap that is closed, which is summed and not sampled."""
    methods = {name: own | {"eval_episodes": 4096} for name, own in _TINY.items()}
    rows = []
    for name, runs in _finished("tiny", f"python:{tiny_shop.__name__}:make", methods).items():
        closed = [100 * tiny_shop.gap_closed(own) for own in harness.scores(runs, "weights")]
        rows.append([name, f"{np.mean(closed):.1f}", harness.each(closed)])
    harness.print_table(["MA-RDPG", "Gap closed, in %", "By seed"], rows)


def main(_: list[str]) -> None:
    harness.run_parts(shop=shop, tiny=tiny)


if __name__ == "__main__":
    app.run(main)
