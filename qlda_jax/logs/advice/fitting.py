"""Fits the sparse terms of a run on logs, once its topics are trained."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qlda_jax.data.episodes import Played
from qlda_jax.logs import ridge
from qlda_jax.logs.advice.advantage import Fitting
from qlda_jax.logs.advice.advisor import Advisor
from qlda_jax.logs.advice.coherence import Coherence
from qlda_jax.logs.advice.familiarity import Familiarity
from qlda_jax.logs.advice.prediction import Outlook, Ridge
from qlda_jax.logs.dataset import Dataset, Sample
from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.search import Effects
from qlda_jax.logs.effects.talks import Talks, in_blocks
from qlda_jax.logs.gain.estimate import estimate_gains

_RISK = 0.025  # Of giving a share to a part that adds nothing.
_RIDGE_STEPS, _VALIDATION_STEPS = 200_000, 10_000
_GAIN_STEPS, _USUAL_OFFERS = 50_000, 10
_BASELINE_CASES, _NUM_RIVALS = 12_000, 3

Values = Callable[[Played], np.ndarray]  # The topics' Q for each offered reply.


class Teacher:
    """Fits models to the training episodes. The validation episodes decide each part's share."""

    def __init__(self, dataset: Dataset, q_fn: Values, discount: float) -> None:
        self._dataset, self._q_fn, self._discount = dataset, q_fn, discount
        self.validation = self._sample(1, _VALIDATION_STEPS)
        train, corpora = dataset.sample(0, _RIDGE_STEPS), dataset.train.corpora
        self._both = Talks(Played.join(train.played, self.validation.played).chosen(), corpora)
        self._groups = np.append(train.groups, self.validation.groups)
        self._validates = np.arange(len(self._groups)) >= len(train.groups)

    def _sample(self, split: int, most_steps: int) -> Sample:
        """Takes fewer steps of logs that offer very many replies at each."""
        offers = self._dataset.train.episodes.num_actions.mean()
        return self._dataset.sample(split, int(most_steps * min(1, _USUAL_OFFERS / offers)))

    def baselines(self, times: list[int]) -> Iterator[Ridge]:
        """Yields a ridge for the return from each of these steps on, while the sample has it."""
        talks = self._both
        returns = talks.episodes.returns_to_go(self._discount)
        for time in times:
            if not len(steps := np.flatnonzero(talks.time == time)):
                return
            steps = steps[:: -(-len(steps) // _BASELINE_CASES)]
            validates = self._validates[talks.episode[steps]]
            yield Ridge.fit(talks, steps, returns[steps], [validates])[0]

    def advisor(self, bootstraps: bool) -> Advisor:
        """Returns the whole model."""
        dataset, last = self._dataset, self._both.episodes.last
        rewards, folds = self._both.episodes.reward[last], ridge.enough_folds(self._groups)
        ending, blind = Ridge.fit(self._both, last, rewards, [self._validates, *folds])
        logged, talks = map(self._both.of_part, (dataset.kept, self.validation.played))
        coherence = Coherence.fit(logged, talks)
        adjuster = Adjuster(logged, dataset.owners, self._discount)
        fitting = Fitting(adjuster, Effects(adjuster).find())
        returns = dataset.sample(0).played.episodes.returns_to_go(self._discount)
        limits, first = np.array([rewards.min(), rewards.max()]), returns[logged.episodes.start]
        rest = (coherence, ending, np.zeros(4), limits, np.array([first.mean(), first.std()]))
        offered = bool(logged.episodes.num_actions.max() > 1)

        def fitted(q: np.ndarray, *share: float) -> Advisor:
            advantage = fitting.fit(q, *share)
            left = returns - advantage.changes(fitting.has, q)
            outlook = Outlook.fit(logged, advantage.found(fitting.has), left, adjuster.groups)
            return Advisor(advantage, outlook, *rest, offered, bootstraps)

        talks = Talks(_with_rivals(self.validation), talks.corpora, talks.grams)
        judge = _Judge(talks, self._q_fn(talks.played), self.validation.groups, self._discount)
        advisor = fitted(np.zeros(len(logged)))
        if share := judge.share_of_q(advisor):
            advisor = fitted(self._q_fn(dataset.kept.chosen()), share.effect, share.error)
        return advisor._replace(shares=judge.shares_of_ending(advisor, blind))

    def gains(self, advisor: Advisor) -> dict[str, Any]:
        """Returns what following the first reply of `Advisor.advise` would gain."""
        corpora, (kept, texts) = self._dataset.train.corpora, self._dataset.kept

        def advise(played: Played) -> np.ndarray:
            ids = np.array([corpora.action.ids[text] for text in texts.action])
            familiarity, choices = Familiarity(corpora.action, ids[kept.chosen]), []
            for talks in in_blocks(played, corpora):
                episodes, uses_q = talks.episodes, advisor.bootstraps or advisor.advantage.share
                q = self._q_fn(talks.played) if uses_q else np.zeros(len(episodes.actions))
                unfamiliar = familiarity.unfamiliar(talks.texts.action)
                order = advisor.advise(talks, q, unfamiliar[episodes.actions]).order
                choices.append(order[episodes.first_action] - episodes.first_action)
            return np.concatenate(choices)

        train, test = (self._sample(split, _GAIN_STEPS) for split in (0, 2))
        tested, validated = estimate_gains(train.played, (test, self.validation), corpora, advise)
        whole = not validated.get("gain_replies")
        return tested | {"validation_gain": validated["gain"] if whole else None}


class _Judge:
    """Decides shares on the validation episodes, whose offered replies have the Q `[O]`."""

    def __init__(self, talks: Talks, q: np.ndarray, groups: np.ndarray, discount: float) -> None:
        self._talks, self._q, self._groups = talks, q, groups
        self._truth = talks.episodes.returns_to_go(discount)

    def share_of_q(self, advisor: Advisor) -> estimation.Estimate | None:
        """Q earns a share only by what it says of the logged reply against others in its place."""
        talks, episodes = self._talks, self._talks.episodes
        values, units = advisor.values(talks, self._q), (talks.episode, self._groups[talks.episode])
        ours, theirs = (
            x[episodes.taken] - np.add.reduceat(x, episodes.first_action) / episodes.num_actions
            for x in (values, self._q)
        )
        own = values[episodes.taken]
        share, alone = (
            estimation.blend(self._truth, start, own - ours + theirs, *units)
            for start in (own, own - ours)
        )
        return share if share.effect and alone.if_clear(_RISK) else None

    def shares_of_ending(self, advisor: Advisor, blind: ridge.Linear) -> np.ndarray:
        """Returns `Advisor.shares`. `blind` is its ending as fitted without these episodes."""
        talks, last = self._talks, self._talks.episodes.last
        others = (x[talks.episodes.taken][last] for x in (advisor.values(talks, self._q), self._q))
        parts = [np.ones(len(last)), advisor.ending._replace(linear=blind)(talks, last), *others]
        return _stacked(np.stack(parts, 1), self._truth[last], self._groups)


def _stacked(parts: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns the shares of `parts` `[E, 4]`: 1, a ridge's prediction, and two others.

    Only what another knows beyond the ridge is added. The ridge may be right about cases that are
    too rare to be among these.
    """
    shares = np.eye(parts.shape[1])[1]
    for other in np.eye(parts.shape[1])[2:]:
        known = np.c_[np.eye(parts.shape[1])[0], shares]
        new = other - known @ np.linalg.lstsq(parts @ known, parts @ other)[0]
        found = estimation.blend(
            truth, parts @ shares, parts @ (shares + new), np.arange(len(truth)), groups
        )
        shares = shares + found.if_clear(_RISK) * new
    return shares


def _with_rivals(sample: Sample) -> Played:
    """Unless the logs have offers, adds replies that other episodes gave at the same step."""
    episodes, rng = sample.played.episodes, np.random.default_rng(0)
    if episodes.num_actions.max() > 1:
        return sample.played
    order, counts = np.argsort(time := episodes.time, kind="stable"), np.bincount(time)
    drawn = (np.cumsum(counts) - counts)[time] + rng.integers(
        counts[time], size=(_NUM_RIVALS, len(time))
    )
    return sample.played.offering(episodes.chosen[order[drawn.T]])
