"""Trains many rates and seeds on a story as one vmapped program. It wants an accelerator."""

import concurrent.futures
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

import qlda_jax
from experiments import harness
from qlda_jax.envs.catalog import open_game

_EVAL_EPISODES = 2000


def gaps_closed(
    story: str, variants: Sequence[Mapping[str, float]], seeds: Iterable[int], **settings: Any
) -> np.ndarray:
    """Returns `harness.gap_closed` by variant and seed. A variant replaces some of the rates."""
    algorithm, seeds = qlda_jax.make_algorithm(story, **settings), np.array(seeds)
    defaults = algorithm.learning.rates
    rates = {
        name: np.repeat([variant.get(name, defaults[name]) for variant in variants], len(seeds))
        for name in sorted(set().union(*variants))
    }

    def train(algorithm: Any, seed: jax.Array, rates: dict[str, jax.Array]) -> jax.Array:
        start = algorithm.init(jax.random.key(seed), **rates)
        state, _ = jax.lax.scan(lambda state, _: algorithm.step(state), start, length=num_replays)
        return algorithm.evaluate(state, jax.random.key(~seed), _EVAL_EPISODES).mean()

    num_replays = algorithm.num_replays
    returns = jax.jit(jax.vmap(train, (None, 0, 0)))(
        algorithm, np.tile(seeds, len(variants)), rates
    )
    with open_game(story) as game:
        return harness.gap_closed(np.reshape(returns, (len(variants), -1)), *game.bounds())


def side_by_side(jobs: Mapping[Any, tuple[tuple, dict[str, Any]]]) -> dict[Any, np.ndarray]:
    """Calls `gaps_closed` with each job's arguments and settings. They compile in parallel."""

    def run(name: Any) -> np.ndarray:
        gaps = gaps_closed(*jobs[name][0], **jobs[name][1])
        print(f"{name}: {np.round(gaps).astype(int).tolist()}", flush=True)
        return gaps

    with concurrent.futures.ThreadPoolExecutor(harness.WORKERS.value or None) as pool:
        return dict(zip(jobs, pool.map(run, jobs), strict=True))
