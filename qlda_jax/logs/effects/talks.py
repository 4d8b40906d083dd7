"""Episodes as sparse features: what a reply says, and what came before it.

A cue is something that came before a reply. Its key is a gram's code, or a step, times 5 plus the
place in which it is sought.

Axes: E episodes, N steps, O offered replies, D distinct texts, C cues, G grams.
"""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.text.bags import Sides, ranges
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.grams import GramReader, Grams, matches
from qlda_jax.text.tf_idf import unit_tf_idf

PLACES = HEARD, HEARD_EARLIER, SAID_LAST, SAID_EARLIER, STEP = range(5)
ALWAYS = -1  # The key of no cue.
MOST_STEPS = 16  # Later steps count as the last of these.
_MOST_EARLIER = 6_000_000  # Entries of the matrix for one such place.
_BLOCK_OFFERS = 20_000


def keys_of(place: int, codes: np.ndarray) -> np.ndarray:
    """Returns the keys of cues."""
    return codes * len(PLACES) + place


STEPS = keys_of(STEP, np.arange(MOST_STEPS))


class Talks:
    """Episodes, read with a run's vocabularies.

    Attributes:
      ids: For each side `[N]`, the text of each step.
    """

    def __init__(
        self, played: Played, corpora: Sides[Corpus], grams: Sides[Grams] | None = None
    ) -> None:
        self.played, self.corpora = played, corpora
        self.episodes, self.texts = episodes, _ = played
        self.episode, self.time = episodes.episode, episodes.time
        self.offered_at = episodes.offered_at
        self.ids = Sides(episodes.observation, episodes.chosen)
        self.grams = grams or Sides(*map(Grams.of, corpora, self.texts))

    def __len__(self) -> int:
        return len(self.time)

    def of_part(self, played: Played) -> Talks:
        """Returns other episodes. If these have all their texts, those are not read again."""
        known = Sides(*({text: row for row, text in enumerate(own)} for own in self.texts))
        if not (rows := rows_of(played.texts, known)):
            return Talks(played, self.corpora)
        return Talks(played, self.corpora, Sides(*map(_rows, self.grams, rows)))

    @functools.cached_property
    def digests(self) -> Sides[np.ndarray]:
        """For each side `[D]`, a number that texts with the same words share."""
        return Sides(*(side.digests() for side in self.grams))

    def commonest(self, side: int, least: int, most: int | None = None) -> np.ndarray:
        """Returns the codes of the grams that most steps have, and at least `least`."""
        uses = np.bincount(self.ids[side], minlength=len(self.texts[side]))
        return self.grams[side].commonest(uses, least, most)

    def cues(self, least: int, most: Sequence[int]) -> np.ndarray:
        """Returns the keys of the steps, and of the `most` commonest grams in each other place.

        What was said earlier piles up in long chats. There, single words come first, and grams
        that nearly every chat soon has come last.
        """
        keys = [STEPS]
        for place, limit in enumerate(most):
            codes = self.commonest(side := place // 2, least, limit)
            if place in (HEARD_EARLIER, SAID_EARLIER):
                _, columns, left = _firsts(self.episodes, self.has(side, codes)[self.ids[side]])
                costs = np.bincount(columns, left, len(codes))
                order = np.lexsort(
                    (codes >= len(self.corpora[side].vocabulary), costs > 0.7 * len(self))
                )
                codes = codes[np.sort(order[np.cumsum(costs[order]) <= _MOST_EARLIER])]
            keys.append(keys_of(place, codes))
        return np.concatenate(keys)

    def has(self, side: int, codes: np.ndarray) -> csr_array:
        """Returns `[D, G]`, 1 where a text has a gram."""
        has = self.grams[side].on(codes)
        has.data[:] = 1  # `sign` would sort each row.
        return has

    def has_some(self, side: int, codes: np.ndarray) -> tuple[csr_array, np.ndarray | slice]:
        """Returns some columns of `has`, and which. The others are 0."""
        return self.has(side, codes), slice(None)

    def before(self, keys: np.ndarray) -> csr_array:
        """Returns `[N, C]`, 1 where a step has a cue."""
        codes, places = np.divmod(keys, len(PLACES))
        blocks = [csr_array((len(self), 0), dtype=np.float32)]
        places = np.where(places == STEP, -1, places)  # First, as `cues` has them.
        for place in np.unique(places).tolist():
            own, side = codes[places == place], int(place >= SAID_LAST)
            if place < 0:  # Where ALWAYS is too.
                time = self.time.clip(max=MOST_STEPS - 1)
                blocks.append(csr_array((time[:, None] == own) | (own < 0), dtype=np.float32))
                continue
            now = self.has(side, own)[self.ids[side]]
            blocks.append(
                {HEARD: csr_array, SAID_LAST: self.previous}.get(place, self.earlier)(now)
            )
        joined = scipy.sparse.hstack(blocks, "csr")
        if np.all(places[:-1] <= places[1:]):
            return joined
        return joined[:, np.argsort(np.argsort(places, kind="stable"))]

    def previous(self, now: csr_array) -> csr_array:
        """Returns each step's row of the step before, if it has one."""
        rows = np.flatnonzero(self.time)
        own, starts = csr_array(now)[rows - 1], np.append(0, np.cumsum(self.time > 0))
        return csr_array((own.data, own.indices, own.indptr[starts]), now.shape)

    def earlier(self, now: csr_array) -> csr_array:
        """Returns `earlier` for these episodes."""
        return earlier(self.episodes, now)

    def overlaps(self, offers: csr_array, steps: csr_array) -> np.ndarray:
        """Returns the inner product of each row of `offers` `[O, G]` with its step's `[N, G]`."""
        entries, step = offers.tocoo(), self.offered_at
        steps.sort_indices()
        products = entries.data * steps[step[entries.row], entries.col] if entries.nnz else []
        return np.bincount(entries.row, products, len(step))

    # Features are made with these too, so that a subclass may keep them in another kind of array.
    matches = staticmethod(matches)

    @staticmethod
    def beside(blocks: Sequence[csr_array | np.ndarray]) -> csr_array:
        """Joins columns."""
        return scipy.sparse.hstack(list(map(csr_array, blocks)), "csr")

    @staticmethod
    def unit(has: csr_array, rarity: np.ndarray | None = None) -> csr_array:
        """Weighs the columns, if `rarity` is given, and scales the rows to length 1."""
        return unit_tf_idf(has, np.ones(has.shape[1]) if rarity is None else rarity)

    def said_after(self, keys: np.ndarray, codes: np.ndarray) -> csr_array:
        """Returns `[O, len(keys)]`, 1 where an offered reply has a gram and its step the cue."""
        return self.before(keys)[self.offered_at] * self.has(1, codes)[self.episodes.actions]


def rows_of(texts: Sides[list[str]], known: Sides[dict[str, int]]) -> Sides[np.ndarray] | None:
    """Returns the numbers under which texts are known, if they all are."""
    try:
        sides = zip(texts, known, strict=True)
        return Sides(*(np.fromiter(map(ids.__getitem__, own), np.int32) for own, ids in sides))
    except KeyError:
        return None


def _rows(grams: Grams, rows: np.ndarray) -> Grams:
    counts = grams.counts[rows]
    used = np.flatnonzero(np.bincount(counts.indices))
    return Grams(grams.codes[used], counts[:, used])


def spans_of(keys: np.ndarray) -> list[slice]:
    """Returns where each place's keys lie among those that `Talks.cues` gave."""

    def place_at(index: int) -> int:
        return keys.item(index) % len(PLACES)

    indices = range(len(keys))
    edges = [bisect.bisect_left(indices, place, len(STEPS), key=place_at) for place in PLACES]
    spans = itertools.pairwise(edges)
    return [*itertools.starmap(slice, spans), slice(len(STEPS))]


def so_far(episodes: Episodes, values: np.ndarray) -> np.ndarray:
    """Returns the sum of `values` `[N]` over each step's earlier ones."""
    sums = np.cumsum(values) - values
    return sums - np.repeat(sums[episodes.start], episodes.length)


def earlier(episodes: Episodes, now: csr_array) -> csr_array:
    """Returns 1 where an earlier step of the episode has a column of `now` `[N, C]`."""
    steps, columns, left = _firsts(episodes, now)
    places = ranges(steps + 1, left).astype(np.int32), np.repeat(columns, left)
    return csr_array((np.ones(left.sum(), np.float32), places), now.shape)


def _firsts(episodes: Episodes, now: csr_array) -> tuple[np.ndarray, ...]:
    """Returns where each episode first has each column, and how many of its steps are left."""
    (steps, columns), episode = now.tocsc().tocoo().coords, episodes.episode
    first = (np.diff(episode[steps], prepend=-1) != 0) | (np.diff(columns, prepend=-1) != 0)
    return steps[first], columns[first], episodes.last[episode[steps[first]]] - steps[first]


def in_blocks(played: Played, corpora: Sides[Corpus]) -> Iterator[Talks]:
    """Yields the episodes in order, so many at a time that their features fit in memory."""
    blocks = played.episodes.first_action[played.episodes.start] // _BLOCK_OFFERS
    readers = list(map(GramReader, corpora))
    for block in np.unique(blocks):
        own = played.select(blocks == block)
        yield Talks(own, corpora, Sides(*map(GramReader.__call__, readers, own.texts)))
