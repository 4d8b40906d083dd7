"""Words and pairs of neighbouring words, as sparse counts.

With V words in the vocabulary, a word's code is its id, and a pair's is (first + 1) · V + second.

Axes: D texts, G grams.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax.text.corpus import Corpus
from qlda_jax.text.lexing import Lexer

_UNKNOWN = -1


class Grams(NamedTuple):
    """The grams of some texts."""

    codes: np.ndarray  # [G], rising
    counts: scipy.sparse.csr_array  # [D, G]

    @classmethod
    def of(cls, corpus: Corpus, texts: Sequence[str]) -> Grams:
        """Reads texts once; see `GramReader`."""
        return GramReader(corpus)(texts)

    def columns(self, codes: np.ndarray) -> np.ndarray:
        """Returns where any grams are; G for those that no text has."""
        at = np.searchsorted(self.codes, codes)
        if len(self.codes):
            at[self.codes.take(at, mode="clip") != codes] = len(self.codes)
        return at

    def on(self, codes: np.ndarray) -> scipy.sparse.csr_array:
        """Returns the counts `[D, len(codes)]` of any grams."""
        at, counts = self.columns(codes), self.counts
        shape = counts.shape[0], len(self.codes) + 1
        return scipy.sparse.csr_array((counts.data, counts.indices, counts.indptr), shape)[:, at]

    def commonest(self, weights: np.ndarray, least: int, most: int | None) -> np.ndarray:
        """Returns the codes that most texts have, if those of `weights` `[D]` add up to `least`."""
        counts = self.counts
        has = np.ones(counts.nnz, np.float32), counts.indices, counts.indptr
        uses = weights.astype(np.float32) @ scipy.sparse.csr_array(has, counts.shape)
        [enough] = np.nonzero(uses >= least)
        return self.codes[enough[np.argsort(-uses[enough], kind="stable")[:most]]]

    def digests(self) -> np.ndarray:
        """Returns a number for each text `[D]`, which texts with the same grams share."""
        return self.counts.astype(np.uint64) @ mixed(self.codes)


class GramReader:
    """Reads texts with a corpus's tokeniser. A word outside its vocabulary is in no gram."""

    def __init__(self, corpus: Corpus) -> None:
        self._lexer = Lexer(corpus.tokenizer, _Ids(corpus).__getitem__)
        self._num_words = len(corpus.vocabulary)

    def __call__(self, texts: Sequence[str]) -> Grams:
        """Returns their grams. It is the quicker for having read others."""
        return tally(*self.uses(texts), len(texts))

    def uses(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns a code for each use of a gram, and the number of its text."""
        codes, owners, done = [], [], 0
        for words, sizes in self._lexer(texts):
            text = np.arange(done, done := done + len(sizes), dtype=np.int32).repeat(sizes)
            known = words != _UNKNOWN
            paired = known[:-1] & known[1:] & (text[:-1] == text[1:])
            pairs = (words[:-1] + np.int64(1)) * self._num_words + words[1:]
            codes += [words[known], pairs[paired]]
            owners += [text[known], text[1:][paired]]
        return np.concatenate(codes), np.concatenate(owners)


def tally(codes: np.ndarray, texts: np.ndarray, num_texts: int) -> Grams:
    """Counts uses of grams. `codes` are overwritten."""
    bits = num_texts.bit_length()
    if int(codes.max(initial=0)) >> 63 - bits:
        distinct, ranks = np.unique(codes, return_inverse=True)
        return tally(ranks, texts, num_texts)._replace(codes=distinct)
    # Sorting numbers is several times as fast as finding their order.
    codes <<= bits
    codes |= texts
    codes.sort()
    texts = codes.astype(np.int32) & 2**bits - 1
    codes >>= bits
    is_first = np.ones(len(codes) + 1, bool)
    np.not_equal(codes[1:], codes[:-1], is_first[1:-1])
    starts = np.flatnonzero(is_first).astype(np.int32)
    by_gram = np.ones(len(codes), np.float32), texts, starts
    counts = scipy.sparse.csc_array(by_gram, (num_texts, len(starts) - 1)).tocsr()
    counts.sum_duplicates()
    return Grams(codes[starts[:-1]], counts)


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
    places = columns.astype(np.int32), np.arange(len(columns) + 1, dtype=np.int32)
    ones = np.ones(len(columns), np.float32)
    return scipy.sparse.csr_array((ones, *places), (len(columns), width))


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
