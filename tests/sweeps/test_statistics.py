"""A table's intervals and advice, on scores whose truth is known."""

import pathlib

import numpy as np
import pytest
import scipy.stats

from experiments import coverage
from qlda_jax.sweeps import tables
from qlda_jax.sweeps.grid import Member
from qlda_jax.sweeps.results import Outcome, summarize
from qlda_jax.sweeps.statistics import Comparisons, estimate


@pytest.mark.parametrize("num_seeds", [2, 3, 5, 10])
def test_intervals_cover_95_percent(num_seeds):
    _, low, high = map(
        np.array, estimate(np.random.default_rng(0).normal(size=(num_seeds, 20_000)))
    )
    assert 0.94 < np.mean((low < 0) & (high > 0)) < 0.96


@pytest.mark.parametrize("noise", coverage.NOISES)
@pytest.mark.parametrize(("num_settings", "num_seeds"), [(2, 3), (3, 5)])
def test_equal_settings_are_seldom_told_apart(noise, num_settings, num_seeds):
    draws = coverage.NOISES[noise](np.random.default_rng(0), (400, 2, num_settings, num_seeds))
    claims = [coverage.has_claim(coverage.results_of(*own)) for own in draws]
    assert scipy.stats.binomtest(sum(claims), 400, 0.05, alternative="greater").pvalue > 0.001


def test_a_difference_is_paired_by_seed():
    ours, theirs = {0: 11.0, 1: 22.5, 2: 30.9, 5: 99.0}, {2: 30.0, 1: 21.0, 0: 10.0}
    test = scipy.stats.ttest_rel([11, 22.5, 30.9], [10, 21, 30])
    difference = Comparisons([2]).difference(ours, theirs)
    assert difference[1:] == pytest.approx(test.confidence_interval(0.96))


STEADY = [10.0, 10.1, 9.9, 10.05, 9.95]
HIGH, LOW, WILD = np.roll(STEADY, 1) + 0.02, np.subtract(STEADY[::-1], 4), [0, 19, 2, 17, 10]


@pytest.mark.parametrize(
    ("scores", "best", "smallest"),
    [
        ([LOW, STEADY, HIGH], None, 2),
        ([WILD, STEADY], None, None),  # Its noise speaks for neither.
        ([LOW, STEADY], 2, 2),
        ([STEADY, LOW], 1, 1),
        ([[20] * 5] * 3, None, 1),
        ([[1], [20]], None, None),
        ([[1, 1], [20, 20]], None, None),
    ],
)
def test_advice_needs_evidence(scores, best, smallest):
    results = coverage.results_of(scores, scores)
    assert [own["num_topics"] for own in results.best] == [best] * bool(best)
    assert [own["num_topics"] for own in results.smallest] == [smallest] * bool(smallest)
    assert ("at least 3 seeds" in results.advice[0]) == (len(scores[0]) < 3)


def test_settings_are_chosen_on_dev_and_reported_on_test():
    results = coverage.results_of(dev=[STEADY, LOW], test=[LOW, STEADY])
    assert results.best == [{"num_topics": 1}]
    assert [row["return_mean"] for row in results.table] == pytest.approx([6, 10])
    assert [row["difference"] for row in results.table] == [None, pytest.approx(4)]


@pytest.mark.parametrize("gain", [2.0, None])
def test_q_learning_on_logs_is_compared_by_its_gain(gain):
    def outcome(learner, seed, r2, gain):
        swept = {"learner": learner, "seed": seed}
        summary = {"validation_r2": r2, "validation_gain": gain}
        return Outcome(Member(pathlib.Path(), "", swept, swept, "logs"), summary, [], None)

    outcomes = [outcome("sarsa", seed, 0.9, 1.0) for seed in range(5)]
    outcomes += [outcome("q_learning", seed, 0.1, 2.0 if seed else gain) for seed in range(5)]
    results = summarize(outcomes)
    assert results.best == [{"learner": "q_learning"}] * bool(gain)
    assert [row["validation_gain"] for row in results.table] == [1.0, gain]
    assert results.advice[0].startswith("No advice") == (gain is None)
    assert "validation_r2" not in tables.markdown(results)
