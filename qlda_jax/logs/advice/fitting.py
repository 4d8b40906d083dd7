"""Fits the sparse terms of a run on logs, once its topics are trained."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qlda_jax.data.episodes import Played
from qlda_jax.logs import ridge
from qlda_jax.logs.advice.advantage import Advantage, Fitting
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
        """Yields a ridge for the return from each of these steps on."""
        talks = self._both
        returns = talks.episodes.returns_to_go(self._discount)
        for time in times:
            steps = np.flatnonzero(talks.time == time)
            steps = steps[:: -(-len(steps) // _BASELINE_CASES)]
            yield Ridge.fit(talks, steps, returns[steps], [self._validates[talks.episode[steps]]])[
                0
            ]

    def advisor(self, bootstraps: bool) -> Advisor:
        """Returns the whole model."""
        dataset, last = self._dataset, self._both.episodes.last
        rewards, folds = self._both.episodes.reward[last], ridge.enough_folds(self._groups)
        ending, blind = Ridge.fit(self._both, last, rewards, [self._validates, *folds])
        logged = Talks(dataset.kept, dataset.train.corpora)
        coherence = Coherence.fit(logged, self.validation.played)
        adjuster, q = (
            Adjuster(logged, dataset.owners, self._discount),
            self._q_fn(dataset.kept.chosen()),
        )
        fitting = Fitting(adjuster, Effects(adjuster).find(), q)
        returns = dataset.sample(0).played.episodes.returns_to_go(self._discount)
        limits, first = np.array([rewards.min(), rewards.max()]), returns[logged.episodes.start]
        rest = (coherence, ending, np.zeros(4), limits, np.array([first.mean(), first.std()]))

        offered = bool(logged.episodes.num_actions.max() > 1)

        def completed(advantage: Advantage) -> Advisor:
            terms = advantage.terms(logged)[logged.episodes.taken]
            given = advantage.found(terms), returns - advantage.changes(terms, q), adjuster.groups
            return Advisor(advantage, Outlook.fit(logged, *given), *rest, offered, bootstraps)

        advisor, talks = (
            completed(fitting.fit()),
            Talks(_with_rivals(self.validation), logged.corpora),
        )
        episodes, groups, offers = talks.episodes, self.validation.groups, self._q_fn(talks.played)
        truth, values = episodes.returns_to_go(self._discount), advisor.values(talks, offers)
        # Q earns a share only by what it says of the logged reply against others in its place.
        own, units = values[episodes.taken], (talks.episode, groups[talks.episode])
        ours, theirs = (
            x[episodes.taken] - np.add.reduceat(x, episodes.first_action) / episodes.num_actions
            for x in (values, offers)
        )
        share = estimation.blend(truth, own, own - ours + theirs, *units)
        if share.effect and estimation.blend(
            truth, own - ours, own - ours + theirs, *units
        ).if_clear(_RISK):
            advisor = completed(fitting.fit(share.effect, share.error))
            own = advisor.values(talks, offers)[episodes.taken]
        last = episodes.last
        parts = [
            np.ones(len(last)),
            blind(ending.features(talks, last)),
            own[last],
            offers[episodes.taken][last],
        ]
        return advisor._replace(shares=_stacked(np.stack(parts, 1), truth[last], groups))

    def gains(self, advisor: Advisor) -> dict[str, Any]:
        """Returns what following the first reply of `Advisor.advise` would gain."""
        dataset = self._dataset

        corpora, (kept, texts) = dataset.train.corpora, dataset.kept

        def advise(played: Played) -> np.ndarray:
            ids = np.array([corpora.action.ids[text] for text in texts.action])
            familiarity, choices = Familiarity(corpora.action, ids[kept.chosen]), []
            for talks in in_blocks(played, corpora):
                episodes, uses_q = talks.episodes, advisor.bootstraps or advisor.advantage.share
                q = self._q_fn(talks.played) if uses_q else np.zeros(len(episodes.actions))
                unfamiliar = familiarity.judge(talks.texts.action, exact=False)[0]
                order = advisor.advise(talks, q, unfamiliar[episodes.actions]).order
                choices.append(order[episodes.first_action] - episodes.first_action)
            return np.concatenate(choices)

        train, test = (self._sample(split, _GAIN_STEPS) for split in (0, 2))
        tested, validated = estimate_gains(train.played, (test, self.validation), corpora, advise)
        whole = not validated.get("gain_replies")
        return tested | {"validation_gain": validated["gain"] if whole else None}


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
