"""Keeps Q-LDA's topics close to the texts of logs, which are too many for the device at once."""

from typing import Any

import jax
import numpy as np

from qlda_jax._util.compiling import Compiled
from qlda_jax.agents.base import Params
from qlda_jax.learners.descent import with_topics
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Bag
from qlda_jax.topics import fitting

_WARM_STEPS = 20
_MOST_WORDS = 256  # The longest tenth of the texts is not sampled if it has more distinct words.
_fit_words = Compiled(fitting.fit_words, num_static=1)


class WordPull:
    """Fits the topics of the sides that have `rates` to samples of their distinct texts."""

    def __init__(
        self, agent: Any, rates: dict[int, float], state: Snapshot, rng: np.random.Generator
    ) -> None:
        self._agent, self._state, self._rng = agent, state, rng.spawn(1)[0]
        self._rates = {side: rate for side, rate in rates.items() if state.num_known[side]}
        self._weights, self._ids = {}, {}
        for side in self._rates:
            corpus, widths = state.corpora[side], state.corpora[side].widths()
            self._weights[side] = fitting.corpus_weights(corpus, state.sizes.num_words[side])
            self._ids[side] = np.flatnonzero(widths <= max(_MOST_WORDS, np.quantile(widths, 0.9)))

    def __call__(self, params: Params, factor: Any) -> Params:
        """Returns parameters after one step, at `factor` times the rates."""
        for side, rate in self._rates.items():
            params = self._fit(params, side, float(rate * factor))
        return params

    def warm_start(self, params: Params) -> Params:
        """Returns parameters whose topics are those of the texts alone.

        It suits logs. In a game its sharp topics part too few passages, and runs learn less often.
        """
        for side, weights in self._weights.items():
            topics = fitting.seed_topics(
                np.array(params["topics"][side]), self._sample(side), weights
            )
            params = with_topics(params, side, jax.device_put(topics))
            for _ in range(_WARM_STEPS):
                params = self._fit(params, side, 1.0)
        return params

    def _fit(self, params: Params, side: int, rate: float) -> Params:
        given = (params["topics"][side], self._sample(side), self._weights[side], rate)
        return with_topics(params, side, _fit_words(self._agent.inference, *given))

    def _sample(self, side: int) -> Bag:
        ids, sizes = self._ids[side], self._state.sizes
        if len(ids) > fitting.MOST_TEXTS:
            ids = self._rng.choice(ids, fitting.MOST_TEXTS, False)
        shape = min(sizes.num_texts[side], fitting.MOST_TEXTS), min(sizes.width[side], _MOST_WORDS)
        return self._state.corpora[side].take(ids, *shape)
