"""Which episodes are played when, and what is scored on them."""

import itertools
import json

import jax.numpy as jnp
import pytest
from helpers import LIGHT, PAIRS, assert_same_trees, metrics, untrained_player
from sample_games import Recorded

import qlda_jax
from qlda_jax.envs.catalog import open_game
from qlda_jax.runs import migration
from qlda_jax.runs.games import scoring

BRIEF = LIGHT | {"probe_share": 0}


@pytest.fixture
def calls():
    Recorded.calls.clear()
    return Recorded.calls


def folds_in_order(calls):
    return [fold for fold, _ in itertools.groupby(fold for fold, _ in calls)]


def test_test_episodes_come_last_and_never_in_an_export(tmp_path, calls):
    summary = qlda_jax.train(Recorded, tmp_path / "run", **BRIEF)
    assert folds_in_order(calls) == ["train", "dev"] * 3 + ["test"]
    tested = [seed for fold, seed in calls if fold == "test"]
    assert tested[:30] == tested[30:]  # The policy's, and random play's.
    assert summary["random_return_stderr"] > 0

    calls.clear()
    for random in (False, True):
        file = tmp_path / f"{random}.jsonl"
        qlda_jax.evaluate(tmp_path / "run", Recorded, agent=PAIRS, export=file, random=random)
    assert folds_in_order(calls) == ["train"]
    assert not {seed for _, seed in calls} & set(tested)
    with pytest.raises(qlda_jax.QldaError, match="cannot hold the test fold"):
        qlda_jax.evaluate(tmp_path / "run", Recorded, export=tmp_path / "x.jsonl", fold="test")


def test_a_sweep_scores_dev_and_then_test(tmp_path, calls):
    [row] = qlda_jax.sweep(Recorded, tmp_path, {"seed": [0]}, **BRIEF).table
    assert folds_in_order(calls) == ["train", "dev"] * 3 + ["test"]
    assert [fold for fold, _ in calls].count("dev") == 3 * 2 + 30
    assert abs(row["dev_return_mean"]) <= 0.3

    # A member that has no dev score gains one, and keeps the rest.
    path = tmp_path / "seed=0/summary.json"
    whole = json.loads(path.read_text())
    path.write_text(json.dumps({key: whole[key] for key in whole if "dev" not in key}))
    calls.clear()
    qlda_jax.sweep(Recorded, tmp_path, {"seed": [0]}, **BRIEF)
    assert (folds_in_order(calls), json.loads(path.read_text())) == (["dev"], whole)


@pytest.mark.parametrize("game", [Recorded, "lighthouse"])
def test_the_curve_is_what_evaluate_sees_and_changes_nothing(tmp_path, game):
    seen, options = [], {"agent": PAIRS, "fold": "dev", "eval_episodes": 20}

    def look(row):
        seen.append(qlda_jax.evaluate(tmp_path / "a", game, **options)["return_mean"])

    qlda_jax.train(game, tmp_path / "a", on_replay=look, curve_share=1, **BRIEF)
    qlda_jax.train(game, tmp_path / "b", curve_share=0, **BRIEF)
    rows = metrics(tmp_path / "a")
    assert [row.pop("greedy_return_mean") for row in rows] == pytest.approx(seen)
    assert rows == metrics(tmp_path / "b")
    assert_same_trees(*(qlda_jax.load(tmp_path / x, agent=PAIRS).params for x in "ab"))


class Lottery(qlda_jax.ArrayGame):
    """Pays the choice, and 10 more on the dev fold and 20 on the test fold."""

    observations, actions, max_steps = ("Pick.",), ("None.", "One."), 1

    def reset(self, key, extra=0):
        return extra, qlda_jax.ArrayTurn(0, jnp.array([0, 1]))

    def reset_dev(self, key):
        return self.reset(key, 10)

    def reset_test(self, key):
        return self.reset(key, 20)

    def step(self, extra, choice, key):
        return extra, qlda_jax.ArrayTurn(0, jnp.array([-1, -1]), extra + choice)


def test_random_play_is_the_same_for_every_agent_on_each_fold():
    with open_game(Lottery()) as game:
        one = untrained_player(game, agent=PAIRS, eval_episodes=600)
        other = untrained_player(game, agent="ma_dqn", eval_episodes=600, num_copies=512)
        scores = [scoring.score(one, fold) for fold in ("train", "dev", "test")]
        assert scoring.score(other)["random_return"] == scores[2]["random_return"]
    assert [own["random_return"] for own in scores] == pytest.approx([0.5, 10.5, 20.5], abs=0.1)
    assert scores[2]["random_return_stderr"] == pytest.approx(0.5 / 600**0.5, rel=0.02)


def test_a_graphs_folds_are_different_games(tmp_path):
    for name, line in {"train": "a r b\nb s c", "dev": "a s c", "test": "a r c"}.items():
        (tmp_path / f"{name}.txt").write_text(line.replace(" ", "\t"))
    with open_game(f"kg:{tmp_path}") as test, open_game(f"kg:{tmp_path}:fold=dev") as dev:
        assert test.fingerprint != dev.fingerprint
        assert test.rules.dev.tolist() == dev.rules.test.tolist() != test.rules.test.tolist()
        stored = {"game": f"kg:{tmp_path}:fold=dev", "game_fingerprint": test.fingerprint}
        assert migration.fingerprint(stored) == dev.fingerprint


def test_a_fit_that_stopped_early_can_be_extended(tmp_path):
    def num_epochs(**settings):
        # Nothing is learned at these rates, so the first epoch stays the best.
        qlda_jax.fit("synthetic_support", tmp_path, agent=PAIRS, network_rate=1e-30, **settings)
        return len(metrics(tmp_path))

    first = num_epochs(num_replays=20, patience=2)
    assert first < 20
    assert num_epochs(num_replays=20, patience=2) == first
    assert (second := num_epochs(num_replays=30, patience=2)) >= first + 2
    assert num_epochs(num_replays=30, patience=2) == second
    assert num_epochs(num_replays=30, patience=second + 1) > second
