"""Learning from logs, ranking replies, and the report on them."""

import csv
import io
import json
import os
import pickle
import shutil
import threading
from time import monotonic

import numpy as np
import pytest
from helpers import QUICK, assert_same_runs, ford, metrics, qlda, write_story

import qlda_jax
from experiments.made_up_logs import chat
from qlda_jax.data.episodes import Episodes
from qlda_jax.data.export import write_rows
from qlda_jax.logs import fitting
from qlda_jax.logs.dataset import SAMPLE as SAMPLE_FILE
from qlda_jax.runs.policy.streams import Streams, trace, usual_shape
from qlda_jax.text.bags import Sides

SAMPLE = list(csv.DictReader(SAMPLE_FILE.read_text().splitlines()))
CHARGED = "My card was charged twice for one order."
REPLIES = [
    "That is covered by our terms.",
    "Bananas are yellow.",
    "I will refund the payment today.",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("fit") / "run"
    qlda_jax.fit("synthetic_support", workdir)
    return workdir


def test_it_beats_a_linear_model_where_replies_must_fit_the_situation(run):
    summary, rows = json.loads((run / "summary.json").read_text()), metrics(run)
    assert summary["has_signal"]
    assert summary["test_r2"] > 0.65 > summary["ridge_r2"] > summary["mean_r2"]
    assert summary["validation_r2"] == max(row["validation_r2"] for row in rows)
    assert len(rows) == min(40, summary["best_replay"] + 4)


def test_test_episodes_touch_nothing_and_a_run_resumes_bit_for_bit(tmp_path):
    rows = [row | {"split": "test" if index < 160 else "train"} for index, row in enumerate(SAMPLE)]
    other = [
        row | {"action": "brand new words", "reward": row["reward"] and 0} for row in rows[:160]
    ]

    def interrupt(row):
        raise KeyboardInterrupt

    qlda_jax.fit(rows, tmp_path / "a", num_replays=3)
    with pytest.raises(KeyboardInterrupt):
        qlda_jax.fit(other + rows[160:], tmp_path / "b", num_replays=3, on_replay=interrupt)
    qlda_jax.fit(other + rows[160:], tmp_path / "b", num_replays=3)
    assert_same_runs(tmp_path / "a", tmp_path / "b")
    with pytest.raises(qlda_jax.QldaError, match="a different game or data"):
        qlda_jax.fit(rows, tmp_path / "b", num_replays=3)


def test_a_second_core_changes_no_score(tmp_path, monkeypatch):
    summaries = []
    for cores in (1, 2):
        monkeypatch.setattr(os, "process_cpu_count", lambda cores=cores: cores)
        summary = qlda_jax.fit(SAMPLE, tmp_path / str(cores), num_replays=2)
        summaries.append({name: x for name, x in summary.items() if "seconds" not in name})
    assert summaries[0] == summaries[1]


def test_an_interruption_ends_the_fit_of_the_sparse_terms(tmp_path, monkeypatch):
    teacher, threads, deadline = fitting.Teacher, [], monotonic() + 300

    def endless(*arguments):
        threads.append(threading.current_thread())
        while monotonic() < deadline:
            teacher(*arguments)

    def interrupt(row):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(fitting, "Teacher", endless)
    with pytest.raises(KeyboardInterrupt):
        qlda_jax.fit(SAMPLE, tmp_path, on_replay=interrupt)
    assert [thread.is_alive() for thread in threads] == [False]
    assert monotonic() < deadline
    assert len(metrics(tmp_path)) == 1


def test_shuffled_rewards_have_no_signal_and_no_findings(tmp_path):
    rewards = iter(np.random.default_rng(0).permutation([row["reward"] for row in SAMPLE[1::2]]))
    rows = [row | {"reward": row["reward"] and next(rewards)} for row in SAMPLE]
    assert not qlda_jax.fit(rows, tmp_path)["has_signal"]
    page = qlda_jax.report(tmp_path).read_text()
    assert "<strong>No signal." in page
    assert "card finding" not in page


def test_rank_orders_replies_and_puts_a_strange_one_last(run, capsys, monkeypatch):
    ranked = qlda_jax.rank(run, CHARGED, REPLIES)
    assert [(REPLIES.index(one.reply), one.unfamiliar) for one in ranked] == [
        (2, False),
        (0, False),
        (1, True),
    ]
    assert [one.value for one in ranked[:2]] == pytest.approx([4, 2], abs=0.5)
    assert ranked[0].reasons.rival == 0
    turns = [CHARGED, REPLIES[2], "This is really annoying."]
    messages = [
        {"role": role, "content": x}
        for role, x in zip(("user", "assistant", "user"), turns, strict=True)
    ]
    closings = {"candidates": ["Would you like our premium plan?", "I am sorry for the trouble."]}
    lines = [
        json.dumps({"dialogue": turns} | closings),
        json.dumps({"messages": messages} | closings),
        "{}",
    ]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    status, out, err = qlda(capsys, "rank", f"--workdir={run}", "--json")
    one, other = map(json.loads, out.splitlines())
    assert (one, one[0]["reply"]) == (other, closings["candidates"][1])
    assert (status, "standard input: line 3" in err) == (1, True)


def test_a_batch_is_ranked_as_each_of_its_requests_alone(run, monkeypatch):
    """One dialogue takes dense arrays, and a batch sparse ones."""
    monkeypatch.setattr("qlda_jax.logs.advice.ranking._LEAST_BATCH", 2)
    ranker, late = qlda_jax.Ranker(run), "My parcel is late."
    requests = [
        (CHARGED, REPLIES),
        ([late, REPLIES[0], CHARGED], [*REPLIES[::-1], REPLIES[0]]),
        ([], [""]),
        ([CHARGED, REPLIES[1], late] + [REPLIES[0], late] * 20, REPLIES[:2]),
    ]
    batch = ranker.rank_many(iter(requests))
    assert any(one.reasons.terms and one.interval for one in batch[1])
    for request, together in zip(requests, batch, strict=True):
        for one, other in zip(ranker.rank(*request), together, strict=True):
            assert (one.reply, one.misfit) == (other.reply, other.misfit)
            assert one.value == pytest.approx(other.value)
            assert one.interval == pytest.approx(other.interval, abs=1e-5)
            assert (one.reasons.terms, one.reasons.words) == (
                other.reasons.terms,
                other.reasons.words,
            )
    assert ranker.rank_many([]) == []
    with pytest.raises(qlda_jax.QldaError, match="request 1: a dialogue goes"):
        ranker.rank_many([requests[0], ([late, late], REPLIES)])


def test_a_margin_splits_exactly_into_topics_and_phrases(run):
    for one in qlda_jax.rank(run, CHARGED, [*REPLIES, "I will trace it with the courier."]):
        reasons = pickle.loads(pickle.dumps(one.reasons))
        parts = [own.contribution for own in (*reasons.pairs(), *reasons.terms)]
        assert sum(parts) == pytest.approx(reasons.margin, abs=1e-5)
        assert reasons.values[reasons.choice] == one.value
        assert (one.interval is None) == one.unfamiliar
    assert reasons.pairs()
    assert {own.word for own in qlda_jax.rank(run, CHARGED, REPLIES)[0].reasons.words[:3]} & {
        "refund",
        "payment",
    }


def test_rank_says_when_it_is_too_close_to_call(run, capsys):
    replies = [
        REPLIES[2],
        "A refund of that payment is on its way.",
        REPLIES[0],
        "Goodbye for now.",
    ]
    ranked = qlda_jax.rank(run, CHARGED, replies)
    assert [one.too_close for one in ranked[:3]] == [True, True, False]
    assert [one.misfit for one in ranked] == [False, False, False, True]
    flags = [f"--candidate={own}" for own in replies[:3]]
    out = qlda(capsys, "rank", f"--workdir={run}", f"--observation={CHARGED}", *flags)[1]
    assert (out.count("too close to call"), out.count("95% interval")) == (2, 3)


def test_chats_are_scored_with_the_turn_that_went_wrong(run, tmp_path, capsys):
    chats = {
        "=wrong fix": [CHARGED, REPLIES[0], "All right, thanks.", "Goodbye for now."],
        "good": [CHARGED, REPLIES[2], "This is really annoying.", "I am sorry for the trouble."],
        "pushy": [
            CHARGED,
            REPLIES[2],
            "This is really annoying.",
            "Would you like our premium plan?",
        ],
    }
    logs, out = tmp_path / "new.jsonl", tmp_path / "scores.csv"
    write_rows(
        logs, [{"id": name, "messages": chat(own, 0)["messages"]} for name, own in chats.items()]
    )
    flags = [f"--workdir={run}", f"--logs={logs}", f"--out={out}"]
    assert qlda(capsys, "score", *flags)[0] == 0
    rows = {row["episode"]: row for row in csv.DictReader(out.read_text().splitlines())}
    names = ["'=wrong fix", "good", "pushy"]
    assert [rows[name]["fell_at_step"] for name in names] == ["0", "", "1"]
    assert [float(rows[name]["predicted"]) for name in names] == pytest.approx([2, 5, 3], abs=0.5)
    assert "exists" in qlda(capsys, "score", *flags)[2]


def test_scoring_the_test_episodes_gives_the_summarys_figure(run):
    rows = qlda_jax.score(run, run / "test_episodes.jsonl.gz")
    truth, predicted = np.array([(row["outcome"], row["predicted"]) for row in rows]).T
    expected = json.loads((run / "summary.json").read_text())["test_r2"]
    assert 1 - np.mean((truth - predicted) ** 2) / truth.var() == pytest.approx(expected, abs=1e-4)


def test_a_report_for_sharing_quotes_nothing(tmp_path):
    rows = [dict(row) for row in SAMPLE]
    for row in rows[:6:2]:
        row["observation"] += " zebediah" * 9
    qlda_jax.fit(rows, tmp_path, num_replays=6)
    for verbatim in (True, False):
        page = qlda_jax.report(tmp_path, verbatim=verbatim).read_text()
        shared = page + (tmp_path / "topics.json").read_text()
        assert [text in shared for text in ("zebediah", "charged twice")] == [verbatim] * 2
        # The sample's replies come in fewer than five wordings, so none of their words is shared.
        assert ("card finding good" if verbatim else "words that may be shared") in page
        assert "Tf-idf ridge" in page


def test_exported_random_play_teaches_the_logged_and_the_best_values(tmp_path):
    """Wading pays 10. Waiting costs 3, so it is worth 7 to the best player, 4 to a random one."""
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": "Wade in.", "to": "across"},
        {"text": "Wait.", "to": "later"},
    ]
    story["passages"]["later"] = story["passages"]["bank"] | {"text": "Time goes by.", "reward": -3}
    path, logs = write_story(tmp_path, story), tmp_path / "logs.jsonl.gz"
    qlda_jax.train(path, tmp_path / "game", **QUICK)
    qlda_jax.evaluate(tmp_path / "game", eval_episodes=3000, export=logs, random=True)
    with pytest.raises(qlda_jax.QldaError, match="exists"):
        qlda_jax.evaluate(tmp_path / "game", export=logs)
    for learner, waiting in (("sarsa", 4), ("q_learning", 7)):
        qlda_jax.fit(logs, tmp_path / learner, learner=learner, num_topics=3, num_replays=12)
        values = qlda_jax.load(tmp_path / learner).values(
            "The river is high.", ["Wade in.", "Wait."]
        )
        assert values == pytest.approx([10, waiting], abs=0.6)
        summary = json.loads((tmp_path / learner / "summary.json").read_text())
        # Random play waits once on average, which costs 3.
        assert summary["gain"] == pytest.approx(3, abs=0.6)
        best = qlda_jax.rank(tmp_path / learner, "The river is high.", ["Wait.", "Wade in."])[0]
        assert (best.reply, best.interval is None) == ("Wade in.", learner == "q_learning")
    assert qlda_jax.evaluate(tmp_path / "q_learning", path)["return_mean"] == 10
    with pytest.raises(qlda_jax.QldaError, match="needs candidates"):
        qlda_jax.fit(SAMPLE, tmp_path / "none", learner="q_learning")


def test_outliers_travel_apart_and_are_read_as_a_policy_reads_them(run):
    policy, rng = qlda_jax.load(run), np.random.default_rng(0)
    corpora = Sides(*(side.emptied(closed=True) for side in policy.state.corpora))
    texts = [CHARGED, "thanks", " ".join(corpora.observation.vocabulary)]
    for side, own in zip(corpora, (texts, REPLIES), strict=True):
        list(map(side.intern, own))
    length = np.array([*rng.integers(1, 4, 300), 400])
    observation, actions = rng.integers(2, size=(2, length.sum()))
    observation[7], ones = 2, np.ones(length.sum(), int)
    episodes = Episodes(length, observation, ones, actions, 0 * ones, 0.0 * ones)
    chunks = [
        c
        for _, own in Streams(episodes, corpora, usual_shape(episodes, corpora, 16, 8, 16))()
        for c in own
    ]
    assert sorted(n for chunk in chunks for n in chunk.numbers[:-1].ravel() if n >= 0) == list(
        range(len(ones))
    )
    slots = sum(c.numbers.size * c.texts.bags.observation.words.shape[1] for c in chunks)
    assert slots < 16 * len(ones)
    expected = []
    for time, seen, said in zip(episodes.time, observation, actions, strict=True):
        if not time:
            policy.reset()
        expected += policy.values(texts[seen], [REPLIES[said]])
        policy.act(texts[seen], [REPLIES[said]])
    assert policy.in_units(
        trace(policy.agent, policy.params, episodes, corpora).q
    ) == pytest.approx(expected, abs=1e-3)


def test_returns_to_go_match_a_loop():
    rng = np.random.default_rng(0)
    length = rng.integers(1, 40, 20)
    none, reward = np.zeros(length.sum(), int), rng.normal(size=length.sum())
    parts = np.split(reward, np.cumsum(length)[:-1])
    expected = [own[t:] @ 0.9 ** np.arange(len(own) - t) for own in parts for t in range(len(own))]
    assert Episodes(length, none, none, none, none, reward).returns_to_go(0.9) == pytest.approx(
        expected
    )


def test_a_sweep_over_logs_compares_by_validation(tmp_path, capsys):
    flags = [
        "--logs=synthetic_support",
        f"--workdir={tmp_path}",
        "--num_replays=2",
        "--sweep=seed=0,1",
    ]
    status, out, _ = qlda(capsys, "sweep", *flags)
    assert (status, "validation_r2" in out) == (0, True)
    assert "--bonus does not go with --logs" in qlda(capsys, "sweep", *flags, "--bonus=1")[2]


def test_a_run_never_starts_its_tokeniser(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    (tmp_path / "mine.py").write_text("def make():\n    return lambda text: text.lower().split()\n")
    name, config = f"python:{tmp_path}/mine.py:make", json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"tokenizer": "python:nowhere:make"}))
    with pytest.raises(qlda_jax.QldaError, match="pass the tokenizer with --tokenizer"):
        qlda_jax.rank(copy, CHARGED, REPLIES)
    assert qlda_jax.load(copy, tokenizer=name).state.corpora.action.tokenizer("A b.") == ["a", "b."]


@pytest.mark.parametrize("change", [{"observation": ""}, {"reward": 0}])
def test_tiny_and_degenerate_logs_get_an_honest_report(tmp_path, change):
    assert not qlda_jax.fit([row | change for row in SAMPLE[:12]], tmp_path, num_replays=2)[
        "has_signal"
    ]
    assert "No signal" in qlda_jax.report(tmp_path).read_text()
    assert len(qlda_jax.rank(tmp_path, [], ["", "refund"])) == 2
