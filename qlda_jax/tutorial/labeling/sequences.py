"""Sequences of items on the host, and padded batches of them.

An item is a word, a sentence of a bag or an utterance of a dialogue.

Axes: B sequences, T items, L words of an item, V words, D dimensions of pretrained vectors.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import chex
import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.text.bags import capacity
from qlda_jax.text.vectors import Vectors

MAX_ITEMS = 4096  # In a sequence, and words in an item.
_LEAST_COUNT = 2  # For a word to get a learned vector.
_MOST_SLOTS = 2**16  # Word slots in a batch, past which it has fewer sequences.


class Item(NamedTuple):
    """One thing to label.

    Attributes:
      row: Its row in the table.
      words: Its tokens.
      target: The class that the model should give, or -1 if none is known.
      warm: Its label before there is a policy.
      anchors: The places of two words that matter, such as a relation's entities.
    """

    row: int
    words: list[str]
    target: int
    warm: int
    anchors: tuple[int, int] = (0, 0)


Items = Sequence[Item]


class Example(NamedTuple):
    """A sequence as arrays."""

    words: chex.Array  # [T, L]; 0 is padding
    anchors: chex.Array  # [T, 2]
    target: chex.Array  # [T]
    warm: chex.Array  # [T]
    real: chex.Array  # [T]; False for padding


class Lexicon(NamedTuple):
    """Words by id, from 1. The first have learned vectors; any may have a pretrained one."""

    ids: dict[str, int]
    pretrained: np.ndarray  # [V + 1, D]; D is 0 without vectors

    @classmethod
    def of(cls, learned: list[str], sequences: Sequence[Items], vectors: Vectors | None) -> Lexicon:
        """Numbers the learned words, and then the other words of `sequences`."""
        words = dict.fromkeys(
            [*learned, *(w for own in sequences for item in own for w in item.words)]
        )
        ids = {word: index for index, word in enumerate(words, 1)}
        found = {ids[w]: v for w in words if vectors and (v := vectors(w)) is not None and v.any()}
        if vectors and not found:
            raise QldaError("the vectors have none of the words")
        table = np.zeros((len(ids) + 1, len(next(iter(found.values()), ()))), np.float32)
        for index, vector in found.items():
            table[index] = vector / np.sqrt(np.mean(vector**2))
        return cls(ids, table)


def frequent_words(sequences: Sequence[Items]) -> list[str]:
    """Returns the words that are met often enough to learn a vector for."""
    counts = collections.Counter(word for own in sequences for item in own for word in item.words)
    return sorted(word for word, count in counts.items() if count >= _LEAST_COUNT)


class Batches:
    """Sequences in buckets of like size, so that a long one pads no others."""

    def __init__(self, sequences: Sequence[Items], lexicon: Lexicon, size: int) -> None:
        self.sequences, self._size = sequences, size
        self.items = [item for own in sequences for item in own]
        starts = np.cumsum([0, *map(len, sequences)])
        buckets = collections.defaultdict(list)
        for index, own in enumerate(sequences):
            widest = max(len(item.words) for item in own)
            buckets[
                capacity(len(own), 8 if widest > 1 else 16),
                capacity(widest, 32 if widest > 1 else 1),
            ].append(index)
        self._buckets = []
        for shape, members in sorted(buckets.items()):
            numbers = np.full((len(members) + 1, shape[0]), -1)  # The last row pads a batch.
            words = np.zeros((len(members) + 1, *shape), np.int32)
            for row, index in enumerate(members):
                numbers[row, : len(sequences[index])] = range(starts[index], starts[index + 1])
                for time, item in enumerate(sequences[index]):
                    words[row, time, : len(item.words)] = [lexicon.ids[word] for word in item.words]
            anchors, target, warm = (self.column(n)[numbers] for n in ("anchors", "target", "warm"))
            whole = Example(words, anchors, target.clip(0), warm, numbers >= 0)
            self._buckets.append((numbers, whole))

    def column(self, name: str) -> np.ndarray:
        """Returns a field of all items, end to end."""
        return np.array([getattr(item, name) for item in self.items], np.int32)

    def __call__(
        self, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[np.ndarray, Example]]:
        """Yields the items' numbers `[B, T]`, -1 for padding, and the batch. `rng` shuffles."""
        plan = []
        for numbers, whole in self._buckets:
            count = len(numbers) - 1
            size = max(1, min(self._size, _MOST_SLOTS // whole.words[0].size))
            rows = np.append(
                rng.permutation(count) if rng else range(count), [count] * (-count % size)
            )
            plan += [(numbers, whole, own) for own in rows.astype(int).reshape(-1, size)]
        for index in rng.permutation(len(plan)) if rng else range(len(plan)):
            numbers, whole, rows = plan[index]
            yield numbers[rows], Example._make(column[rows] for column in whole)
