"""Whether a reply is like any that was logged."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax.text.corpus import Corpus, counts_of
from qlda_jax.text.tf_idf import idf, unit_tf_idf

_NUM_PROBES, _RARE_SHARE = 400, 0.005
_FAMILIAR = 0.5  # A similarity that is enough, however alike the logged replies are.
_BLOCK = 2**22  # Similarities at a time.
_MOST_VERDICTS = 10_000


class Verdict(NamedTuple):
    """What `Familiarity.judge` says of one reply, and its words outside the vocabulary."""

    unfamiliar: bool
    similarity: float
    unread: tuple[str, ...]


class Familiarity:
    """The replies that were taken, as unit tf-idf vectors."""

    def __init__(self, corpus: Corpus, chosen: np.ndarray) -> None:
        """`chosen` holds the id of each step's reply."""
        taken = np.array(list(dict.fromkeys(chosen.tolist())))
        counts = counts_of(corpus)[taken]
        self._rarity = 1 + idf((counts > 0).sum(0), len(taken), smooth=True)
        self._corpus = corpus
        self._verdicts: dict[str, Verdict] = {}
        vectors = unit_tf_idf(counts, self._rarity)
        self._by_word = vectors.T.tocsr()
        probes = vectors[:: -(-len(taken) // _NUM_PROBES)]
        probes = probes[probes.sum(1) > 0]
        # The closest of all is the probe itself.
        closest = [
            np.sort(np.append(0, (probes[[row]] @ self._by_word).data))[-2]
            for row in range(probes.shape[0])
        ]
        self._least = min(_FAMILIAR, float(np.quantile(closest or [0], _RARE_SHARE)))

    def verdicts(self, replies: Sequence[str]) -> list[Verdict]:
        """Judges replies exactly. Stock replies come again, so recent verdicts are kept."""
        if len(known := self._verdicts) > _MOST_VERDICTS:
            known = self._verdicts = {}
        if new := [reply for reply in dict.fromkeys(replies) if reply not in known]:
            unfamiliar, similarity = (own.tolist() for own in self.judge(new))
            known.update(
                zip(new, map(Verdict, unfamiliar, similarity, map(self._unread, new)), strict=True)
            )
        return [known[reply] for reply in replies]

    def _unread(self, reply: str) -> tuple[str, ...]:
        words = dict.fromkeys(self._corpus.tokenizer(reply))
        return tuple(word for word in words if self._corpus.word_id(word) is None)

    def judge(self, replies: Sequence[str], exact: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Returns which replies are unfamiliar, and each one's cosine to the closest logged one.

        Unfamiliar is mostly new words, or further from the rest than nearly all logged replies
        are. Unless `exact`, the search for a reply stops at one that is close enough.
        """
        vectors, mostly_new = self._vectors(replies)
        closest, done = np.zeros(len(replies)), 0
        open_rows = np.arange(len(replies))
        while len(open_rows) and done < self._by_word.shape[1]:
            more = max(_BLOCK // len(open_rows), 1)
            whole = not done and more >= self._by_word.shape[1]
            logged = self._by_word if whole else self._by_word[:, done : done + more]
            found = _row_maxima((vectors[open_rows] if done else vectors) @ logged)
            closest[open_rows], done = np.maximum(closest[open_rows], found), done + more
            open_rows = open_rows[exact | (closest[open_rows] <= self._least)]
        return (closest <= self._least) | mostly_new, closest

    def _vectors(self, replies: Sequence[str]) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        entries = [
            (row, self._corpus.word_id(word), count, word.isalpha())
            for row, reply in enumerate(replies)
            for word, count in collections.Counter(self._corpus.tokenizer(reply)).items()
        ]
        known = [own for own in entries if own[1] is not None]
        rows, words, counts, _ = np.array(known, int).reshape(-1, 4).T
        excess = -np.bincount(rows, counts, len(replies))
        for row, word, count, is_word in entries:
            excess[row] += count * (word is None and is_word)  # An order number is always new.
        weights = counts * self._rarity[words].astype(float)
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        parts = weights, words, np.searchsorted(rows, np.arange(len(replies) + 1))
        return scipy.sparse.csr_array(parts, (len(replies), len(self._rarity))), excess > 0


def _row_maxima(products: scipy.sparse.csr_array) -> np.ndarray:
    """For entries of 0 or more. SciPy's `max` would sort each row first."""
    maxima, filled = np.zeros(products.shape[0]), np.diff(products.indptr) > 0
    maxima[filled] = np.maximum.reduceat(products.data, products.indptr[:-1][filled])
    return maxima
