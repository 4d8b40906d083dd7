"""REINFORCE against the exact gradient, and through the commands."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_runs, assert_same_trees, ford, story_of, write_story
from jax.flatten_util import ravel_pytree

import qlda_jax
from qlda_jax.agents.base import View
from qlda_jax.agents.catalog import make_agent
from qlda_jax.learners.acting import read
from qlda_jax.learners.reinforce import surrogate_loss
from qlda_jax.learners.rollout import StoryPlayer
from qlda_jax.runs import on_policy
from qlda_jax.runs.exploration import make_exploration
from qlda_jax.runs.kinds import make_config
from qlda_jax.runs.snapshot import add_episodes, initial_state
from qlda_jax.text.bags import Sides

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


def test_the_estimate_agrees_with_the_exact_gradient():
    story, config = story_of(small_story()), make_config({"learner": "reinforce", "num_topics": 2})
    agent, player, rng = make_agent(config), StoryPlayer(story, 512), np.random.default_rng(0)
    state, exploration = initial_state(agent, config, player.reserved), make_exploration(0, 1.0)
    state = add_episodes(
        state, agent, config, player.play(state.actor(agent, exploration), 50, rng)
    )
    noise = {
        name: rng.normal(size=state.params[name].shape).astype("f") for name in ("values", "chain")
    }
    state = state._replace(
        params=state.params | {"values": 3 * noise["values"], "chain": abs(noise["chain"])}
    )

    def expected_return(params):
        """Wading at time t pays 8 on average, if the player has waited until then."""
        texts = Sides(["The river is high."], ["Wade in.", "Wait."])
        bags = [corpora.encode(own, len(own), 8) for corpora, own in zip(state.corpora, texts, strict=True)]
        view = View(bags[0].take(np.array(0)), bags[1], jnp.ones(2, bool))
        total, waited, memory = 0, 1, agent.initial_memory()
        for _ in range(3):
            q, features = read(agent, params, memory, False, view)
            wade, wait = jax.nn.softmax(q)
            total, waited = total + waited * wade * 8, waited * wait
            memory = agent.remember(params, features, 1)
        return total

    count = 100_000
    played = player.play(state.actor(agent, exploration), count, rng)
    episodes = played.episodes.translate(played.texts, state.corpora)
    numbers, steps, banks = on_policy.lay_out(episodes, state, 512)
    gains = on_policy.advantages(episodes, 1.0)[numbers] / count
    estimate = jax.jit(jax.grad(on_policy.policy_loss), static_argnums=1)(
        state.params, agent, 1.0, 0.0, banks, steps, gains
    )
    exact = jax.jit(jax.grad(expected_return))(state.params)
    for name in exact:
        ours, truth = (ravel_pytree(tree[name])[0] for tree in (estimate, exact))
        assert np.linalg.norm(ours + truth) < 0.05 * np.linalg.norm(truth)


def test_the_loss_by_hand():
    logits, advantage = (
        jnp.log(jnp.array([[0.25, 0.75, 0.0], [1.0, 0.0, 0.0]])),
        jnp.array([2.0, 9.0]),
    )
    loss = surrogate_loss(logits, jnp.array([1, -1]), advantage, jnp.array([True, False]), 0.5)
    assert loss == pytest.approx(-2 * np.log(0.75) - 0.5 * 0.562335, rel=1e-5)


@pytest.mark.parametrize("agent", ["qlda", "drrn", "ma_dqn", "minerva"])
def test_every_agent_learns_to_wait_when_wading_is_deadly(tmp_path, agent):
    story = small_story()
    story["passages"]["bank"]["choices"][0]["to"] = "swept"
    settings = BRIEF | {
        "agent": agent,
        "num_copies": 16,
        "batch_size": 16,
        "repeat_penalty": 0,
        "network_rate": 0.02,
    }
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
