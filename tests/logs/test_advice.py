"""The sparse terms and the gain, against planted truths. The topics' Q is 0 here."""

import itertools

import numpy as np
import pytest

from experiments import made_up_logs
from experiments.made_up_logs import PHRASE, chat, sentence
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.logs import accuracy, ridge
from qlda_jax.logs.advice import fitting
from qlda_jax.logs.advice.fitting import Teacher
from qlda_jax.logs.advice.prediction import Ridge
from qlda_jax.logs.dataset import Sample, load_dataset
from qlda_jax.logs.effects.talks import Talks
from qlda_jax.logs.gain.estimate import estimate_gains
from qlda_jax.runs.kinds import make_config
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.tokens import tokenize


def fitted(rows):
    dataset = load_dataset(rows, make_config({}, "logs"))
    teacher = Teacher(dataset, 1.0)
    return dataset, teacher, teacher.advisor(lambda played: np.zeros(len(played.episodes.actions)))


def compared(model, turns, replies):
    """Returns the first reply's margin over the second, its reach, and whether it leads."""
    dataset, _, advisor = model
    steps, texts = np.arange(len(turns) // 2 + 1), Sides(turns[::2], turns[1::2] + replies)
    sizes, actions = 1 + (steps == steps[-1]), np.arange(len(steps) + 1)
    episodes = Episodes(np.array([len(steps)]), steps, sizes, actions, 0 * steps, 0.0 * steps)
    advice = advisor.advise(
        Talks(Played(episodes, texts), dataset.train.corpora), 0.0 * actions, actions < 0
    )
    reach = advisor.advantage.reach(advice.terms, 0.0 * actions, actions * 0 + actions[-1])
    return advice.value[-2] - advice.value[-1], reach[-2], advice.order[-2] == actions[-2]


def talks(rng, count, length):
    return [[sentence(rng, 5, 60) for _ in range(2 * length)] for _ in range(count)]


@pytest.mark.parametrize(("at", "size"), [(0, -0.6), (3, 0.6)])
def test_a_margin_is_the_planted_effect_and_decides_the_order(at, size):
    rng = np.random.default_rng(at)
    model = fitted(made_up_logs.planted(rng, talks(rng, 1500, 5), at, size, confounded=True))
    asked = [(own[: 2 * at + 1], [f"{own[-1]} {PHRASE}", own[-2]]) for own in talks(rng, 20, 5)]
    margins, reaches, leads = np.array([compared(model, *own) for own in asked]).T
    assert margins == pytest.approx(size, rel=0.3)
    assert np.all((abs(margins - size) < reaches) & (reaches < abs(size)))
    assert np.mean(leads == (size > 0)) >= 0.9


@pytest.mark.parametrize("size", [0, 0.15])
def test_an_interval_holds_an_effect_too_small_to_be_found(size):
    rng, held = np.random.default_rng(1), 0
    for _ in range(20):
        model = fitted(made_up_logs.planted(rng, talks(rng, 300, 2), 1, size, confounded=False))
        *turns, reply = talks(rng, 1, 2)[0]
        margin, reach, _ = compared(model, turns, [f"{reply} {PHRASE}", reply])
        held += abs(margin - size) <= reach < 0.4
    assert held >= 18


def test_a_goodbye_that_precedes_good_endings_is_no_advice_in_mid_chat():
    rng, rows = np.random.default_rng(2), []

    def exchange(subject):
        return [f"ask{subject} {sentence(rng, 3, 40)}", f"tell{subject} {sentence(rng, 3, 40)}"]

    for happy in (rng.random(800) < 0.5).tolist():
        turns = [own for subject in rng.integers(8, size=3) for own in exchange(subject)]
        ending = f"{'thanks goodbye' if happy else 'sorry'} {sentence(rng, 2, 40)}"
        rows.append(
            chat([*turns, f"that is all {sentence(rng, 2, 40)}", ending], rng.normal(happy, 0.3))
        )
    model = fitted(rows)
    for subject in range(8):
        *turns, reply = exchange(0) + exchange(subject)
        assert compared(model, turns, [reply, "thanks goodbye"])[2]
        assert compared(model, turns, [reply, exchange((subject + 1) % 8)[1]])[2]
    assert compared(
        model, [*turns, reply, *exchange(1), "that is all"], ["thanks goodbye", "sorry"]
    )[2]


def test_the_ridge_is_scikit_learns(monkeypatch):
    text = pytest.importorskip(
        "sklearn.feature_extraction.text", reason="needs the extra 'experiments'"
    )
    import scipy.sparse
    import sklearn.linear_model

    rng = np.random.default_rng(3)
    rows = made_up_logs.planted(rng, talks(rng, 200, 3), 1, 1.0, confounded=True)
    dataset = load_dataset(rows, make_config({"rare_words": True}, "logs"))
    own = Talks(dataset.kept, dataset.train.corpora)

    def grams(turns):
        return [
            g for w in map(tokenize, turns) for g in (*w, *map(" ".join, itertools.pairwise(w)))
        ]

    blocks = [
        weight
        * text.TfidfVectorizer(analyzer=grams, min_df=2, sublinear_tf=True).fit_transform(
            [[texts[i] for i in row[first:]] for row in ids.reshape(-1, 3)]
        )
        for first, weight in ((0, 1), (2, 0.7))
        for texts, ids in zip(own.texts, own.ids, strict=True)
    ]
    features, returns = scipy.sparse.hstack(blocks).toarray(), own.episodes.returns
    expected = sklearn.linear_model.Ridge(1.0).fit(features, returns).predict(features)
    monkeypatch.setattr(ridge, "_PENALTIES", (1.0,))
    model, _ = Ridge.fit(own, own.episodes.last, returns, [])
    assert model(own, own.episodes.last) == pytest.approx(expected, abs=0.01)


def test_yes_or_no_outcomes_get_auc_and_calibrated_chances():
    assert accuracy.area_under_curve(np.array([1, 0, 1, 0]) > 0, np.array([3, 1, 2, 2])) == 0.875
    rng = np.random.default_rng(4)
    given = (rng.random(3000) < 0.5).tolist()
    rows = [
        chat([sentence(rng), sentence(rng) + " discount" * own], rng.random() < 0.1 + 0.5 * own)
        for own in given
    ]
    dataset, teacher, advisor = fitted(rows)
    q = np.zeros(len(dataset.test.episodes.choice))
    summary = accuracy.assess(dataset, advisor, q, teacher.baselines, 1.0)
    # Of the good, 6 in 7 had the phrase, and of the others 4 in 13.
    assert summary["test_auc"] == pytest.approx((1 + 6 / 7 - 4 / 13) / 2, abs=0.05)
    held = [
        one["interval"][0] < one["predicted"] < one["interval"][1] for one in summary["calibration"]
    ]
    assert sum(held) >= 8


def test_a_step_that_the_ridges_sample_lacks_gets_no_row(monkeypatch):
    for name in ("_RIDGE_STEPS", "_VALIDATION_STEPS"):  # Too few for any of the longer chats.
        monkeypatch.setattr(fitting, name, 2)
    rng = np.random.default_rng(5)
    rows = [chat(own, rng.random()) for length in (1, 3) for own in talks(rng, 200, length)]
    dataset, teacher, advisor = fitted(rows)
    q = np.zeros(len(dataset.test.episodes.choice))
    summary = accuracy.assess(dataset, advisor, q, teacher.baselines, 1.0)
    assert np.sum(dataset.test.episodes.length == 3) >= 20
    assert [row["step"] for row in summary["by_step"]] == [0]


def gain_of(play, rng, count=1500):
    """`play` returns a chat's texts heard, which of two replies it gave, and its outcome.

    The advice is always the first reply.
    """

    def played(count):
        heard, choices, rewards = zip(*(play(rng) for _ in range(count)), strict=True)
        texts, ids = np.unique(np.concatenate(heard), return_inverse=True)
        length, reward = np.array(list(map(len, heard))), np.zeros(len(ids))
        reward[np.cumsum(length) - 1] = rewards
        offers = np.full(len(ids), 2), np.tile([0, 1], len(ids)), np.concatenate(choices) * 1
        return Played(
            Episodes(length, ids, *offers, reward), Sides(texts.tolist(), ["left", "right"])
        )

    train, test = played(count), Sample(played(count // 4), np.arange(count // 4))
    corpora = Sides(*map(Corpus, train.texts))
    return estimate_gains(train, [test], corpora, lambda own: 0 * own.episodes.choice)[0]


def hard_cases(rng):
    """Left adds 1, and is mostly said to the angry, who end 3 lower. It is said half the time."""
    angry = rng.random() < 0.5
    right = rng.random() < (0.2 if angry else 0.8)
    return (
        [f"{sentence(rng, 3, 30)} {'furious' * angry}"],
        [right],
        rng.normal(1 - right - 3 * angry),
    )


def hidden_key(rng):
    """The first left takes a key, which no later text shows. Only with it does the last one pay."""
    rights = rng.random(10) < 0.5
    return (
        [f"room {own}" for own in range(10)],
        rights,
        rng.normal(4 * (not rights[0] and not rights[-1])),
    )


@pytest.mark.parametrize(("play", "truth"), [(hard_cases, 0.5), (hidden_key, 3)])
def test_the_gains_interval_holds_the_truth_and_leaves_out_0(play, truth):
    rng = np.random.default_rng(5)
    found = [gain_of(play, rng) for _ in range(20)]
    assert [own["gain_replies"] for own in found] == [None] * 20
    low, high = np.array([own["gain_interval"] for own in found]).T
    assert np.sum((low < truth) & (truth < high)) >= 17
    assert np.sum(low > 0) >= 17


def test_no_gain_is_given_for_advice_that_was_never_tried():
    def habit(rng):
        angry = rng.random() < 0.5
        return ["furious" if angry else "calm"], [angry or rng.random() < 0.5], rng.normal()

    assert gain_of(habit, np.random.default_rng(6))["gain"] is None


def test_a_gain_is_for_fewer_replies_where_overlap_runs_out():
    def chatter(rng):
        rights = rng.random(10) < 0.5
        return [sentence(rng) for _ in rights], rights, rng.normal(np.sum(~rights))

    found = gain_of(chatter, np.random.default_rng(7))
    low, high = found["gain_interval"]
    assert 2 <= found["gain_replies"] <= 5
    assert low < found["gain_replies"] / 2 < high
