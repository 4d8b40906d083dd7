"""What an agent carries to texts that it has never met."""

import csv
import functools
import itertools
import pickle

import numpy as np
import pytest
from helpers import assert_same_runs, findings_of, write_story

import qlda_jax
from experiments.errands import Speaker
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.runs.games.cues import calls_for_cues
from qlda_jax.runs.snapshot import Sizes, Snapshot
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus

SETTINGS = {"num_replays": 6, "episodes_per_replay": 50, "eval_episodes": 100, "curve_share": 0}
ASKED, OTHER = "Your mother would like a zorp.", "A stranger would like a quux."
STALL, BUY = (
    "A stall has a quux, a zorp.",
    [f"Buy the {x} and hurry home." for x in ("quux", "zorp")],
)


@pytest.fixture(scope="module")
def errand(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("errand")
    return workdir, qlda_jax.train(Speaker, workdir, **SETTINGS)


def at_the_stall(policy, told):
    policy.reset()
    for text in (told, "The road is long.", "The road is long."):
        policy.act(text, ["walk on"])
    return policy.explain(STALL, BUY, choice=1, rival=0)


def test_new_nouns_are_told_from_a_misleading_mention_and_the_reason_is_true(errand, tmp_path):
    workdir, summary = errand
    assert summary["return_mean"] == 1
    policy = qlda_jax.load(workdir)
    reasons = pickle.loads(pickle.dumps(at_the_stall(policy, f"{OTHER} {ASKED}")))
    assert reasons.margin > 1
    match = next(own for own in reasons.matches if own.place == "choice")
    assert match[:4] == ("zorp", "choice", ASKED, 3)
    assert reasons.contributions(1).sum() == pytest.approx(reasons.q[1], abs=1e-4)
    parts = reasons.cue_margin() + sum(pair.contribution for pair in reasons.pairs())
    assert parts == pytest.approx(reasons.margin, abs=1e-4)
    # The figure is what an edit of the text really does, but for what the edit does besides.
    edited = at_the_stall(policy, f"{OTHER} {ASKED.replace('zorp', 'blip')}")
    assert edited.margin == pytest.approx(reasons.margin - match.effect, abs=0.1 * match.effect)
    assert (
        at_the_stall(
            policy, f"{ASKED.replace('zorp', 'quux')} A stranger would like a zorp."
        ).margin
        < -1
    )

    (rule,) = findings_of(workdir, csv=True)["rules"]
    assert (rule["action"], rule["said"], rule["effect"]) == ("buy _ …", "mother would like _", 2)
    assert "mother would like _" in (workdir / "report.html").read_text()
    with (workdir / "steps.csv").open(encoding="utf-8-sig") as file:
        buys = [row for row in csv.DictReader(file) if row["action"].startswith("Buy")]
    assert np.mean([float(row["q"]) * float(row["reward"]) > 0 for row in buys]) > 0.99

    def stop(row):
        if row["replay"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qlda_jax.train(Speaker, tmp_path, on_replay=stop, **SETTINGS)
    qlda_jax.train(Speaker, tmp_path, **SETTINGS)
    assert_same_runs(workdir, tmp_path)


def market(nouns):
    """A story: fetch what is wanted, then pour in the order that the passage's calls for."""
    pairs = list(itertools.permutations(nouns, 2))
    passages = {"won": {"text": "Done.", "reward": 10}, "lost": {"text": "No.", "reward": -10}}
    for right, wrong in pairs:
        passages[f"{right} {wrong}"] = {
            "text": f"The cook asks for the {right}. The cook has no use for the {wrong}.",
            "choices": [{"text": "Walk on.", "to": f"stall {right} {wrong}"}],
        }
        ends = {right: {"dog": 0.5, "cat": 0.5}, wrong: "lost"}
        choices = [{"text": f"Take the {noun}.", "to": ends[noun]} for noun in sorted(ends)]
        passages[f"stall {right} {wrong}"] = {"text": "You reach a stall.", "choices": choices}
    pours = ["Pour oil into milk.", "Pour milk into oil."]
    for (one, other), right in zip((("dog", "cat"), ("cat", "dog")), pours, strict=True):
        choices = [{"text": pour, "to": "won" if pour == right else "lost"} for pour in pours]
        passages[one] = {"text": f"The {one} chases the {other}.", "choices": choices}
    start = {f"{right} {wrong}": 1 / len(pairs) for right, wrong in pairs}
    return {"title": "Market", "start": start, "passages": passages}


def test_a_story_teaches_word_order_and_matches_that_hold_in_another(tmp_path):
    write, run = functools.partial(write_story, tmp_path), tmp_path / "run"
    story = write(market(["fig", "nut", "yam", "oat", "pea"]))
    assert qlda_jax.train(story, run, **SETTINGS)["return_mean"] == 10
    assert qlda_jax.evaluate(run, write(market(["zorp", "quux", "blip"])))["return_mean"] == 10
    policy = qlda_jax.load(run)
    policy.act("The cook asks for the gew. The cook has no use for the wug.", ["Walk on."])
    assert policy.advise("You reach a stall.", ["Take the wug.", "Take the gew."]) == 1


def test_a_game_without_folds_gets_cues_only_if_its_texts_have_a_use_for_them():
    sizes = Sizes(*[Sides(8, 8)] * 3, 2)
    blank = Snapshot({}, None, Episodes.empty(), Sides(Corpus(), Corpus()), sizes)

    def calls(passages, actions):
        return calls_for_cues(blank, Played(Episodes.empty(), Sides(passages, actions)))

    nouns = ["fig", "nut", "yam", "oat"]
    takes = [f"Take the {noun}." for noun in nouns]
    assert calls([f"The cook asks for the {noun}." for noun in nouns], takes)
    assert not calls(["You see a fig.", "Rats gnaw a nut.", "I grew a yam.", "Oat fields."], takes)
    assert calls(["A jug."], ["Pour oil into milk.", "Pour milk into oil."])
    assert calls([f"Room {number}." for number in range(600)], ["Wait."])
