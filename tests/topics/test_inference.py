import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import scipy.optimize
import scipy.special
from helpers import sparse

from qlda_jax._util import platforms
from qlda_jax.text.bags import Bag
from qlda_jax.topics import inference
from qlda_jax.topics.inference import Inference, descend_with_autodiff, infer

infer = jax.jit(infer, static_argnums=3)
V, K = 30, 4


def problem(seed, alphas=(1.0, 3.0)):
    rng = np.random.default_rng(seed)
    x = rng.multinomial(25, rng.dirichlet(np.full(V, 0.3))).astype(float)
    return rng.dirichlet(np.ones(V), K).T, x, rng.uniform(*alphas, K)


@pytest.mark.parametrize("seed", range(10))
def test_a_fixed_step_is_algorithm_2(seed):
    phi, x, alpha = problem(seed, alphas=(0.8, 3.0))
    theta = infer(phi, sparse(x, 25), alpha, Inference("fixed", 10, 0.01, smoothing=0))
    expected, _ = reference.mirror_descent(phi, x, alpha, 10, 0.01)
    np.testing.assert_allclose(theta, expected[-1], atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_line_search_is_algorithm_3(seed):
    phi, x, alpha = problem(seed)
    theta = infer(phi, sparse(x, 25), alpha, Inference("line_search", 6, smoothing=0))
    first_step = 1 / (x.sum() + np.abs(alpha - 1).sum() + 1)
    expected, steps = reference.mirror_descent(phi, x, alpha, 6, first_step, line_search=True)
    assert any(later <= earlier for earlier, later in itertools.pairwise(steps))
    np.testing.assert_allclose(theta, expected[-1], atol=1e-5)


@pytest.mark.parametrize(("rule", "size"), [("fixed", 0.02), ("scaled", 1.0), ("line_search", 1.0)])
@pytest.mark.parametrize("seed", range(3))
def test_many_steps_reach_the_optimum_that_bfgs_finds(rule, size, seed):
    phi, x, alpha = problem(seed, alphas=(1.5, 3.0))
    best = scipy.optimize.minimize(
        lambda z: reference.objective(scipy.special.softmax(z), phi, x, alpha), np.zeros(K)
    )
    theta = infer(phi, sparse(x, 25), alpha, Inference(rule, 500, size, smoothing=0))
    np.testing.assert_allclose(theta, scipy.special.softmax(best.x), atol=1e-4)


@pytest.mark.parametrize("rule", ["fixed", "scaled", "line_search"])
@pytest.mark.parametrize("num_words", [0, 1, 5000])
@pytest.mark.parametrize("alpha", [1e-6, 0.3, 1.0, 50.0])
def test_theta_and_its_gradient_stay_finite(rule, num_words, alpha):
    rng = np.random.default_rng(0)
    phi = rng.dirichlet(np.full(6000, 0.05), K).T + 1e-12
    text = sparse(rng.multinomial(num_words, np.full(6000, 1 / 6000)).astype(float), 4096)
    alphas, how = alpha * rng.uniform(0.5, 1.5, K), Inference(rule, 10)
    theta, pull_back = jax.vjp(lambda phi, alphas: infer(phi, text, alphas, how), phi, alphas)
    assert theta.min() >= 0
    assert theta.sum() == pytest.approx(1, abs=1e-5)
    assert all(np.isfinite(part).all() for part in pull_back(np.arange(K, dtype=np.float32)))


@pytest.mark.parametrize("rule", ["fixed", "scaled", "line_search"])
def test_padding_and_word_order_change_nothing(rule):
    phi, x, alpha = problem(0)
    how = Inference(rule, 5, 0.02)
    tight = infer(phi, sparse(x, np.count_nonzero(x)), alpha, how)
    padded = infer(phi, jax.tree.map(np.flip, sparse(x, V)), alpha, how)
    np.testing.assert_allclose(tight, padded, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_backward_pass_is_what_autodiff_gives_where_moves_are_limited(seed):
    phi, x, alpha = problem(seed, alphas=(0.2, 3.0))
    how, direction = Inference("scaled", 7, 12.0, 0.02), np.arange(K, dtype=float)

    def obvious(phi, x, alpha):
        def objective(theta):
            return x @ jnp.log(phi @ theta) + (alpha - 1) @ jnp.log(theta + how.smoothing)

        logits, moves = jnp.zeros(K), []
        for _ in range(how.num_steps):
            theta = jax.nn.softmax(logits)
            ascent = jax.grad(objective)(theta)
            moves.append(12 * (ascent - theta @ ascent) / (x.sum() + abs(alpha - 1).sum() + 1))
            logits += jnp.clip(moves[-1], -3, 3)
        return jax.nn.softmax(logits) @ direction, abs(jnp.array(moves)).max()

    def ours(phi, x, alpha):
        return infer(phi, Bag(np.arange(V), x), alpha, how) @ direction

    with jax.enable_x64(True):
        expected, largest = jax.jit(jax.grad(obvious, (0, 1, 2), has_aux=True))(phi, x, alpha)
        found = jax.grad(ours, (0, 1, 2))(phi, x, alpha)
    assert float(largest) > 3
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-6, atol=1e-10)


def test_a_topic_that_a_long_step_rounds_to_zero_can_return():
    """The first step favours topic 0 by 200 nats, and the second topic 1 by far more."""
    phi, text = np.array([[0.99, 0.01], [0.01, 0.99]]), Bag(np.arange(2), np.array([152.0, 50.0]))
    one, two = (infer(phi, text, np.ones(2), Inference("fixed", n, 1.0)) for n in (1, 2))
    assert (one.tolist(), two.tolist()) == ([1, 0], [0, 1])


@pytest.mark.parametrize(
    ("num_topics", "num_steps", "serial"), [(4, 5, True), (40, 7, True), (4, 4, False)]
)
def test_nested_batches_of_ragged_texts_have_the_gradient_of_plain_autodiff(
    num_topics, num_steps, serial, monkeypatch
):
    """Members have their own Φ. Texts are empty, end at a block's edge, or have gaps."""
    monkeypatch.setattr(platforms, "is_serial", lambda: serial)
    rng, how = np.random.default_rng(0), Inference("scaled", num_steps, 1.0, 0.02)
    phi = rng.dirichlet(np.ones(V), (2, num_topics)).mT.astype(np.float32)
    lengths = np.array([[0, 1, 32], [33, 64, 75]])[..., None]
    counts = (rng.integers(3, size=(2, 3, 75)) * (np.arange(75) < lengths)).astype(np.float32)
    words, alpha = rng.integers(V, size=counts.shape), rng.uniform(0.5, 2, (3, num_topics))

    def gradient(function):
        def total(phi, counts, alpha):
            lanes = jax.vmap(jax.vmap(function, (None, 0, 0, 0)), (None, 0, 0, None))
            theta = jax.vmap(lanes, (0, None, None, None))(phi, words, counts, alpha)
            return jnp.sum(theta**2 * np.arange(num_topics)), theta

        (d_phi, d_counts, d_alpha), theta = jax.jit(jax.grad(total, (0, 1, 2), has_aux=True))(
            phi, counts, alpha
        )
        return theta, d_phi * phi, d_counts * counts, d_alpha

    ours = gradient(lambda phi, w, x, alpha: inference.infer(phi, Bag(w, x), alpha, how))
    plain = gradient(lambda phi, w, x, alpha: descend_with_autodiff(phi[w].T, x, alpha, how))
    for own, other in zip(ours, plain, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-4 * np.abs(other).max())
