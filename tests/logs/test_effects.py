"""Findings in logs, against planted effects and noise."""

import numpy as np
import pytest

from qlda_jax.data.episodes import Episodes
from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.search import Effects
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus

VOUCHER = "Here is a free voucher"


def filler(rng):
    return " ".join(f"w{word}" for word in (40 ** rng.random(4)).astype(int))


def effects(chats, groups=None, **options):
    return logged(chats, groups).find(**options)


def logged(chats, groups=None):
    """Each chat is a list of turns, and a reward."""
    corpora, turns = Sides(Corpus(), Corpus()), [turn for own, _ in chats for turn in own]
    heard, said = (np.array(list(map(corpora[i].intern, turns[i::2]))) for i in (0, 1))
    length, reward = np.array([len(own) // 2 for own, _ in chats]), np.zeros(len(said))
    reward[np.cumsum(length) - 1] = [own for _, own in chats]
    episodes = Episodes(length, heard, np.ones_like(said), said, 0 * said, reward)
    owners = {"groups": np.arange(len(chats)) if groups is None else groups}
    return Effects(episodes, corpora, owners)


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
    [shared] = effects(chats, allowed=Sides(set(), {"free", "sorry"}))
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
    assert sorted(one["situation"] for one in found) == ["broken", "late"]
    for one in found:
        fits = (one["situation"], one["action"]) in {("late", "trace"), ("broken", "refund")}
        assert one["effect"] == pytest.approx(2 if fits else -2, abs=0.4)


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
