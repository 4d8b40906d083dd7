"""REINFORCE against the exact gradient, and through the commands."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_runs, assert_same_trees, ford, write_story
from jax.flatten_util import ravel_pytree

import qlda_jax
from qlda_jax.learners.acting import Actor
from qlda_jax.learners.base import Experience
from qlda_jax.learners.reinforce import surrogate_loss

BRIEF = {
    "learner": "reinforce",
    "num_replays": 3,
    "episodes_per_replay": 128,
    "passes_per_replay": 8,
}
BRIEF |= {"num_topics": 3, "eval_episodes": 200}


def small_story():
    story = ford() | {"max_steps": 3}
    story["passages"]["bank"]["choices"][0]["to"] = {"across": 0.9, "swept": 0.1}
    return story


def test_the_estimate_agrees_with_the_exact_gradient(tmp_path):
    learner = qlda_jax.Reinforce(temperature=1.0, discount=1.0, batch_size=512)
    algorithm = qlda_jax.make_algorithm(
        write_story(tmp_path, small_story()), num_topics=2, num_copies=512
    )
    agent, rng, count = algorithm.learning.agent, np.random.default_rng(0), 100_000
    params = agent.init(jax.random.key(0), algorithm.num_words)
    params |= {"values": 3 * rng.normal(size=(2, 2)), "chain": abs(rng.normal(size=(4, 4)))}
    actor = Actor(agent, jax.device_put(params), algorithm.texts)

    def expected_return(params):
        """Wading at time t pays 8 on average, if the player has waited until then."""
        _, turn = algorithm.arena.rules.reset(jax.random.key(0))
        total, waited, memory = 0, 1, actor.initial()
        for _ in range(3):
            reading = actor.replace(params=params).read(memory, turn)
            wade, wait = jax.nn.softmax(reading.q)
            total, waited = total + waited * wade * 8, waited * wait
            memory = actor.replace(params=params).advance(reading, 1)
        return total

    @jax.jit
    def estimate(key):
        rollout = algorithm.arena.play(actor, qlda_jax.Exploration(1.0), key, count, count)
        experience = Experience(rollout, actor.texts, None, None, 1.0, 1.0, max_steps=3)
        gains = learner.advantages(experience) / count
        return learner.gradient(agent, actor.params, experience, gains, 0.0)[0]

    sampled, exact = estimate(jax.random.key(1)), jax.jit(jax.grad(expected_return))(actor.params)
    for name in exact:
        ours, truth = (ravel_pytree(tree[name])[0] for tree in (sampled, exact))
        assert np.linalg.norm(ours + truth) < 0.05 * np.linalg.norm(truth)


def test_the_loss_by_hand():
    logits, advantage = (
        jnp.log(jnp.array([[0.25, 0.75, 0.0], [1.0, 0.0, 0.0]])),
        jnp.array([2.0, 9.0]),
    )
    loss = surrogate_loss(logits, jnp.array([1, -1]), advantage, jnp.array([True, False]), 0.5)
    assert loss == pytest.approx(-2 * np.log(0.75) - 0.5 * 0.562335, rel=1e-5)
    both = jnp.array([[True, True, False]] * 2)
    loss = surrogate_loss(logits, jnp.array([1, -1]), advantage, jnp.array([True, False]), 0, both)
    assert loss == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("agent", ["qlda", "drrn", "ma_dqn", "minerva"])
def test_every_agent_learns_to_wait_when_wading_is_deadly(tmp_path, agent):
    story = small_story()
    story["passages"]["bank"]["choices"][0]["to"] = "swept"
    settings = (
        BRIEF
        | {
            "agent": agent,
            "num_copies": 16,
            "batch_size": 16,
        }
        | ({} if agent == "qlda" else {"network_rate": 0.02})
    )
    assert (
        qlda_jax.train(write_story(tmp_path, story), tmp_path / "run", **settings)["return_mean"]
        == 0
    )


def test_it_resumes_bit_for_bit_and_lends_a_warm_start(tmp_path):
    def interrupt(row):
        raise KeyboardInterrupt

    story = write_story(tmp_path, small_story())
    qlda_jax.train(story, tmp_path / "calm", **BRIEF)
    with pytest.raises(KeyboardInterrupt):
        qlda_jax.train(story, tmp_path / "hit", on_replay=interrupt, **BRIEF)
    qlda_jax.train(story, tmp_path / "hit", **BRIEF)
    assert_same_runs(tmp_path / "calm", tmp_path / "hit")
    warm = BRIEF | {"warm_start": str(tmp_path / "calm"), "value_rate": 0}
    qlda_jax.train(story, tmp_path / "warm", **warm)
    assert_same_trees(
        *(qlda_jax.load(tmp_path / name).params["values"] for name in ("calm", "warm"))
    )
    with pytest.raises(qlda_jax.QldaError, match="has num_topics=3, not 4"):
        qlda_jax.train(story, tmp_path / "other", **warm | {"num_topics": 4})
