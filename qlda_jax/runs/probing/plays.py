"""Episodes of the final policy, and their replays with one choice changed.

A situation is a passage with its set of actions. An episode visits it once: the first time.

Axes: E episodes, N steps of all episodes end to end, V visits.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlda_jax.data.episodes import NO_CHOICE, Episodes
from qlda_jax.runs.probing.rollouts import Rollouts, Trials, scramble
from qlda_jax.text.bags import ranges

_GROWTH = 8  # Of one batch over those before it, which tell what it will cost.


class Unrepeatable(Exception):
    """A seed and the same choices did not bring the same passages."""


class Plays:
    """Trials that have been played, and their last passages `[E]`."""

    def __init__(self, trials: Trials, episodes: Episodes, endings: np.ndarray) -> None:
        self.trials, self.episodes, self.endings = trials, episodes, endings
        self.start, self.episode, self.time = episodes.start, episodes.episode, episodes.time
        self.returns, self.chosen = episodes.returns, episodes.chosen
        self._first_action = episodes.first_action

    def __len__(self) -> int:
        return len(self.start)

    @functools.cached_property
    def situation(self) -> np.ndarray:
        """A hash of each step's situation, `[N]`."""
        hashes = scramble(2 * np.arange(self.episodes.actions.max(initial=0) + 1) + 1)
        actions = np.add.reduceat(hashes[self.episodes.actions], self._first_action)
        return scramble(2 * self.episodes.observation) + actions

    @functools.cached_property
    def decisions(self) -> np.ndarray:
        """The steps `[V]` that are visits, offer a real choice, and follow any forced one."""
        actions, first = self.episodes.actions, self._first_action
        varied = np.minimum.reduceat(actions, first) < np.maximum.reduceat(actions, first)
        steps = np.flatnonzero(varied & (self.episodes.choice != NO_CHOICE))
        keys = self.situation[steps] + scramble(self.episode[steps], stream=1)
        steps = np.sort(steps[np.unique(keys, return_index=True)[1]])
        return steps[self.time[steps] > self.trials.time.max(1)[self.episode[steps]]]

    @functools.cached_property
    def visits(self) -> dict[int, np.ndarray]:
        """Those steps by situation, the most met first."""
        steps = self.decisions[np.argsort(self.situation[self.decisions], kind="stable")]
        keys, first, counts = np.unique(
            self.situation[steps], return_index=True, return_counts=True
        )
        order = np.lexsort((steps[first], -counts))
        return {keys[i].item(): steps[first[i] : first[i] + counts[i]] for i in order}

    def visits_of(self, situation: int, earlier: int | None = None) -> np.ndarray:
        """Returns a situation's visits; with `earlier`, those that came after that passage."""
        steps = self.visits.get(situation, np.zeros(0, int))
        if earlier is None:
            return steps
        visit, passage = self.history(steps)
        return steps[np.unique(visit[passage == earlier])]

    def history(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns all passages read before these steps: for which of them, and the passage."""
        time = self.time[steps]
        passages = self.episodes.observation[ranges(steps - time, time)]
        return np.repeat(np.arange(len(steps)), time), passages

    def offered(self, steps: np.ndarray) -> np.ndarray:
        """Returns the actions `[V, A]` at visits of one situation."""
        slots = np.arange(self.episodes.num_actions[steps].max(initial=1))
        return self.episodes.actions[self._first_action[steps, None] + slots]

    def changed(self, steps: np.ndarray, action: int) -> Trials:
        """Returns the trials that repeat these visits' episodes, and take `action` there."""
        seed, time, choice = (column[self.episode[steps]] for column in self.trials)
        index = np.argmax(self.offered(steps) == action, 1)
        return Trials(
            seed, np.c_[time[:, 1], self.time[steps]], np.c_[choice[:, 1], index].astype(int)
        )


class Question(NamedTuple):
    """What does `action` earn at these visits `[V]`? Those of the lowest `priority` go first."""

    steps: np.ndarray
    action: int
    priority: np.ndarray


class Answers(NamedTuple):
    """What the replays brought.

    Attributes:
      returns: For each question, whole returns at as many of its first visits as were afforded.
      plays: The replays.
      question: `[E]`, which question each of them answers.
    """

    returns: list[np.ndarray]
    plays: Plays
    question: np.ndarray


class Asker:
    """Spends a budget of a game's steps on plays and replays."""

    def __init__(self, rollouts: Rollouts, budget: float, rng: np.random.Generator) -> None:
        self.rollouts, self.num_episodes = rollouts, 0
        self._budget, self._rng = budget, rng

    @property
    def affordable(self) -> float:
        """How many more episodes the budget allows, at their cost so far."""
        return (self._budget / self.rollouts.effort - 1) * self.num_episodes

    def fresh(self, most: int, share: float) -> Plays:
        """Plays new episodes, for up to `share` of the budget that is left."""
        unforced = np.full((most, 2), -1)
        return self._play(Trials(self._rng.integers(2**30, size=most), unforced, unforced), share)

    def ask(self, plays: Plays, questions: Sequence[Question], share: float) -> Answers:
        """Replays visits, for up to `share` of the budget that is left."""
        nothing = Question(np.zeros(0, int), 0, np.zeros(0))
        asked = [*questions, nothing]
        steps, priority = (np.concatenate([one[i] for one in asked]) for i in (0, 2))
        question = np.repeat(np.arange(len(asked)), [len(one.steps) for one in asked])
        # Where the policy took that action itself, the answer is there already.
        new = np.flatnonzero(plays.chosen[steps] != np.array([q.action for q in asked])[question])
        new = new[np.argsort(priority[new], kind="stable")]
        trials = zip(*(plays.changed(one.steps, one.action) for one in asked), strict=True)
        replays = self._play(Trials._make(np.concatenate(own)[new] for own in trials), share)
        done = new[: len(replays)]
        _check_repeated(plays, steps[done], replays)
        returns = plays.returns[plays.episode[steps]]
        returns[new], returns[done] = np.nan, replays.returns
        parts = np.split(returns, np.cumsum([len(one.steps) for one in questions]))[:-1]
        known = [own[: np.argmax(np.append(np.isnan(own), True))] for own in parts]
        return Answers(known, replays, question[done])

    def _play(self, trials: Trials, share: float) -> Plays:
        """Plays as many of the first trials as the share allows."""
        rollouts, begun = self.rollouts, self.rollouts.effort
        allowed, done = share * (self._budget - begun), 0
        episodes, endings = [Episodes.empty()], [np.zeros(0, int)]
        size = rollouts.first_batch if allowed > 0 else 0
        while size := min(size, len(trials.seed) - done):
            played, last = rollouts.play(Trials._make(x[done : done + size] for x in trials))
            episodes.append(played)
            endings.append(last)
            done, spent = done + size, rollouts.effort - begun
            size = int(done * np.clip(allowed / spent - 1, 0, _GROWTH))
            size *= size > done / _GROWTH
        self.num_episodes += done
        played_trials = Trials._make(x[:done] for x in trials)
        return Plays(played_trials, Episodes.join(episodes), np.concatenate(endings))


def _check_repeated(plays: Plays, steps: np.ndarray, replays: Plays) -> None:
    length = plays.time[steps] + 1
    if np.any(replays.episodes.length < length) or np.any(
        plays.situation[ranges(steps + 1 - length, length)]
        != replays.situation[ranges(replays.start, length)]
    ):
        raise Unrepeatable
