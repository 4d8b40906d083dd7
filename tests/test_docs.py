"""The examples in the docs work as printed."""

import pathlib
import re

import pytest
from helpers import LEAN, ford, qlda, write_story

import qlda_jax
from qlda_jax.cli import main

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def example(page, language, number=0):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)[number]


def test_the_story(tmp_path, capsys):
    (tmp_path / "ford.yaml").write_text(example("stories.md", "yaml"))
    assert "Best possible  10\n" in qlda(capsys, "check", f"--game={tmp_path}/ford.yaml")[1]


def test_the_game_and_the_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "doors.py").write_text(example("games.md", "python"))
    (tmp_path / "pairs.py").write_text(example("agents.md", "python"))
    summary = qlda_jax.train("python:doors:Doors", "run", agent="python:pairs:make", **LEAN)
    assert summary["return_mean"] == 1


def test_the_game_made_of_arrays(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corridor.py").write_text(example("games.md", "python", 1))
    (tmp_path / "pairs.py").write_text(example("agents.md", "python"))
    assert qlda(capsys, "check", "--game=python:corridor:Corridor")[0] == 0
    summary = qlda_jax.train("python:corridor:Corridor", "run", agent="python:pairs:make", **LEAN)
    assert summary["return_mean"] == 1 > summary["random_return"]


def test_a_whole_run_as_one_function():
    code = example("library.md", "python")
    # Eight runs take long here. test_algorithm.py runs three.
    exec(code.replace("jax.jit(jax.vmap(train))(", "jax.eval_shape(jax.vmap(train), "), names := {})
    assert names["returns"].shape == (8, 100)


def test_topic_inference():
    exec(example("library.md", "python", 1), names := {})
    assert names["theta"].argmax(1).tolist() == [0, 1]
    assert (names["slopes"][:, 0, 0] > 0).all()


def test_the_learner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = example("library.md", "python", 2).replace('"lighthouse"', "story")
    story = ford() | {"max_steps": 1}
    story["passages"]["bank"]["choices"].reverse()
    exec(code, names := {"story": write_story(tmp_path, story), "__name__": __name__})
    assert names["summary"]["return_mean"] == pytest.approx(0.7 * 10 - 0.3 * 10, abs=1)
    assert "Learning" in qlda_jax.report("runs/own").read_text()


def test_the_optimiser(capsys):
    exec(example("library.md", "python", 3))
    assert capsys.readouterr().out == "[1. 1.]\n"


def test_the_python_api_solves_the_bundled_story(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(example("runs.md", "python"), names := {})
    summary = names["summary"]
    gap = summary["optimal_return"] - summary["random_return"]
    assert summary["return_mean"] >= summary["random_return"] + 0.97 * gap


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_the_flags_of_commands_exist(page, capsys):
    text = page.read_text().replace("\\\n", "")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
    for command, line in re.findall(rf"qlda ({'|'.join(main.COMMANDS)}) (.*)", text):
        help_text = qlda(capsys, command, "--help")[1]
        for flag in re.findall(r"--\w+", line):
            assert re.search(rf"{flag}\b", help_text)
