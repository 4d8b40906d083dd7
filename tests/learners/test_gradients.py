"""The trainer's loss for Q-LDA against the paper's back-propagation and finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import sparse
from jax.flatten_util import ravel_pytree

from qlda_jax.agents.base import initial_state
from qlda_jax.agents.qlda import QLda
from qlda_jax.data.episodes import Steps
from qlda_jax.learners.descent import gradient_through_time
from qlda_jax.learners.td.learner import Batch, QLearning, Setup
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Sides
from qlda_jax.topics.inference import Inference

T, S, A, V_S, V_A = 4, 4, 3, 12, 8
ALPHA, VARIANCE, BETA, PRIOR_SHARE = 1.2, 3.2, 1.001, 0.05


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def setting(seed, how):
    """Returns the reference's model and episode, and our parameters and loss of the same."""
    rng = np.random.default_rng(seed)
    chain = rng.uniform(0, 1.5, (S + A, S + A))
    if how.rule != "line_search":
        chain[[0, S]] = -2  # These two α hit the floor, so that D matters.
    model = {
        "S": rng.dirichlet(np.ones(V_S), S).T,
        "A": rng.dirichlet(np.ones(V_A), A).T,
        "U": rng.normal(0, 5, (A, S)),
        **{"SS": chain[:S, :S], "SA": chain[:S, S:], "AS": chain[S:, :S], "AA": chain[S:, S:]},
    }
    observations, actions = rng.poisson(1.0, (T, V_S)) * 1.0, rng.poisson(0.7, (2 * T, V_A)) * 1.0
    offered, choice = np.arange(2 * T).reshape(T, 2), rng.integers(2, size=T)
    targets = rng.normal(0, 5, T)

    agent = QLda(S, 0, A, how.num_steps, how.rule, how.step_size, how.smoothing, ALPHA, BETA)
    steps = Steps(np.arange(T), offered, choice, np.zeros(T), np.arange(T) == 0, np.zeros(T, bool))
    batch = Batch(steps, targets, np.ones(T), np.ones((T, V_A), bool))
    batch = jax.tree.map(lambda x: x[:, None], batch)
    banks = jax.device_put(Sides(sparse(observations, V_S), sparse(actions, V_A)))
    setup, memory = Setup(Texts(banks), PRIOR_SHARE, 1.0), initial_state(agent, 1)
    loss = QLearning(reward_variance=VARIANCE).loss
    params = {"topics": Sides(model["S"], model["A"]), "values": model["U"], "chain": chain}
    ours = jax.jit(lambda params: loss(params, agent, memory, setup, batch)[0])
    return model, (observations, actions[offered[np.arange(T), choice]], targets), params, ours


@pytest.mark.parametrize("rule", ["fixed", "line_search"])
@pytest.mark.parametrize("seed", range(2))
def test_the_gradient_is_equations_40_to_53(rule, seed):
    how = Inference(rule, 4, 0.02 if rule == "fixed" else 1.0, smoothing=0)
    model, (observations, actions, targets), params, ours = setting(seed, how)

    def infer(phi, x, alpha):
        if rule == "fixed":
            return reference.mirror_descent(phi, x, alpha, 4, 0.02)
        first_step = 1 / (x.sum() + np.abs(alpha - 1).sum() + 1)
        return reference.mirror_descent(phi, x, alpha, 4, first_step, line_search=True)

    trace = reference.episode(model, observations, actions, ALPHA, infer)
    expected = reference.gradients(model, trace, targets, VARIANCE)
    prior_weight = T * PRIOR_SHARE * (1 - BETA)
    errors = targets - np.array([step["q"] for step in trace])
    prior = prior_weight * (np.log(model["S"]).sum() + np.log(model["A"]).sum())

    value, gradient = jax.value_and_grad(ours)(params)
    assert value == pytest.approx(errors @ errors / (2 * VARIANCE) + prior, rel=1e-10)
    chain = np.block([[expected["SS"], expected["SA"]], [expected["AS"], expected["AA"]]])
    np.testing.assert_allclose(gradient["chain"], chain, atol=1e-9)
    np.testing.assert_allclose(gradient["values"], expected["U"], atol=1e-9)
    for side, actual in zip("SA", gradient["topics"], strict=True):
        np.testing.assert_allclose(actual, expected[side] + prior_weight / model[side], atol=1e-8)
    assert np.abs(chain).max() > 1e-3


@pytest.mark.parametrize("how", [Inference("fixed", 4, 0.02), Inference("scaled", 4)])
def test_the_gradient_matches_finite_differences(how):
    _, _, params, ours = setting(5, how)
    flat, unflatten = ravel_pytree(params)
    differences = [
        (ours(unflatten(flat + nudge)) - ours(unflatten(flat - nudge))) / 2e-7
        for nudge in 1e-7 * np.eye(len(flat))
    ]
    np.testing.assert_allclose(ravel_pytree(jax.grad(ours)(params))[0], differences, atol=1e-5)


@pytest.mark.parametrize("num_chunks", [1, 3])
def test_the_gradient_through_chunks_is_that_of_the_whole(num_chunks):
    def chunk(weight, memory, index):
        state, count = memory
        state = jnp.tanh(weight * state + index + count)
        return state.sum() ** 2, ((state, count + 1), 1.0)

    def whole(weight):
        total, memory = 0, start
        for index in range(num_chunks):
            own, (memory, _) = chunk(weight, memory, index)
            total += own
        return total

    start, weight = (jnp.array([0.3, -0.8]), jnp.array(-2)), jnp.array([1.5, 0.4])
    gradient, tally = gradient_through_time(chunk, weight, start, jnp.array(num_chunks), 5)
    np.testing.assert_allclose(gradient, jax.grad(whole)(weight), rtol=1e-12)
    assert tally == num_chunks
