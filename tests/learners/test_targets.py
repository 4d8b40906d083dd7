import numpy as np
import pytest

from qlda_jax.data.episodes import NO_CHOICE, Steps
from qlda_jax.learners.td.learner import QLearning
from qlda_jax.learners.td.targets import lane_targets

# An episode that ends after three choices, then one that is cut off after a single choice.
Q = np.array([[1, 0], [2, 4], [3, -np.inf], [5, 6], [8, 7]], np.float32)


def targets(choices, trace_decay=0.0, action_gap=0.0, **more):
    steps = Steps(
        observation=np.zeros(5, int),
        actions=np.where(np.isfinite(Q), 0, -1),
        choice=np.array([*choices, NO_CHOICE]),
        reward=np.array([1.0, 2, 10, -1, 0]),
        first=np.array([1, 0, 0, 1, 0], bool),
        ended=np.array([0, 0, 1, 0, 0], bool),
    )
    rule = QLearning(
        discount=0.5,
        trace_decay=trace_decay,
        trace_tolerance=0.1,
        action_gap=action_gap,
        gap_limit=1.5,
    )
    return lane_targets(rule, Q, steps, **more).tolist()


def test_an_ending_stops_the_bootstrap_and_a_time_limit_does_not():
    assert targets([0, 0, 0, 0]) == [1 + 0.5 * 4, 2 + 0.5 * 3, 10, -1 + 0.5 * 8]


def test_traces_follow_greedy_choices_and_stop_at_others():
    second = 2 + 0.5 * (0.2 * 3 + 0.8 * 10)
    greedy = [1 + 0.5 * (0.2 * 4 + 0.8 * second), second, 10, 3]
    assert targets([0, 1, 0, 1], trace_decay=0.8) == pytest.approx(greedy)
    assert targets([0, 0, 0, 1], trace_decay=0.8) == pytest.approx([3, second, 10, 3])


def test_the_gap_lowers_worse_actions_up_to_its_limit():
    assert targets([1, 0, 0, 1], action_gap=0.5) == [3 - 0.5 * 1, 3.5 - 0.5 * 1.5, 10, 3]


def test_a_further_gap_spares_the_best_action_and_does_not_reach_earlier_steps():
    assert targets([0, 0, 0, 1], gaps=np.arange(1.0, 6)) == [3, 3.5 - 2, 10, 3]


def test_bounds_clip_what_is_bootstrapped_and_no_reward():
    assert targets([0, 0, 0, 0], bounds=(3.5, 5)) == [1 + 0.5 * 4, 2 + 0.5 * 3.5, 10, -1 + 0.5 * 5]
