"""The phrases that recur in one side's texts.

Axes: N steps, P phrases.
"""

import collections
import itertools
from collections.abc import Collection, Sequence

import numpy as np
import scipy.sparse

from qlda_jax.text.corpus import Corpus
from qlda_jax.text.words import is_telling, locate

_MOST_PHRASES = 2000
_MOST_WORDS = 12  # In a phrase that has been lengthened.

Phrase = tuple[str, ...]


class Phrases:
    """Words and pairs of words, the most used first.

    Attributes:
      listed: Their words.
      used: `[N, P]`, 1 where a step's text has the phrase.
    """

    def __init__(self, corpus: Corpus, ids: np.ndarray, least: int) -> None:
        """`ids` `[N]` are the steps' texts. A phrase is in at least `least` of them."""
        self._tokenizer, self._texts, self._ids = corpus.tokenizer, list(corpus.ids), ids
        numbers: dict[Phrase, int] = collections.defaultdict(itertools.count().__next__)
        rows = [
            [numbers[own] for own in dict.fromkeys([*zip(words), *itertools.pairwise(words)])]
            for words in map(corpus.tokenizer, self._texts)
        ]
        columns = np.fromiter(itertools.chain(*rows), int)
        starts = np.cumsum([0, *map(len, rows)])
        has = scipy.sparse.csr_array(
            (np.ones(len(columns), np.float32), columns, starts), (len(rows), len(numbers))
        )
        counts, phrases = np.bincount(ids, minlength=len(rows)) @ has, list(numbers)
        kept = np.argsort(-counts, kind="stable")[: min(_MOST_PHRASES, np.sum(counts >= least))]
        self.listed, self.used = [phrases[own] for own in kept], has[:, kept][ids]

    def add(self, text: str) -> int:
        """Lists a phrase of any length, and returns its number."""
        words = tuple(self._tokenizer(text))
        has = np.array([_find(words, self._tokenizer(own)) is not None for own in self._texts])
        column = scipy.sparse.csr_array(has[self._ids, None].astype(np.float32))
        self.used = scipy.sparse.hstack([self.used, column], "csr")
        self.listed = [*self.listed, words]
        return len(self.listed) - 1

    def telling(self, allowed: Collection[str] | None) -> np.ndarray:
        """Returns the phrases that say something, in `allowed` words if those are given."""
        return np.flatnonzero(
            [
                any(map(is_telling, own)) and (allowed is None or all(w in allowed for w in own))
                for own in self.listed
            ]
        )

    def written(self, phrase: int) -> str:
        """Returns a phrase as the logs spell it, with the neighbours that it always has."""
        words, places = self.listed[phrase], []
        for text in np.unique(self._ids[self.used[:, [phrase]].nonzero()[0]]).tolist():
            tokens = list(locate(self._tokenizer, self._texts[text]))
            if (at := _find(words, [word for word, _, _ in tokens])) is None:
                return " ".join(words)
            places.append((self._texts[text], tokens, at))

        def shared(offset: int) -> bool:
            found = {
                own[at + offset][0] if 0 <= at + offset < len(own) else "" for _, own, at in places
            }
            return len(found) == 1 and "" not in found

        first, last = 0, len(words) - 1
        while last - first + 1 < _MOST_WORDS and (shared(first - 1) or shared(last + 1)):
            first, last = (first, last + 1) if shared(last + 1) else (first - 1, last)
        text, tokens, at = places[0]
        return " ".join(text[tokens[at + first][1] : tokens[at + last][2]].split())


def _find(phrase: Phrase, words: Sequence[str]) -> int | None:
    starts = (at for at, word in enumerate(words) if (word,) == phrase[:1])
    return next((at for at in starts if tuple(words[at : at + len(phrase)]) == phrase), None)
