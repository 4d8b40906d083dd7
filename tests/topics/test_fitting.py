"""Fitting topics to words."""

import jax
import numpy as np
import pytest

from experiments import generate
from qlda_jax.text.corpus import Corpus
from qlda_jax.topics import fitting
from qlda_jax.topics.inference import Inference


def test_planted_themes_are_found_and_common_words_sink():
    writer = generate.Writer(np.random.default_rng(0), num_themes=4)
    corpus = Corpus(writer.write(20, 40, theme % 4) for theme in range(60))
    words, texts = np.array(list(corpus.vocabulary)), corpus.take(np.arange(60), 64, 40)
    weights = fitting.corpus_weights(corpus, len(words))
    topics = fitting.seed_topics(
        np.full((len(words), 4), 1 / len(words), np.float32), texts, weights
    )
    step = jax.jit(fitting.fit_words, static_argnums=0)
    for _ in range(10):
        topics = step(Inference(), topics, texts, weights, 1.0)
    tops = [set(words[np.argsort(-column)[:10]]) for column in np.asarray(topics).T]
    homes = [[top <= set(theme) for theme in writer.themes] for top in tops]
    assert np.array_equal(np.sum(homes, 0), [1] * 4)


def test_words_outside_a_sample_keep_their_topic():
    corpus = Corpus(["a b", "c d", "e", "f"])
    topics = np.array([[3, 3, 1, 1, 3, 1], [1, 1, 3, 3, 1, 3]], np.float32).T / 12
    sample = corpus.take(np.arange(2), 2, 2)
    moved = fitting.fit_words(Inference(), topics, sample, fitting.corpus_weights(corpus, 6), 1.0)
    assert moved[4, 0] / moved[4, 1] == pytest.approx(3) == moved[5, 1] / moved[5, 0]
