"""The examples in the docs work as printed."""

import pathlib
import re

import pytest
from helpers import QUICK, qlda

import qlda_jax
from qlda_jax.cli import main

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_story(tmp_path, capsys):
    (tmp_path / "ford.yaml").write_text(example("stories.md", "yaml"))
    assert "Best possible  10\n" in qlda(capsys, "check", f"--game={tmp_path}/ford.yaml")[1]


def test_the_game_and_the_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "doors.py").write_text(example("games.md", "python"))
    (tmp_path / "pairs.py").write_text(example("agents.md", "python"))
    summary = qlda_jax.train("python:doors:Doors", "run", agent="python:pairs:make", **QUICK)
    assert summary["return_mean"] == 1


def test_the_optimiser(capsys):
    exec(example("model.md", "python"))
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
