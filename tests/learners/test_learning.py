"""What training achieves, held against exact values."""

import logging

import jax
import numpy as np
import pytest
from helpers import LEAN, QUICK, assert_same_trees, ford, story_of, untrained_player, write_story

import qlda_jax
from experiments import generate
from qlda_jax.envs.simulator import simulator_of
from qlda_jax.envs.stories.solver import solve
from qlda_jax.runs.games.players import Sample


def train(folder, story, **settings):
    folder.mkdir(exist_ok=True)
    return qlda_jax.train(write_story(folder, story), folder / "run", **settings)


@pytest.mark.parametrize("on_device", [True, False])
def test_random_rollouts_have_the_solvers_return(on_device):
    data = {**generate.maze(3, depth=3), "max_steps": 4}
    data["passages"]["0.0"]["reward"] = 5
    story = story_of(data)
    player = untrained_player(story if on_device else simulator_of("maze", story), num_topics=2)
    episodes = player.play(qlda_jax.Exploration(1.0), Sample("test", 0, 3001)).episodes
    assert len(episodes.length) == 3001
    assert set(episodes.length[episodes.cut_off]) == {5}
    margin = 4 * episodes.returns.std() / np.sqrt(3001)
    assert episodes.returns.mean() == pytest.approx(solve(story.graph, 4).random_return, abs=margin)


def test_the_scale_of_rewards_changes_nothing_but_the_units(tmp_path):
    returns = [
        train(tmp_path / str(scale), generate.maze(0, reward_scale=scale), **QUICK)["return_mean"]
        / scale
        for scale in (2.0**-7, 2.0**7)
    ]
    assert returns[0] == returns[1]


def test_a_cue_three_passages_back_needs_the_chain(tmp_path):
    settings = {"num_replays": 10, "episodes_per_replay": 50}
    assert train(tmp_path / "free", generate.cue(0), **settings)["return_mean"] == 10
    frozen = train(tmp_path / "frozen", generate.cue(0), chain_rate=0, **settings)
    assert abs(frozen["return_mean"]) < 2
    assert not qlda_jax.load(tmp_path / "frozen/run").params["chain"].any()


def test_values_are_returns_in_the_games_units(tmp_path):
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": "Wade in.", "to": "across"},
        {"text": "Wait.", "to": "bank"},
        {"text": "Dive.", "to": "swept"},
    ]
    train(tmp_path, story, num_replays=8, episodes_per_replay=50, discount=0.9)
    values = qlda_jax.load(tmp_path / "run").values(
        "The river is high.", ["Wade in.", "Wait.", "Dive."]
    )
    assert values == pytest.approx([10, 9, -10], abs=0.2)


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("agent", ["qlda", "drrn", "ma_dqn"])
def test_every_agent_learns_under_both_recipes(tmp_path, agent, recipe):
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": "Dive.", "to": "swept"},
        {"text": "Wade in.", "to": "across"},
    ]
    summary = train(tmp_path, story, **QUICK, agent=agent, recipe=recipe)
    assert summary["return_mean"] == 10


def test_unvisited_passages_have_no_influence(tmp_path):
    params = []
    for text in ("Nobody gets here.", "Quite other words"):
        story = ford()
        story["passages"]["bank"]["choices"][1]["to"] = {"bank": 1 - 1e-12, "isle": 1e-12}
        story["passages"]["isle"] = {"text": text, "choices": [{"text": text, "to": "across"}]}
        train(tmp_path / text, story, **QUICK)
        policy = qlda_jax.load(tmp_path / text / "run")
        assert list(policy.vocabularies.observation) == ["high", "is", "river", "the"]
        params.append(policy.params)
    assert_same_trees(*params)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_topics_stay_on_the_simplex_with_low_alpha_and_extreme_texts(tmp_path, recipe):
    story = {**ford(), "max_steps": 5}
    story["passages"]["bank"]["text"] = " ".join(f"w{n % 3000}" for n in range(5000))
    story["passages"]["bank"]["choices"][1]["to"] = "void"
    story["passages"]["void"] = {"text": "", "choices": [{"text": "", "to": "bank"}]}
    train(tmp_path, story, **LEAN, recipe=recipe, initial_alpha=0.3, num_topics=5)
    policy = qlda_jax.load(tmp_path / "run")
    for topics, vocabulary in zip(policy.params["topics"], policy.vocabularies, strict=True):
        assert topics[: len(vocabulary)].min() > 0
        np.testing.assert_allclose(topics.sum(0), 1, atol=1e-4)
    assert np.isfinite(policy.values("", ["", "unheard of", "w1 " * 5000])).all()


def test_a_story_compiles_each_function_once_in_its_first_replay(tmp_path, caplog, request):
    def compiled():
        messages = (record.getMessage().split() for record in caplog.records)
        return [words[1] for words in messages if words[0] == "Compiling"]

    after_each = []
    jax.config.update("jax_log_compiles", True)  # In all threads.
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    with caplog.at_level(logging.WARNING):
        settings = LEAN | {"num_replays": 6, "num_topics": 7}  # A size no other test compiles.
        qlda_jax.train(
            "lighthouse", tmp_path, on_replay=lambda _: after_each.append(compiled()), **settings
        )
    # Scoring compiles beside the later replays.
    assert set(after_each[-1][len(after_each[0]) :]) <= {"jit(record)"}
    assert compiled().count("jit(replay)") == compiled().count("jit(record)") == 1


@pytest.mark.parametrize(
    "story",
    [
        generate.corridor(0, length=20),
        generate.passwords(0, num_words=12),
        generate.retry(0, sure=1),
        generate.knocks(0, times=3, exact=True),
        generate.lake(0, size=5),
    ],
    ids=lambda story: story["title"],
)
def test_ordinary_stories_are_solved_by_the_highest_value(tmp_path, story):
    summary = train(tmp_path, story, num_replays=10, passes_per_replay=6, eval_episodes=100)
    policy, game = qlda_jax.load(tmp_path / "run"), story_of(story).copy()
    turn = game.reset(0)
    for _ in range(100):
        if turn.actions:
            best = np.argmax(policy.values(turn.text, turn.actions)).item()
            turn = game.step(policy.act(turn.text, turn.actions, best))
    assert turn.reward == summary["return_mean"] == pytest.approx(summary["optimal_return"])
