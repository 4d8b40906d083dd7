"""A text's words in blocks, so that a sum over them can stop where the padding begins.

Whatever is kept for each text is flat: on a CPU, XLA copies a short last axis number by number.

Axes: N blocks, C word slots of a block, K topics, V words in the vocabulary.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from flax import struct

from qlda_jax._util import platforms
from qlda_jax.text.bags import Bag

PASSAGE_SLOTS, ACTION_SLOTS = 32, 8  # Of a block.
_MOST_SUMMED = 32  # Topics. On a CPU, XLA is slow at longer sums, and a product wins.


class Evidence(struct.PyTreeNode):
    """A text as inference reads it.

    Inference looks its words up for itself. But the gradient returns to Φ through `rows`, so that
    texts that were looked up together share one table of gradients.
    """

    words: Any  # [N · C]
    counts: Any  # [N · C]
    length: Any  # Their sum.
    num_blocks: Any  # Up to the last word. With -1, the text is not wanted, and θ may be anything.
    rows: Any  # [N · C · K]
    slots: int = struct.field(pytree_node=False)  # C


def evidence_of(
    topics: chex.Array, text: Bag, slots: int = PASSAGE_SLOTS, wanted: Any = True
) -> Evidence:
    """Looks up the words of bags `[..., W]` in Φ `[V, K]`."""
    topics, (*lead, width) = jnp.asarray(topics), text.words.shape
    slots = slots if platforms.is_serial() and width > slots else width
    words, counts = (
        jnp.pad(x, [(0, 0)] * len(lead) + [(0, -width % slots)])
        for x in (text.words, text.counts.astype(topics.dtype))
    )
    last = jnp.max((counts != 0) * (jnp.arange(counts.shape[-1]) // slots + 1), -1)
    # From a flat table, the gradient is scattered as it lies, and not copied first.
    form, size = jax.lax.GatherDimensionNumbers((1,), (), (0,)), topics.shape[1]
    rows = jax.lax.gather(topics.ravel(), size * words.reshape(-1, 1), form, (size,), mode="clip")
    num_blocks = jnp.where(wanted, last, -1)
    return Evidence(words, counts, counts.sum(-1), num_blocks, rows.reshape(*lead, -1), slots)


class Block(NamedTuple):
    """Some of a text's words."""

    emission: jax.Array  # [K, C]: each word's probability in each topic
    counts: jax.Array  # [C]

    def mix(self, weights: jax.Array) -> jax.Array:
        """Sums over the topics: `[K]` to `[C]`."""
        # Unlike a product of matrices, this reads the block where it lies.
        return jnp.sum(self.emission * weights[:, None], 0)

    def pool(self, weights: jax.Array) -> jax.Array:
        """Sums over the words: `[C]` to `[K]`."""
        return jnp.sum(self.emission * weights, 1)


class Whole(Block):
    """A block that is faster to multiply as a matrix: it is tall, or many texts share it.

    It can also stand for a whole text.
    """

    def mix(self, weights: jax.Array) -> jax.Array:
        return platforms.dot(weights, self.emission)

    def pool(self, weights: jax.Array) -> jax.Array:
        return platforms.dot(self.emission, weights)

    def fold(self, function: Callable[[Any, Block, Any], Any], start: Any) -> Any:
        """As for `Blocks`."""
        return function(0, self, start)


class Blocks(NamedTuple):
    """One text. Only its first `num_blocks` are ever written or read."""

    emission: jax.Array  # [N, K, C]
    counts: jax.Array  # [N, C]
    num_blocks: Any

    @classmethod
    def of(cls, topics: jax.Array, text: Evidence) -> Blocks:
        """Looks a text up in Φ `[V, K]`."""
        words, counts = (x.reshape(-1, text.slots) for x in (text.words, text.counts))

        def look_up(index: Any, _: Block, emission: jax.Array) -> jax.Array:
            rows = topics.at[row(words, index)].get(mode="clip", wrap_negative_indices=False)
            return with_row(emission, index, jax.lax.optimization_barrier(rows).T)

        blank = platforms.zeros((len(words), topics.shape[1], words.shape[1]), topics.dtype)
        own = cls(blank, counts, text.num_blocks)
        return own._replace(emission=own.fold(look_up, blank))

    def fold(self, function: Callable[[Any, Block, Any], Any], start: Any) -> Any:
        """Passes a value through `function(number, block, value)` for each block that has words."""

        def visit(index: Any, value: Any) -> Any:
            return function(index, self._block(index), value)

        if len(self.counts) == 1:
            return visit(0, start)
        return jax.lax.fori_loop(0, self.num_blocks, visit, start)

    def _block(self, index: Any) -> Block:
        emission, counts = self.emission, row(self.counts, index)
        if emission.shape[1] <= _MOST_SUMMED or not platforms.is_serial():
            return Block(row(emission, index), counts)
        flat = jax.lax.optimization_barrier(row(jax.lax.collapse(emission, 1), index))
        return Whole(flat.reshape(emission.shape[1:]), counts)


def row(array: Any, index: Any) -> jax.Array:
    """Returns `array[index]`, without the cost of allowing for a negative index."""
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def with_row(array: jax.Array, index: Any, value: jax.Array) -> jax.Array:
    """Returns `array.at[index].set(value)`, likewise."""
    return jax.lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)
