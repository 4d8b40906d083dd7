"""Interned texts and their vocabulary."""

import array
import collections
import copy
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.text.bags import Bag, Sides, capacity, ranges
from qlda_jax.text.lexing import Lexer
from qlda_jax.text.tokens import Tokenizer, tokenize

MAX_BAG_SLOTS = 2**29  # 4 GiB
_BLOCK_WORDS = 2**18


class Corpus:
    """Distinct texts as sparse rows. Texts and words are numbered in order of arrival."""

    def __init__(
        self, texts: Iterable[str] = (), words: Iterable[str] = (), tokenizer: Tokenizer = tokenize
    ) -> None:
        self.texts: list[str] = []
        self.vocabulary = {word: index for index, word in enumerate(words)}
        self.tokenizer = tokenizer
        self.width = 0  # The most distinct words in one text.
        # Whether the vocabulary has stopped growing. One that is given holds for the texts given.
        self.closed = bool(self.vocabulary)
        # Given a word outside the vocabulary, the id to read it as; None ignores it.
        self.stand_in: Callable[[str], int | None] = lambda word: None
        self._words, self._counts = array.array("i"), array.array("i")
        self._starts = array.array("q", [0])
        if distinct := list(dict.fromkeys(texts)):
            self._read(distinct)
        self.closed = False

    @classmethod
    def of_distinct(cls, texts: Sequence[str], tokenizer: Tokenizer) -> Corpus:
        """Returns a corpus of texts that are known to differ."""
        corpus = cls(tokenizer=tokenizer)
        corpus._read(texts)
        return corpus

    def __len__(self) -> int:
        return len(self.texts)

    @functools.cached_property  # Most corpora of large logs are never asked.
    def ids(self) -> dict[str, int]:
        """Each text's id."""
        return {text: index for index, text in enumerate(self.texts)}

    def copy(self) -> Corpus:
        """Returns a corpus that can grow without changing this one."""
        twin = Corpus()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def emptied(self, closed: bool = False) -> Corpus:
        """Returns a corpus with this vocabulary and no texts."""
        twin = Corpus((), self.vocabulary, self.tokenizer)
        twin.closed, twin.stand_in = closed, self.stand_in
        return twin

    def intern(self, text: str) -> int:
        """Returns the id of `text`, adding it and its words if they are new."""
        if text not in self.ids:
            known, counted = self.vocabulary, collections.Counter(self.tokenizer(text))
            if self.closed:
                words, counts = self._known(counted)
            else:
                try:
                    words = list(map(known.__getitem__, counted))
                except KeyError:
                    words = [known.setdefault(word, len(known)) for word in counted]
                counts = list(counted.values())
            self._words.fromlist(words)
            self._counts.fromlist(counts)
            self._starts.append(len(self._words))
            self.width = max(self.width, len(words))
            self.ids[text] = len(self.texts)
            self.texts.append(text)
        return self.ids[text]

    def words_of(self, ids: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields runs of these texts, each with its texts' sizes and its words' ids end to end."""
        words = np.asarray(self._words)
        return ((own, sizes, words[places]) for own, sizes, places in self._blocks(ids))

    def subset(self, ids: np.ndarray, vocabulary: Iterable[str]) -> Corpus:
        """Returns these texts, closed on another vocabulary, without tokenising them again."""
        twin = Corpus((), vocabulary, self.tokenizer)
        twin.texts, twin.closed = [self.texts[old] for old in ids.tolist()], True
        renumbered = np.array([twin.vocabulary.get(word, -1) for word in self.vocabulary], np.int32)
        for _, sizes, places in self._blocks(ids):
            words, counts = (np.asarray(own).take(places) for own in (self._words, self._counts))
            twin._append(renumbered.take(words), counts, sizes)
        return twin

    def word_id(self, word: str) -> int | None:
        """Returns the id that a word is read as, if any."""
        return self.vocabulary[word] if word in self.vocabulary else self.stand_in(word)

    def sparse(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns a copy of the counts, the word ids and the rows' starts: a CSR matrix."""
        return np.array(self._counts), np.array(self._words), np.array(self._starts)

    def widths(self) -> np.ndarray:
        """Returns the number of distinct words in each text."""
        return np.diff(self._starts)

    def take(self, ids: np.ndarray, num_rows: int, width: int) -> Bag:
        """Returns the texts with these ids as bags, `[num_rows, width]` or wider if need be."""
        starts = np.frombuffer(self._starts, np.int64)
        first, sizes = starts[ids], starts[ids + 1] - starts[ids]
        places = ranges(first, sizes)
        columns = (np.frombuffer(own, np.int32)[places] for own in (self._words, self._counts))
        return _bags(sizes, num_rows, width, *columns)

    def encode(self, texts: Sequence[str], num_rows: int, width: int) -> Bag:
        """Returns any texts as bags of known words, `[num_rows, width]` or wider if need be."""
        words, counts, sizes = array.array("i"), array.array("i"), []
        for own, times in map(self._row, texts):
            words.extend(own)
            counts.extend(times)
            sizes.append(len(own))
        return _bags(np.array(sizes, int), num_rows, width, words, counts)

    def _read(self, texts: Sequence[str]) -> None:
        """Adds the first texts, as `intern` would."""
        self.texts = list(texts)
        met: list[str] = []

        @functools.cache
        def number(word: str) -> int:
            met.append(word)
            return len(met) - 1

        ids, known = array.array("i"), self.vocabulary
        for words, sizes in Lexer(self.tokenizer, number)(texts):
            ids.extend([known.get(word, -1) for word in met[len(ids) :]])
            if not self.closed:  # A lexer may meet words in another order than they stand in.
                for new in dict.fromkeys(words[np.asarray(ids).take(words) < 0].tolist()):
                    ids[new] = known.setdefault(met[new], len(known))
            counts = _counts_at_first(words, sizes)
            self._append(np.where(counts, np.asarray(ids).take(words), -1), counts, sizes)

    def _append(self, words: np.ndarray, counts: np.ndarray, sizes: np.ndarray) -> None:
        """Adds rows of these sizes, which come end to end, less their words of id -1."""
        kept = np.flatnonzero(words >= 0)
        ends = np.searchsorted(kept, np.cumsum(sizes)).astype(np.int64)
        self.width = max(self.width, int(np.diff(ends, prepend=0).max(initial=0)))
        self._starts.frombytes((ends + len(self._words)).tobytes())
        self._words.frombytes(words.take(kept).tobytes())
        self._counts.frombytes(counts.take(kept).tobytes())

    def _blocks(self, ids: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        starts, sizes = np.array(self._starts), self.widths()
        for own in np.array_split(ids, 1 + sizes[ids].sum() // _BLOCK_WORDS):
            yield own, sizes[own], ranges(starts[own], sizes[own])

    def _row(self, text: str) -> tuple[Any, ...]:
        """Returns the word ids and their counts."""
        if (index := self.ids.get(text)) is not None:
            span = slice(self._starts[index], self._starts[index + 1])
            return self._words[span], self._counts[span]
        return self._known(word_counts(self.tokenizer, text))

    def _known(self, counted: collections.Counter[str]) -> tuple[list[Any], list[int]]:
        words, counts = list(map(self.vocabulary.get, counted)), list(counted.values())
        if None in words:
            words = list(map(self.word_id, counted))
            counts = [count for word, count in zip(words, counts, strict=True) if word is not None]
            words = [word for word in words if word is not None]
        return words, counts


def texts_of(corpora: Sides[Corpus]) -> Sides[list[str]]:
    """Returns each side's texts by their ids."""
    return Sides(*(list(side.texts) for side in corpora))


def hash_texts(texts: Iterable[str], num_rows: int = 0) -> np.ndarray:
    """Hashes texts by content, never to 0, and pads to at least `num_rows`."""
    hashes = [zlib.crc32(text.encode(errors="surrogatepass")) or 1 for text in texts]
    return np.array(hashes + [0] * (num_rows - len(hashes)), np.uint32)


def counts_of(corpus: Corpus) -> Any:
    """Returns the word counts of a corpus's texts, as a sparse array `[texts, words]`."""
    import scipy.sparse

    return scipy.sparse.csr_array(corpus.sparse(), (len(corpus), len(corpus.vocabulary)))


def _counts_at_first(words: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns how often its text has a word where it first stands, and 0 where it comes again."""
    keys = words.astype(np.int64) << 32 | np.arange(len(words))
    keys.sort()
    places, text = keys & 2**32 - 1, np.repeat(np.arange(len(sizes)), sizes)
    keys += text.take(places) - places
    again = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    counts = np.ones(len(words), np.int32)
    counts[places[again]] = 0
    runs = np.flatnonzero(np.diff(again, prepend=-1) > 1)
    counts[places[again[runs] - 1]] += np.diff(runs, append=len(again))
    return counts


def _bags(sizes: np.ndarray, num_rows: int, width: int, *columns: Any) -> Bag:
    """Pads the word ids and the counts of texts of these sizes, which come end to end."""
    width = capacity(sizes.max(initial=0), width)
    if num_rows * width > MAX_BAG_SLOTS:
        raise QldaError(
            f"{num_rows:,} texts of up to {width:,} distinct words are too many: "
            f"the limit on their product is {MAX_BAG_SLOTS:,}"
        )
    tables = np.zeros((num_rows, width), np.int32), np.zeros((num_rows, width), np.float32)
    filled = np.arange(width) < sizes[:, None]
    for table, column in zip(tables, columns, strict=True):
        table[: len(sizes)][filled] = column
    return Bag(*tables)


@functools.lru_cache(maxsize=2**14)
def word_counts(tokenizer: Tokenizer, text: str) -> collections.Counter[str]:
    """Counts a text's words. Recent answers are kept, so they must not be changed."""
    return collections.Counter(tokenizer(text))
