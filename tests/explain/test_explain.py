"""The reasons for a decision, topic labels, and the files of a report."""

import csv
import io
import json
import pickle
import shutil
import xml.etree.ElementTree

import numpy as np
import pytest
from helpers import FORK, QUICK, SIGNALS, WAYS, at_the_fork, ford, qlda, write_story

import qlda_jax
from qlda_jax.explain.evidence import Usage
from qlda_jax.explain.labels import label_topics
from qlda_jax.text.corpus import Corpus

QUAY = "Gulls quarrel over the fish crates on the quay."
CHOICES = ["Step into the inn.", "Take the lane to the moor.", "Go down to the boats."]


@pytest.fixture
def policy(quick_run):
    policy = qlda_jax.load(quick_run)
    policy.act("The last ferry leaves you on the quay.", ["Walk along the quay."])
    return policy


def test_the_terms_add_up_to_q_and_to_the_margin(policy):
    reasons = policy.explain(QUAY, CHOICES)
    assert reasons.values == policy.values(QUAY, CHOICES)
    assert [reasons.choice, reasons.rival] == list(np.argsort(reasons.values)[:0:-1])
    totals = [reasons.contributions(action).sum() for action in range(3)]
    assert totals == pytest.approx(reasons.q, abs=1e-4)
    for rival in {0, 1, 2} - {reasons.choice}:
        margin = reasons.values[reasons.choice] - reasons.values[rival]
        assert sum(pair.contribution for pair in reasons.pairs(rival)) == pytest.approx(
            margin, abs=1e-4
        )


def test_a_words_effect_is_what_deleting_it_does_and_so_is_memorys(policy):
    texts = ["gulls quay crates", "step into inn", "lane moor"]

    def margin(texts):
        return -np.diff(policy.values(texts[0], texts[1:]))[0]

    reasons = policy.explain(texts[0], texts[1:], choice=0)
    assert len(reasons.words) == 8
    for word, place, effect in reasons.words:
        where = ("observation", "choice", "rival").index(place)
        cut = [text.replace(word, "") if i == where else text for i, text in enumerate(texts)]
        assert effect == pytest.approx(margin(texts) - margin(cut), abs=1e-4)
    remembered = margin(texts)
    policy.reset()
    assert reasons.memory == pytest.approx(remembered - margin(texts), abs=1e-4)
    assert abs(reasons.memory) > 1e-4


def test_topics_figures_and_steps(nasty_run):
    topics, policy = json.loads((nasty_run / "topics.json").read_text()), qlda_jax.load(nasty_run)
    for side, listed in enumerate((topics["observation"], topics["action"])):
        assert [topic["id"] for topic in listed] == [0, 1, 2]
        assert sum(topic["share"] for topic in listed) == pytest.approx(1)
        for topic, column in zip(listed, np.asarray(policy.params["topics"][side]).T, strict=True):
            ranked = [column[policy.vocabularies[side][word]] for word in topic["words"]]
            assert ranked == sorted(column, reverse=True)[: len(ranked)]
    assert topics["action"][1]["name"] == "no"
    figures = list(nasty_run.glob("figures/*.svg"))
    assert {"curve", "values", "chain", "play_1"} <= {path.stem for path in figures}
    for path in figures:
        assert not [e for e in xml.etree.ElementTree.parse(path).iter() if e.tag.endswith("script")]
    first = next(csv.DictReader((nasty_run / "steps.csv").read_text().splitlines()))
    bank = json.loads((nasty_run / "trained_story.json").read_text())["passages"]["bank"]
    reasons = policy.explain(bank["text"], [choice["text"] for choice in bank["choices"]])
    assert [float(first[f"S{k}"]) for k in range(3)] == pytest.approx(reasons.theta[0], abs=1e-4)
    assert min(abs(float(first["q"]) - q) for q in reasons.q) < 1e-4


@pytest.mark.parametrize("names", ["S99: far", "- S0", "S0: [a", "S0: {a: b}"])
def test_bad_names_get_one_line(nasty_run, tmp_path, capsys, names):
    run = shutil.copytree(nasty_run, tmp_path / "run")
    (run / "topic_names.yaml").write_text(names)
    status, _, err = qlda(capsys, "explain", f"--workdir={run}")
    assert (status, err.count("\n")) == (1, 1)
    assert "topic_names.yaml: " in err


def test_an_agent_without_topics_gets_a_report_too(tmp_path):
    qlda_jax.train(write_story(tmp_path, ford()), tmp_path / "run", **QUICK, agent="drrn")
    assert "Wade in." in qlda_jax.report(tmp_path / "run").read_text()
    assert json.loads((tmp_path / "run/topics.json").read_text()) == {
        "observation": [],
        "action": [],
    }


def test_a_cause_is_the_passage_and_the_word_that_decide(signal_run):
    policy = qlda_jax.load(signal_run)
    for text, other, word, _ in SIGNALS:
        reasons = at_the_fork(policy, text)
        cause = reasons.cause
        assert cause[:4] == (2, text, word, other)
        assert cause.decisive
        assert pickle.loads(pickle.dumps(reasons)).cause == cause
        swapped = at_the_fork(policy, other).values
        margin = swapped[reasons.choice] - swapped[reasons.rival]
        assert cause.effect == pytest.approx(reasons.margin - margin, abs=1e-3)
    policy.reset()
    assert policy.explain(FORK, WAYS).cause is None


def test_play_and_the_report_name_the_cause(signal_run, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n" * 4))
    out = qlda(capsys, "play", f"--workdir={signal_run}", "--seed=0")[1]
    page = (signal_run / "report.html").read_text()
    said = [
        f"Because 2 steps ago it read “{text}”, most of all the word “{word}”"
        for text, _, word, _ in SIGNALS
    ]
    assert sum(line in out for line in said) == 1
    assert all(line in page for line in said)


def labels_of(texts, theta, allowed=None):
    corpus, theta = Corpus(texts), np.array(theta, float)
    topics = np.ones((len(corpus.vocabulary), theta.shape[1]))
    return label_topics(corpus, Usage(np.arange(len(texts)), theta), topics, allowed)


def test_a_label_is_a_phrase_of_the_topics_own_texts_and_a_near_copy_is_folded():
    texts = [
        "By the door is an oil keg, until now.",
        "By the stairs is an oil keg, until now.",
        "By the door the grey seals sing, until now.",
        "By the stairs the grey seals sing, until now.",
        "Until now, by the door is an oil keg.",
        "Until now, by the stairs is an oil keg.",
    ]
    labels = labels_of(texts, np.eye(3)[[0, 0, 1, 1, 2, 2]])
    assert labels.original == [0, 1, 0]
    assert "oil keg" in labels.texts[0]
    assert "grey seals sing" in labels.texts[1]
    assert not any(word in " ".join(labels.texts).lower() for word in ("by ", "until"))


def test_steps_can_be_joined_to_the_users_logs(tmp_path):
    rows = [
        {
            "episode": f"T-{n}",
            "step": 10 * t + 5,
            "observation": f"hello {n % 7}",
            "action": f"=reply {n} {t}",
            "reward": -t * (n % 3),
        }
        for n in range(40)
        for t in range(2)
    ]
    qlda_jax.fit(rows, tmp_path, num_replays=1, num_topics=3)
    qlda_jax.report(tmp_path, csv=True)
    own = {(row["episode"], str(row["step"])): row for row in rows}
    steps = list(csv.DictReader((tmp_path / "steps.csv").read_text("utf-8-sig").splitlines()))
    assert len(steps) >= 8
    for step in steps:
        row = own[step["episode"], step["step"]]
        assert (step["observation"], step["action"]) == (row["observation"], "'" + row["action"])
        assert float(step["reward"]) == row["reward"]


def test_extending_a_run_removes_its_report_and_none_of_the_users_files(tmp_path):
    story, run = write_story(tmp_path, ford()), tmp_path / "run"
    qlda_jax.train(story, run, **QUICK)
    qlda_jax.report(run, figures="svg", csv=True)
    (run / "figures/mine.svg").write_text("mine")
    qlda_jax.train(story, run, **QUICK)
    assert (run / "report.html").exists()
    qlda_jax.train(story, run, **QUICK | {"num_replays": 4})
    stale = ("report.html", "findings.json", "topics.json", "steps.csv")
    assert not any((run / name).exists() for name in stale)
    assert [path.name for path in run.glob("figures/*")] == ["mine.svg"]
