"""The bridges to TextWorldExpress and TextWorld, against the real packages."""

import pathlib
import shutil
import subprocess
import sys

import pytest
from helpers import LEAN, LIGHT, qlda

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


def test_express_names_its_games(express, capsys):
    status, _, err = qlda(capsys, "check", "--game=twx:chess")
    assert status == 1
    assert "cookingworld, twc, coin" in err


def test_textworld(tmp_path):
    pytest.importorskip("textworld", reason="needs the extra 'textworld'")
    game, make = tmp_path / "quest.z8", pathlib.Path(sys.executable).with_name("tw-make")
    size = ["--world-size=2", "--nb-objects=2", "--quest-length=2", "--seed=1"]
    subprocess.run([sys.executable, make, "custom", *size, f"--output={game}"], check=True)
    with open_game(game, max_steps=30) as simulator:
        episodes = play_episodes(simulator, range(6), random_chooser(), 2)
    texts = {turn.text for episode in episodes for turn in episode.turns}
    assert not any("$$" in text or "=-0/" in text for text in texts)  # Banner, move counter.
    assert max(episode.total_reward for episode in episodes) == simulator.optimal_return == 1
    summary = qlda_jax.train(game, tmp_path / "run", max_steps=20, num_copies=4, **LIGHT)
    assert summary["return_mean"] == 1
