"""`qlda compare`: rows from runs and sweeps, the three formats, and the curves."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import LIGHT, NASTY, TESTS, metrics, qlda, snapshot
from markdown_it import MarkdownIt

import qlda_jax
from qlda_jax.sweeps.curves import curve_of
from qlda_jax.sweeps.grid import Member
from qlda_jax.sweeps.results import Outcome, group_seeds


def variant(run, folder, score, **changes):
    """A copy of a finished run, as if it had had other settings and another score."""
    shutil.copytree(run, folder)
    for name, own in (("config.json", changes), ("summary.json", {"return_mean": score})):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | own))
    return folder


def test_runs_and_a_sweep_in_one_table(tmp_path, capsys, quick_run):
    swept = qlda_jax.sweep("lighthouse", tmp_path / "sweep", {"seed": [0, 1]}, **LIGHT).table[0]
    runs = [variant(quick_run, tmp_path / f"{seed}", 3 + seed, seed=seed) for seed in range(3)]
    before = snapshot(tmp_path)
    named = [*runs, tmp_path / "sweep", tmp_path / "sweep/seed=0"]
    status, out, _ = qlda(capsys, "compare", *named, f"--output={tmp_path}/out", "--against=steps")
    assert status == 0
    assert "No advice" in out
    ours, theirs = csv.DictReader((tmp_path / "out/comparison.csv").read_text().splitlines())
    assert (ours["agent"], ours["seeds"], theirs["seeds"]) == ("qlda", "3", "2")
    # The mean is 4 and its error is 1 / √3. Student's t with two degrees of freedom is 4.303.
    assert float(ours["return_high"]) == pytest.approx(4 + 4.303 / 3**0.5, abs=1e-3)
    assert float(theirs["return_mean"]) == swept["return_mean"]
    assert float(theirs["difference"]) == pytest.approx(swept["return_mean"] - 3.5)
    assert ours["random_return"][:8] == theirs["random_return"][:8] == "-8.61431"
    assert (tmp_path / "out/comparison.pdf").read_bytes().startswith(b"%PDF")
    assert before.items() <= snapshot(tmp_path).items()


def test_a_users_text_stays_text(tmp_path, quick_run):
    name = f"[*{NASTY} a|b & 5% _c_ \\input{{x}} `d` #^~ --"
    other = variant(quick_run, tmp_path / "other", 1, game=name, game_fingerprint="other")
    qlda_jax.compare([other, quick_run], tmp_path)
    tokens = (
        MarkdownIt("commonmark").enable("table").parse((tmp_path / "comparison.md").read_text())
    )
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {own.type for children in cells for own in children} == {"text"}
    assert name.replace("\x1b", "\\x1b") in [own.content for cell in cells for own in cell]
    row = (tmp_path / "comparison.tex").read_text().splitlines()[5]
    assert row.startswith("{[}{*}\\textless{}/script")
    assert r"a\textbar{}b \& 5\% \_c\_ \textbackslash{}input\{x\}" in row


def test_a_repeated_run_is_no_second_seed(tmp_path, quick_run):
    table = qlda_jax.compare([quick_run, variant(quick_run, tmp_path / "again", 1)]).table
    assert [(row["directory"], row["seeds"]) for row in table] == [
        (str(quick_run), 1),
        (str(tmp_path / "again"), 1),
    ]


def test_a_curve_against_steps(quick_run):
    rows = metrics(quick_run)
    [group] = group_seeds([Outcome(Member(quick_run, "", {}), {}, rows, None)])
    _, steps, [returns] = curve_of(group, "steps")
    assert np.diff(steps) == pytest.approx([20 * row["episode_steps_mean"] for row in rows[1:]])
    assert returns.tolist() == [row["greedy_return_mean"] for row in rows]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "name the runs"),
        (["format_2"], "not a run directory"),
        (["format_2/run", "format_2/logs"], "different kinds"),
        (["format_2/logs", "--against=steps"], "played no game"),
        (["format_2/run", "--output=ftp://localhost/x"], "ftp:// is not supported"),
    ],
)
def test_a_bad_comparison_gets_one_line(capsys, monkeypatch, names, message):
    monkeypatch.chdir(TESTS / "stored")
    status, _, err = qlda(capsys, "compare", *names)
    assert (bool(status), err.count("\n")) == (True, 1)
    assert message in err
