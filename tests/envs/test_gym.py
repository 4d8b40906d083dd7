"""The bridge to Gymnasium, against the real packages."""

import importlib.util
import re

import pytest
from helpers import qlda

from qlda_jax.envs.catalog import is_data, open_game
from qlda_jax.envs.lockstep import play_episodes, random_chooser
from qlda_jax.envs.simulator import Command

gymnasium = pytest.importorskip("gymnasium", reason="needs the extra 'gym'")

SHOP = """
import gymnasium
from gymnasium import spaces

class Shop(gymnasium.Env):
    action_space = spaces.Text(9)
    observation_space = spaces.Dict(sign=spaces.Text(9), coins=spaces.Discrete(9))

    def __init__(self, wares, patience):
        self.info, self.patience = {"admissible_commands": wares}, patience

    def reset(self, seed=None, options=None):
        self.time = 0
        return {"sign": "Open", "coins": 3}, self.info

    def step(self, action):
        self.time += 1
        sold = action == "tea"
        return {"sign": action, "coins": 2}, sold, sold, self.time == self.patience, self.info

gymnasium.register("Shop-v0", Shop, max_episode_steps=7)
"""


def follow(game, *choices):
    return game.run([Command(0, "reset", 0), *(Command(0, "step", index) for index in choices)])


def test_text_spaces_and_the_two_ways_to_stop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text(SHOP)
    with open_game("gym:shop:Shop-v0:wares=['jam','tea'],patience=2") as game:
        start, _, late = follow(game, 0, 0)
        assert follow(game, 0, 1)[-1] == ("tea\ncoins 2", (), 1, False)
    assert start == ("Open\ncoins 3", ("jam", "tea"), 0, False)
    assert late == ("jam\ncoins 2", ("jam", "tea"), 0, True)
    assert game.max_steps == 7


def test_an_ansi_picture_with_named_actions():
    with open_game("gym:FrozenLake-v1:is_slippery=False", max_steps=150) as game:
        turns = follow(game, 1, 1, 2, 2, 1, 2)
        assert not any(turn.cut_off for turn in follow(game, *[0] * 120))
    assert turns[0].actions == ("left", "down", "right", "up")
    assert "FHFH" in turns[0].text
    assert [int(turn.text.split()[-1]) for turn in turns] == [0, 4, 8, 9, 10, 14, 15]
    assert turns[-1][1:] == ((), 1, False)


def test_other_constants_do_not_hide_the_actions_names():
    with open_game("gym:CliffWalking-v1") as game:
        assert follow(game)[0].actions == ("up", "right", "down", "left")


def test_babyai_is_told_as_its_grid_lies():
    pytest.importorskip("minigrid", reason="needs the extra 'minigrid'")
    with open_game("gym:BabyAI-GoToLocal-v0") as game:
        episodes = play_episodes(game, range(12), random_chooser(), 3)
    assert game.max_steps == 64
    assert {episode.turns[-1].cut_off for episode in episodes} == {True, False}
    env = gymnasium.make("BabyAI-GoToLocal-v0").unwrapped
    for episode in episodes:
        env.reset(seed=episode.seed)
        for turn, choice, after in zip(
            episode.turns, episode.choices, episode.turns[1:], strict=False
        ):
            assert turn.text.startswith(env.mission)
            held = env.carrying
            assert f"carry {f'a {held.color} {held.type}' if held else 'nothing'}." in turn.text
            told = set()
            for thing, place in re.findall(r"You see a (\w+ (?:key|ball|box)) (.*)", turn.text):
                steps = {way: int(n) for n, way in re.findall(r"(\d) steps? (\w+)", place)}
                right = steps.get("right", 0) - steps.get("left", 0)
                x, y = env.agent_pos + steps.get("forward", 0) * env.dir_vec + right * env.right_vec
                told.add((thing, x, y))
            cells = ((env.grid.get(x, y), x, y) for x in range(1, 7) for y in range(1, 7))
            assert told == {
                (f"{cell.color} {cell.type}", x, y)
                for cell, x, y in cells
                if cell and env.in_view(x, y)
            }
            _, reward, ended, late, _ = env.step(env.actions[turn.actions[choice]])
            assert (reward, ended) == (after.reward, not after.actions)
            assert after.cut_off == (late and not ended)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gym:CartPole-v1", "its observations hold no text"),
        ("gym:FrozenPond-v1", "FrozenPond"),
        ("gym:no_such_module:Pond-v1", "No module named 'no_such_module'"),
        ("gym:", "expected gym:ID"),
    ],
)
def test_faults_are_named(capsys, name, message):
    status, _, err = qlda(capsys, "check", f"--game={name}")
    assert status == 1
    assert message in err


def test_a_missing_extra_is_named(capsys, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: n != "minigrid" and find(n))
    assert "needs the extra 'minigrid'" in qlda(capsys, "check", "--game=gym:BabyAI-GoTo-v0")[2]


def test_a_run_reopens_only_an_id_that_names_no_code():
    assert is_data("gym:BabyAI-GoToLocal-v0")
    for name in ("gym:shop:Shop-v0", "gym:shop:town/Shop-v0", "gym:Shim-v0:env_id=shop:Shop-v0"):
        assert not is_data(name)
