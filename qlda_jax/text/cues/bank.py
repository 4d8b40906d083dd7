"""Numbers groups of cues, and writes them as the rows of an agent's cue tables.

Axes: G groups, W slots of a group, N steps, S actions of all steps end to end, P groups of a text.
"""

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qlda_jax.text.bags import Sides, ranges
from qlda_jax.text.cues.matching import Cues
from qlda_jax.text.cues.reader import NUM_GROUPS, StepCues

WIDTHS = Sides(128, 48)  # The most known cues of a group that an agent reads.
MOST_CUES = 2**14  # Of one side.
NO_CUE = 0  # The row of padding and of unknown cues. It is never read.
_GROUPS_AT_ONCE = 2**14


class Shelf:
    """The groups of one side. Number 0 is the empty group."""

    def __init__(self, known: Sequence[str], width: int) -> None:
        self._width, self._ids = width, dict[str, int]()
        self._groups: dict[Cues, int] = {(): 0}
        self._cues, self._starts = array.array("i"), array.array("q", [0, 0])
        self._rows = array.array("i")  # By a cue's id.
        self._known: dict[str, int] = {}
        self.learn(known)

    def __len__(self) -> int:
        return len(self._groups)

    def learn(self, known: Sequence[str]) -> None:
        """Takes note of a vocabulary that has grown. A cue's row is its place in it, from 1."""
        for row, cue in itertools.islice(enumerate(known, 1), len(self._known), None):
            self._known[cue] = row
            if cue in self._ids:
                self._rows[self._ids[cue]] = row

    def numbers(self, groups: Iterable[Cues]) -> list[int]:
        """Returns the groups' numbers."""
        known = self._groups
        return [n if (n := known.get(group)) is not None else self._add(group) for group in groups]

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the rows `[..., W]` of the known cues in these groups."""
        flat, found = numbers.ravel(), np.zeros((numbers.size, self._width), np.uint16)
        for start in range(0, len(flat), _GROUPS_AT_ONCE):
            owner, cues = self._members(flat[start : start + _GROUPS_AT_ONCE])
            rows = np.frombuffer(self._rows, np.int32)[cues]
            owner, rows = owner[rows != NO_CUE], rows[rows != NO_CUE]
            slot = np.arange(len(owner)) - np.searchsorted(owner, owner)
            fits = slot < self._width
            found[start + owner[fits], slot[fits]] = rows[fits]
        return found.reshape(*numbers.shape, self._width)

    def recurring(self, numbers: np.ndarray, episode: np.ndarray, least: int) -> Iterator[str]:
        """Yields the unknown cues of groups `[N, P]` that so many episodes have, by count."""
        owner, cues = self._members(numbers.ravel())
        met = np.unique(episode[owner // numbers.shape[1]] * np.int64(len(self._ids)) + cues)
        counts, names = np.bincount(met % len(self._ids)), list(self._ids)
        ranked = sorted((-counts[i], names[i]) for i in np.flatnonzero(counts >= least))
        return (cue for _, cue in ranked if cue not in self._known)

    def _members(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = np.frombuffer(self._starts, np.int64)
        sizes = starts[numbers + 1] - starts[numbers]
        cues = np.frombuffer(self._cues, np.int32)[ranges(starts[numbers], sizes)]
        return np.repeat(np.arange(len(numbers)), sizes), cues

    def _add(self, group: Cues) -> int:
        for cue in [cue for cue in group if cue not in self._ids]:
            self._ids[cue] = len(self._ids)
            self._rows.append(self._known.get(cue, NO_CUE))
        self._cues.extend(map(self._ids.__getitem__, group))
        self._starts.append(len(self._cues))
        return self._groups.setdefault(group, len(self._groups))


class CueBank:
    """The groups that episodes have met, read by one vocabulary for each side."""

    def __init__(self, known: Sides[Sequence[str]]) -> None:
        self.shelves = Sides(*map(Shelf, known, WIDTHS))

    def numbers(self, step: StepCues) -> Sides[list[int]]:
        """Returns the numbers of a step's groups."""
        return Sides(*map(Shelf.numbers, self.shelves, step))

    def rows(self, numbers: Sides[np.ndarray]) -> Sides[np.ndarray]:
        """Returns `[..., P · W]` rows for numbers `[..., P]`."""
        found = map(Shelf.rows, self.shelves, numbers)
        return Sides(*(own.reshape(*own.shape[:-2], -1) for own in found))

    def rows_of(self, steps: Sequence[StepCues]) -> Sides[np.ndarray]:
        """Returns the rows `[N, C]` and `[N, A, C]` of steps that have A actions each."""
        passages, actions = self.rows(stacked(list(map(self.numbers, steps))))
        return Sides(passages, actions.reshape(len(steps), -1, actions.shape[1]))


def stacked(steps: Sequence[Sides[list[int]]]) -> Sides[np.ndarray]:
    """Returns the numbers of steps as arrays `[N, P]` and `[S, P]`."""
    flat = (itertools.chain.from_iterable(step[side] for step in steps) for side in (0, 1))
    pairs = zip(flat, NUM_GROUPS, strict=True)
    return Sides(*(np.fromiter(own, np.int32).reshape(-1, size) for own, size in pairs))
