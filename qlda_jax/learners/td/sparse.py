"""Steps on Φ whose cost follows the words in the batch, not the vocabulary.

They are Adam's without momentum, which would move every row. What else changes every row, the
division by a column's sum and the decay of Adam's squares, is kept as a factor until the pass ends.

Rows are worked on end to end: on a CPU, XLA leaves a short last axis unvectorised.

Axes: V words in the vocabulary, S word slots of a batch, R rows of a block, K topics.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from qlda_jax._util import platforms
from qlda_jax.agents.base import Params, View
from qlda_jax.learners.descent import MOST_NORM
from qlda_jax.text.bags import Bag, Sides, round_up
from qlda_jax.topics.blocks import row, with_row
from qlda_jax.topics.simplex import FLOOR

_DECAY = 0.999  # Adam's β₂.
_ROWS_AT_ONCE = 256
_MOST_STEP = 3.0  # In log Φ, so that no column's sum overflows in a pass.
_barrier = jax.lax.optimization_barrier


class Words(NamedTuple):
    """The distinct words of one side of a batch."""

    ids: jax.Array  # [S / R, R]; V past the last
    size: jax.Array

    def fold(self, function: Callable[..., Any], start: Any) -> Any:
        """Passes a value through `function(number, ids, value)` for each block that has words."""
        count = -(-self.size // self.ids.shape[1])
        return jax.lax.fori_loop(0, count, lambda i, x: function(i, row(self.ids, i), x), start)

    def blocks(self, rows: jax.Array) -> jax.Array:
        """Returns rows `[S, K]` as `[S / R, R · K]`."""
        return rows.reshape(len(self.ids), -1)

    def tiled(self, each_topic: jax.Array) -> jax.Array:
        """Returns `[K]` as `[R · K]`."""
        return _barrier(jnp.tile(each_topic, self.ids.shape[1]))


class _Table(NamedTuple):
    weights: jax.Array  # [V, K]: Φ times `mass`
    mass: jax.Array  # [K]
    squares: jax.Array  # [V, K]: Adam's, over their decay in this pass


class SparseTopics(NamedTuple):
    """Both Φ and their optimiser, during one pass."""

    tables: Sides[_Table]
    num_steps: jax.Array  # Since training began.
    decay: jax.Array

    @classmethod
    def if_worth_it(
        cls, params: Params, state: Any, views: View, num_updates: int
    ) -> SparseTopics | None:
        """Returns one for a pass over `views`, if there are more words than slots in an update."""
        num_slots = (views.observation.words.size + views.actions.words.size) // num_updates
        if sum(map(len, params["topics"])) <= max(num_slots, 2**13):
            return None
        adam = optax.tree.get(state.inner_states["topics"], "ScaleByAdamState")
        pairs = zip(params["topics"], adam.nu["topics"], strict=True)
        tables = (_Table(own, jnp.ones_like(own[0]), squares) for own, squares in pairs)
        return cls(Sides(*tables), adam.count, jnp.ones(()))

    def narrowed(self, params: Params, views: View) -> tuple[Params, View, Sides[Words]]:
        """Returns parameters and views of the batch's words alone, and those words."""
        sides = map(_renumbered, views[:2], params["topics"])
        bags, words = (Sides(*own) for own in zip(*sides, strict=True))
        own: Params = {"topics": Sides(*map(_narrow, self.tables, words))}
        if "voices" in params:
            own["voices"] = _rows(params["voices"], words.observation.ids.ravel())
        return params | own, views._replace(observation=bags[0], actions=bags[1]), words

    def after(
        self, words: Sides[Words], narrow: Params, gradient: Params, rate: Any
    ) -> SparseTopics:
        """Takes a step, given the narrow parameters and their gradient."""
        decay, adam = self.decay * _DECAY, optax.scale_by_adam(b1=0.0, b2=_DECAY)
        topics, slopes = (Sides(*map(Words.blocks, words, x["topics"])) for x in (narrow, gradient))

        def pull(side: int, number: jax.Array) -> jax.Array:
            return row(topics[side], number) * row(slopes[side], number)  # As `log_gradient`.

        def square(side: int) -> jax.Array:
            start = jnp.zeros_like(topics[side][0])
            return words[side].fold(lambda i, _, total: total + pull(side, i) ** 2, start).sum()

        clip = jnp.minimum(MOST_NORM * jax.lax.rsqrt(square(0) + square(1)), 1)

        def moved(side: int) -> _Table:
            table = self.tables[side]
            mass, shape = words[side].tiled(table.mass), (-1, len(table.mass))

            def move(number: jax.Array, ids: jax.Array, carry: tuple) -> tuple:
                weights, squares, gain = carry
                old = row(topics[side], number)
                own = _rows(squares, ids) * self.decay
                moments = optax.ScaleByAdamState(self.num_steps, jnp.zeros_like(own), own)
                step, moments = adam.update(clip * pull(side, number), moments)
                new = old * jnp.exp(jnp.clip(-rate * step, -_MOST_STEP, _MOST_STEP))
                new = jnp.where(old > 0, jnp.maximum(new, FLOOR), 0) * mass
                new, own = _barrier((new, moments.nu * (1 / decay)))
                return (
                    weights.at[ids].set(new.reshape(shape), mode="drop"),
                    squares.at[ids].set(own.reshape(shape), mode="drop"),
                    gain + (new - old * mass),
                )

            start = table.weights, table.squares, jnp.zeros_like(mass)
            weights, squares, gain = words[side].fold(move, start)
            return _Table(weights, table.mass + gain.reshape(shape).sum(0), squares)

        return SparseTopics(Sides(moved(0), moved(1)), self.num_steps + 1, decay)

    def put_into(self, params: Params, state: Any) -> tuple[Params, Any]:
        """Returns the parameters and the optimiser's state at the end of the pass."""
        topics = Sides(*(x.weights * (1 / x.weights.sum(0).clip(FLOOR)) for x in self.tables))
        own = state.inner_states["topics"]
        squares = {"topics": Sides(*(x.squares * self.decay for x in self.tables))}
        own = optax.tree.set(own, nu=optax.tree.get(own, "nu") | squares, count=self.num_steps)
        state = state._replace(inner_states=state.inner_states | {"topics": own})
        return params | {"topics": topics}, state


def _renumbered(bag: Bag, topics: jax.Array) -> tuple[Bag, Words]:
    words, slots = bag.words.ravel(), jnp.arange(bag.words.size)
    last = jnp.zeros(len(topics), int).at[words].max(slots)[words]
    counted = jnp.cumsum(last == slots)
    rows = counted[last] - 1
    at_once = _ROWS_AT_ONCE if platforms.is_serial() else len(words)
    ids = jnp.full(round_up(len(words), at_once), len(topics)).at[rows].set(words)
    distinct = Words(ids.reshape(-1, at_once), counted[-1])
    return Bag(rows.reshape(bag.words.shape), bag.counts), distinct


def _narrow(table: _Table, words: Words) -> jax.Array:
    """Returns those words' rows of Φ `[S, K]`, and zeros past the last."""
    scale, num_topics = words.tiled(1 / table.mass), len(table.mass)

    def look_up(number: jax.Array, ids: jax.Array, found: jax.Array) -> jax.Array:
        real = jnp.arange(len(scale)) < jnp.sum(ids < len(table.weights)) * num_topics
        return with_row(found, number, jnp.where(real, _rows(table.weights, ids) * scale, 0))

    return words.fold(look_up, jnp.zeros((len(words.ids), len(scale)))).reshape(-1, num_topics)


def _rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    return _barrier(table.at[ids].get(mode="clip", wrap_negative_indices=False)).ravel()
