"""Walking knowledge graphs."""

import gzip

import jax
import numpy as np
import pytest
from helpers import qlda, untrained_player

import qlda_jax
from qlda_jax.data.export import decisions
from qlda_jax.envs.graphs import scores as link_scores
from qlda_jax.envs.graphs.game import open_graph
from qlda_jax.learners.rollout import Arena
from qlda_jax.runs.games.players import Sample


def write_graph(folder, **folds):
    for name, triples in folds.items():
        (folder / f"{name}.txt").write_text("".join("\t".join(t.split()) + "\n" for t in triples))
    return f"kg:{folder}"


def walker(name, max_steps):
    return untrained_player(open_graph(name.removeprefix("kg:"), max_steps), num_topics=2)


def test_walks_are_offered_the_edges_that_the_triples_allow(tmp_path):
    rng = np.random.default_rng(0)
    triples = {
        (f"e{rng.integers(6)}", f"r{rng.integers(2)}", f"e{rng.integers(6)}") for _ in range(40)
    }
    held_out = {triple[:2]: triple for triple in sorted(triples)[::7]}
    known = triples - set(held_out.values())
    lines = [[" ".join(triple) for triple in own] for own in (triples, held_out.values())]
    player = walker(write_graph(tmp_path, train=lines[0], test=lines[1], graph=lines[0]), 3)
    assert len(held_out) == len(sorted(triples)[::7])
    for row in decisions(player.play(qlda_jax.Exploration(1.0), Sample("test", 0, 256))):
        source, relation, here = (word.split("_")[1] for word in row["observation"].split())
        rivals = {o for s, r, o in known if (s, r) == (source, relation) and row["step"] == 2}
        expected = {f"via_{r} to_{o}" for s, r, o in known if s == here and o not in rivals}
        expected |= {f"back_{r} to_{s}" for s, r, o in known if o == here and s not in rivals}
        assert set(row["candidates"]) == expected | {f"stay to_{here}"}
        arrived = row["action"].endswith(held_out[source, relation][2])
        assert row["reward"] == (arrived and row["step"] == 2)


def test_a_training_query_hides_its_own_edge_both_ways(tmp_path):
    write_graph(tmp_path, train=["a r b"], graph=["a r b", "a s b"], test=["b r a"])
    copy = open_graph(str(tmp_path), 2).copy()
    assert copy.reset(0)[:2] == ("from_a ask_r at_a", ["via_s to_b", "stay to_a"])
    assert copy.step(0)[:2] == ("from_a ask_r at_b", ["back_s to_a", "stay to_b"])
    assert copy.step(1)[1:3] == ([], 1)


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
    player = walker(write_graph(tmp_path, train=["a r b", "b s c"], test=["a s c", "a r c"]), 2)
    assert player.assess()["random_mrr"] == pytest.approx((1 / 3 + 1 / 2) / 2)


def test_the_chance_of_success_is_the_expected_reward(tmp_path):
    player = walker(write_graph(tmp_path, train=["a r b", "b s c", "a t c"], test=["c r a"]), 2)
    arena, policy = Arena.of(player.game, 512), qlda_jax.Exploration(1.0)
    rollout = jax.jit(lambda key: arena.play(player.actor, policy, key, 8000, 8000))(
        jax.random.key(0)
    )
    chances = np.asarray(rollout.success.sum(1), float)
    assert set(chances.round(3)) == {0, 0.333}
    assert chances.mean() == pytest.approx(float(rollout.padded(2).reward.sum(1).mean()), abs=0.015)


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
    name = write_graph(tmp_path, train=["a r b", "b s c"], test=["a s c"]).removeprefix("kg:")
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
