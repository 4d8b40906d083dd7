"""Weighs words by how few texts have them."""

from typing import Any

import numpy as np


def idf(texts_with: Any, num_texts: Any, *, smooth: bool = False) -> Any:
    """Returns the inverse document frequency, ln((1 + num_texts) / max(texts_with, 1)).

    Args:
      texts_with: How many texts have each word. A NumPy or JAX array, which may be traced.
      num_texts: How many texts there are.
      smooth: Whether the one added text has every word, as scikit-learn assumes.
    """
    ratio = (1 + num_texts) / (texts_with + int(smooth)).clip(1)
    return ratio.__array_namespace__().log(ratio)


def unit_tf_idf(counts: Any, rarity: np.ndarray) -> Any:
    """Returns sparse `counts` `[texts, words]`, weighted and scaled to rows of length 1."""
    # On the entries alone: sparse arithmetic would sort them, and make several copies.
    counts = counts.tocsr()
    sizes, entries = np.diff(counts.indptr), counts.data * rarity.astype(float).take(counts.indices)
    lengths = np.sqrt(np.add.reduceat(entries**2, counts.indptr[:-1][sizes > 0]))
    entries /= np.repeat(lengths.clip(1e-9), sizes[sizes > 0])
    return type(counts)((entries, counts.indices.copy(), counts.indptr.copy()), counts.shape)
