"""Steps on Φ whose cost follows the words in the batch, not the vocabulary.

They are Adam's without momentum, which would move every row. What else changes every row, the
division by a column's sum and the decay of Adam's squares, is kept as a factor until the pass ends.

Axes: V words in the vocabulary, S word slots of a batch, K topics.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from qlda_jax.agents.base import Params, View
from qlda_jax.learners.descent import TOPIC_GRADIENT
from qlda_jax.text.bags import Bag, Sides, round_up
from qlda_jax.topics.simplex import FLOOR

_DECAY = 0.999  # Adam's β₂.
_ROWS_AT_ONCE = 256
_MOST_STEP = 3.0  # In log Φ, so that no column's sum overflows in a pass.


class Words(NamedTuple):
    """The distinct words of one side of a batch."""

    ids: jax.Array  # [S]; V past the last
    size: jax.Array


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
        pairs = zip(self.tables, words, strict=True)
        own: Params = {
            "topics": Sides(*(_rows(x.weights, ids) * (1 / x.mass) for x, (ids, _) in pairs))
        }
        if "voices" in params:
            own["voices"] = _rows(params["voices"], words.observation.ids)
        return params | own, views._replace(observation=bags[0], actions=bags[1]), words

    def after(
        self, words: Sides[Words], narrow: Params, gradient: Params, rate: Any
    ) -> SparseTopics:
        """Takes a step, given the narrow parameters and their gradient."""
        topics, decay = narrow["topics"], self.decay * _DECAY
        pulls, _ = TOPIC_GRADIENT.update(gradient["topics"], TOPIC_GRADIENT.init(topics), topics)
        adam = optax.scale_by_adam(b1=0.0, b2=_DECAY)

        def side(table: _Table, words: Words, pull: jax.Array) -> _Table:
            def move(number: jax.Array, own: _Table) -> _Table:
                ids, part = (
                    jax.lax.dynamic_slice_in_dim(x, number * _ROWS_AT_ONCE, _ROWS_AT_ONCE)
                    for x in (words.ids, pull)
                )
                old = _rows(own.weights, ids) * (ids < len(own.weights))[:, None]
                moments = optax.ScaleByAdamState(
                    self.num_steps, jnp.zeros_like(old), _rows(own.squares, ids) * self.decay
                )
                step, moments = adam.update(part, moments)
                new = old * jnp.exp(jnp.clip(-rate * step, -_MOST_STEP, _MOST_STEP))
                new = jnp.where(old > 0, jnp.maximum(new, FLOOR * table.mass), 0)
                return _Table(
                    own.weights.at[ids].set(new, mode="drop"),
                    own.mass + jnp.sum(new - old, 0),
                    own.squares.at[ids].set(moments.nu / decay, mode="drop"),
                )

            return jax.lax.fori_loop(0, -(-words.size // _ROWS_AT_ONCE), move, table)

        return SparseTopics(Sides(*map(side, self.tables, words, pulls)), self.num_steps + 1, decay)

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
    ids = jnp.full(round_up(len(words), _ROWS_AT_ONCE), len(topics)).at[rows].set(words)
    return Bag(rows.reshape(bag.words.shape), bag.counts), Words(ids, counted[-1])


def _rows(table: jax.Array, ids: jax.Array) -> jax.Array:
    return table.at[ids].get(mode="clip", wrap_negative_indices=False)
