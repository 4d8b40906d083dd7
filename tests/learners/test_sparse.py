"""Steps on the rows of a batch's words, against steps on whole tables."""

import functools
import types

import jax
import numpy as np
import optax
import pytest

from qlda_jax.agents.base import initial_state
from qlda_jax.agents.qlda import QLda
from qlda_jax.data.episodes import Steps
from qlda_jax.learners.td import sparse as sparse_module
from qlda_jax.learners.td.learner import Batch, QLearning, Setup
from qlda_jax.learners.td.sparse import SparseTopics
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Bag, Sides


# Only the heavier gradients are clipped.
@pytest.mark.parametrize(
    ("voices", "weight", "serial"),
    [(False, 1, True), (True, 1, True), (True, 1000, True), (True, 1000, False)],
)
def test_two_passes_are_those_of_adam_without_momentum(voices, weight, serial, monkeypatch):
    monkeypatch.setattr(sparse_module, "platforms", types.SimpleNamespace(is_serial=lambda: serial))
    rng, agent, learner = np.random.default_rng(0), QLda(num_topics=3), QLearning(window=4)
    sizes, shape = Sides(9000, 50), (12, 6)
    # A batch has over 256 distinct words, some of them in every text, and the last row's.
    words = Sides(*((size ** rng.random((40, 40))).astype(int) for size in sizes))
    words.observation[:, 0] = sizes.observation - 1
    texts = Texts(Sides(*(Bag(x, rng.integers(3, size=x.shape).astype("f")) for x in words)))
    params = agent.init(jax.random.key(0), sizes) | {"values": rng.normal(size=(3, 3))}
    if voices:
        params |= agent.init_cues(jax.random.key(1), sizes, Sides(1, 1))
        params["voices"] = rng.random(sizes.observation)
    ids = rng.integers(40, size=shape), rng.integers(40, size=(*shape, 1))
    steps = Steps(*ids, np.zeros(shape, int), None, rng.random(shape) < 0.2, None)
    batch = Batch(
        steps, rng.normal(size=shape), np.full(shape, weight), np.ones((*shape, 40), bool)
    )

    def learn():
        def one_pass(carry, _):
            memory, setup = initial_state(agent, shape[1]), Setup(texts, 0.0, 1.0)
            return learner.update(agent, *carry, memory, setup, batch)[:2], None

        return jax.jit(lambda own: jax.lax.scan(one_pass, (own, learner.init(own)), length=2)[0])(
            params
        )

    sparse, state = learn()
    monkeypatch.setattr(SparseTopics, "if_worth_it", lambda *_: None)
    adam = optax.adam  # Only Φ learns at this rate.
    plain = functools.partial(adam, b1=0.0)
    monkeypatch.setattr(optax, "adam", lambda x: (plain if x == learner.topic_rate else adam)(x))
    dense, wanted = learn()
    assert np.abs(np.log(dense["topics"][0] / params["topics"][0])).max() > 0.05
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-3), sparse, dense)
    for name in ("nu", "count"):
        ours, theirs = (optax.tree.get(x.inner_states["topics"], name) for x in (state, wanted))
        jax.tree.map(
            functools.partial(np.testing.assert_allclose, rtol=1e-2, atol=1e-12), ours, theirs
        )
