"""Scores word lists by how their words occur together, and fits scikit-learn's LDA to compare."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from sklearn.decomposition import LatentDirichletAllocation

from qlda_jax.text.corpus import Corpus, counts_of

NUM_WORDS = 10


class Scores(NamedTuple):
    """Share-weighted NPMI of the top ten words, and the share of distinct words among them."""

    npmi: float
    diversity: float


def npmi(present: np.ndarray, words: Sequence[int]) -> float:
    """Returns the mean NPMI of pairs of words over texts `[D, V]`; -1 if a pair never meets."""
    values = []
    for one, other in itertools.combinations(present[:, words].T, 2):
        both = np.mean(one & other)
        ratio = both / (one.mean() * other.mean())
        values.append(-1 if both == 0 else 0 if both == 1 else np.log(ratio) / -np.log(both))
    return float(np.mean(values))


def score(corpus: Corpus, lists: Sequence[Sequence[int]], shares: Sequence[float]) -> Scores:
    """Scores each topic's ranked word ids."""
    present, tops = counts_of(corpus).toarray() > 0, [list(x[:NUM_WORDS]) for x in lists]
    coherence = np.average([npmi(present, top) for top in tops], weights=shares)
    return Scores(float(coherence), len(np.unique(tops)) / np.size(tops))


def lda_score(corpus: Corpus, num_topics: int, seed: int, weights: np.ndarray | None) -> Scores:
    """Scores scikit-learn's LDA on the same texts and tokens, with words weighted if asked."""
    counts = counts_of(corpus) * (1 if weights is None else weights)
    model = LatentDirichletAllocation(num_topics, max_iter=50, random_state=seed)
    shares = model.fit_transform(scipy.sparse.csr_array(counts)).mean(0)
    return score(corpus, np.argsort(-model.components_, axis=1).tolist(), shares)
