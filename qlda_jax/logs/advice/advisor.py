"""The whole model of a run on logs: the topics' Q, and sparse terms beside it.

Axes: E episodes, N steps, O offered replies, F terms.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qlda_jax.logs.advice.advantage import Advantage
from qlda_jax.logs.advice.coherence import Coherence
from qlda_jax.logs.advice.prediction import Outlook, Ridge
from qlda_jax.logs.effects.talks import Talks

_LEEWAY = 0.5  # How much less coherent than another a reply may be, and still count as fitting.
_SELDOM = -2.0  # The least coherence of a reply that has a good reason to be less usual.
_REWORDED = 0.8  # The share of the shorter reply's terms that a rewording has.
_WORTHWHILE = 0.2  # In standard deviations of the returns.


class Advice(NamedTuple):
    """Arrays over the offered replies."""

    value: np.ndarray
    terms: csr_array
    misfit: np.ndarray
    order: np.ndarray  # Step by step, the best first.


class Advisor(NamedTuple):
    """A value is the outlook, plus the advantage's terms, plus its share of Q.

    Attributes:
      ending: Predicts a chat's last reward.
      shares: In that prediction, of 1, of `ending`, of the last value and of the last Q.
      limits: The least and the greatest such reward in training.
      usual: The mean and the standard deviation of an episode's return.
      offered: Whether the logs list candidates, among which the more usual is no more fitting.
      bootstraps: Whether Q is of another policy than the logged one. Advice is then by Q alone.
    """

    advantage: Advantage
    outlook: Outlook
    coherence: Coherence
    ending: Ridge
    shares: np.ndarray
    limits: np.ndarray
    usual: np.ndarray
    offered: bool
    bootstraps: bool

    @property
    def width(self) -> int:
        """The most features that one of its parts has."""
        return max(
            map(len, (self.advantage.weights, self.outlook.cues, self.coherence.ending_grams))
        )

    def values(self, talks: Talks, q: np.ndarray, terms: csr_array | None = None) -> np.ndarray:
        """Returns the value of each offered reply, given its Q."""
        terms = self.advantage.terms(talks) if terms is None else terms
        outlook = self.outlook(talks, self.advantage.found(terms)[talks.episodes.taken])
        return outlook[talks.offered_at] + self.advantage.changes(terms, q)

    def advise(self, talks: Talks, q: np.ndarray, unfamiliar: np.ndarray) -> Advice:
        """Orders each step's offers.

        Unfamiliar replies come last, and before them those that fit less well than another. Of the
        rest, those that the weights cannot tell from the highest go first, by their coherence.
        """
        terms, step = self.advantage.terms(talks), talks.offered_at
        value = q if self.bootstraps else self.values(talks, q, terms)
        fit, early = self.coherence(talks)
        first = talks.episodes.first_action

        def leading(*keys: np.ndarray) -> np.ndarray:
            return np.lexsort((*keys, step))[first][step]

        best, sizes, found = leading(-fit, unfamiliar), terms.sum(1), self.advantage.found(terms)
        tried = self.advantage.terms.tried(terms)
        reworded = (terms * terms[best]).sum(1) > _REWORDED * np.minimum(sizes, sizes[best])
        # A habit that is known to do harm must not win by being the usual one.
        better = (found - found[best] > _WORTHWHILE * self.usual[1]) & ~early
        floor = np.minimum(_SELDOM, fit[best] + _SELDOM * reworded)
        misfit = (
            (fit < fit[best] - _LEEWAY)
            & ~tried
            & ~((reworded | better | self.offered) & (fit > floor))
        )
        fit, tier = np.where(tried, fit[best], fit), 2 * unfamiliar + misfit
        leader = leading(-value, tier)
        reach = self.advantage.reach(terms, q, leader, hidden=False) * (not self.bootstraps)
        close = (value[leader] - value <= reach + 1e-9 * abs(value)) & (tier == tier[leader])
        usual = np.where(close | misfit, fit, -np.inf)
        return Advice(value, terms, misfit, np.lexsort((-value, -usual, tier, step)))

    def last_rewards(self, talks: Talks, values: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Predicts `[2, E]`: with the values and Q `[N]` of the logged replies, and by `ending`."""
        last = talks.episodes.last
        parts = np.c_[np.ones(len(last)), self.ending(talks, last), values[last], q[last]]
        return np.clip([parts @ self.shares, parts[:, 1]], *self.limits)
