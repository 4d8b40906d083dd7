"""Fits the sparse terms of a run on logs, and gives its trained topics their share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qlda_jax.data.episodes import Played
from qlda_jax.logs import ridge
from qlda_jax.logs.accuracy import scored_steps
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
    """Fits models to the training episodes. The validation episodes decide each part's share.

    Making one is most of the work, and needs no topics.

    Attributes:
      baselines: For each of the first steps, a ridge for the return from there on.
    """

    def __init__(self, dataset: Dataset, discount: float, bootstraps: bool = False) -> None:
        self._dataset, self._discount = dataset, discount
        self._validation = validation = self._sample(1, _VALIDATION_STEPS)
        train, corpora = dataset.sample(0, _RIDGE_STEPS), dataset.train.corpora
        both = Talks(Played.join(train.played, validation.played).chosen(), corpora)
        groups, last = np.append(train.groups, validation.groups), both.episodes.last
        validates, rewards = np.arange(len(groups)) >= len(train.groups), both.episodes.reward[last]
        held_out = [validates, *ridge.enough_folds(groups)]
        ending, self._blind = Ridge.fit(both, last, rewards, held_out)
        self.baselines = list(_baselines(both, validates, scored_steps(dataset), discount))
        logged, talks = map(both.of_part, (dataset.kept, validation.played))
        del both
        coherence = Coherence.fit(logged, talks)
        self._adjuster = Adjuster(logged, dataset.owners, discount)
        self._fitting = Fitting(self._adjuster, Effects(self._adjuster).find())
        self._returns = dataset.sample(0).played.episodes.returns_to_go(discount)
        first = self._returns[logged.episodes.start]
        limits, usual = np.array([[rewards.min(), rewards.max()], [first.mean(), first.std()]])
        offered = bool(logged.episodes.num_actions.max() > 1)
        self._rest = (coherence, ending, np.zeros(4), limits, usual, offered, bootstraps)
        self._judged = Talks(_with_rivals(validation), corpora, talks.grams)
        self._plain = self._fitted(np.zeros(len(logged)))

    def _sample(self, split: int, most_steps: int) -> Sample:
        """Takes fewer steps of logs that offer very many replies at each."""
        offers = self._dataset.train.episodes.num_actions.mean()
        return self._dataset.sample(split, int(most_steps * min(1, _USUAL_OFFERS / offers)))

    def _fitted(self, q: np.ndarray, *share: float) -> Advisor:
        has, adjuster, advantage = self._fitting.has, self._adjuster, self._fitting.fit(q, *share)
        left = self._returns - advantage.changes(has, q)
        outlook = Outlook.fit(adjuster.talks, advantage.found(has), left, adjuster.groups)
        return Advisor(advantage, outlook, *self._rest)

    def advisor(self, q_fn: Values) -> Advisor:
        """Returns the whole model."""
        talks, advisor = self._judged, self._plain
        judge = _Judge(talks, q_fn(talks.played), self._validation.groups, self._discount)
        if share := judge.share_of_q(advisor):
            advisor = self._fitted(q_fn(self._dataset.kept.chosen()), share.effect, share.error)
        return advisor._replace(shares=judge.shares_of_ending(advisor, self._blind))

    def gains(self, advisor: Advisor, q_fn: Values) -> dict[str, Any]:
        """Returns what following the first reply of `Advisor.advise` would gain."""
        corpora, (kept, texts) = self._dataset.train.corpora, self._dataset.kept

        def advise(played: Played) -> np.ndarray:
            ids = np.array([corpora.action.ids[text] for text in texts.action])
            familiarity, choices = Familiarity(corpora.action, ids[kept.chosen]), []
            for talks in in_blocks(played, corpora):
                episodes, uses_q = talks.episodes, advisor.bootstraps or advisor.advantage.share
                q = q_fn(talks.played) if uses_q else np.zeros(len(episodes.actions))
                unfamiliar = familiarity.unfamiliar(talks.texts.action)
                order = advisor.advise(talks, q, unfamiliar[episodes.actions]).order
                choices.append(order[episodes.first_action] - episodes.first_action)
            return np.concatenate(choices)

        train, test = (self._sample(split, _GAIN_STEPS) for split in (0, 2))
        tested, validated = estimate_gains(train.played, (test, self._validation), corpora, advise)
        whole = not validated.get("gain_replies")
        return tested | {"validation_gain": validated["gain"] if whole else None}


def _baselines(talks: Talks, validates: np.ndarray, count: int, discount: float) -> Iterator[Ridge]:
    returns = talks.episodes.returns_to_go(discount)
    for time in range(min(count, talks.time.max() + 1)):
        steps = np.flatnonzero(talks.time == time)
        steps = steps[:: -(-len(steps) // _BASELINE_CASES)]
        yield Ridge.fit(talks, steps, returns[steps], [validates[talks.episode[steps]]])[0]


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
