import numpy as np
import pytest

from qlda_jax.data.episodes import NO_CHOICE, Episodes, Sampler, Steps
from qlda_jax.learners.targets import TargetRule, lane_targets

# An episode that ends after three choices, then one that is cut off after a single choice.
Q = np.array([[1, 0], [2, 4], [3, -np.inf], [5, 6], [8, 7]], np.float32)


def targets(choices, trace_decay=0.0, action_gap=0.0):
    steps = Steps(
        observation=np.zeros(5, int),
        actions=np.where(np.isfinite(Q), 0, -1),
        choice=np.array([*choices, NO_CHOICE]),
        reward=np.array([1.0, 2, 10, -1, 0]),
        first=np.array([1, 0, 0, 1, 0], bool),
        ended=np.array([0, 0, 1, 0, 0], bool),
    )
    rule = TargetRule(0.5, trace_decay, 0.1, action_gap, gap_limit=1.5)
    return lane_targets(rule, Q, steps).tolist()


def test_an_ending_stops_the_bootstrap_and_a_time_limit_does_not():
    assert targets([0, 0, 0, 0]) == [1 + 0.5 * 4, 2 + 0.5 * 3, 10, -1 + 0.5 * 8]


def test_traces_follow_greedy_choices_and_stop_at_others():
    second = 2 + 0.5 * (0.2 * 3 + 0.8 * 10)
    greedy = [1 + 0.5 * (0.2 * 4 + 0.8 * second), second, 10, 3]
    assert targets([0, 1, 0, 1], trace_decay=0.8) == pytest.approx(greedy)
    assert targets([0, 0, 0, 1], trace_decay=0.8) == pytest.approx([3, second, 10, 3])


def test_the_gap_lowers_worse_actions_up_to_its_limit():
    assert targets([1, 0, 0, 1], action_gap=0.5) == [3 - 0.5 * 1, 3.5 - 0.5 * 1.5, 10, 3]


def test_lanes_hold_whole_episodes_and_steps_count_by_their_importance():
    episodes = Episodes(
        length=np.array([3, 2, 1]),
        observation=np.arange(6),
        num_actions=np.array([1, 2, 1, 1, 1, 3]),
        actions=np.arange(9),
        choice=np.array([0, 1, 0, 0, NO_CHOICE, 2]),
        reward=np.arange(6.0),
    )
    replay = Sampler(episodes, np.array([4, 1, 1, 1, 1, 2]), 3, np.random.default_rng(0))
    numbers = replay.lanes(600, 4)
    steps = replay.steps(numbers)
    assert steps.first[0].all()
    np.testing.assert_array_equal(steps.first[1:], np.isin(numbers[:-1], [2, 4, 5]))
    np.testing.assert_array_equal(steps.ended, np.isin(numbers, [2, 5]))
    assert (np.diff(numbers, axis=0)[~steps.first[1:]] == 1).all()
    influence = np.bincount(numbers.ravel(), replay.weights[numbers].ravel()) / numbers.size
    np.testing.assert_allclose(influence, [0.4, 0.1, 0.1, 0.1, 0.1, 0.2], atol=0.03)
    for num_lanes in (1, 2, 5):
        once = replay.in_order(4, num_lanes)
        assert len(once) % 4 == 1
        assert replay.steps(once).first[0].all()
        assert once[:-1].T[once[:-1].T >= 0].tolist() == list(range(6))
    offered = replay.steps(np.array([1, 5, -1])).actions
    np.testing.assert_array_equal(offered, [[1, 2, -1], [6, 7, 8], [-1, -1, -1]])
