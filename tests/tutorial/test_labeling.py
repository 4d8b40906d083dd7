"""Each labelling system on planted data, where the right labelling is known."""

import csv
import json

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import metrics, qlda

import qlda_jax
from qlda_jax.tutorial.labeling import denoise, segment, sentences

SMALL = {
    "embedding_size": 16,
    "num_units": 16,
    "model_rate": 0.01,
    "embedding_rate": 0.01,
    "dropout": 0.1,
}


def filler(rng, count):
    return [f"f{n}" for n in rng.integers(20, size=count)]


def reviews(count=1200, length=11):
    """One word gives the class."""
    rng = np.random.default_rng(0)
    labels = rng.choice(["good", "bad"], count)
    return [
        {
            "text": " ".join(rng.permutation([f"{x}{rng.integers(3)}", *filler(rng, length - 1)])),
            "label": x,
        }
        for x in labels
    ]


def test_distill_keeps_the_word_that_matters_and_resumes_and_applies(tmp_path, capsys):
    def interrupt(row):
        if row["replay"] == 4:
            raise KeyboardInterrupt

    settings = {"task": "distill", **SMALL, "structure_weight": 1.0, "policy_rate": 0.03}
    summary = qlda_jax.label(reviews(), tmp_path / "run", **settings)
    assert summary["accuracy"] >= 0.98 > summary["random_deletion_accuracy"]
    assert summary["deleted_share"] > 0.25
    with pytest.raises(KeyboardInterrupt):
        qlda_jax.label(reviews(), tmp_path / "hit", on_replay=interrupt, **settings)
    qlda_jax.label(reviews(), tmp_path / "hit", **settings)
    assert metrics(tmp_path / "hit") == metrics(tmp_path / "run")

    (tmp_path / "new.csv").write_text("Text\nf1 f2 bad0 f3 unseen f4\n=f1 good2 f5 f6\n?\n")
    flags = ["label", f"--workdir={tmp_path}/run", f"--apply={tmp_path}/new.csv"]
    bad, good, _ = map(json.loads, qlda(capsys, *flags)[1].splitlines())
    assert (bad["predicted"], good["predicted"]) == ("bad", "good")
    assert ("bad0" in bad["kept"], "good2" in good["kept"]) == (True, True)
    assert [qlda(capsys, *flags, f"--output={tmp_path}/out.csv")[0] for _ in range(2)] == [0, 1]
    assert "\n'=f1" in (tmp_path / "out.csv").read_text()
    assert 'class="struck"' in qlda_jax.report(tmp_path / "run").read_text()


def test_phrases_become_those_that_the_shape_reward_asks_for(tmp_path):
    """On 4 words, r + 0.1 / r is least with one phrase. The warm start makes two."""
    rows = reviews(length=4)
    summary = qlda_jax.label(rows, tmp_path, task="phrases", **SMALL, structure_weight=10.0)
    assert (summary["accuracy"], summary["words_per_phrase"]) == (1, 4)
    [found] = qlda_jax.apply_labels(tmp_path, rows[:1])
    assert (found["phrases"], found["predicted"]) == (rows[0]["text"], rows[0]["label"])


def test_phrases_are_found_from_the_reward_of_a_model_that_needs_them(tmp_path, monkeypatch):
    """The class spells the last words of three phrases. Only the model is shown the cuts."""
    rng, arrange = np.random.default_rng(0), sentences.Phrases.arrange

    def phrase():
        return " ".join([*filler(rng, rng.integers(1, 4)), f"s{rng.integers(2)}"])

    planted = [[phrase() for _ in range(3)] for _ in range(2000)]
    rows = [{"text": " ".join(own), "label": "".join(x[-2:] for x in own)} for own in planted]

    def with_true_cuts(*arguments):
        sequences = arrange(*arguments)
        return [[x._replace(warm=int(x.words[0][0] == "s")) for x in own] for own in sequences]

    monkeypatch.setattr(sentences.Phrases, "arrange", with_true_cuts)
    stages = {"model_epochs": 4, "policy_epochs": 4, "num_replays": 9, "num_samples": 6}
    settings = {**SMALL, **stages, "policy_rate": 0.04, "structure_weight": 0.0}
    qlda_jax.label(rows, tmp_path, task="phrases", **settings)
    monkeypatch.undo()
    found = qlda_jax.apply_labels(tmp_path, rows)
    right = [one["phrases"].split(" | ") == own for one, own in zip(found, planted, strict=True)]
    assert np.mean(right) > 0.9


def test_denoise_rejects_the_corrupted_rows(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for truth in rng.integers(4, size=2500):
        wrong = rng.random() < 0.3
        text = "{} <e1>{}</e1> verb{} <e2>{}</e2> {}".format(
            *np.insert(np.array(filler(rng, 4), object), 2, truth)
        )
        rows.append(
            {"text": text, "label": (truth + wrong * rng.integers(1, 4)) % 4, "wrong": wrong}
        )
    summary = qlda_jax.label(rows, tmp_path, task="denoise", **SMALL, num_replays=8)
    rejected = [
        rows[int(row["row"]) - 1]["wrong"]
        for row in csv.DictReader((tmp_path / "rejected.csv").read_text().splitlines())
    ]
    assert np.mean(rejected) > 0.95
    assert summary["rejected_share"] == pytest.approx(0.3, abs=0.05)


def test_segment_improves_on_its_keywords_without_seeing_a_topic(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for dialogue in range(300):
        for topic in rng.permutation(list("abc"))[:2]:
            for _ in range(4):
                words = [f"{topic}{n}" for n in rng.integers(5, size=3)] + [f"key{topic}"] * (
                    rng.random() < 0.45
                )
                rows.append({"dialogue": dialogue, "text": " ".join(words), "label": topic})
    (tmp_path / "keywords.csv").write_text("Topic;Keywords\na;keya\nb;keyb\nc;KeyC, never said\n")
    keywords = str(tmp_path / "keywords.csv")
    settings = {"task": "segment", "keywords": keywords, "embedding_size": 16, "num_units": 16}
    summary = qlda_jax.label(rows, tmp_path / "run", **settings)
    assert summary["accuracy"] > summary["keyword_accuracy"] + 0.08
    assert summary["accuracy"] > summary["baseline_accuracy"]
    assert summary["window_diff"] < summary["keyword_window_diff"]
    qlda_jax.label([row | {"label": ""} for row in rows], tmp_path / "blind", **settings)
    assert (tmp_path / "blind/segments.csv").read_text() == (
        tmp_path / "run/segments.csv"
    ).read_text()


def test_rewards_and_scores_by_hand():
    h = jnp.array([[1.0, 0], [0, 1], [0, 1], [5, 5]])
    continuity, structure = segment.rewards(h, jnp.array([0, 0, 1, 0]), jnp.array([1.0, 1, 1, 0]))
    assert continuity.tolist() == pytest.approx([0, 0, -0.5, 0])
    assert structure == pytest.approx((0.5**0.5 + 1) / 2 - 0.5**0.5)
    assert segment.window_diff(np.repeat([0, 1], 4), np.repeat([0, 1], [5, 3])) == pytest.approx(
        2 / 6
    )
    assert denoise.macro_f1(np.array([0, 0, 1]), np.array([0, 1, 1])) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("task", "content", "message"),
    [
        ("distill", "text,label\na,x\nb,\n", "rows.csv: line 3: label is ''"),
        ("distill", "sentence,label\na,x\n", "there is no column text"),
        ("distill", "text,label\na,x\nb,X\n", "there are 1 classes"),
        ("distill", "text,label\na,x\nb,y\n", "too few to train on"),
        ("segment", "text,dialogue\na,1\n", "needs keywords"),
    ],
)
def test_bad_data_gets_one_line(tmp_path, capsys, task, content, message):
    (tmp_path / "rows.csv").write_text(content)
    status, _, err = qlda(
        capsys,
        "label",
        f"--task={task}",
        f"--data={tmp_path}/rows.csv",
        f"--workdir={tmp_path}/run",
    )
    assert (status, err.count("\n"), (tmp_path / "run").exists()) == (1, 1, False)
    assert message in err
