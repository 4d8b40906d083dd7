import io
import json
import re
import subprocess
import sys

import pytest
from helpers import QUICK, as_flags, ford, qlda, snapshot, write_story

import qlda_jax
from qlda_jax.cli import train
from qlda_jax.cli.main import COMMANDS
from qlda_jax.runs.kinds import make_config


@pytest.mark.parametrize("command", COMMANDS)
def test_help(capsys, command):
    assert command in qlda(capsys, "--help")[1]
    status, out, _ = qlda(capsys, command, "--help")
    assert status == 0
    assert out.startswith(f"usage: qlda {command}")
    assert {"check": "--game ", "compare": "DIR..."}.get(command, "--workdir ") in out


def test_help_begins_with_the_flags_that_most_people_need(capsys):
    listed = re.findall(r"^ +--(?:\[no\])?(\w+)", qlda(capsys, "train", "--help")[1], re.M)
    assert listed[:10] == list(train.MAIN)
    assert "topic_rate" in listed[10:]


def test_help_and_flag_errors_do_not_import_jax():
    code = (
        "import sys; from qlda_jax.cli.main import run; "
        "run(['train', '--help']); run(['train', '--seed=-1']); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--num_topics=0", "--num_topics must be a whole number from 1 to 2,000, not 0"),
        ("--num_topics=many", "--num_topics=many"),
        ("--num_topic=3", "Did you mean: num_topics"),
        ("--discount=1.5", "--discount must be"),
        ("--topic_rate=nan", "--topic_rate must be a finite number"),
        ("--recipe=best", "default or paper"),
        ("--agent=gpt", "qlda or drrn or ma_dqn"),
        ("--game_timeout=0", "game_timeout must be a positive"),
        ("--flagfile=missing.flags", "missing.flags"),
        ("--game=", "--game is required"),
        ("--game=nowhere", "no such story file; bundled stories: lighthouse"),
        ("--num_layers=3", "num_layers has no effect with agent=qlda"),
        ("--entropy_bonus=1", "no effect with learner=q_learning"),
        ("--repeat_penalty=0.2", "no effect with a new run"),
        ("stray", "unexpected argument 'stray'"),
    ],
)
def test_a_bad_flag_gets_one_line(tmp_path, capsys, flag, message):
    status, _, err = qlda(capsys, "train", "--game=lighthouse", f"--workdir={tmp_path}/run", flag)
    assert status != 0
    assert message in err
    assert err.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_settings_lie_over_their_recipe():
    config = qlda_jax.Config(recipe="paper", topic_rate=1)
    assert (config.discount, config.reward_variance, config.topic_rate) == (0.9, 3.2, 1.0)
    with pytest.raises(qlda_jax.QldaError, match="did you mean num_topics"):
        make_config({"topics": 3})


def test_train_from_a_flagfile(tmp_path, capsys, quick_run):
    lines = ["# A comment", "--game=lighthouse", "--seed=5", "", *as_flags(QUICK)]
    (tmp_path / "run.flags").write_text("\r\n".join(lines), encoding="utf-8-sig")
    flags = [f"--flagfile={tmp_path}/run.flags", "--seed", "0", f"--workdir={tmp_path}/run"]
    status, out, err = qlda(capsys, "train", *flags)
    assert status == 0
    assert [line.split()[1] for line in err.splitlines()] == ["1/3", "2/3", "3/3"]
    assert "Best possible  27.8" in out
    assert (tmp_path / "run/config.json").read_text() == (quick_run / "config.json").read_text()


def test_eval_on_another_game_changes_nothing(tmp_path, capsys, quick_run):
    before, game = snapshot(quick_run), write_story(tmp_path, ford())
    flags = {"workdir": quick_run, "game": game, "eval_episodes": 7}
    status, out, _ = qlda(capsys, "eval", *as_flags(flags), "--json")
    assert status == 0
    assert json.loads(out).items() >= {"eval_episodes": 7, "optimal_return": 4.0}.items()
    assert snapshot(quick_run) == before


def test_play_asks_again_and_keeps_escapes_as_text(tmp_path, capsys, monkeypatch):
    story = ford()
    story["passages"]["bank"]["text"] = "[red]The\x1b[2J river\ud800"
    story["passages"]["bank"]["choices"][0]["to"] = "across"
    monkeypatch.setattr("sys.stdin", io.StringIO("9\nx\n\n2\n1\n"))
    status, out, _ = qlda(capsys, "play", f"--game={write_story(tmp_path, story)}")
    assert status == 0
    assert out.count("[red]The\\x1b[2J river\\ud800") == 2
    assert out.endswith("The game is over. Return: 10\n")


def test_play_with_advice_until_the_input_ends(capsys, monkeypatch, quick_run):
    monkeypatch.setattr("sys.stdin", io.StringIO("1\n"))
    status, out, _ = qlda(capsys, "play", f"--workdir={quick_run}")
    assert status == 0
    assert out.count("] *\n") == out.count("Why *: ") == 2
    assert "Step into the inn.  [" in out


def test_a_policy_remembers_what_it_did_until_it_is_reset(quick_run):
    policy, turn = qlda_jax.load(quick_run), ("Gulls on the quay", ["the inn", "the moor", "?"] * 9)
    values = policy.values(*turn)
    assert policy.values(*turn) == values
    assert values[policy.act(*turn)] == max(values)
    assert policy.values(*turn) != values
    policy.reset()
    assert policy.values(*turn) == values
    assert policy.act(*turn, choice=4) == 4
    for bad in ([], "one string", [None]):
        with pytest.raises(qlda_jax.QldaError):
            policy.act("text", bad)


def test_numpy_is_imported_after_the_command_has_quietened_its_threads():
    code = "import sys, qlda_jax.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
