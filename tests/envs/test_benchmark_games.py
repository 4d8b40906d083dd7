"""The bridge to TextWorldExpress, against the real package."""

import gc
import shutil

import pytest
from helpers import LEAN, qlda

import qlda_jax
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.lockstep import play_episodes, random_chooser

COIN = "twx:coin:numLocations=2,includeDoors=0"


@pytest.fixture
def express():
    pytest.importorskip("textworld_express", reason="needs the extra 'twx'")
    if not shutil.which("java"):
        pytest.skip("needs Java")


def test_express_trains_and_evaluates(express, tmp_path):
    summary = qlda_jax.train(COIN, tmp_path, max_steps=4, **LEAN | {"passes_per_replay": 8})
    assert summary["return_mean"] > summary["random_return"] + 0.2
    assert qlda_jax.evaluate(tmp_path)["return_mean"] == summary["return_mean"]


def test_express_repeats_by_seed_and_keeps_its_folds_apart(express):
    def objects(episodes):
        actions = {a for episode in episodes for turn in episode.turns for a in turn.actions}
        return {action for action in actions if action.startswith("take ")}

    with open_game("twx:twc:numLocations=1,includeDoors=0", max_steps=3) as game:
        train = play_episodes(game, range(60), random_chooser(), 4)
        assert train == play_episodes(game, range(60), random_chooser(), 1)
        test = play_episodes(game, range(60), random_chooser(), 4, "test")
    assert train[0].turns[0].text.startswith("Your task is")
    assert min(len(objects(train)), len(objects(test))) > 10
    assert objects(train).isdisjoint(objects(test))


def test_copies_of_one_sorting_problem_keep_their_objects(express):
    seeds = [1, 1, 101, 201, 2]  # The package has 100 problems for its 1,000 seeds.
    with open_game("twx:sorting", max_steps=8) as game:
        alone = play_episodes(game, seeds, random_chooser(), 1)
        assert play_episodes(game, seeds, random_chooser(), 5) == alone


def test_express_gives_the_packages_turns_and_outlives_a_dropped_copy(express):
    from textworld_express import TextWorldExpressEnv

    from qlda_jax.envs.child import express_bridge

    game, own = express_bridge.Bridge("mapreader", "", "test"), TextWorldExpressEnv()
    express_bridge.Bridge("coin", "", "test").reset(0)
    gc.collect()
    for seed in range(3):  # Each has its own task.
        turn, (_, info) = game.reset(seed), own.reset(seed, "train", "mapreader", "")
        for _ in range(4):
            assert turn[0].startswith(info["taskDescription"])
            assert info["observation"] in turn[0]
            assert turn[1] == sorted(set(info["validActions"]))
            info, turn = own.step(turn[1][-1])[3], game.step(len(turn[1]) - 1)
    express_bridge._first_environment.cache_clear()  # Which ends its Java process.


def test_express_names_its_games(express, capsys):
    status, _, err = qlda(capsys, "check", "--game=twx:chess")
    assert status == 1
    assert "cookingworld, twc, coin" in err
