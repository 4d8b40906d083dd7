"""Interned texts and their vocabulary."""

import collections
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from qlda_jax.errors import QldaError
from qlda_jax.text.bags import Bag, capacity
from qlda_jax.text.tokens import tokenize

MAX_BAG_SLOTS = 2**29  # 4 GiB


class Corpus:
    """Distinct texts as sparse rows. Texts and words are numbered in order of arrival."""

    def __init__(self, texts: Iterable[str] = (), words: Iterable[str] = ()) -> None:
        self.ids: dict[str, int] = {}
        self.vocabulary = {word: index for index, word in enumerate(words)}
        self.width = 0  # The most distinct words in one text.
        # Given a word outside the vocabulary, the id to read it as; None ignores it.
        self.stand_in: Callable[[str], int | None] = lambda word: None
        self._rows: dict[str, np.ndarray] = {"": np.zeros((2, 0), np.int32)}
        for text in texts:
            self.intern(text)

    def __len__(self) -> int:
        return len(self.ids)

    def copy(self) -> "Corpus":
        """Returns a corpus that can grow without changing this one."""
        twin = Corpus()
        twin.ids, twin.vocabulary = self.ids.copy(), self.vocabulary.copy()
        twin.width, twin._rows = self.width, self._rows.copy()
        return twin

    def intern(self, text: str) -> int:
        """Returns the id of `text`, adding it and its words if they are new."""
        if text not in self.ids:
            for word in _word_counts(text):
                self.vocabulary.setdefault(word, len(self.vocabulary))
            self._rows[text] = self._row(text)
            self.width = max(self.width, self._rows[text].shape[1])
            self.ids[text] = len(self.ids)
        return self.ids[text]

    def encode(self, texts: Sequence[str], num_rows: int, width: int) -> Bag:
        """Returns any texts as bags of known words, `[num_rows, width]` or wider if need be."""
        rows = [self._row(text) for text in texts]
        width = capacity(max((row.shape[1] for row in rows), default=0), width)
        if num_rows * width > MAX_BAG_SLOTS:
            raise QldaError(
                f"{num_rows:,} texts of up to {width:,} distinct words are too many: "
                f"the limit on their product is {MAX_BAG_SLOTS:,}"
            )
        table = np.zeros((2, num_rows, width), np.int32)
        for index, row in enumerate(rows):
            table[:, index, : row.shape[1]] = row
        return Bag(table[0], table[1].astype(np.float32))

    def _row(self, text: str) -> np.ndarray:
        if text in self._rows:
            return self._rows[text]
        known, counts = self.vocabulary, _word_counts(text)
        ids = (known[word] if word in known else self.stand_in(word) for word in counts)
        pairs = [pair for pair in zip(ids, counts.values(), strict=True) if pair[0] is not None]
        return np.array(pairs, np.int32).reshape(-1, 2).T


@functools.lru_cache(maxsize=2**14)
def _word_counts(text: str) -> collections.Counter[str]:
    return collections.Counter(tokenize(text))
