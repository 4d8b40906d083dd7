import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from qlda_jax import exponentiated_gradient, log_gradient

CHAINS = {
    "sgd": [optax.sgd(0.5)],
    "rmsprop": [optax.clip(1e4), optax.rmsprop(0.01)],
    "adam": [log_gradient(), optax.clip_by_global_norm(10), optax.adam(0.05)],
}


def descend(optimizer, params, gradient_fn, num_steps):
    def step(carry, number):
        params, state = carry
        updates, state = optimizer.update(gradient_fn(params, number), state, params)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), jnp.arange(num_steps))[0][0]


@pytest.mark.parametrize(("limit", "third"), [(None, 4.0), (30, 4.0), (np.log(4), 1e30)])
def test_one_step_by_hand(limit, third):
    optimizer = optax.chain(optax.sgd(1.0), exponentiated_gradient(limit=limit))
    gradient = -jnp.log(jnp.array([2.0, 1.0, third, 9.0]))
    result = descend(optimizer, jnp.array([0.5, 0.25, 0.25, 0.0]), lambda *_: gradient, 1)
    np.testing.assert_allclose(result, [4 / 9, 1 / 9, 4 / 9, 0], rtol=1e-6)


@pytest.mark.parametrize("name", CHAINS)
def test_it_composes_and_finds_the_maximum_likelihood(name):
    frequencies = np.random.default_rng(0).dirichlet(np.full(6, 5.0), 3).T

    def surprise(phi):
        return -jnp.sum(frequencies * jnp.log(phi / phi.sum(0)))

    optimizer = optax.chain(*CHAINS[name], exponentiated_gradient())
    result = descend(optimizer, jnp.full((6, 3), 1 / 6), lambda p, _: jax.grad(surprise)(p), 500)
    np.testing.assert_allclose(result, frequencies, atol=0.01)


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("axis", [0, 1])
def test_wild_gradients_leave_it_positive_and_on_the_simplex(name, axis):
    def noise(params, number):
        return 1e6 * jax.random.normal(jax.random.key(number), params.shape)

    optimizer = optax.chain(*CHAINS[name], exponentiated_gradient(axis=axis))
    result = descend(optimizer, jnp.full((50, 50), 1 / 50), noise, 200)
    assert result.min() > 0
    np.testing.assert_allclose(result.sum(axis), 1, atol=1e-4)
