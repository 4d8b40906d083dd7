"""Trains many rates and seeds on a story with one compiled program."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

import qlda_jax
from experiments import harness
from qlda_jax._util.compiling import Compiled
from qlda_jax.envs.catalog import open_game

_EVAL_EPISODES = 2000


def gaps_closed(
    story: str, variants: Sequence[Mapping[str, float]], seeds: Sequence[int], **settings: Any
) -> np.ndarray:
    """Returns `harness.gap_closed` by variant and seed. A variant replaces some of the rates."""
    algorithm = qlda_jax.make_algorithm(story, **settings)
    defaults, num_replays = algorithm.learning.rates, algorithm.num_replays
    rates = {
        name: np.repeat([variant.get(name, defaults[name]) for variant in variants], len(seeds))
        for name in set().union(*variants)
    }

    def train(run: tuple[jax.Array, dict[str, jax.Array]]) -> jax.Array:
        seed, own = run
        start = algorithm.init(jax.random.key(seed), **own)
        state, _ = jax.lax.scan(lambda state, _: algorithm.step(state), start, length=num_replays)
        return algorithm.evaluate(state, jax.random.key(~seed), _EVAL_EPISODES).mean()

    batch_size = None if jax.default_backend() == "cpu" else 64  # A CPU gains nothing from vmap.
    train_all = Compiled(lambda *runs: jax.lax.map(train, runs, batch_size=batch_size))
    returns = np.reshape(train_all(np.tile(seeds, len(variants)), rates), (len(variants), -1))
    with open_game(story) as game:
        gaps = harness.gap_closed(returns, *game.bounds())
    print(f"{story}: {np.round(gaps).astype(int).tolist()}", flush=True)
    return gaps
