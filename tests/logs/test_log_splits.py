"""Splits and a test of signal that cannot flatter, and `check`, which shows them."""

import csv
import json
import pathlib
import shutil

import numpy as np
import pytest
from helpers import qlda

import qlda_jax
from experiments.made_up_logs import NOISE, chat, edited, sentence, tool_chats
from qlda_jax.data.export import write_rows
from qlda_jax.logs import people, stored
from qlda_jax.logs.accuracy import beats_baseline
from qlda_jax.logs.dataset import SAMPLE, Survey, load_dataset
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.kinds import make_config


def surveyed(rows, **settings):
    """Returns the survey and the split, with episodes in the order of the rows."""
    config = make_config(settings, "logs")
    survey = Survey.of([row | {"episode": f"{n:05}"} for n, row in enumerate(rows)], config)
    return survey, survey.split(config)


def sides(labels, split):
    """Returns the most splits that one label is found in."""
    return max(len(set(split.dealt[np.equal(labels, label)])) for label in set(labels))


def talks(rng, count):
    return [[sentence(rng) for _ in range(4)] for _ in range(count)]


@pytest.mark.parametrize("share", [0, 0.06])
@pytest.mark.parametrize("times", [2, 3, 15])
def test_copies_and_near_copies_are_found_and_stay_together(share, times):
    rng = np.random.default_rng(times)
    originals = talks(rng, 200)
    source = [*range(200), *list(range(30)) * (times - 1)]
    survey, split = surveyed([chat(edited(rng, originals[n], share), n % 5) for n in source])
    assert np.array_equal(*(np.equal.outer(own, own) for own in (source, survey.copies)))
    assert sides(source, split) == 1


@pytest.mark.parametrize("numbered", [False, True])
def test_stock_exchanges_are_no_copies(numbered):
    rng = np.random.default_rng(0)
    asked, replies = ([sentence(rng, 8) for _ in range(5)] for _ in range(2))
    rows = [
        chat([f"{asked[a]} {f'order {n}' * numbered}", replies[b]], a == b)
        for n, (a, b) in enumerate(rng.integers(5, size=(600, 2)))
    ]
    survey, split = surveyed(rows)
    assert (len(set(survey.copies)), len(split.members("test"))) == (600, 120)


@pytest.mark.parametrize("count", [60, 120, 500])
def test_few_chats_of_stock_turns_are_hardly_ever_copies(count):
    rows = list(csv.DictReader(SAMPLE.read_text().splitlines()))[: 2 * count]
    assert len(set(Survey.of(rows, make_config({}, "logs")).copies)) >= 0.95 * count


def test_copies_that_the_given_split_parts_leave_the_test():
    turns = talks(np.random.default_rng(0), 100)
    rows = [chat(own, n % 5, split="test" if n < 20 else "train") for n, own in enumerate(turns)]
    _, split = surveyed(rows + [row | {"split": "train"} for row in rows[:7]])
    assert split.members("test").tolist() == list(range(7, 20))
    assert "Left out: 7 test episodes with a copy" in " ".join(split.notes)


@pytest.mark.parametrize("column", ["customer", "Requester Email", "assignee_id", "Absender"])
def test_people_who_predict_the_outcome_stay_on_one_side(column):
    rng = np.random.default_rng(0)
    who, turns = rng.integers(50, size=300), talks(rng, 300)
    rows = [chat(own, n % 5, **{column: f"p{n}"}) for n, own in zip(who, turns, strict=True)]
    split = surveyed(rows)[1]
    assert sides(who, split) == 1
    assert f"The column {column} predicts the outcome" in " ".join(split.notes)
    assert sides(who, surveyed(rows, never_group=column)[1]) == 3
    assert sides(who, surveyed([row | {"reward": rng.normal()} for row in rows])[1]) == 3


def test_names_of_columns_that_hold_people():
    customers = ["userid", "Kundennummer", "meta.customerID", "Requester e-mail", "org_id", "tel"]
    assert set(map(people.kind_of, customers)) == {people.CUSTOMER}
    assert set(map(people.kind_of, ["agentname", "Assigned to"])) == {people.AGENT}
    assert not any(map(people.kind_of, ["customer_tier", "User-Agent", "paid", "ticket_id"]))


@pytest.mark.parametrize("settings", [{}, {"group_column": "agent"}])
def test_too_few_groups_are_split_by_episode_and_earn_no_signal(settings):
    turns = talks(np.random.default_rng(0), 300)
    rows = [chat(own, n % 3, agent=f"a{n % 3}") for n, own in enumerate(turns)]
    _, split = surveyed(rows, **settings)
    test = split.members("test")
    assert (len(test), "too few groups" in " ".join(split.notes)) == (60, True)
    by_agent = test % 3.0
    assert not beats_baseline(by_agent, by_agent, split.known[test], test, split.groups[test])


def test_the_test_of_people_keeps_its_level_on_noise():
    rng, alone = np.random.default_rng(0), np.arange(200)
    found = [
        people.predicts(people.Person("c", people.CUSTOMER, rng.integers(40, size=200)), y, alone)
        for y in rng.lognormal(0, 2, (150, 200))
    ]
    assert sum(found) <= 4


@pytest.mark.parametrize("draw", ["normal", "lognormal", "rare"])
@pytest.mark.parametrize("size", [1, 8])
def test_the_test_of_signal_keeps_its_level_on_noise(draw, size):
    """Predictions know each step's cost, and are otherwise noise that a group shares."""
    rng, found = np.random.default_rng(size), 0
    episode, step = np.divmod(np.arange(80 * 3), 3)
    group = episode // size
    for _ in range(300):
        outcome = rng.random(80) < 0.05 if draw == "rare" else getattr(rng, draw)(size=80)
        guess = outcome.mean() + 0.1 * outcome.std() * rng.normal(size=80)
        found += beats_baseline(outcome[group] + step, guess[group] + step, step, episode, group)
    assert found <= 6


def test_the_test_of_signal_finds_a_real_one():
    rng, each = np.random.default_rng(0), np.arange(200)
    known = rng.normal(size=(50, 200))
    found = [beats_baseline(x + 2 * rng.normal(size=200), x, 0 * each, each, each) for x in known]
    assert sum(found) >= 35


@pytest.mark.parametrize("kind", ["Copies", "Regular customers", "Turn costs"])
def test_noise_has_no_signal(tmp_path, kind):
    rows = NOISE[kind](np.random.default_rng(1), 300)
    summary = qlda_jax.fit(rows, tmp_path, num_replays=4)
    assert (summary["has_signal"], summary["test_r2"] < 0.1) == (False, True)


def test_a_reward_for_one_tool_is_learned_and_ranked(tmp_path):
    rows = tool_chats(np.random.default_rng(0), 300, "Anthropic tool_use", closing=True)
    summary = qlda_jax.fit(rows, tmp_path, num_replays=10)
    assert (summary["has_signal"], summary["test_r2"] > 0.9) == (True, True)
    ranker, calls = qlda_jax.Ranker(tmp_path), ["deny_claim(order: 1)", "issue_refund(order: 1)"]
    ranked = ranker.rank(rows[0]["messages"][:2], calls)
    assert [one.reply for one in ranked] == calls[::-1]
    assert ranked[0].value == ranker.rank(rows[0]["messages"][1]["content"], calls)[0].value


def test_words_of_one_episode_stay_out_of_the_model():
    rows = [chat([f"order {n} is late", f"sorry w{n} w{n}"], n % 2) for n in range(40)]
    corpora = load_dataset(rows, make_config({}, "logs")).train.corpora
    assert [list(side.vocabulary) for side in corpora] == [["order", "is", "late"], ["sorry"]]


def test_repeating_a_fit_of_0_2_0_keeps_its_model_and_adds_its_owners(tmp_path):
    run = shutil.copytree(
        pathlib.Path(__file__).parents[1] / "stored/format_2/logs", tmp_path / "run"
    )
    rows = list(csv.DictReader(SAMPLE.read_text().splitlines()))[:120]
    before = json.loads((run / "summary.json").read_text())
    talk = [{"role": "system", "content": "My parcel"}, {"role": "user", "content": "is late."}]
    value, prompted = (qlda_jax.rank(run, own, ["Sorry."])[0].value for own in (talk[1:], talk))
    assert prompted == qlda_jax.rank(run, "My parcel is late.", ["Sorry."])[0].value != value
    after = qlda_jax.fit(rows, run, num_replays=1, num_topics=3)
    assert before.keys() <= after.keys()
    assert qlda_jax.load(run).values("is late.", ["Sorry."]) == [value]
    assert len(stored.read_owners(RunDirectory(run))["groups"]) == 43


def test_check_says_what_was_understood(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = [
        {"traj": chat(["\x1b[2J " + turns[0], *turns[1:]], 0)["messages"], "meta": {"csat": n % 2}}
        for n, turns in enumerate(talks(rng, 50))
    ]
    write_rows(path := tmp_path / "a.jsonl", [*rows, *rows[:4], rows[0] | {"meta": None}])
    status, out, _ = qlda(capsys, "check", f"--logs={path}")
    assert (status, "\x1b" in out, list(tmp_path.iterdir())) == (0, False, [path])
    for line in (
        "55 rows, each a chat",
        "Turns          108 decisions, 2 in an episode",
        "Acting roles   assistant (110)",
        "Outcomes       0 (27), 1 (27)",
        "Copies         4 beyond",
        "Groups         50",
        "Left out: 1 episode without an outcome",
        "  observation  \\x1b[2J w",
        "--messages_column=traj --reward_column=meta.csat",
    ):
        assert line in out
    assert qlda(capsys, "check", f"--logs={path}", "--max_steps=3")[0] == 2


def test_running_out_of_memory_gives_a_message(capsys, monkeypatch):
    monkeypatch.setattr("qlda_jax.data.tables.read_columns", lambda *_: np.empty(2**60, bool))
    status, _, err = qlda(capsys, "check", "--logs=synthetic_support")
    assert (status, err.startswith("qlda: out of memory")) == (1, True)
