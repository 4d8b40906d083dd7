"""A run that goes wrong keeps its best policy, and says so if it has none."""

import dataclasses
import os

import numpy as np
import pytest
from helpers import QUICK, as_flags, assert_same_trees, ford, metrics, qlda, snapshot, write_story
from sample_games import Doors

import qlda_jax
from qlda_jax.explain import writing
from qlda_jax.runs.games import scoring


def sure_ford():
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": "Wade in.", "to": "across"},
        {"text": "Wait.", "to": "swept"},
    ]
    return story


@dataclasses.dataclass(frozen=True)
class Vandal(qlda_jax.Learner):
    """Turns Q upside down in its first replay, and leaves it so."""

    match_share = 0.9

    def init(self, params):
        return ()

    def step(self, agent, params, state, experience, key):
        sign = 1 - 2 * (experience.replay == 0)
        return params | {"values": sign * params["values"]}, state, {}


@pytest.mark.parametrize("outside", [False, True])
def test_a_policy_that_training_ruins_loses_to_the_one_before(tmp_path, outside):
    game = Doors if outside else write_story(tmp_path, sure_ford())
    sizes = {"episodes_per_replay": 100, "num_replays": 4, "eval_episodes": 30}
    good = qlda_jax.train(game, tmp_path / "good", passes_per_replay=4, **sizes)
    ruin = {"warm_start": str(tmp_path / "good"), "learner": Vandal()}
    summary = qlda_jax.train(game, tmp_path / "ruined", **sizes, **ruin)
    assert summary["return_mean"] == good["return_mean"] == good["optimal_return"]
    assert summary["train_episodes"] == 400
    assert [row["best_replay"] for row in metrics(tmp_path / "ruined")] == [1, 0, 0, 0]
    before, after = (qlda_jax.load(tmp_path / name) for name in ("good", "ruined"))
    assert_same_trees(before.params["values"], after.params["values"])
    assert after.in_units(1) == before.in_units(1)


def test_an_agent_that_learns_nothing_is_not_saved_by_the_order_of_choices(tmp_path, capsys):
    flags = QUICK | {"game": write_story(tmp_path, sure_ford()), "workdir": tmp_path / "run"}
    flags |= {"value_rate": 1e-30, "eval_episodes": 1000}
    out = qlda(capsys, "train", *as_flags(flags))[1]
    assert "no better than random" in out
    assert "no reward" not in out
    assert qlda_jax.evaluate(tmp_path / "run")["return_mean"] == pytest.approx(0, abs=1.3)


def test_a_run_that_met_no_reward_says_so(tmp_path, capsys):
    story = ford()
    story["passages"]["bank"]["choices"][0]["to"] = {"across": 1e-12, "swept": 1 - 1e-12}
    story["passages"]["swept"]["reward"] = 0
    flags = QUICK | {"game": write_story(tmp_path, story), "workdir": tmp_path / "run"}
    out = qlda(capsys, "train", "--explain", *as_flags(flags))[1]
    for text in (out, (tmp_path / "run/report.html").read_text()):
        assert "Training met no reward" in text
        assert "no better than random" in text


def test_a_rehearsal_of_the_report_writes_nothing_and_may_fail(
    quick_run, tmp_path, capsys, monkeypatch
):
    before, rehearsed = snapshot(quick_run), []
    writing.rehearse(quick_run)
    assert snapshot(quick_run) == before
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(writing, "rehearse", lambda workdir: rehearsed.append(workdir) or 1 / 0)
    flags = as_flags(QUICK | {"game": "lighthouse", "workdir": tmp_path})
    assert qlda(capsys, "train", "--explain", *flags)[0] == 0
    assert rehearsed == [str(tmp_path)] * 2
    assert (tmp_path / "report.html").exists()


def test_a_run_that_has_learned_says_neither(signal_run):
    report = (signal_run / "report.html").read_text()
    assert "no better than random" not in report
    assert "met no reward" not in report


@pytest.mark.parametrize("count", [5, 30, 1000])
@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_random_play_seldom_beats_itself(count, chance):
    draws = 1.0 * (np.random.default_rng(count).random((2000, 2, count)) < chance)
    assert np.mean([scoring._is_higher(ours, chance) for ours, _ in draws]) < 0.04
    assert np.mean([scoring._is_higher(*pair) for pair in draws]) < 0.02
