"""Findings in games, against hand calculations and exact ones."""

import json
import shutil

import numpy as np
import pytest
import scipy.stats
from helpers import FORK, LEAN, QUICK, SIGNALS, WAYS, findings_of, ford, story_of, write_story
from sample_games import Doors, Unseeded

import qlda_jax
from experiments import generate
from experiments.exact import exact_effects
from qlda_jax.explain.walkthrough import lines_of
from qlda_jax.runs.probing import intervals


def holds(finding, exact):
    """With room for chance: the interval is taken half as wide again."""
    low, high = finding["interval"]
    return abs(finding["effect"] - exact) <= 0.75 * (high - low) + 1e-6


def test_each_signal_is_a_finding_with_the_effect_worked_out_by_hand(signal_run):
    found = json.loads((signal_run / "findings.json").read_text())["findings"]
    # The sands win 20 over the hill. The hill wins that 4 times in 5.
    by_hand = {SIGNALS[1][0]: (*WAYS[::-1], 20), SIGNALS[0][0]: (*WAYS, 16)}
    assert sorted(one["earlier"] for one in found) == sorted(by_hand)
    for one in found:
        action, rival, effect = by_hand[one["earlier"]]
        assert (one["situation"], one["action"], one["rival"]) == (FORK, action, rival)
        assert holds(one, effect)
        assert one["interval"][1] - one["interval"][0] < 4
    story = story_of(json.loads((signal_run / "trained_story.json").read_text()))
    exact = exact_effects(story, qlda_jax.load(signal_run), found)
    assert exact == pytest.approx([by_hand[one["earlier"]][2] for one in found])


def test_the_walkthrough_marks_where_another_branch_begins():
    def stop(text, branch):
        plain = {"choices": [], "earlier": None, "share": 0.5, "findings": []}
        return plain | {"situation": text, "action": "Go on.", "branch": branch}

    route = [stop("Wood.", False), stop("More wood.", False), stop("Sea.", True)]
    assert [(line["gist"], line["times"]) for line in lines_of(route, [])] == [
        ("Wood.", 2),
        ("Sea.", 1),
    ]


@pytest.mark.parametrize(("seed", "agent"), [(200, "qlda"), (201, "drrn")])
def test_a_weak_agents_findings_are_true_of_it(tmp_path, seed, agent):
    maze, run = generate.maze(seed, depth=4, breadth=3) | {"max_steps": 12}, tmp_path / "run"
    untrained = LEAN | {"num_replays": 1, "passes_per_replay": 1, "episodes_per_replay": 2}
    summary = qlda_jax.train(write_story(tmp_path, maze), run, agent=agent, **untrained)
    found = findings_of(run)["findings"]
    exact = exact_effects(story_of(maze), qlda_jax.load(run), found)
    assert len(found) >= 2
    assert min(exact) > 0
    assert all(map(holds, found, exact))
    short = summary["optimal_return"] - summary["return_mean"]
    assert f"It falls {short:.3g} short of best play" in (run / "report.html").read_text()


def test_ties_fall_at_random_when_scored_when_played_and_when_asked(tmp_path):
    story, run, twins = ford(), tmp_path / "run", ["Row left, then right.", "Row right, then left."]
    story["passages"]["bank"]["choices"] = [
        {"text": "Launch the boat.", "to": "boat"},
        {"text": "Dive.", "to": "swept"},
    ]
    ways = [{"text": text, "to": to} for text, to in zip(twins, ("across", "swept"), strict=True)]
    story["passages"]["boat"] = {"text": "Rapids.", "choices": ways}
    blind = {"eval_episodes": 1000, "cues": False}  # To the order of words.
    summary = qlda_jax.train(write_story(tmp_path, story), run, **LEAN | blind)
    assert summary["return_mean"] == pytest.approx(0, abs=1.3)
    policy, choices = qlda_jax.load(run), []
    for _ in range(200):
        policy.reset()
        choices.append(policy.advise("Rapids.", twins))
        assert policy.act("Rapids.", twins) == choices[-1]
    assert 70 < sum(choices) < 130
    [launch] = [one for one in findings_of(run)["findings"] if one["rival"] == "Dive."]
    assert exact_effects(story_of(story), policy, [launch]) == pytest.approx([10])
    assert holds(launch, 10)


def test_where_no_choice_matters_there_is_no_finding(tmp_path):
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": f"Take boat {name}.", "to": dict(zip(order, (0.5, 0.5), strict=True))}
        for name, order in zip(
            "abcdef", [("across", "swept"), ("swept", "across")] * 3, strict=True
        )
    ]
    qlda_jax.train(write_story(tmp_path, story), tmp_path / "run", **LEAN)
    assert findings_of(tmp_path / "run")["findings"] == []
    assert "no choice was shown to matter" in (tmp_path / "run/report.html").read_text()


def test_an_outside_game_is_asked_when_training_ends_and_an_old_run_says_how(tmp_path):
    settings = QUICK | {"num_replays": 6}
    qlda_jax.train(Doors, tmp_path, **settings)
    found = findings_of(tmp_path)["findings"]
    assert len({one["situation"] for one in found}) == 3
    for one in found:
        assert one["situation"] == f"The sign says {one['action'].split()[1]}."
        assert one["effect"] >= 0.5
    (tmp_path / "probe.json").unlink()
    assert "Repeat the run's train command" in findings_of(tmp_path)["missing"]
    qlda_jax.train(Doors, tmp_path, **settings)
    assert not (tmp_path / "report.html").exists()
    assert findings_of(tmp_path)["findings"] == found


def test_a_game_that_ignores_its_seed_gets_no_findings(tmp_path):
    qlda_jax.train(Unseeded, tmp_path, **QUICK)
    found = findings_of(tmp_path)
    assert (found["findings"], "different passages" in found["missing"]) == ([], True)


def test_a_report_is_the_same_each_time(quick_run, tmp_path):
    run = shutil.copytree(quick_run, tmp_path / "run")
    assert qlda_jax.report(run).read_text() == qlda_jax.report(run).read_text()


def test_for_two_outcomes_the_bound_is_clopper_and_pearsons():
    values = np.where(np.arange(30) < 21, 1.0, -1.0)
    exact = scipy.stats.binomtest(21, 30).proportion_ci()
    assert intervals.lower_bound(values, 1, 0.025) == pytest.approx(2 * exact.low - 1)
    assert intervals.lower_bound(np.ones(5), 1, 0.025) < 0  # Five heads running prove nothing.


@pytest.mark.parametrize("count", [5, 20, 200])
@pytest.mark.parametrize(
    "chances", [(0.5, 0, 0.5), (0.03, 0.97, 0), (0.01, 0.9, 0.09), (0.2, 0.6, 0.2)]
)
def test_intervals_keep_their_rate_on_few_and_lumpy_outcomes(count, chances):
    outcomes, rng = np.array([-20.0, 0.5, 20.0]), np.random.default_rng(count)
    samples = rng.choice(outcomes, (1000, count), p=chances)
    low, high = np.transpose([intervals.interval(own, 20) for own in samples])
    truth = outcomes @ chances
    assert max(np.mean(low > truth), np.mean(high < truth)) <= 0.035
