"""Words and pairs of neighbouring words, as sparse counts.

With V words in the vocabulary, a word's code is its id, and a pair's is (first + 1) · V + second.

Axes: D texts, G grams.
"""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax.text.corpus import Corpus

_END, _UNKNOWN = -1, -2


class Grams(NamedTuple):
    """The grams of some texts."""

    codes: np.ndarray  # [G], rising
    counts: scipy.sparse.csr_array  # [D, G]

    @classmethod
    def of(cls, corpus: Corpus, texts: Iterable[str]) -> Grams:
        """Reads texts with a corpus's tokeniser. A word outside its vocabulary is in no gram."""
        known = _Ids(corpus).__getitem__
        read = ((*map(known, corpus.tokenizer(text)), _END) for text in texts)
        words = np.fromiter(itertools.chain.from_iterable(read), np.int64)
        text = np.cumsum(words == _END, dtype=np.int32)
        single = np.flatnonzero(words >= 0)
        first = single[words[single + 1] >= 0]
        pairs = (words[first] + 1) * len(corpus.vocabulary) + words[first + 1]
        codes, columns = np.unique(np.append(words[single], pairs), return_inverse=True)
        places = np.append(text[single], text[first]), columns.astype(np.int32)
        shape = int(np.sum(words == _END)), len(codes)
        return cls(
            codes, scipy.sparse.csr_array((np.ones(len(columns), np.float32), places), shape)
        )

    def on(self, codes: np.ndarray) -> scipy.sparse.csr_array:
        """Returns the counts `[D, len(codes)]` of any grams."""
        at, counts = np.searchsorted(self.codes, codes), self.counts
        at[np.append(self.codes, -1)[at] != codes] = len(self.codes)  # A column of zeros.
        shape = counts.shape[0], len(self.codes) + 1
        return scipy.sparse.csr_array((counts.data, counts.indices, counts.indptr), shape)[:, at]

    def commonest(self, weights: np.ndarray, least: int, most: int | None) -> np.ndarray:
        """Returns the codes that most texts have, if those of `weights` `[D]` add up to `least`."""
        uses = weights @ (self.counts > 0)
        return self.codes[np.argsort(-uses, kind="stable")[: np.sum(uses >= least)][:most]]

    def digests(self) -> np.ndarray:
        """Returns a number for each text `[D]`, which texts with the same grams share."""
        return self.counts.astype(np.uint64) @ mixed(self.codes)


def mixed(*numbers: np.ndarray) -> np.ndarray:
    """Hashes integers elementwise, with SplitMix64's multipliers."""
    total = np.ones(len(numbers[0]), np.uint64)
    for own in numbers:
        total = (total * 0x9E3779B97F4A7C15 + own.astype(np.uint64)) * 0xBF58476D1CE4E5B9
        total = (total ^ total >> 27) * 0x94D049BB133111EB
        total ^= total >> 31
    return total


def matches(own: np.ndarray, wanted: np.ndarray) -> scipy.sparse.csr_array:
    """Returns `[len(own), len(wanted)]`, 1 where the two are equal."""
    kinds, which = np.unique(np.append(own, wanted), return_inverse=True)
    flags = indicators(which, len(kinds))
    return flags[: len(own)] @ flags[len(own) :].T


def indicators(columns: np.ndarray, width: int) -> scipy.sparse.csr_array:
    """Returns a row for each of `columns`, with a 1 there."""
    parts = np.ones(len(columns), np.float32), columns, np.arange(len(columns) + 1)
    return scipy.sparse.csr_array(parts, (len(columns), width))


def words_in(code: int, num_words: int) -> list[int]:
    """Returns the ids of a gram's words."""
    first, second = divmod(int(code), num_words)
    return [first - 1, second] if first else [second]


class _Ids(dict[str, int]):
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def __missing__(self, word: str) -> int:
        known = self._corpus.word_id(word)
        return self.setdefault(word, _UNKNOWN if known is None else known)
