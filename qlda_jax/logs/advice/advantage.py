"""What a reply changes, given all that came before it, and how sure that is.

It is a sum of terms: the findings, which are not shrunk; the reply's grams, and the reply as a
whole after this very text, which are; and a share of the topics' Q.

Axes: N steps, O offered replies, F terms, J findings, G grams, P pairs of texts, M draws.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special
from scipy.sparse import csr_array

from qlda_jax.logs import ridge
from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.search import Finding, keys_and_codes
from qlda_jax.logs.effects.talks import ALWAYS, Talks
from qlda_jax.text.grams import indicators, mixed

_MOST_GRAMS, _MOST_PAIRS = 500, 300  # That get a weight.
_PENALTIES = (1e12, 3e3, 1e3, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.1)
_NUM_DRAWS = 100
_RISK = 0.01  # Of taking noise for a reason to give terms any weight.
# A prior on one term's effect: standard deviations, in those of the outcome, and their chances.
_SIZES, _CHANCES = np.c_[[0.3, 1.0, 3.0]], np.c_[[0.85, 0.12, 0.03]]


class Terms(NamedTuple):
    """What a reply may have. The columns are in this order."""

    cues: np.ndarray  # [J]
    phrases: np.ndarray  # [J]
    grams: np.ndarray  # [G]
    pairs: np.ndarray  # [P]

    @classmethod
    def of(cls, talks: Talks, findings: Sequence[Finding]) -> Terms:
        """Lists the findings and all that recurs, the commonest first."""
        least = int(np.clip(len(talks) // 500, 2, 10))
        pairs, counts = np.unique(_pairs(talks)[talks.episodes.taken], return_counts=True)
        pairs = pairs[np.argsort(-counts, kind="stable")[: np.sum(counts > least)]]
        return cls._make([*keys_and_codes(findings), talks.commonest(1, least), pairs])

    @property
    def weighed(self) -> np.ndarray:
        """The columns that get a weight."""
        first = np.arange(len(self.cues) + min(len(self.grams), _MOST_GRAMS))
        pairs = np.arange(min(len(self.pairs), _MOST_PAIRS)) + len(self.cues) + len(self.grams)
        return np.concatenate([first, pairs])

    def tried(self, terms: csr_array) -> np.ndarray:
        """Returns whether replies with `terms` `[O, F]` often answered this very text."""
        return terms[:, terms.shape[1] - len(self.pairs) :].sum(1) > 0

    def __call__(self, talks: Talks) -> csr_array:
        """Returns `[O, F]`, 1 where an offered reply has a term."""
        found, said = talks.said_after(self.cues, self.phrases), talks.has(1, self.grams)
        pairs = talks.matches(_pairs(talks), self.pairs)
        return talks.beside([found, said[talks.episodes.actions], pairs])


class Advantage(NamedTuple):
    """A fitted sum of terms."""

    terms: Terms
    weights: np.ndarray  # [F]
    draws: np.ndarray  # [weighed terms, M]: errors of the weights, as they might be.
    odds: np.ndarray  # [F] that a term has an effect which the weights lack;
    lack: np.ndarray  # [F] and then its mean square.
    unseen: float  # That of a term which never recurred.
    varying: float  # The variance of what depends on the situation, in so far as those recur.
    share: float  # Of the topics' Q.
    share_error: float
    freedom: int

    def changes(self, terms: csr_array, q: np.ndarray) -> np.ndarray:
        """Returns what replies with these terms `[O, F]` and this Q add to a value."""
        return terms @ self.weights + self.share * q

    def found(self, terms: csr_array) -> np.ndarray:
        """Returns what the findings alone add."""
        return terms[:, : len(self.terms.cues)] @ self.weights[: len(self.terms.cues)]

    def reach(
        self, terms: csr_array, q: np.ndarray, rivals: np.ndarray, hidden: bool = True
    ) -> np.ndarray:
        """Returns half the width of the 95% interval for each reply's margin over its rival.

        It allows for the weights' errors. With `hidden`, it also supposes that one of the terms
        by which the replies differ has an effect of its own, which shrinking has hidden.
        """
        [used] = np.nonzero(np.ones(terms.shape[0], np.float32) @ terms)  # Few, in one dialogue.
        own, rows = terms[:, used], np.full(terms.shape[1], -1)
        rows[self.terms.weighed] = np.arange(len(self.draws))
        rows = rows[used]
        changes = own - own[rivals]
        errors = changes[:, rows >= 0] @ self.draws[rows[rows >= 0]]
        variance = np.vecdot(errors, errors) / errors.shape[1]
        variance += (self.share_error * (q - q[rivals])) ** 2
        if hidden:
            differ, tried, odds = abs(changes), self.terms.tried(terms), self.odds[used]
            total = differ @ odds
            lack = differ @ (odds * self.lack[used]) / np.where(total, total, 1)
            lack = np.where(total, lack, self.unseen) + self.varying * ~(tried & tried[rivals])
            variance = variance + lack
        return _critical(self.freedom) * np.sqrt(variance, dtype=float)


@functools.cache
def _critical(freedom: int) -> float:
    return float(scipy.special.stdtrit(freedom, 0.975))


class Fitting:
    """Residuals of the outcome and of the terms, from which an advantage is fitted.

    Attributes:
      has: `[N, F]`, the terms of the logged replies.
    """

    def __init__(self, adjuster: Adjuster, findings: Sequence[Finding]) -> None:
        talks, self._groups = adjuster.talks, adjuster.groups
        self._terms = terms = Terms.of(talks, findings)
        self.has, self._episode = terms(talks)[talks.episodes.taken], talks.episode
        self._remove = adjuster.remover(
            np.arange(len(talks)),
            np.c_[adjuster.returns, self.has[:, : len(findings)].toarray()],
            talks.before(terms.cues).toarray(),
        )
        returns = np.float32(adjuster.returns - adjuster.returns.mean())[:, None]
        left = self._remove(talks.beside([returns, self.has[:, terms.weighed]]).toarray())
        self._outcome, self._said = left[:, 0].copy(), left[:, 1:]
        self._folds = ridge.folds_of(self._groups)
        self._grams = [((own := self._said[rows]).T @ own).astype(float) for rows in self._folds]
        self._least = 1e-3 * adjuster.returns.std() or 1e-9

    def fit(self, q: np.ndarray, share: float = 0.0, share_error: float = 0.0) -> Advantage:
        """Fits the terms to what a share of the logged replies' Q `[N]` leaves."""
        shared = share and share * self._remove(q[:, None])[:, 0]
        said, outcome, gram = self._said, self._outcome - shared, sum(self._grams)
        penalty, num_groups = self._penalty(outcome), int(self._groups.max()) + 1
        own = ridge.solve(gram, outcome @ said, penalty)
        own *= penalty < _PENALTIES[0]
        left = outcome - said @ own.astype(np.float32)
        spread, rng = max(float(left.std()), self._least), np.random.default_rng(0)
        signs = rng.choice(np.float32([-1, 1]), (num_groups, _NUM_DRAWS))[self._groups]
        prior = spread * np.sqrt(penalty)[:, None] * rng.normal(size=(len(own), _NUM_DRAWS))
        draws = ridge.solve(gram, said.T @ (signs * left[:, None]) + prior, penalty)
        terms, weighed, weights = self._terms, self._terms.weighed, np.zeros(self.has.shape[1])
        weights[weighed] = own
        sums, sizes = left @ self.has, self.has.sum(0)
        sums[weighed], sizes[weighed] = left @ said, np.minimum(sizes[weighed], np.diag(gram))
        # Uses in one group tell less than as many in different ones.
        by_group = indicators(self._groups, num_groups).T.tocsr() @ self.has
        repeats = (by_group**2).sum(0) / by_group.sum(0).clip(1)
        odds, lack = _single_effects(sums / spread / repeats.clip(1), sizes / repeats.clip(1))
        unseen = float(np.sum(_CHANCES * _SIZES**2))
        plain = np.r_[terms.cues == ALWAYS, np.ones(len(terms.grams)), np.zeros(len(terms.pairs))]
        varying = np.var(said @ (own * (1 - plain[weighed])).astype(np.float32) + shared)
        varying *= terms.tried(self.has).mean()
        doubts = (
            draws.astype(np.float32),
            odds,
            lack * spread**2,
            unseen * spread**2,
            float(varying),
        )
        return Advantage(terms, weights, *doubts, share, share_error, max(num_groups - 1, 1))

    def _penalty(self, outcome: np.ndarray) -> np.ndarray:
        """Returns each weight's penalty: the best for other groups, if any clearly helps."""
        shrunk = np.arange(self._said.shape[1]) >= len(self._terms.cues)
        penalties = [np.where(shrunk, own, 1e-2) for own in _PENALTIES]
        predicted = np.zeros((len(outcome), len(penalties)))
        gram, moment = sum(self._grams), outcome @ self._said
        for rows, own in zip(self._folds, self._grams, strict=True):
            said = self._said[rows]
            rest = gram - own, moment - outcome[rows] @ said
            # Rounding in single precision grows with the number of steps.
            weights = [ridge.solve(*rest, x + 1e-5 * len(outcome)) for x in penalties]
            predicted[rows] = said @ np.stack(weights, 1, dtype=np.float32)
        best = np.argmin(np.sum((predicted - outcome[:, None]) ** 2, 0))
        units = self._episode, self._groups
        helps = estimation.blend(outcome, predicted[:, 0], predicted[:, best], *units)
        return penalties[best if helps.if_clear(_RISK) else 0] + 1e-5 * len(outcome)


def _single_effects(sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each term's Bayes factor, and its effect's mean square if it has one."""
    variance = 1 / (sizes + _SIZES**-2)
    mean = variance * sums
    odds = _CHANCES * np.sqrt(variance) / _SIZES * np.exp((mean * sums / 2).clip(max=200))
    return odds.sum(0), np.average(mean**2 + variance, 0, odds) if len(sums) else sums


def _pairs(talks: Talks) -> np.ndarray:
    """Returns a number for each offered reply with the text that it answers, `[O]`."""
    heard = talks.digests.observation[talks.ids.observation][talks.offered_at]
    return mixed(heard, talks.digests.action[talks.episodes.actions])
