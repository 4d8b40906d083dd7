import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import sample_games
from helpers import QLDA, QUICK, as_flags, assert_same_trees, metrics, qlda

import qlda_jax
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.lockstep import play_episodes, random_chooser
from qlda_jax.envs.protocol import checked_turn
from qlda_jax.envs.simulator import Command
from qlda_jax.runs.checkpoints import saved_replays

TESTS = pathlib.Path(__file__).parents[1]
# Some of these games count their episodes, so none is played for the curve.
SMALL = {
    **QUICK,
    "num_replays": 4,
    "episodes_per_replay": 100,
    "passes_per_replay": 4,
    "curve_share": 0,
}


def sample(name):
    return f"python:{TESTS / 'sample_games.py'}:{name}"


def assert_all_end(pid_file):
    def alive(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout
        return state.strip()[:1] not in (b"", b"Z")

    for _ in range(100):
        if not any(map(alive, pid_file.read_text().split())):
            return
        time.sleep(0.1)
    pytest.fail("a process outlived the command")


@pytest.fixture
def pid_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pids"))
    return tmp_path / "pids"


def test_a_game_trains_the_same_in_this_process_in_a_child_and_when_it_prints(tmp_path):
    games = {"local": sample_games.Doors, "child": sample("Doors"), "chatty": sample("Chatty")}
    for name, game in games.items():
        summary = qlda_jax.train(game, tmp_path / name, **SMALL)
        assert summary["return_mean"] == summary["optimal_return"] == 1
        assert summary["random_return"] < 0.6
        assert metrics(tmp_path / name) == metrics(tmp_path / "local")


@pytest.mark.parametrize("agent", ["qlda", "ma_dqn"])
def test_words_and_actions_may_grow_during_training(tmp_path, agent):
    sample_games.Growing.num_resets = 0
    qlda_jax.train(sample_games.Growing, tmp_path, agent=agent, **SMALL)
    words = [row["action_words"] for row in metrics(tmp_path)]
    assert words[:2] == [4, 4]
    assert words[-1] == 4 + 7 * 6 * 9
    if agent == "qlda":
        assert qlda_jax.evaluate(tmp_path, sample_games.Doors)["return_mean"] == 1
        topics = qlda_jax.load(tmp_path).params["topics"].action
        np.testing.assert_allclose(topics[: words[-1]].sum(0), 1, atol=1e-4)


def test_a_game_that_cuts_itself_off_is_not_taken_to_have_ended(tmp_path):
    settings = {**SMALL, "num_replays": 10, "discount": 0.8}
    assert qlda_jax.train(sample_games.Endless, tmp_path, **settings)["return_mean"] == 3
    assert qlda_jax.load(tmp_path).values("A road.", ["walk"]) == pytest.approx([5], abs=0.2)


def test_finished_copies_start_again_at_once_and_episodes_follow_their_seeds():
    busy, choose = [], random_chooser()
    with open_game(sample_games.Doors) as game:
        many = play_episodes(game, range(60), lambda p: busy.append(len(p)) or choose(p), 4)
        assert many == play_episodes(game, range(60), random_chooser(), 1)
    assert set(busy[: -game.max_steps]) == {4}
    assert max(len(episode.choices) for episode in many) == game.max_steps


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "KeyError: 'cellar' ("),
        ("hang", "no answer in 2 s"),
        ("die", "process died (status -9)"),
        ("exit", "process died (status 3)"),
        ("nan", "returned the reward nan"),
        ("none", "returned None, not a Turn"),
        ("object", "not text, a number or a list"),
    ],
)
def test_a_fault_keeps_the_checkpoint_and_leaves_no_process(
    tmp_path, capsys, monkeypatch, pid_file, fault, message
):
    monkeypatch.setenv("FAULT", fault)
    flags = {**SMALL, "game": sample("Faulty"), "workdir": tmp_path / "run", "game_timeout": 2}
    status, _, err = qlda(capsys, "train", *as_flags(flags))
    assert status == 1
    assert message in err.splitlines()[-1]
    assert saved_replays(tmp_path / "run/checkpoints") == [1]
    assert_all_end(pid_file)


def test_a_mended_game_resumes_to_the_same_result(tmp_path, monkeypatch, pid_file):
    monkeypatch.setenv("FAULT", "raise")
    with pytest.raises(qlda_jax.QldaError, match="cellar"):
        qlda_jax.train(sample("Faulty"), tmp_path / "mended", **SMALL)
    monkeypatch.setenv("FAULT", "")
    for name in ("mended", "whole"):
        qlda_jax.train(sample("Faulty"), tmp_path / name, **SMALL)
    assert_same_trees(*(qlda_jax.load(tmp_path / name).params for name in ("mended", "whole")))
    assert_all_end(pid_file)


def test_a_hung_game_does_not_outlive_a_killed_command(monkeypatch, pid_file):
    monkeypatch.setenv("FAULT", "hang")
    with subprocess.Popen([*QLDA, "check", f"--game={sample('Faulty')}"]) as command:
        while command.poll() is None and not (pid_file.exists() and pid_file.read_text()):
            time.sleep(0.1)
        time.sleep(0.3)
        command.send_signal(signal.SIGKILL)
    assert_all_end(pid_file)


@pytest.mark.parametrize(
    ("game", "status", "message"),
    [
        (sample("Doors"), 0, "no faults"),
        (sample("Unseeded"), 1, "reset(seed) must restore all state"),
        (sample("Entangled"), 1, "must share no state"),
        (sample("Nothing"), 1, "has no attribute 'Nothing'"),
        ("python:no_such_module:make", 1, "No module named 'no_such_module'"),
        ("python:sample_games", 1, "expected python:MODULE:FACTORY"),
        (f"text-games:{TESTS}:savingjohn", 1, "has no simulators/MySimulator.py"),
        (f"text-games:{TESTS / 'text_games'}:fantasyworld", 1, "savingjohn or machineofdeath"),
    ],
)
def test_check(capsys, game, status, message):
    actual, out, err = qlda(capsys, "check", f"--game={game}")
    assert actual == status
    assert message in (err if status else out)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ((1, ["a"]), "the text 1"),
        (("", "abc"), "the actions 'abc'"),
        (("", [None]), "not a list of strings"),
        (("", ["a"], "1"), "the reward '1'"),
        (("", ["a"], 0, "no"), "not True or False"),
        (("", ["a"] * 10_001), "the limit is 10,000"),
        (("", []), "over before its first choice"),
    ],
)
def test_turns_that_break_the_protocol(value, message):
    with pytest.raises(qlda_jax.QldaError, match=message):
        checked_turn(value, first=True)


def pythons():
    """This interpreter, and Python 2.7 where there is one."""
    old = shutil.which(os.environ.get("QLDA_TEST_PYTHON2", "python2.7"))
    works = old and subprocess.run([old, "-c", ""], capture_output=True).returncode == 0
    skip = pytest.mark.skipif(not works, reason="no python2.7; set QLDA_TEST_PYTHON2")
    return [sys.executable, pytest.param(old, marks=skip)]


@pytest.mark.parametrize("python", pythons())
def test_the_text_games_bridge(tmp_path, capsys, python):
    checkout = shutil.copytree(TESTS / "text_games", tmp_path / "a:b")
    files, game = set(checkout.rglob("*")), f"text-games:{checkout}:"
    assert qlda(capsys, "check", f"--game={game}savingjohn", f"--game_python={python}")[0] == 0
    summary = qlda_jax.train(game + "machineofdeath", tmp_path / "run", game_python=python, **SMALL)
    assert summary["return_mean"] == pytest.approx(19.9)
    with open_game(game + "machineofdeath_paraphrased", python) as simulator:
        openings = {e.turns[0] for e in play_episodes(simulator, range(40), random_chooser(), 4)}
    assert {turn.text for turn in openings} == {"The coin shows\nheads", "The coin shows\ntails"}
    assert {turn.actions[0] for turn in openings} == {"Say heads", "Say tails"}
    assert set(checkout.rglob("*")) == files


def test_a_missing_interpreter(capsys):
    game = f"--game=text-games:{TESTS / 'text_games'}:savingjohn"
    status, _, err = qlda(capsys, "check", game, "--game_python=/no/python")
    assert status == 1
    assert "cannot start /no/python" in err


def test_a_plug_in_agent_learns_and_opens_only_when_named(tmp_path):
    agent = f"python:{TESTS / 'sample_agents.py'}:make"
    assert qlda_jax.train(sample_games.Doors, tmp_path, agent=agent, **SMALL)["return_mean"] == 1
    with pytest.raises(qlda_jax.QldaError, match="never starts code"):
        qlda_jax.load(tmp_path)
    assert qlda_jax.load(tmp_path, agent=agent).act("Sign: BLUE", ["open red", "open blue"]) == 1


@pytest.mark.parametrize("field", ["game", "agent"])
@pytest.mark.parametrize("command", ["eval", "play"])
def test_a_run_directory_never_starts_the_code_it_names(
    quick_run, tmp_path, capsys, field, command
):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    workdir = shutil.copytree(quick_run, tmp_path / "run")
    config = json.loads((workdir / "config.json").read_text())
    config[field] = f"python:{tmp_path / 'trap.py'}:make"
    (workdir / "config.json").write_text(json.dumps(config))
    with contextlib.chdir(workdir):
        (workdir / "trained_story.json").unlink()
        status, _, err = qlda(capsys, command, "--workdir=.")
    assert status == 1
    assert f"pass the {field} with --{field}" in err
    assert not (tmp_path / "sprung").exists()


def test_a_game_that_is_left_in_mid_step_ends_quietly(capfd):
    with open_game(sample("Slow")) as game:
        game.run([Command(0, "reset", 0)])
        game._socket.sendall(json.dumps([Command(0, "step", 0)] * 20).encode() + b"\n")
    assert capfd.readouterr().err == ""
