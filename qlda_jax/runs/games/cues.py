"""The cues of a run on an outside game: which the agent knows, and where its replay has them.

Axes: N steps of the replay, S actions of all steps end to end, P groups of a text.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.learners.replay import Capacity
from qlda_jax.learners.texts import Occurrences
from qlda_jax.runs.games.notes import reread
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Sides
from qlda_jax.text.cues.bank import MOST_CUES, CueBank
from qlda_jax.text.cues.table import GameCues

_MANY_PASSAGES = 512
_LEAST_EPISODES = 2  # Of one round, in which a cue must come up to be learned.


def calls_for_cues(snapshot: Snapshot, played: Played) -> bool:
    """Whether the texts met, with a new round's, show a use for cues.

    A few passages of prose do not. There cues would learn the actions' wording by heart, and the
    policy would fail on a paraphrase. The texts are looked at whenever they have grown by a fifth.
    """
    texts = Sides(
        *(
            [*dict.fromkeys(old + new)]
            for old, new in zip(snapshot.texts, played.texts, strict=True)
        )
    )
    if len(texts.observation) > _MANY_PASSAGES:
        return True
    before, now = (int(math.log(1 + sum(map(len, own)), 1.2)) for own in (snapshot.texts, texts))
    return now > before and any(GameCues(texts, snapshot.corpora.action.tokenizer).worth_reading())


class ReplayCues:
    """The groups `[N, P]` and `[S, P]` of a replay. A resumed run reads them again."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.bank, played = CueBank(snapshot.cues), Played(snapshot.replay, snapshot.texts)
        self._groups = reread(self.bank, snapshot.corpora.action.tokenizer, played)

    def add(
        self, snapshot: Snapshot, episodes: Episodes, groups: Sides[np.ndarray]
    ) -> Sides[Sequence[str]]:
        """Adds a round to a snapshot's replay. Returns the vocabularies with the cues now known.

        Only an action that is taken teaches anything about its cues.
        """
        pairs = zip(self._newest(snapshot.replay), groups, strict=True)
        self._groups, known = Sides(*map(np.concatenate, pairs)), snapshot.cues
        taught, grown = (groups.observation, groups.action[episodes.taken]), []
        for shelf, old, numbers in zip(self.bank.shelves, known, taught, strict=True):
            new = shelf.recurring(numbers, episodes.episode, _LEAST_EPISODES)
            grown.append([*old, *itertools.islice(new, MOST_CUES - 1 - len(old))])
            shelf.learn(grown[-1])
        return Sides(*grown)

    def occurrences(
        self, episodes: Episodes, room: Capacity
    ) -> tuple[Episodes, Sides[Occurrences]]:
        """Returns the newest episodes with an id for each time that a text came up, and those."""
        texts, sides = (episodes.observation, episodes.actions), []
        for shelf, ids, groups, size in zip(
            self.bank.shelves, texts, self._newest(episodes), room[1:], strict=True
        ):
            used = np.arange(len(shelf)) == 0
            used[groups] = True
            rows = shelf.rows(np.flatnonzero(used))
            columns = (ids, (np.cumsum(used, dtype=np.int32) - 1)[groups], rows)
            sides.append(Occurrences(*map(_padded, columns, (size, size, _room(len(rows), size)))))
        observation, actions = (np.arange(len(ids), dtype=np.int32) for ids in texts)
        return episodes._replace(observation=observation, actions=actions), Sides(*sides)

    def _newest(self, episodes: Episodes) -> list[np.ndarray]:
        pairs = zip(self._groups, (episodes.observation, episodes.actions), strict=True)
        return [groups[len(groups) - len(ids) :] for groups, ids in pairs]


def _room(num_groups: int, num_texts: int) -> int:
    """Groups get room with the replay buffer, and then fourfold, since each size is compiled."""
    room = num_texts // 4
    while room < num_groups:
        room *= 4
    return room


def _padded(x: np.ndarray, size: int) -> np.ndarray:
    padded = np.zeros((size, *x.shape[1:]), x.dtype)
    padded[: len(x)] = x
    return padded
