"""Fits Φ to the words of distinct texts, so that topics read as themes.

θ depends only on how each word's row of Φ is shared among the topics, not on the row's size. So
common words can weigh less, and sink in the word lists, while θ stays the model's own.

Axes: D texts, K topics, V words in the vocabulary, W word slots of a text.
"""

import math
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import scipy

from qlda_jax._util.platforms import dot
from qlda_jax.text.bags import Bag
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.tf_idf import idf
from qlda_jax.topics.inference import Inference, infer

MOST_TEXTS = 512  # In one step of fitting.
_COMMON = 0.1  # Words in more than this share of the texts begin to lose their voice.
_SEED_WEIGHT = 3.0
# What a word gives all topics alike, against 1 for those that use it. Sharper rows saturate θ,
# and then neither reward nor memory can part two texts of one theme.
_SPREAD = 0.3
_TEXTS_AT_ONCE = 32  # Their emissions then stay in the processor's cache.
_TINY = 1e-30


class WordWeights(NamedTuple):
    """How each word `[V]` counts. Words not met yet have 0.

    Attributes:
      rarity: The inverse document frequency.
      voice: From 0 to 1, how much it speaks for a topic. Words that most texts have do not.
      mass: Its weighted count in all texts.
    """

    rarity: np.ndarray
    voice: np.ndarray
    mass: np.ndarray


def word_weights(texts_with: Any, totals: Any, num_texts: Any, known: Any) -> WordWeights:
    """Weighs words `[V]` by the distinct texts that have them, and their counts in those."""
    rarity = known * idf(texts_with, num_texts)
    voice = (rarity / math.log(1 / _COMMON)).clip(max=1)
    mass = rarity * voice * totals.clip(1)
    return WordWeights._make(x.astype(np.float32) for x in (rarity, voice, mass))


def corpus_weights(corpus: Corpus, size: int) -> WordWeights:
    """Returns the weights of a corpus's words, padded to `size`."""
    counts, words, _ = corpus.sparse()
    tallies = np.bincount(words, minlength=size), np.bincount(words, counts, size)
    return word_weights(*tallies, len(corpus), np.arange(size) < len(corpus.vocabulary))


def seed_topics(topics: np.ndarray, texts: Bag, words: WordWeights) -> np.ndarray:
    """Tilts each topic of Φ `[V, K]` towards one text. The texts are picked to cover the rest."""
    weights = texts.counts * words.rarity[texts.words]
    weights = weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-9)
    vectors = _matrix(texts.words, weights, len(topics))
    similarity = (vectors @ vectors.T).toarray()
    covered, tilted = np.zeros(len(similarity)), np.sqrt(topics)
    for topic in tilted.T:
        gains = np.maximum(similarity - covered, 0).sum(1)
        if gains.max() > 1e-6:  # Topics beyond the texts stay free for texts to come.
            covered = np.maximum(covered, similarity[gains.argmax()])
            topic[vectors[[gains.argmax()]].toarray()[0] > 0] *= np.exp(_SEED_WEIGHT)
    return tilted / tilted.sum(0)


def fit_words(
    how: Inference, topics: jax.Array, texts: Bag, weights: WordWeights, rate: chex.Numeric
) -> jax.Array:
    """Moves Φ a share `rate` of the way of one step of expectation maximisation.

    Args:
      how: How θ is found.
      topics: Φ `[V, K]`.
      texts: Distinct texts `[D, W]`: all of them, or a sample.
      weights: Of the words.
      rate: From 0 to 1.
    """
    topics, num_topics = jnp.asarray(topics), topics.shape[1]

    def read(text: Bag) -> tuple[jax.Array, jax.Array]:
        theta = infer(topics, text, jnp.ones(num_topics), how)
        return theta, text.counts / (jnp.sum(topics[text.words] * theta, 1) + _TINY)

    theta, ratios = jax.lax.map(read, texts, batch_size=math.gcd(len(texts.words), _TEXTS_AT_ONCE))
    found = topics * jnp.zeros_like(topics).at[texts.words].add(theta[:, None] * ratios[..., None])
    met = found.sum(1, keepdims=True)
    voiced = _shares(weights.voice[:, None] * found + met * _SPREAD / num_topics)
    # A word outside the sample keeps its shares.
    sizes = dot(weights.mass, voiced)
    rows = jnp.where(met > 0, voiced, _shares(topics * sizes))
    fitted = _shares(weights.mass[:, None] * rows, axis=0)
    return topics + rate * jnp.where(fitted.any(0), fitted - topics, 0)


def _shares(x: Any, axis: int = -1) -> Any:
    return x / x.sum(axis, keepdims=True).clip(_TINY)


def _matrix(words: Any, values: Any, num_words: int) -> scipy.sparse.csr_array:
    places = np.indices(words.shape)[0].ravel(), words.ravel()
    return scipy.sparse.csr_array((values.ravel(), places), (len(words), num_words))
