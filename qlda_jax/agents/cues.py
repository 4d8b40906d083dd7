"""The parameters by which an agent reads cues.

Axes: A padded actions, C slots of cues, H numbers that a cue has.
"""

from typing import Any

import jax
import jax.numpy as jnp

from qlda_jax.text.bags import Sides
from qlda_jax.text.cues.bank import NO_CUE

# Of the passage's cues. The actions' start at 0, so this only tells the passages apart.
_SPREAD = 0.02
_MOST_AT_ONCE = 512  # Slots. More are added up in a loop, whose sums stay in the cache.


def cue_tables(key: jax.Array, num_cues: Sides[int], width: int) -> Sides[jax.Array]:
    """Returns a vector `[H]` for each cue. Row i does not depend on the number of rows."""
    passage = _SPREAD * jax.random.normal(key, (num_cues.observation, width))
    passage = passage.at[:, 0].set(0)  # Q-LDA adds this column to Q as it is.
    return Sides(passage, jnp.zeros((num_cues.action, width)))


def sum_cues(tables: Sides[jax.Array], rows: Sides[Any]) -> Sides[jax.Array]:
    """Adds up the vectors of a passage's cues `[C]`, and of each action's `[A, C]`."""

    def side(table: jax.Array, rows: Any) -> jax.Array:
        known, table = rows != NO_CUE, jnp.asarray(table)
        if rows.size <= _MOST_AT_ONCE:
            return jnp.sum(table[rows.astype(int)], -2, where=known[..., None])

        def add(total: jax.Array, slot: jax.Array) -> tuple[jax.Array, None]:
            row = table.at[slot].get(mode="promise_in_bounds", wrap_negative_indices=False)
            return total + row * (slot != NO_CUE)[..., None], None

        zeros = jnp.zeros((*rows.shape[:-1], table.shape[1]))
        return jax.lax.scan(add, zeros, jnp.moveaxis(rows.astype(int), -1, 0), unroll=8)[0]

    return Sides(*map(side, tables, rows))
