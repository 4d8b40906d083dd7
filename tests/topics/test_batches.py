import functools
import tracemalloc

import jax
import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import sparse

from qlda_jax._util.errors import QldaError
from qlda_jax._util.settings import STEP_RULES
from qlda_jax.text.bags import Bag
from qlda_jax.topics.batches import infer_topics
from qlda_jax.topics.inference import Inference, infer

D, V, K = 4, 24, 3
_rng = np.random.default_rng(0)
PHI, ALPHA = _rng.dirichlet(np.ones(V), K).T, _rng.uniform(1.1, 3, (D, K))
# Rows of two widths, out of order, and an empty one.
COUNTS = _rng.multinomial([9, 200, 0, 12], np.full(V, 1 / V))
FIXED = {"step_rule": "fixed", "step_size": 0.01, "smoothing": 0}


def with_duplicates(counts):
    one = scipy.sparse.csr_matrix(counts)
    parts = np.c_[one.data + 1, -np.ones_like(one.data)].ravel()
    return scipy.sparse.csr_matrix((parts, one.indices.repeat(2), 2 * one.indptr), one.shape)


def algorithm_2(counts, alpha):
    return reference.mirror_descent(PHI, counts, alpha, 5, 0.01)[0][-1]


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        jax.numpy.asarray,
        scipy.sparse.coo_array,
        scipy.sparse.lil_matrix,
        with_duplicates,
        functools.partial(sparse, width=V),
    ],
)
def test_every_form_of_counts_gives_algorithm_2(form):
    for alpha in (2, ALPHA[0], ALPHA):
        expected = list(map(algorithm_2, COUNTS, np.broadcast_to(alpha, (D, K))))
        theta = infer_topics(PHI, form(COUNTS), alpha, **FIXED)
        np.testing.assert_allclose(theta, expected, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_one_document_and_none(form):
    theta = infer_topics(PHI, form(COUNTS[0]), ALPHA[0], **FIXED)
    assert theta == pytest.approx(algorithm_2(COUNTS[0], ALPHA[0]), abs=1e-5)
    assert infer_topics(PHI, form(COUNTS[:0])).shape == (0, K)


def test_a_search_under_vmap_is_algorithm_3():
    search = functools.partial(infer_topics, PHI, step_rule="line_search", smoothing=0)
    for theta, x, alpha in zip(jax.vmap(search)(COUNTS, ALPHA), COUNTS, ALPHA, strict=True):
        first_step = 1 / (x.sum() + np.abs(alpha - 1).sum() + 1)
        expected, _ = reference.mirror_descent(PHI, x, alpha, 5, first_step, line_search=True)
        np.testing.assert_allclose(theta, expected[-1], atol=1e-5)


@pytest.mark.parametrize("rule", STEP_RULES)
def test_derivatives_are_finite_differences_and_the_backward_pass_of_training(rule):
    size, point = 0.01 if rule == "fixed" else 1.0, (PHI, COUNTS[0] + 0.5, ALPHA[0])
    direction = [np.random.default_rng(1).normal(size=x.shape) * x for x in point]

    def ours(phi, x, alpha):
        return infer_topics(phi, x[None], alpha, step_rule=rule, step_size=size)[0, 0]

    def training(phi, x, alpha):
        return infer(phi, Bag(np.arange(V), x), alpha, Inference(rule, 5, size, 0.02))[0]

    def along(t, function=ours):
        return function(*(point[part] + t[part] * direction[part] for part in range(3)))

    with jax.enable_x64(True):
        measure = jax.jit(lambda t: (along(t), jax.jacfwd(along)(t), jax.hessian(along)(t)))
        _, slopes, bends = jax.device_get(measure(np.zeros(3)))
        pairs = [jax.device_get([measure(t), measure(-t)]) for t in 1e-5 * np.eye(3)]
        by_hand = np.array(jax.jit(jax.grad(lambda t: along(t, training)))(np.zeros(3)))
    for order, found in enumerate((slopes, bends)):
        differences = [(high[order] - low[order]) / 2e-5 for high, low in pairs]
        np.testing.assert_allclose(found, differences, rtol=1e-5, atol=1e-9)
    # Training holds a searched step constant, though it starts from the counts and α.
    same = slice(1 if rule == "line_search" else 3)
    np.testing.assert_allclose(slopes[same], by_hand[same], rtol=1e-6)


def test_words_that_topics_hardly_have_leave_second_derivatives_as_they_are():
    counts = scipy.sparse.csr_array(COUNTS[:1] + (np.arange(V) < 2))
    hessian = jax.jit(jax.hessian(lambda alpha, phi: infer_topics(phi, counts, alpha)[0, 0]))
    faint, plain = PHI.copy(), PHI.copy()
    faint[0], faint[1], plain[0] = 0, 1e-20 * PHI[1], 0.1
    expected = hessian(ALPHA[0], plain)
    assert np.abs(expected).min() > 0
    np.testing.assert_allclose(hessian(ALPHA[0], faint), expected, rtol=1e-3)


def test_one_long_document_widens_no_others():
    size = 2**14
    counts = scipy.sparse.vstack([np.ones((1, size)), scipy.sparse.eye_array(size)])
    phi = np.random.default_rng(0).dirichlet(np.ones(size), K).T
    tracemalloc.start()
    theta = infer_topics(phi, counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size**2 / 8  # Less than a bit for each cell.
    np.testing.assert_array_equal(np.argmax(theta[1:], 1), phi.argmax(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"topics": PHI[0]}, "topics must have the shape"),
        ({"topics": PHI.T}, r"shape \[D, 3\] or \[3\], not \[4, 24\]"),
        ({"topics": np.log(PHI)}, "topics must be finite and not negative"),
        ({"documents": -COUNTS}, "counts must be finite and not negative"),
        ({"documents": scipy.sparse.csc_array(-COUNTS)}, "counts must be finite and not negative"),
        ({"documents": ["a text"]}, "counts must be an array of real numbers"),
        ({"documents": [[1], [1, 2]]}, "rows of one length"),
        ({"documents": Bag(np.array([V]), np.ones(1))}, "integers below 24"),
        ({"documents": Bag(np.arange(2), np.ones(3))}, r"not \[2\] and \[3\]"),
        ({"alpha": np.ones(D)}, r"alpha must have the shape .*, not \[4\]"),
        ({"alpha": 0}, "alpha must be finite and above 0"),
        ({"step_rule": "newton"}, "step_rule must be"),
        ({"inference_steps": 0}, "inference_steps must be"),
        ({"step_size": -1}, "step_size must be"),
        ({"smoothing": np.nan}, "smoothing must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(QldaError, match=message):
        infer_topics(**{"topics": PHI, "documents": COUNTS} | change)
