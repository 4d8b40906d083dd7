"""Findings in logs, against planted effects and noise."""

import numpy as np
import pytest

from experiments.made_up_logs import sentence
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.search import Effects
from qlda_jax.logs.effects.talks import PLACES, Talks, keys_of
from qlda_jax.logs.effects.topics import find_topics
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of
from qlda_jax.text.grams import words_in

VOUCHER = "Here is a free voucher"


def filler(rng):
    return " ".join(f"w{word}" for word in (40 ** rng.random(4)).astype(int))


def effects(chats, groups=None, **options):
    own = logged(chats, groups)
    return [own.describe(one, quotes=not options) for one in own.find(**options)]


def logged(chats, groups=None):
    return Effects(adjuster(chats, groups))


def adjuster(chats, groups=None, **people):
    """Each chat is a list of turns, and a reward."""
    corpora, turns = Sides(Corpus(), Corpus()), [turn for own, _ in chats for turn in own]
    heard, said = (np.array(list(map(corpora[i].intern, turns[i::2]))) for i in (0, 1))
    length, reward = np.array([len(own) // 2 for own, _ in chats]), np.zeros(len(said))
    reward[np.cumsum(length) - 1] = [own for _, own in chats]
    episodes = Episodes(length, heard, np.ones_like(said), said, 0 * said, reward)
    owners = {"groups": np.arange(len(chats)) if groups is None else groups}
    return Adjuster(Talks(Played(episodes, texts_of(corpora)), corpora), owners | people)


def test_an_early_phrase_is_found_whole_and_one_that_only_follows_anger_is_not():
    rng, chats = np.random.default_rng(0), []
    for angry, voucher in (rng.random((1500, 2)) < 0.3).tolist():
        turns = [filler(rng) for _ in range(8)]
        turns[0] += " furious" * angry
        turns[3] = f"{VOUCHER}, " * voucher + turns[3]
        turns[5] += " sorry" * bool(rng.random() < (0.7 if angry else 0.1))
        chats.append((turns, voucher - 3.0 * angry + rng.normal(0, 0.5)))
    [found] = effects(chats)
    assert (found["action"], found["situation"]) == (VOUCHER, None)
    assert found["effect"] == pytest.approx(1, abs=0.2)
    assert all(VOUCHER in example["action"] for example in found["examples"])
    known = adjuster(chats).talks.corpora.action.vocabulary
    [shared] = effects(chats, allowed=Sides(set(), {known["free"], known["sorry"]}))
    assert (shared["action"], shared["examples"]) == ("free", [])


def test_a_reply_that_helps_only_after_one_complaint_is_told_with_it():
    rng, chats = np.random.default_rng(1), []
    for asked, given in rng.integers(2, size=(600, 2)):
        turns = [
            f"{filler(rng)} {('late', 'broken')[asked]}",
            f"{('trace', 'refund')[given]} {filler(rng)}",
        ]
        chats.append((turns, 2.0 * (asked == given) + rng.normal(0, 0.5)))
    found = effects(chats)
    assert {one["situation"] for one in found} == {"broken", "late"}
    for one in found:
        fits = (one["situation"], one["action"]) in {("late", "trace"), ("broken", "refund")}
        assert one["effect"] == pytest.approx(2 if fits else -2, abs=0.4)


def test_cues_are_those_that_a_loop_finds():
    rng = np.random.default_rng(0)
    chats = [([filler(rng) for _ in range(2 * n)], 0) for n in rng.integers(1, 6, 30)]
    talks = adjuster(chats).talks
    codes = [talks.commonest(side, 3) for side in (0, 1)]
    keys = rng.permutation(np.concatenate([keys_of(p, codes[p // 2]) for p in range(4)]))

    def has(turns, time, key):
        code, place = divmod(key, len(PLACES))
        known, at = list(talks.corpora[place // 2].vocabulary), 2 * time
        phrase = " ".join(known[own] for own in words_in(code, len(known)))
        texts = (turns[at : at + 1], turns[:at:2], turns[1:at:2][-1:], turns[1:at:2])[place]
        return any(f" {phrase} " in f" {text} " for text in texts)

    expected = [[has(own, t, k) for k in keys] for own, _ in chats for t in range(len(own) // 2)]
    assert (talks.before(keys).toarray() == expected).all()


def test_phrases_that_go_together_are_estimated_together():
    rng, chats = np.random.default_rng(6), []
    for _ in range(2000):
        refund = rng.random() < 0.4
        sorry, bye = rng.random(2) < (0.7 if refund else 0.2)
        said = [
            filler(rng),
            "refund " * refund,
            filler(rng),
            "sorry " * int(sorry),
            "bye" * int(bye),
        ]
        chats.append((["hello", " ".join(said)], refund - 0.5 * sorry + rng.normal(0, 0.5)))
    found = {one["action"]: one["effect"] for one in effects(chats)}
    assert found == pytest.approx({"refund": 1, "sorry": -0.5}, abs=0.1)


def test_a_phrase_may_help_only_after_something_heard_earlier():
    rng, chats = np.random.default_rng(7), []
    for loyal, given in (rng.random((1500, 2)) < 0.4).tolist():
        turns = [filler(rng) + " loyal" * loyal, *(filler(rng) for _ in range(5))]
        turns[5] += " voucher" * given
        chats.append((turns, loyal * given + rng.normal(0, 0.5)))
    [found] = effects(chats)
    assert (found["action"], found["earlier"], found["situation"]) == ("voucher", "loyal", None)
    assert found["effect"] == pytest.approx(1, abs=0.2)


def test_long_stock_texts_do_not_hide_an_earlier_cue():
    rng, chats = np.random.default_rng(11), []
    stock = " ".join(f"stock{own}" for own in range(200))
    for red, left in (rng.random((400, 2)) < 0.5).tolist():
        turns = ["red" if red else "blue", "on", stock, "on", stock, "left" if left else "right"]
        chats.append((turns, rng.normal(red == left, 0.2)))
    assert {one["earlier"] for one in effects(chats)} == {"red", "blue"}


def test_a_cause_that_bears_on_one_late_step_leaves_no_bias():
    rng, chats = np.random.default_rng(12), []
    for angry in (rng.random(1500) < 0.4).tolist():
        turns, given = [filler(rng) for _ in range(16)], rng.random() < (0.8 if angry else 0.2)
        turns[0] += " furious" * angry
        turns[13] += " voucher" * given
        chats.append((turns, rng.normal(given - angry, 0.3)))
    assert [one["effect"] for one in effects(chats)] == pytest.approx([1], abs=0.06)


def test_a_rare_cause_among_many_common_words_is_allowed_for():
    rng, chats = np.random.default_rng(8), []
    for angry in (rng.random(2000) < 0.03).tolist():
        turns = [sentence(rng, 25) + " furious" * angry, sentence(rng), sentence(rng), "so"]
        turns[3] += " sorry" * bool(rng.random() < (0.8 if angry else 0.05))
        chats.append((turns, rng.normal(-3 * angry, 0.5)))
    assert effects(chats) == []


def test_a_good_agents_habit_gets_no_credit():
    rng, agents = np.random.default_rng(9), np.arange(3000) % 150
    skill = rng.random(150)[agents]
    chats = [
        (
            [filler(rng), filler(rng) + " cheers" * bool(rng.random() < own)],
            rng.normal(3 * own, 0.5),
        )
        for own in skill
    ]
    assert Effects(adjuster(chats)).find()
    assert not Effects(adjuster(chats, agents, agent_1=agents)).find()


@pytest.mark.parametrize("effect", [0, 1])
def test_a_topic_counts_only_if_test_episodes_bear_it_out(effect):
    rng, adjusters, thetas = np.random.default_rng(10), [], []
    for size in (1, effect):
        theta = Sides(*rng.dirichlet(np.ones(4), (2, 500)))
        rewards = rng.normal(size * (theta.action.argmax(1) == 2), 0.5)
        adjusters.append(adjuster([([filler(rng), filler(rng)], own) for own in rewards]))
        thetas.append(theta)
    found = find_topics(adjusters, thetas, [], quotes=True)
    assert [(one["situation_topic"], one["action_topic"]) for one in found] == [(None, 2)] * effect
    assert [one["effect"] for one in found] == pytest.approx([1] * effect, abs=0.2)


@pytest.mark.parametrize("kind", ["rare", "heavy", "copies"])
def test_noise_has_no_findings(kind):
    rng, reports, times = np.random.default_rng(2), 0, 1 + 4 * (kind == "copies")
    for _ in range(20):
        rewards = rng.random(400) < 0.1 if kind == "rare" else rng.lognormal(0, 2, 400)
        chats = [([filler(rng), filler(rng)], float(reward)) for reward in rewards]
        reports += bool(effects(chats * times, np.tile(np.arange(400), times)))
    assert reports <= 1


@pytest.mark.parametrize("draw", ["binomial", "lognormal", "normal"])
def test_an_interval_keeps_its_rate_for_a_rare_phrase_in_groups(draw):
    rng, missed, groups = np.random.default_rng(3), 0, np.arange(600) // 3
    for _ in range(600):
        said = (groups < 12) * 1.0
        outcome = getattr(rng, draw)(*((1, 0.1) if draw == "binomial" else (0, 1.5)), 200)[groups]
        outcome = outcome + rng.normal(0, 0.01, 600)
        found = estimation.slope(said, outcome, groups, groups, outcome.std(), 11)
        missed += abs(found.effect) > found.reach(0.025)
    assert missed <= 0.05 * 600


def test_a_phrase_of_ones_own_gets_an_interval_that_keeps_its_rate():
    rng, held = np.random.default_rng(4), 0
    for _ in range(60):
        chats = [
            ([filler(rng), f"{VOUCHER} " * given + "free a"], 0.2 * given + rng.normal())
            for given in (rng.random(200) < 0.3).tolist()
        ]
        own = logged(chats)
        low, high = own.test("A FREE voucher")["interval"]
        held += low < 0.2 < high
    assert held >= 54
    for phrase in ("free a", "voucher a", "", "unheard of"):
        assert own.test(phrase) == {"action": phrase, "effect": None}


@pytest.mark.parametrize("rare", [False, True])
def test_an_effect_of_the_least_visible_size_is_mostly_found(rare):
    rng, found = np.random.default_rng(5), 0

    def chats(effect):
        given = (rng.random(600) < 0.2).tolist()
        means = np.multiply(given, effect)
        rewards = rng.random(600) < 0.1 + means if rare else rng.normal(means)
        return [
            ([filler(rng), "voucher " * own + filler(rng), "ok", "bye"], float(reward))
            for own, reward in zip(given, rewards, strict=True)
        ]

    effect = logged(chats(0)).least_visible()
    for _ in range(12):
        found += any("voucher" in one["action"] for one in effects(chats(effect)))
    assert found >= 9
    assert logged(chats(0)[:150]).least_visible() is None
