"""Played episodes on the host, and the streams of steps that are cut from them for learning.

Axes: E episodes, N steps of all episodes end to end, T time, B lanes, A padded actions.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.text.bags import Bag, Sides, capacity, ranges, round_up
from qlda_jax.text.corpus import Corpus

NO_CHOICE = -1


class Steps(NamedTuple):
    """Steps with padded action sets. Texts are ids in a corpus, and -1 is no text."""

    observation: Any  # [...], or [..., P] where a passage has several parts
    actions: Any  # [..., A]
    choice: Any  # [...]; NO_CHOICE where a time limit struck, and in padding
    reward: Any  # [...] received after the choice
    first: Any  # [...] an episode starts here
    ended: Any  # [...] the choice led to an ending


class Episodes(NamedTuple):
    """Whole episodes without padding.

    One that a time limit cut off has a last step with NO_CHOICE, from which values bootstrap.
    """

    length: np.ndarray  # [E]
    observation: np.ndarray  # [N]
    num_actions: np.ndarray  # [N]
    actions: np.ndarray  # [sum of num_actions]
    choice: np.ndarray  # [N]
    reward: np.ndarray  # [N]

    @classmethod
    def empty(cls) -> Episodes:
        """Returns no episodes."""
        none = np.zeros(0, np.int32)
        return cls(none, none, none, none, none, np.zeros(0))

    @classmethod
    def from_padded(cls, length: np.ndarray, steps: Steps) -> Episodes:
        """Takes steps `[E, T]`, of which each episode has the first `length`."""
        real = np.arange(steps.choice.shape[1]) < length[:, None]
        actions, choice = steps.actions[real], steps.choice[real]
        offered = actions >= 0
        before = np.sum(offered & (np.arange(actions.shape[1]) < choice[:, None]), 1)
        columns = (length[length > 0], steps.observation[real], offered.sum(1), actions[offered])
        ids = (x.astype(np.int32) for x in (*columns, np.minimum(choice, before)))
        return cls._make([*ids, steps.reward[real]])

    @classmethod
    def join(cls, parts: Iterable[Episodes]) -> Episodes:
        """Puts episodes end to end."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def start(self) -> np.ndarray:
        """The first step of each episode, `[E]`."""
        return np.cumsum(self.length) - self.length

    @property
    def first_action(self) -> np.ndarray:
        """Where each step's actions begin in `actions`, `[N]`."""
        return np.cumsum(self.num_actions) - self.num_actions

    @property
    def returns(self) -> np.ndarray:
        """Undiscounted returns, `[E]`."""
        return np.add.reduceat(self.reward, self.start)

    @property
    def cut_off(self) -> np.ndarray:
        """Whether each episode met the time limit, `[E]`."""
        return self.choice[self.last] == NO_CHOICE

    @property
    def episode(self) -> np.ndarray:
        """Each step's episode, `[N]`."""
        return np.repeat(np.arange(len(self.length)), self.length)

    @property
    def time(self) -> np.ndarray:
        """Each step's place in its episode, `[N]`."""
        return np.arange(len(self.choice)) - np.repeat(self.start, self.length)

    @property
    def last(self) -> np.ndarray:
        """The last step of each episode, `[E]`."""
        return np.cumsum(self.length) - 1

    @property
    def taken(self) -> np.ndarray:
        """Where each step's choice is in `actions`, `[N]`; its first action if it has no choice."""
        return self.first_action + np.maximum(self.choice, 0)

    @property
    def offered_at(self) -> np.ndarray:
        """The step of each entry of `actions`."""
        return np.repeat(np.arange(len(self.choice)), self.num_actions)

    @property
    def chosen(self) -> np.ndarray:
        """The text of each step's choice, `[N]`."""
        return self.actions[self.taken]

    def offered(self, steps: np.ndarray) -> list[np.ndarray]:
        """Returns the actions of each of these steps."""
        spans = zip(self.first_action[steps], self.num_actions[steps], strict=True)
        return [self.actions[first : first + count] for first, count in spans]

    def returns_to_go(self, discount: float) -> np.ndarray:
        """Returns the discounted return from each step on, `[N]`."""
        returns, left = self.reward.copy(), np.repeat(self.length, self.length) - self.time
        span, open_steps = 1, np.arange(len(left))
        while len(open_steps := open_steps[left[open_steps] > span]):  # The span summed doubles.
            returns[open_steps] += discount**span * returns[open_steps + span]
            span *= 2
        return returns

    def steps_of(self, episodes: np.ndarray) -> np.ndarray:
        """Returns the step numbers of some episodes, end to end."""
        return ranges(self.start[episodes], self.length[episodes])

    def select(self, episodes: np.ndarray) -> Episodes:
        """Returns some episodes, in the order given."""
        steps = self.steps_of(episodes)
        actions = self.actions[ranges(self.first_action[steps], self.num_actions[steps])]
        per_step = (self.observation, self.num_actions, self.choice, self.reward)
        observation, num_actions, choice, reward = (column[steps] for column in per_step)
        return Episodes(self.length[episodes], observation, num_actions, actions, choice, reward)

    def sample(self, most_steps: int, rng: np.random.Generator) -> np.ndarray:
        """Returns random episodes' numbers in order: as many as fit, and at least one."""
        order = rng.permutation(len(self.length))
        order = order[self.length[order] <= max(most_steps, self.length.min())]
        return np.sort(
            order[: max(1, np.searchsorted(np.cumsum(self.length[order]), most_steps, "right"))]
        )

    def only_chosen(self) -> Episodes:
        """Returns the episodes without the actions that were not taken."""
        ones = np.ones_like(self.num_actions)
        return self._replace(
            num_actions=ones, actions=self.chosen, choice=np.minimum(self.choice, 0)
        )

    def translate(self, source: Sides[list[str]], target: Sides[Corpus]) -> Episodes:
        """Adds the texts met to `target`, in order of meeting, and uses their ids there."""

        def renumber(ids: np.ndarray, source: list[str], target: Corpus) -> np.ndarray:
            new_ids, first = np.zeros(len(source), np.int32), np.full(len(source), len(ids))
            np.minimum.at(first, ids, np.arange(len(ids)))
            corpora = ids[np.sort(first[first < len(ids)])]
            new_ids[corpora] = [target.intern(source[old]) for old in corpora.tolist()]
            return new_ids[ids]

        observation, actions = map(renumber, (self.observation, self.actions), source, target)
        return self._replace(observation=observation, actions=actions)


class Played(NamedTuple):
    """Episodes, and the texts that their ids stand for."""

    episodes: Episodes
    texts: Sides[list[str]]

    @classmethod
    def join(cls, *parts: Played) -> Played:
        """Puts episodes end to end."""
        ids: Sides[dict[str, int]] = Sides({}, {})

        def renumbered(episodes: Episodes, texts: Sides[list[str]]) -> Episodes:
            heard, said = (
                np.array([known.setdefault(text, len(known)) for text in own], np.int32)
                for known, own in zip(ids, texts, strict=True)
            )
            return episodes._replace(
                observation=heard[episodes.observation], actions=said[episodes.actions]
            )

        episodes = Episodes.join([renumbered(*part) for part in parts])
        return cls(episodes, Sides(*map(list, ids)))

    def chosen(self) -> Played:
        """Returns the episodes without the actions that were not taken."""
        return self._replace(episodes=self.episodes.only_chosen())

    def offering(self, others: np.ndarray) -> Played:
        """Offers at each step what was taken, and then the texts with the ids `others` `[N, A]`."""
        own = self.episodes.only_chosen()
        actions, sizes = np.c_[own.actions, others].ravel(), own.num_actions + others.shape[1]
        return self._replace(episodes=own._replace(num_actions=sizes, actions=actions))

    def select(self, chosen: np.ndarray) -> Played:
        """Returns some episodes, with just their texts."""
        episodes, texts = self.episodes.select(chosen), []
        for name, known in zip(("observation", "actions"), self.texts, strict=True):
            used, ids = np.unique(getattr(episodes, name), return_inverse=True)
            episodes = episodes._replace(**{name: ids.astype(np.int32)})
            texts.append([known[own] for own in used.tolist()])
        return Played(episodes, Sides(*texts))


class Lanes:
    """Lays episodes end to end in lanes."""

    def __init__(self, episodes: Episodes, num_actions: int) -> None:
        self._episodes = episodes
        self._slots = np.arange(num_actions)
        self._start = episodes.start
        self._first_action = episodes.first_action
        self._first = np.zeros(len(episodes.choice), bool)
        self._first[self._start] = True
        self._ended = np.roll(self._first, -1) & (episodes.choice != NO_CHOICE)

    def in_order(self, multiple: int, num_lanes: int) -> np.ndarray:
        """Returns every step number once, `[k · multiple + 1, num_lanes]`, padded with -1."""
        edges = np.append(self._start, len(self._first))
        edges = edges[np.searchsorted(edges, np.linspace(0, edges[-1], num_lanes + 1))]
        numbers = edges[:-1] + np.arange(round_up(np.diff(edges).max(), multiple) + 1)[:, None]
        return np.where(numbers < edges[1:], numbers, -1)

    def steps(self, numbers: np.ndarray) -> Steps:
        """Returns the steps with these numbers. Number -1 is padding."""
        episodes, real = self._episodes, numbers >= 0
        offered = self._slots < (episodes.num_actions[numbers] * real)[..., None]
        actions = episodes.actions[(self._first_action[numbers][..., None] + self._slots) * offered]
        return Steps(
            observation=np.where(real, episodes.observation[numbers], -1),
            actions=np.where(offered, actions, -1),
            choice=np.where(real, episodes.choice[numbers], NO_CHOICE),
            reward=episodes.reward[numbers] * real,
            first=self._first[numbers] | ~real,
            ended=self._ended[numbers] & real,
        )


def own_banks(
    steps: Steps, corpora: Sides[Corpus], num_rows: Sides[int], width: Sides[int]
) -> tuple[Steps, Sides[Bag], Sides[np.ndarray]]:
    """Returns renumbered steps, banks of just their texts in at least this shape, and their ids."""

    def side(ids: np.ndarray, corpus: Corpus, num_rows: int, width: int) -> tuple:
        own, real = np.full(ids.shape, -1, np.int32), ids >= 0
        used, own[real] = np.unique(ids[real], return_inverse=True)
        num_rows = capacity(len(used), num_rows)
        return own, corpus.take(used, num_rows, width), np.resize(used, num_rows)

    ids, banks, used = zip(*map(side, steps[:2], corpora, num_rows, width), strict=True)
    return steps._replace(observation=ids[0], actions=ids[1]), Sides(*banks), Sides(*used)
