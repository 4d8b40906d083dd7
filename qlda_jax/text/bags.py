"""Texts as padded sparse rows, the form in which compiled code reads them."""

from typing import NamedTuple

import chex
import jax
import numpy as np
from flax import struct


class Sides[T](NamedTuple):
    """One value for observation texts and one for action texts."""

    observation: T
    action: T


class Bag(struct.PyTreeNode):
    """Bags of words with W slots each. A slot with count 0 is padding."""

    words: chex.Array  # [..., W] word ids
    counts: chex.Array  # [..., W]

    def take(self, rows: chex.Array) -> Bag:
        """Selects texts along the first axis. Row -1 is the empty text."""
        real = rows >= 0
        words, counts = jax.tree.map(lambda x: x[rows * real], (self.words, self.counts))
        return Bag(words, counts * real[..., None])


def capacity(needed: int, smallest: int) -> int:
    """Doubles `smallest` until `needed` fits, so that growing data rarely changes a shape."""
    while smallest < needed:
        smallest *= 2
    return smallest


def round_up(size: int, multiple: int) -> int:
    """Returns the least positive multiple of `multiple` that holds `size`."""
    return max(1, -(-size // multiple)) * multiple


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Returns the numbers of several ranges, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
