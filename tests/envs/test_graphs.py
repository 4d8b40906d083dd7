"""Walking knowledge graphs."""

import gzip

import numpy as np
import pytest
from helpers import qlda

import qlda_jax
from qlda_jax.data.export import decisions
from qlda_jax.envs.graphs import scores as link_scores
from qlda_jax.envs.graphs.game import _Walk, open_graph
from qlda_jax.runs import graph_player
from qlda_jax.runs.exploration import make_exploration
from qlda_jax.runs.games.players import Actor
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus


def write_graph(folder, **folds):
    for name, triples in folds.items():
        (folder / f"{name}.txt").write_text("".join("\t".join(t.split()) + "\n" for t in triples))
    return f"kg:{folder}"


def random_walker(game):
    player = graph_player.GraphPlayer(game, 64)
    corpora = Sides(Corpus(), Corpus())
    return player, Actor(
        graph_player._Uniform(), {}, corpora, player.reserved, make_exploration(0, 1.0)
    )


@pytest.mark.parametrize("test", [False, True])
def test_no_walk_is_offered_its_own_edge_or_a_test_edge_and_the_twin_agrees(tmp_path, test):
    rng = np.random.default_rng(0)
    triples = sorted(
        {f"e{rng.integers(6)} r{rng.integers(2)} e{rng.integers(6)}" for _ in range(40)}
    )
    held_out = triples[::7]
    game = open_graph(write_graph(tmp_path, train=triples[1:], test=held_out, graph=triples))
    game.max_steps, twin = 3, _Walk(game)
    player, actor = random_walker(game)
    queries = game.graph.queries["test" if test else "train"]
    drawn = queries[np.random.default_rng(1).integers(len(queries), size=256 if test else 32)]
    drawn = drawn if test else drawn.repeat(8, 0)
    for row in decisions(player.play(actor, 256, np.random.default_rng(1), test)):
        if not row["step"]:
            twin.query, twin._steps_left = drawn[row["episode"]].tolist(), 3
            turn = twin._arrive(twin.query[0])
        assert (turn.text, turn.actions) == (row["observation"], row["candidates"])
        here = row["observation"].split("at_")[1]
        for s, r, o in map(str.split, [*held_out, "e{} r{} e{}".format(*twin.query)]):
            assert here != s or f"via_{r} to_{o}" not in row["candidates"]
            assert here != o or f"back_{r} to_{s}" not in row["candidates"]
        turn = twin.step(turn.actions.index(row["action"]))
        assert turn.reward == row["reward"]


def test_ranks_by_hand():
    chances, paths = np.array([0.4, 0.2, 0.2, 0.2, 0.0]), np.arange(5)[:, None]
    tied = link_scores.judge([0, 0, 1], {1}, chances, paths)  # Rank 2, 3 or 4.
    filtered = link_scores.judge([0, 0, 1], {0, 1, 2}, chances, paths)  # Rank 1 or 2.
    unreached = link_scores.judge([0, 0, 4], {4}, chances, paths)
    assert link_scores.scores([tied, filtered, unreached]) == pytest.approx(
        {
            "hits_at_1": 0.5 / 3,
            "hits_at_3": (2 / 3 + 1) / 3,
            "hits_at_10": 2 / 3,
            "mrr": (13 / 36 + 3 / 4) / 3,
        }
    )


def test_the_search_by_hand(tmp_path):
    """From a, two random steps on a - b - c end on a and b with 5/12 each, and on c with 1/6."""
    game = open_graph(write_graph(tmp_path, train=["a r b", "b s c"], test=["a s c", "a r c"]))
    game.max_steps = 2
    player, actor = random_walker(game)
    assert player.assess(actor, 1.0)["mrr"] == pytest.approx((1 / 3 + 1 / 2) / 2)


def test_guided_rewards_are_the_chance_of_success(tmp_path):
    game = open_graph(write_graph(tmp_path, train=["a r b", "b s c", "a t c"], test=["c r a"]))
    (player, actor), rng = random_walker(game), np.random.default_rng(0)
    guided, plain = player.practice(actor, 8000, rng).played, player.play(actor, 8000, rng)
    assert set(guided.episodes.returns.round(3)) == {0, 0.333}
    assert guided.episodes.returns.mean() == pytest.approx(plain.episodes.returns.mean(), abs=0.015)


def test_minerva_finds_a_planted_rule_and_the_report_names_it(tmp_path, capsys):
    facts = [f"{a}{i} parent {b}{i}" for i in range(60) for a, b in ("ab", "bc")]
    facts += [f"a{i} knows b{(i * 7 + 1) % 60}" for i in range(60)]
    wanted = [f"a{i} grandparent c{i}" for i in range(60)]
    game = write_graph(tmp_path, train=facts + wanted[8:], test=wanted[:8])
    sizes = {"num_replays": 5, "episodes_per_replay": 6400, "num_copies": 64, "batch_size": 64}
    summary = qlda_jax.train(
        game, tmp_path / "run", agent="minerva", num_topics=16, max_steps=2, **sizes
    )
    assert summary["hits_at_1"] == 1 > summary["random_mrr"]
    page = qlda_jax.report(tmp_path / "run").read_text()
    assert "X —parent→ · —parent→ Y" in page
    assert "<strong>1.000</strong> (Hits@1)" in page
    assert "hits_at_1          1.000" in qlda(capsys, "eval", f"--workdir={tmp_path}/run")[1]
    assert "no faults" in qlda(capsys, "check", f"--game={game}")[1]


def test_files_as_people_save_them(tmp_path):
    name = write_graph(tmp_path, train=["a r b", "b s c"], test=["a s c"])
    clean = open_graph(name).fingerprint
    (tmp_path / "train.txt").unlink()
    content = "Head\tRelation\tTail\r\n\r\nb\ts\tc \r\na\tr\tb\t\r\na\tr\tb".encode("utf-8-sig")
    (tmp_path / "Train.tsv.gz").write_bytes(gzip.compress(content))
    write_graph(tmp_path, graph=["a r b", "b _r a", "c _s b"])
    assert open_graph(name).fingerprint == clean


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ({"train": ["a r b", "a r"], "test": ["b r a"]}, "train.txt: line 2: expected source"),
        (
            {"train": ["a r b"], "test": ["b r a", "b r z"]},
            "test.txt: line 2: the entity 'z' is in no",
        ),
        ({"train": ["a r b"], "test": ["b q a"]}, "test.txt: line 1: the relation 'q'"),
        ({"train": ["a r b"]}, "has no test.txt"),
        ({"train": [], "test": ["a r b"]}, "train.txt: it has no triples"),
    ],
)
def test_a_bad_graph_gets_one_line(tmp_path, capsys, folds, message):
    status, _, err = qlda(capsys, "check", f"--game={write_graph(tmp_path, **folds)}")
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
