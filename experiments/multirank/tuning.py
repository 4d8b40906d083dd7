"""Tunes each method alike: 8 settings, on 2 seeds that no reported figure uses.

python -m experiments.multirank.tuning [--parts=ma_rdpg,ddpg,l2r]
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from absl import app

import qlda_jax
from experiments import harness
from qlda_jax.sweeps.grid import describe
from qlda_jax.tutorial.multirank import scoring
from qlda_jax.tutorial.multirank.algorithm import Multirank

SEEDS = (100, 101)
_NUM_CUSTOMERS = 250_000
_init, _learn = jax.jit(Multirank.init), jax.jit(Multirank.learn)


def trials(method: str) -> Iterator[dict[str, Any]]:
    """Four values of what the method aims at, each with two rates. The noise alternates."""
    for aim, fast in itertools.product(range(4), range(2)):
        noisy, rate = (aim + fast) % 2, (0.0005, 0.002)[fast]
        if method == "l2r":
            own = {"click_value": (0.0, 1.0, 4.0, 16.0)[aim], "noise": (0.1, 0.4)[noisy]}
        else:
            own = {"discount": (1.0, 0.8, 0.6, 0.4)[aim], "noise": (0.3, 0.5)[noisy]}
            own["critic_rate"] = 3 * rate
        yield {"actor_rate": rate, **own}


def dev_gmv(seed: int, **settings: Any) -> float:
    """Trains without a run directory, which would also serve the test customers."""
    algorithm = qlda_jax.make_multirank(**settings)
    state = _init(algorithm, jax.random.key(seed))
    for _ in range(algorithm.num_replays):
        visits = scoring.serve(algorithm, state.params, algorithm.customers(state))
        state, _ = _learn(algorithm, state, visits)
    return scoring.gmv_of(algorithm, state.params, seed, scoring.DEV, _NUM_CUSTOMERS).sum(1).mean()


def tune(method: str) -> None:
    """Prints a row for each trial."""
    found = ((own, [dev_gmv(s, method=method, **own) for s in SEEDS]) for own in trials(method))
    rows = ([describe(own), f"{np.mean(x):.3f}", harness.each(x, 3)] for own, x in found)
    harness.print_table([method, "Dev GMV", "By seed"], rows)


def main(_: list[str]) -> None:
    harness.run_parts(**{m: functools.partial(tune, m) for m in ("ma_rdpg", "ddpg", "l2r")})


if __name__ == "__main__":
    app.run(main)
