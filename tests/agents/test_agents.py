import jax
import numpy as np
import pytest
from helpers import sparse

import qlda_jax
from qlda_jax.agents.base import View, initial_state, read
from qlda_jax.agents.history import History
from qlda_jax.runs.kinds import make_config
from qlda_jax.runs.parts import make_agent
from qlda_jax.text.bags import Sides

WORDS = Sides(12, 9)


def trained(rng, **settings):
    """An agent whose parameters are as irregular as trained ones."""
    agent, key = make_agent(make_config({"num_topics": 4, **settings})), jax.random.key(0)
    params = agent.admit_words(agent.init(key, WORDS, 6), key, Sides(0, 0), WORDS)
    noisy = jax.tree.map(lambda x: x + rng.normal(0, 0.5, x.shape).astype(x.dtype), params)
    return agent, {name: (params if name == "topics" else noisy)[name] for name in params}


def texts(rng):
    return rng.poisson(1.0, WORDS.observation) * 1.0, rng.poisson(0.6, (3, WORDS.action)) * 1.0


def q_and_memory(agent, params, observation, actions, choice, padding=0):
    offered = np.arange(len(actions) + padding) < len(actions)
    actions = np.pad(actions, ((0, padding), (0, 0)))
    view = View(sparse(observation, WORDS.observation), sparse(actions, WORDS.action), offered)
    q, features, *_ = read(agent, params, initial_state(agent), False, view)
    return q[offered], jax.tree.leaves(agent.remember(params, features, choice))


@pytest.mark.parametrize(
    "settings",
    [{"num_action_topics": 3}, {"recipe": "paper"}, {"agent": "drrn"}, {"agent": "ma_dqn"}],
    ids=str,
)
def test_padding_and_action_order_change_nothing(settings):
    rng = np.random.default_rng(0)
    (agent, params), (observation, actions) = trained(rng, **settings), texts(rng)
    order = [2, 0, 1] if agent.independent_actions else [0, 1, 2]
    q, memory = q_and_memory(agent, params, observation, actions, order[0])
    other_q, other_memory = q_and_memory(agent, params, observation, actions[order], 0, padding=5)
    assert np.ptp(q) > 1e-3
    np.testing.assert_allclose(other_q, q[np.array(order)], atol=1e-5)
    for one, other in zip(memory, other_memory, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def dense_layers(layers, x):
    layers = layers["params"]
    x = np.tanh(x + layers["bias"])
    for dense in (layers[name] for name in layers if name != "bias"):
        x = np.tanh(x @ dense["kernel"] + dense["bias"])
    return x


@pytest.mark.parametrize("num_layers", [1, 2])
def test_drrn_is_its_dense_definition(num_layers):
    rng = np.random.default_rng(1)
    agent, params = trained(rng, agent="drrn", num_layers=num_layers)
    observation, actions = texts(rng)
    words, layers = params["words"], params["layers"]
    assert len(layers.action["params"]) == num_layers
    state = dense_layers(layers.observation, observation @ words.observation)
    expected = dense_layers(layers.action, actions @ words.action) @ state
    q, _ = q_and_memory(agent, params, observation, actions, 0)
    np.testing.assert_allclose(q, expected, atol=1e-5)


def test_ma_dqn_is_its_dense_definition():
    rng = np.random.default_rng(2)
    (agent, params), (observation, actions) = trained(rng, agent="ma_dqn"), texts(rng)
    inputs = np.concatenate([observation, *actions])
    weights = np.concatenate([params["observation"], *params["actions"][:3]])
    expected = params["output"][:3] @ np.append(
        dense_layers(params["layers"], inputs @ weights), [1.0]
    )
    q, _ = q_and_memory(agent, params, observation, actions, 0)
    np.testing.assert_allclose(q, expected, atol=1e-5)


def test_new_words_get_the_same_rows_at_any_capacity():
    agent, key = make_agent(make_config({})), jax.random.key(3)

    def grown(capacity):
        params = agent.init(key, Sides(capacity, capacity), 2)
        params = agent.admit_words(params, key, Sides(0, 0), Sides(4, 0))
        return agent.admit_words(params, key, Sides(4, 0), Sides(7, 5))["topics"]

    for small, large, size in zip(grown(8), grown(64), (7, 5), strict=True):
        np.testing.assert_allclose(small[:size], large[:size], rtol=1e-6)
        np.testing.assert_allclose(large[:size].sum(0), 1, rtol=1e-6)
        assert not large[size:].any()


def test_q_lda_is_ready_to_use_after_init():
    agent, (observation, actions) = qlda_jax.QLda(num_topics=4), texts(np.random.default_rng(0))
    params = agent.init(jax.random.key(0), WORDS)
    for topics in params["topics"]:
        assert topics.min() > 0
        np.testing.assert_allclose(topics.sum(0), 1, rtol=1e-6)
    q, _ = q_and_memory(agent, params | {"values": np.eye(4)}, observation, actions, 0)
    assert np.ptp(q) > 1e-3


def test_repeats_are_counted_by_passage_and_by_action():
    history, hashes = History.blank(), lambda p: Sides(np.uint32(p), np.array([7, 8, 9], np.uint32))
    for passage, choice in [(1, 0), (2, 0), (1, 0), (2, 1), (1, 0)]:
        history = history.after(hashes(passage), choice)
    seen, tried = history.repeats(hashes(1), most=3)
    assert seen.tolist() == [1, 1, 1]
    assert tried.tolist() == [[1, 1, 1, 1, 1, 1], [0, 0, 0, 1, 0, 0], [0] * 6]
    assert history.repeats(hashes(2), most=3).action[0].tolist() == [1, 0, 0, 1, 1, 1]
