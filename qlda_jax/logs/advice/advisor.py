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

_MISFIT = -1.5  # A coherence below which a reply does not fit.


class Advice(NamedTuple):
    """Arrays over the offered replies."""

    value: np.ndarray
    terms: csr_array
    misfit: np.ndarray
    order: np.ndarray  # Step by step, the best first.


class Advisor(NamedTuple):
    """A value is the outlook, plus the advantage's terms, plus its share of Q.

    Attributes:
      ending: With `shares` of the last value and of the last Q, predicts a chat's last reward.
      limits: The least and the greatest such reward in training.
      usual: The mean and the standard deviation of an episode's return.
      bootstraps: Whether Q is of another policy than the logged one. Advice is then by Q alone.
    """

    advantage: Advantage
    outlook: Outlook
    coherence: Coherence
    ending: Ridge
    shares: np.ndarray
    limits: np.ndarray
    usual: np.ndarray
    bootstraps: bool

    def values(self, talks: Talks, q: np.ndarray, terms: csr_array | None = None) -> np.ndarray:
        """Returns the value of each offered reply, given its Q."""
        terms = self.advantage.terms(talks) if terms is None else terms
        outlook = self.outlook(talks, self.advantage.found(terms)[talks.episodes.taken])
        return outlook[talks.episodes.offered_at] + self.advantage.changes(terms, q)

    def advise(self, talks: Talks, q: np.ndarray, unfamiliar: np.ndarray) -> Advice:
        """Orders each step's offers.

        Unfamiliar replies come last, and before them those that do not fit. Of the rest, those
        that the weights cannot tell from the highest go first, the most coherent leading.
        """
        terms, step = self.advantage.terms(talks), talks.episodes.offered_at
        first = talks.episodes.first_action
        value, fit = q if self.bootstraps else self.values(talks, q, terms), self.coherence(talks)
        best = np.maximum.reduceat(fit, first)[step]
        # Nothing fits better than what has often been said after this very text.
        tried = self.advantage.terms.tried(terms)
        fit = np.where(tried, best, fit)
        misfit = (fit < _MISFIT) & ~tried
        tier = 2 * unfamiliar + misfit
        leader = np.lexsort((-value, tier, step))[first][step]
        reach = self.advantage.reaches(terms, q, leader)[0]
        reach *= not self.bootstraps
        close = (value[leader] - value <= reach + 1e-9 * abs(value)) & (tier == tier[leader])
        usual = np.where(close | misfit, fit, -np.inf)
        return Advice(value, terms, misfit, np.lexsort((-value, -usual, tier, step)))

    def last_rewards(self, talks: Talks, values: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Predicts `[E]`, from the values and Q `[N]` of the logged replies."""
        last = talks.episodes.last
        predicted = self.ending(talks, last)
        for share, other in zip(self.shares, (values, q), strict=True):
            predicted = predicted + share * (other[last] - predicted)
        return predicted.clip(*self.limits)
