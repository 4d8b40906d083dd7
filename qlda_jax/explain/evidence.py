"""The episodes that a report rests on, and what the agent makes of them.

Axes: N steps of all episodes end to end, D distinct texts, K topics.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.runs.games.notes import reread
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.policy.streams import Shape, Trace, trace, usual_shape
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of
from qlda_jax.text.cues.bank import CueBank

_MOST_STEPS = 20_000


class Usage(NamedTuple):
    """One side's distinct texts, and their mean θ `[D, K]` over the times they were met."""

    ids: np.ndarray
    theta: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Each topic's share of the distinct texts, `[K]`."""
        return self.theta.mean(0)


class Evidence:
    """Episodes, with Q and θ at each step.

    Attributes:
      numbers: Each episode's place among those from which these were drawn.
    """

    def __init__(
        self, policy: Policy, episodes: Episodes, corpora: Sides[Corpus], shape: Shape | None = None
    ) -> None:
        """Reads a fixed sample of `episodes`; or all of them, given another sample's `shape`."""
        self.numbers = np.arange(len(episodes.length))
        if not shape:
            self.numbers = episodes.sample(_MOST_STEPS, np.random.default_rng(0))
            episodes = episodes.select(self.numbers)
            read = episodes.only_chosen() if policy.agent.independent_actions else episodes
            shape = usual_shape(read, corpora, num_lanes=16, window=8, num_windows=4)
        self.policy, self.episodes, self.corpora, self.shape = policy, episodes, corpora, shape
        self.texts = texts_of(corpora)
        self.ids = Sides(episodes.observation, episodes.chosen)  # [N]

    @classmethod
    def of_training(cls, policy: Policy) -> Evidence:
        """Reads the episodes that a run remembers."""
        return cls(policy, policy.state.replay, policy.state.corpora)

    @functools.cached_property
    def trace(self) -> Trace:
        """Q in the game's units but for any cues, and θ if the agent has topics."""
        return self._trace(None)

    @property
    def q(self) -> np.ndarray:
        """The whole of Q, `[N]`."""
        if not any(self.policy.state.sizes.num_cues):
            return self.trace.q
        bank, played = CueBank(self.policy.state.cues), Played(self.episodes, self.texts)
        groups = reread(bank, self.corpora.action.tokenizer, played)
        return self._trace(bank.rows(groups._replace(action=groups.action[self.episodes.taken]))).q

    def _trace(self, cues: Sides[np.ndarray] | None) -> Trace:
        policy, episodes = self.policy, (self.episodes, self.corpora, self.shape)
        found = trace(policy.agent, policy.params, *episodes, topics=True, cues=cues)
        return found._replace(q=policy.in_units(found.q))

    @functools.cached_property
    def usage(self) -> list[Usage]:
        """For each side, if the agent has topics."""
        usages = []
        for ids, theta in zip(self.ids, self.trace.theta or (), strict=False):
            distinct, which, counts = np.unique(ids, return_inverse=True, return_counts=True)
            means = scipy.sparse.csr_array((1 / counts[which], (which, np.arange(len(ids)))))
            usages.append(Usage(distinct, means @ theta))
        return usages

    def leading(self, side: int, text: str | None) -> int | None:
        """Returns the topic that is largest on average in a text, if it is among these."""
        if not self.usage or (known := self.corpora[side].ids.get(text or "")) is None:
            return None
        ids, theta = self.usage[side]
        return next((int(theta[row].argmax()) for row in np.flatnonzero(ids == known)), None)
