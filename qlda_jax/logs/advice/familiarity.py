"""Whether a reply is like any that was logged."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax.text.bags import ranges
from qlda_jax.text.corpus import Corpus, counts_of, word_counts
from qlda_jax.text.tf_idf import idf, unit_tf_idf

_NUM_PROBES, _RARE_SHARE = 400, 0.005
_FAMILIAR = 0.5  # A similarity that is enough, however alike the logged replies are.
_BLOCK = 2**22  # Similarities at a time.
_AT_ONCE = 16  # Replies whose similarities to all logged ones stay in the processor's cache.
_NUM_COMMON = 24  # Words that are kept dense. They make up most of a sparse product's work.
_DIGITS = 6  # Of a cosine, in single precision.
_MOST_VERDICTS = 10_000


class Verdict(NamedTuple):
    """What is said of one reply, and its words outside the vocabulary."""

    unfamiliar: bool
    similarity: float
    unread: tuple[str, ...]


class _Vectors(NamedTuple):
    """The entries of some texts' unit tf-idf vectors."""

    num_texts: int
    rows: np.ndarray
    words: np.ndarray
    weights: np.ndarray

    def select(self, chosen: np.ndarray) -> _Vectors:
        """Returns the texts of a mask."""
        own = chosen[self.rows]
        rows = (np.cumsum(chosen) - 1)[self.rows[own]]
        return _Vectors(int(chosen.sum()), rows, self.words[own], self.weights[own])


class Familiarity:
    """The replies that were taken, as unit tf-idf vectors."""

    def __init__(self, corpus: Corpus, chosen: np.ndarray) -> None:
        """`chosen` holds the id of each step's reply."""
        taken = np.array(list(dict.fromkeys(chosen.tolist())))
        counts = counts_of(corpus)[taken]
        self._rarity = 1 + idf(uses := (counts > 0).sum(0), len(taken), smooth=True)
        self._corpus = corpus
        self._verdicts: dict[str, Verdict] = {}
        vectors = unit_tf_idf(counts, self._rarity).astype(np.float32)
        common = np.argsort(-uses, kind="stable")[:_NUM_COMMON]
        self._places = np.full(len(uses), len(common))
        self._places[common] = np.arange(len(common))
        self._common = vectors[:, common].T.toarray("C")
        self._rare = scipy.sparse.csr_array(vectors.T * (self._places == len(common))[:, None])
        self._rare.eliminate_zeros()
        probes = vectors[:: -(-len(taken) // _NUM_PROBES)]
        probes, closest = probes[probes.sum(1) > 0], []
        for start in range(0, probes.shape[0], _AT_ONCE):
            own = probes[start : start + _AT_ONCE].tocoo()
            cosines = self._cosines(_Vectors(own.shape[0], own.row, own.col, own.data))
            cosines[np.arange(len(cosines)), cosines.argmax(1)] = 0  # The probe itself.
            closest += cosines.max(1).tolist()
        self._least = min(_FAMILIAR, float(np.quantile(closest or [0], _RARE_SHARE)))
        self._least += 10.0**-_DIGITS

    def verdicts(self, replies: Sequence[str]) -> list[Verdict]:
        """Judges replies exactly. Stock replies come again, so recent verdicts are kept."""
        if len(known := self._verdicts) > _MOST_VERDICTS:
            known = self._verdicts = {}
        new = [reply for reply in dict.fromkeys(replies) if reply not in known]
        for some in itertools.batched(new, _AT_ONCE, strict=False):
            vectors, mostly_new, unread = self._read(some)
            closest = self._cosines(vectors).max(1).astype(float)
            unfamiliar = ((closest <= self._least) | mostly_new).tolist()
            similarity = closest.round(_DIGITS).clip(max=1).tolist()
            known.update(zip(some, map(Verdict, unfamiliar, similarity, unread), strict=True))
        return [known[reply] for reply in replies]

    def unfamiliar(self, replies: Sequence[str]) -> np.ndarray:
        """Returns just that part of the verdicts, for which a close enough reply ends the search.

        Unfamiliar is mostly new words, or further from the rest than nearly all logged replies are.
        """
        vectors, mostly_new, _ = self._read(replies)
        far, done = np.arange(len(replies)), 0
        while len(far) and done < self._rare.shape[1]:
            span = slice(done, done := done + max(_BLOCK // len(far), 1))
            still = self._cosines(vectors, span).max(1) <= self._least
            far, vectors = far[still], vectors.select(still)
        mostly_new[far] = True
        return mostly_new

    def _cosines(self, vectors: _Vectors, span: slice | None = None) -> np.ndarray:
        """Returns `[texts, logged replies]`, for all of those or a `span`."""
        count, rows, words, weights = vectors
        common, rare = (x[:, span] if span else x for x in (self._common, self._rare))
        dense = np.zeros((count, len(common) + 1), np.float32)
        np.add.at(dense, (rows, self._places[words]), weights)
        cosines = dense[:, :-1] @ common
        sizes = rare.indptr[words + 1] - rare.indptr[words]
        entries = ranges(rare.indptr[words], sizes)
        places = np.repeat(rows * np.int64(rare.shape[1]), sizes) + rare.indices.take(entries)
        np.add.at(cosines.reshape(-1), places, np.repeat(weights, sizes) * rare.data.take(entries))
        return cosines

    def _read(self, replies: Sequence[str]) -> tuple[_Vectors, np.ndarray, list[tuple[str, ...]]]:
        """Also returns which replies are mostly new words, and each one's unknown words."""
        corpus, unread, new = self._corpus, [], []
        entries: list[int] = []
        for row, reply in enumerate(replies):
            counted, unknown = word_counts(corpus.tokenizer, reply), []
            for word, count in counted.items():
                if (known := corpus.word_id(word)) is None:
                    unknown.append(word)
                else:
                    entries += row, known, count
            unread.append(tuple(unknown))
            # An order number is always new, so it does not count.
            new.append(sum(counted[word] for word in unknown if word.isalpha()))
        rows, words, counts = np.array(entries, int).reshape(-1, 3).T
        weights = counts * self._rarity[words].astype(float)
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        mostly_new = np.greater(new, np.bincount(rows, counts, len(replies)))
        return _Vectors(len(replies), rows, words, weights.astype(np.float32)), mostly_new, unread
