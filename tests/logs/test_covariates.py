"""Columns that decide both the replies and the outcome, against planted effects."""

import csv
import json

import numpy as np
import pytest
from helpers import qlda

import qlda_jax
from qlda_jax.data.export import write_rows
from qlda_jax.logs.dataset import load_dataset
from qlda_jax.logs.importing import traits
from qlda_jax.runs.kinds import make_config

REPLIES = ["Please read the manual.", "A specialist will call you back."]


def tickets(column, count=1200, seed=0, bias=0.3, amount=False):
    """The call adds 1. Hard tickets get it more often, and end 3 lower."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        hard = rng.random() if amount else float(rng.integers(2))
        called = rng.random() < 0.5 + bias * (2 * hard - 1)
        rows.append(
            {
                "episode": number,
                column: round(hard * 70, 2) if amount else ("easy", "hard")[int(hard)],
                "observation": f"My {rng.choice(['lamp', 'kettle'])} fails. Order {number}x",
                "action": REPLIES[int(called)],
                "reward": 5 + called - 3 * hard + rng.normal(0, 0.5),
            }
        )
    return rows


def dataset_of(rows, begun=(), **settings):
    return load_dataset(rows, make_config(settings, "logs"), begun)


def gain(dataset):
    """The mean reward after a call, less that after the manual."""
    episodes, corpora = dataset.train
    called = episodes.chosen == corpora.action.ids[REPLIES[1]]
    return episodes.reward[called].mean() - episodes.reward[~called].mean()


def test_values_findings_and_phrases_allow_for_a_tier(tmp_path, capsys):
    write_rows(logs := tmp_path / "logs.jsonl", tickets("Tier"))
    run = tmp_path / "run"
    status, out, _ = qlda(capsys, "fit", f"--logs={logs}", f"--workdir={run}")
    assert (status, "adjusted for Tier" in out) == (0, True)
    better, worse = qlda_jax.rank(run, "My lamp fails.", REPLIES)
    assert (better.reply, better.value - worse.value) == (REPLIES[1], pytest.approx(1, abs=0.25))
    assert qlda_jax.rank(run, "", ["Please read Tolstoy."])[0].unread == ["tolstoy"]
    qlda(capsys, "explain", f"--workdir={run}", "--phrase=call you", "--phrase=<b>", "--csv")
    claims = json.loads((run / "findings.json").read_text())
    [found], (call, other) = claims["findings"], claims["tested"]
    assert found["effect"] == pytest.approx(1 if found["action"] in REPLIES[1] else -1, abs=0.2)
    assert (call["effect"], other["effect"]) == (pytest.approx(1, abs=0.15), None)
    assert "&lt;b&gt;" in (run / "report.html").read_text()
    step = next(csv.DictReader((run / "steps.csv").read_text("utf-8-sig").splitlines()))
    assert float(step["reward"]) == pytest.approx(tickets("Tier")[int(step["episode"])]["reward"])
    qlda_jax.report(run, verbatim=False)
    assert qlda_jax.fit(logs, run)["best_replay"]  # It resumes.


@pytest.mark.parametrize("amount", [False, True])
def test_a_column_of_unclear_timing_is_asked_about(amount):
    rows = tickets("urgency", amount=amount, bias=0.45)
    with pytest.raises(qlda_jax.QldaError, match=r"--covariates=urgency.*--ignore_columns=urgency"):
        dataset_of(rows)
    assert gain(dataset_of(rows, covariates="Urgency")) == pytest.approx(1, abs=0.12)
    assert gain(dataset_of(rows, ignore_columns="urgency")) < 0.3


def test_a_second_rating_is_never_adjusted_for():
    rows = [row | {"nps": round(row["reward"])} for row in tickets("tier", bias=0)]
    assert gain(dataset_of(rows)) == pytest.approx(1, abs=0.25)
    with pytest.raises(qlda_jax.QldaError, match="nps seems to be an outcome"):
        dataset_of(rows, covariates="nps")


def test_a_column_that_does_not_sway_the_replies_seldom_raises_the_question():
    asked = 0
    for seed in range(60):
        try:
            dataset_of(tickets("urgency", 150, seed, bias=0, amount=seed % 2))
        except qlda_jax.QldaError:
            asked += 1
    assert asked <= 2


def test_a_run_that_began_unadjusted_goes_on_and_says_so():
    rows = tickets("urgency")
    begun = dataset_of(rows, ignore_columns="urgency").fingerprint
    resumed = dataset_of(rows, [begun])
    assert resumed.fingerprint == begun
    assert "began without adjusting for urgency" in " ".join(resumed.notes)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("level", "there is no column level"),
        ("ticket_code", "ticket_code has over 100 values"),
        ("mood", "row 1: mood changes within an episode"),
        ("action", "action can be no covariate"),
    ],
)
def test_what_cannot_be_a_covariate_is_refused(name, message):
    rows = [
        row | {"episode": n // 2, "ticket_code": n // 2, "mood": n % 2, "tier": "any"}
        for n, row in enumerate(tickets("tier", 400))
    ]
    with pytest.raises(qlda_jax.QldaError, match=message):
        dataset_of(rows, covariates=name, rewards="steps")


@pytest.mark.parametrize(
    ("when", "names"),
    [
        (traits.BEFORE, ["Customer Tier", "meta.week", "agent_id"]),
        (traits.UNKNOWN, ["priority", "previous_rating", "credit_score"]),
        (traits.LATER, ["handle_time", "final_tier", "macro"]),
        (traits.OUTCOME, ["secondRating", "resolved"]),
    ],
)
def test_names_say_when_a_column_was_set(when, names):
    assert set(map(traits.timing, names)) == {when}
