"""Keeps Q-LDA's topics close to the texts met, between the passes that learn from reward."""

import jax
import numpy as np

from qlda_jax._util.compiling import Program
from qlda_jax.agents.base import Agent, Params
from qlda_jax.agents.qlda import QLda
from qlda_jax.runs.config import Config
from qlda_jax.runs.games.players import Sizes
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.topics import fitting

_WARM_STEPS = 20
_MOST_TEXTS = 512  # In one step.
_MOST_WORDS = 256  # The longest tenth of the texts is not sampled if it has more distinct words.
_fit_words = Program(fitting.fit_words, num_static=1)


class Reader:
    """Fits the topics to the distinct texts of `met`. For other agents it does nothing."""

    def __init__(
        self,
        agent: Agent,
        config: Config,
        met: Sides[Corpus],
        sizes: Sizes,
        rng: np.random.Generator,
    ) -> None:
        self._sides: list[_Side] = []
        if isinstance(agent, QLda) and (config.word_rate or config.action_word_rate):
            sides = zip((config.word_rate, config.action_word_rate), met, *sizes[:3], strict=True)
            self._sides = [_Side(agent, *side, rng.spawn(1)[0]) for side in sides]

    def warm_start(self, params: Params) -> Params:
        """Returns parameters whose topics are those of the texts alone.

        It suits logs. In a game its sharp topics part too few passages, and runs learn less often.
        """
        return self._each(params, [side.warm_start for side in self._sides])

    def step(self, params: Params, factor: float) -> Params:
        """Returns parameters after one step, at `factor` times the rates."""
        return self._each(params, [side.step for side in self._sides], factor)

    def _each(self, params: Params, methods: list, *arguments: float) -> Params:
        if not methods:
            return params
        sides = zip(methods, params["topics"], strict=True)
        return {**params, "topics": Sides(*(method(own, *arguments) for method, own in sides))}


class _Side:
    def __init__(
        self,
        agent: QLda,
        rate: float,
        corpus: Corpus,
        num_texts: int,
        num_words: int,
        width: int,
        rng: np.random.Generator,
    ) -> None:
        self._how, self._rate, self._corpus, self._rng = agent.inference, rate, corpus, rng
        self._rate *= bool(corpus.vocabulary)
        self._weights, widths = fitting.word_weights(corpus, num_words), corpus.widths()
        self._ids = np.flatnonzero(widths <= max(_MOST_WORDS, np.quantile(widths, 0.9)))
        self._shape = min(num_texts, _MOST_TEXTS), min(width, _MOST_WORDS)
        self._all = corpus.take(self._ids, *self._shape) if len(self._ids) <= _MOST_TEXTS else None

    def warm_start(self, topics: jax.Array) -> jax.Array:
        if self._rate:
            topics = jax.device_put(
                fitting.seed_topics(np.array(topics), self._sample(), self._weights)
            )
            for _ in range(_WARM_STEPS):
                topics = self._fit(topics, self._sample(), 1.0)
        return topics

    def step(self, topics: jax.Array, factor: float) -> jax.Array:
        return self._fit(topics, self._sample(), self._rate * factor) if self._rate else topics

    def _fit(self, topics: jax.Array, texts: Bag, rate: float) -> jax.Array:
        return _fit_words(self._how, topics, texts, self._weights, rate)

    def _sample(self) -> Bag:
        if self._all:
            return self._all
        return self._corpus.take(self._rng.choice(self._ids, _MOST_TEXTS, False), *self._shape)
