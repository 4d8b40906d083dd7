"""Topic proportions of many documents, from word counts in any usual form.

Axes: D documents, K topics, V words in the vocabulary, W word slots of a document.
"""

import functools
import math
import numbers
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from qlda_jax._util.errors import QldaError
from qlda_jax._util.settings import STEP_RULES
from qlda_jax.text.bags import Bag, capacity, ranges
from qlda_jax.topics.inference import Inference, descend_with_autodiff

_LEAST_WIDTH = 16
_NUMBERS_AT_ONCE = 2**18  # Bounds the working memory, unless one document needs more.


def infer_topics(
    topics: Any,
    documents: Any,
    alpha: Any = 1.0,
    *,
    inference_steps: int = 5,
    step_rule: str = "scaled",
    step_size: float = 1.0,
    smoothing: float = 0.02,
) -> jax.Array:
    """Returns each document's MAP topic proportions, found by mirror descent from uniform θ.

    It can be jitted, vmapped, and differentiated in either mode with respect to `topics`, `alpha`
    and counts that are dense or in a bag. The keywords and a sparse matrix are static.

    Args:
      topics: Φ `[V, K]`, whose columns sum to 1.
      documents: Word counts: an array or a SciPy sparse matrix `[D, V]`, or a `Bag` `[D, W]`.
        One document may come without the axis D.
      alpha: The Dirichlet prior: a number, `[K]` or `[D, K]`.
      inference_steps: The number of iterations, L.
      step_rule: `scaled`, `fixed` or `line_search`, as in training.
      step_size: δ.
      smoothing: Added to θ inside the prior's logarithm, which is unbounded when α < 1.

    Returns:
      θ `[D, K]`, or `[K]` for a document without the axis D.
    """
    how = _checked_inference(step_rule, inference_steps, step_size, smoothing)
    topics, alpha = _checked("topics", topics), _checked("alpha", alpha, positive=True)
    if topics.ndim != 2 or not topics.size:
        raise QldaError(f"topics must have the shape [words, topics], not {list(topics.shape)}")
    num_words, num_topics = topics.shape
    words, counts = _checked_documents(documents, num_words)
    shape = (*counts.shape[:-1], num_topics)
    if alpha.shape not in (allowed := dict.fromkeys([(), shape[-1:], shape])):
        wanted = " or ".join(str(list(own)) for own in allowed)
        raise QldaError(f"alpha must have the shape {wanted}, not {list(alpha.shape)}")
    topics = _rescaled(topics)
    alpha = jnp.broadcast_to(jnp.asarray(alpha, topics.dtype), shape)
    if not alpha.size:
        return alpha
    if not scipy.sparse.issparse(counts):
        return _infer_rows(how, topics, words, counts, alpha)
    alpha, members, found = alpha.reshape(-1, num_topics), [], []
    for rows, bag in _bags_by_width(counts):
        own_alpha = alpha[np.resize(rows, len(bag.counts))]
        found.append(_infer_rows(how, topics, bag.words, bag.counts, own_alpha)[: len(rows)])
        members.append(rows)
    return jnp.concatenate(found)[np.argsort(np.concatenate(members))].reshape(shape)


@functools.partial(jax.jit, static_argnums=0)
def _infer_rows(
    how: Inference, topics: jax.Array, words: jax.Array | None, counts: jax.Array, alpha: jax.Array
) -> jax.Array:
    """Infers θ for bags, or for dense counts if `words` is None."""

    @jax.checkpoint  # Or a gradient would keep every document's part of Φ.
    def infer_one(document: tuple) -> jax.Array:
        words, counts, alpha = document
        rows = topics if words is None else topics[words]
        return descend_with_autodiff(rows.T, counts.astype(topics.dtype), alpha, how)

    if counts.ndim == 1:
        return infer_one((words, counts, alpha))
    numbers_each = counts.shape[1] * (1 if words is None else topics.shape[1])
    batch_size = max(1, _NUMBERS_AT_ONCE // capacity(numbers_each, 1))
    return jax.lax.map(infer_one, (words, counts, alpha), batch_size=min(batch_size, len(counts)))


@jax.jit
def _rescaled(topics: jax.Array) -> jax.Array:
    """Scales each word's row to peak at 1, so that second derivatives do not overflow.

    θ does not depend on a row's scale. A word that no topic has favours none.
    """
    topics = topics.astype(jnp.result_type(topics, jnp.float32))
    peak = jax.lax.stop_gradient(topics).max(1, keepdims=True)
    return jnp.where(peak == 0, 1, topics / jnp.where(peak == 0, 1, peak))


def _bags_by_width(counts: Any) -> Iterator[tuple[np.ndarray, Bag]]:
    """Yields the numbers of rows of like width, and their bags: a long row widens no others.

    Both axes of a bag are padded to a power of two, so that few shapes are ever compiled.
    """
    sizes = np.diff(counts.indptr)
    distinct, which = np.unique(sizes, return_inverse=True)
    widths = np.array([capacity(size, _LEAST_WIDTH) for size in distinct])[which]
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        real = np.zeros((capacity(len(rows), 1), width), bool)
        real[: len(rows)] = np.arange(width) < sizes[rows, None]
        words, values = np.zeros(real.shape, np.int32), np.zeros(real.shape, counts.dtype)
        places = ranges(counts.indptr[rows], sizes[rows])
        words[real], values[real] = counts.indices[places], counts.data[places]
        yield rows, Bag(words, values)


def _checked_documents(documents: Any, num_words: int) -> tuple[Any, Any]:
    """Returns the word ids, which only a bag has, and the counts: an array, or a CSR array."""
    if isinstance(documents, Bag):
        words, counts = _checked("word ids", documents.words), _checked("counts", documents.counts)
        if words.shape != counts.shape or words.ndim not in (1, 2):
            shapes = f"{list(words.shape)} and {list(counts.shape)}"
            raise QldaError(f"a bag's words and counts must both be [D, W] or [W], not {shapes}")
        beyond = isinstance(words, np.ndarray) and (words >= num_words).any()
        if beyond or not jnp.issubdtype(words.dtype, jnp.integer):
            raise QldaError(f"word ids must be integers below {num_words}, the rows of topics")
        return words, counts
    sparse = scipy.sparse.issparse(documents)
    counts = documents if sparse else _checked("counts", documents)
    if counts.ndim not in (1, 2) or counts.shape[-1] != num_words:
        raise QldaError(
            f"topics has {num_words} rows, one per word, so documents must have the shape "
            f"[D, {num_words}] or [{num_words}], not {list(counts.shape)}"
        )
    if sparse:
        counts = scipy.sparse.csr_array(counts, copy=True)
        counts.sum_duplicates()
        _checked("counts", counts.data)
    return None, counts


def _checked(name: str, value: Any, positive: bool = False) -> Any:
    """Returns a tracer as it is, and anything else as a NumPy array of sound numbers."""
    if isinstance(value, jax.core.Tracer):
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        raise QldaError(f"{name} must have rows of one length") from None
    if array.dtype.kind not in "biuf" and not jnp.issubdtype(array.dtype, jnp.floating):
        raise QldaError(f"{name} must be an array of real numbers")
    if not np.all(np.isfinite(array) & (array > 0 if positive else array >= 0)):
        raise QldaError(f"{name} must be finite and {'above 0' if positive else 'not negative'}")
    return array


def _checked_inference(rule: str, num_steps: Any, step_size: Any, smoothing: Any) -> Inference:
    if rule not in STEP_RULES:
        raise QldaError(f"step_rule must be {' or '.join(STEP_RULES)}, not {rule!r}")
    if not isinstance(num_steps, numbers.Integral) or num_steps < 1:
        raise QldaError(f"inference_steps must be a whole number above 0, not {num_steps!r}")
    if not (isinstance(step_size, numbers.Real) and 0 < float(step_size) < math.inf):
        raise QldaError(f"step_size must be a finite number above 0, not {step_size!r}")
    if not (isinstance(smoothing, numbers.Real) and 0 <= float(smoothing) < math.inf):
        raise QldaError(f"smoothing must be a finite number of at least 0, not {smoothing!r}")
    return Inference(rule, int(num_steps), float(step_size), float(smoothing))
