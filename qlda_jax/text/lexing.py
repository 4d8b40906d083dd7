"""Tokenises many texts at once, into the numbers of their words.

A piece is what stands between two spaces. Where the tokeniser allows, each distinct piece is
tokenised once, and NumPy finds the others.
"""

import array
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qlda_jax.text.bags import ranges
from qlda_jax.text.tokens import Tokenizer, goes_by_pieces, has_escapes, tokens_of_piece

_FEW = 200  # Texts, which are read sooner one by one.
_BLOCK = 2**19  # Characters at a time.
_MOST_PIECES = 2**19  # That are remembered.
_SLOT_BITS = 19
_KEY_BYTES = 8
# What to keep of the bytes at a piece's start, by its length. A longer one has the key 0.
_MASKS = np.array([256**size - 1 for size in range(_KEY_BYTES + 1)] + [0], np.uint64)


class Lexer:
    """Reads texts. `number_fn` gives a word's number, and must always give the same."""

    def __init__(self, tokenizer: Tokenizer, number_fn: Callable[[str], int]) -> None:
        self._tokenizer, self._number_fn = tokenizer, number_fn
        self._pieces: _Pieces | None = None

    def __call__(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields runs of the texts: their words end to end, and how many each text has."""
        if len(texts) < _FEW:
            yield self._one_by_one(texts)
            return
        read = self._by_pieces if goes_by_pieces(self._tokenizer) else self._one_by_one
        blocks = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts))) // _BLOCK
        cuts = [0, *np.flatnonzero(np.diff(blocks)) + 1, len(texts)]
        yield from (read(texts[start:end]) for start, end in itertools.pairwise(cuts))

    def _one_by_one(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        rows = list(map(self._tokenizer, texts))
        words = np.fromiter(map(self._number_fn, itertools.chain.from_iterable(rows)), np.int32)
        return words, np.fromiter(map(len, rows), np.int64)

    def _by_pieces(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        if self._pieces is None or len(self._pieces) > _MOST_PIECES:
            self._pieces = _Pieces(self._tokenizer, self._number_fn)
        data, ends = _encoded(texts)
        inked = np.frombuffer(data, np.uint8) > ord(" ")
        edges = np.flatnonzero(inked[1:] != inked[:-1]) + 1
        words, counts = self._pieces.read(data, edges[::2], edges[1::2])
        ends = np.append(0, np.cumsum(counts))[np.searchsorted(edges[::2], ends)]
        sizes = np.diff(ends, prepend=0)
        # A text without words may count for its punctuation, or have been left out for its escapes.
        if len(blank := np.flatnonzero(sizes == 0)):
            more, sizes[blank] = self._one_by_one([texts[own] for own in blank.tolist()])
            words = np.insert(words, np.repeat(ends[blank], sizes[blank]), more)
        return words, sizes


class _Pieces(dict[bytes, int]):
    """Numbers pieces, and keeps their words. A table in front of it answers for most short ones."""

    def __init__(self, tokenizer: Tokenizer, number_fn: Callable[[str], int]) -> None:
        self._tokenizer, self._number_fn = tokenizer, number_fn
        self._words, self._starts = array.array("i"), array.array("q", [0])
        self._keys = np.zeros(2**_SLOT_BITS, np.uint64)
        self._numbers = np.zeros(2**_SLOT_BITS, np.int32)

    def __missing__(self, piece: bytes) -> int:
        words = tokens_of_piece(self._tokenizer, piece.decode(errors="surrogatepass"))
        self._words.extend(map(self._number_fn, words))
        self._starts.append(len(self._words))
        return self.setdefault(piece, len(self))

    def read(
        self, data: bytes, starts: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the words of these pieces of `data` end to end, and how many each has."""
        numbers = self._find(data, starts, ends)
        edges = np.frombuffer(self._starts, np.int64)
        counts = np.diff(edges).take(numbers)
        return np.asarray(self._words).take(ranges(edges.take(numbers), counts)), counts

    def _find(self, data: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        windows = np.ndarray(len(data) - _KEY_BYTES + 1, "<u8", data, strides=(1,))
        keys = windows[starts] & _MASKS.take(ends - starts, mode="clip")
        slots = (keys * 0x9E3779B97F4A7C15 >> 64 - _SLOT_BITS).view(np.int64)
        numbers = self._numbers.take(slots)
        missed = np.flatnonzero((self._keys.take(slots) != keys) | (keys == 0))
        spans = zip(starts[missed].tolist(), ends[missed].tolist(), strict=True)
        numbers[missed] = [self[data[start:end]] for start, end in spans]
        # A slot stays with the first piece to come, which is mostly the commoner.
        vacant = missed[self._keys[slots[missed]] == 0]
        taken, first = np.unique(slots[vacant], return_index=True)
        self._keys[taken], self._numbers[taken] = keys[vacant[first]], numbers[vacant[first]]
        return numbers


def _encoded(texts: Sequence[str]) -> tuple[bytes, np.ndarray]:
    """Returns the texts with spaces around them, and where each ends."""
    if has_escapes(joined := " ".join(texts)):  # One may hold spaces.
        return _encoded(["" if has_escapes(text) else text for text in texts])
    own = texts if joined.isascii() else [text.encode(errors="surrogatepass") for text in texts]
    ends = np.cumsum(np.fromiter(map(len, own), np.int64, len(own)) + 1)
    return f" {joined}{' ' * _KEY_BYTES}".encode(errors="surrogatepass"), ends
