"""Planned novelty and idle loops, against hand calculations and plain value iteration."""

import collections

import jax
import numpy as np
import pytest
from helpers import buffer_of

from qlda_jax.agents.history import History
from qlda_jax.learners.graph import Graph
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import hash_texts

TEXTS = Texts(None, Sides(*(hash_texts(f"{side}{n}" for n in range(64)) for side in "pa")))
plan = jax.jit(lambda buffer: Graph(buffer, TEXTS, 5).novelty())
find_idling = jax.jit(lambda buffer: Graph(buffer, TEXTS, 5).idling())


def history_of(steps):
    rows = np.zeros((2, 64), np.uint32)
    for place, step in enumerate(reversed(steps)):
        rows[:, place] = [own[index] for own, index in zip(TEXTS.hashes, step, strict=True)]
    return History(*rows)


def offered(novelty, passage, before=()):
    history = History(*(x[None] for x in history_of(before)))
    hashes = Sides(TEXTS.hashes.observation[[passage]], TEXTS.hashes.action[None, :2])
    return jax.device_get(novelty).offer(history, np.array([not before]), hashes)[0][0]


def test_an_untried_action_draws_through_a_worn_corridor():
    walk = [(passage, 0, 0) for passage in range(30)] + [(30, 1, 0)]
    quits = [[*walk[:passage], (passage, 1, 0)] for passage in range(30)]
    novelty = plan(buffer_of([walk, *quits * 2]))
    assert offered(novelty, 0) == pytest.approx([3**-0.5, 3**-0.5], abs=0.02)
    assert offered(novelty, 10) == pytest.approx([0.98**20, 3**-0.5], rel=1e-5)
    assert offered(novelty, 30) == pytest.approx([1, 2**-0.5])
    assert offered(novelty, 10, [(10, 0), (11, 0)])[0] == pytest.approx(0.98**20 / 2, rel=1e-5)


def test_each_further_knock_is_new():
    novelty = plan(buffer_of([[(0, 0, 0)] * n + [(0, 1, 0)] for n in range(3) for _ in range(8)]))
    assert offered(novelty, 0) == pytest.approx([0.98**2, 1 / 3])
    assert offered(novelty, 0, [(0, 0)] * 2) == pytest.approx([1, 1 / 3])


def test_an_action_that_is_put_off_for_long_comes_first():
    for times, expected in ((15, 1), (16, 2)):
        assert offered(plan(buffer_of([[(0, 0, 0)]] * times)), 0)[1] == expected
    unlucky = [(0, 1, 0)] * 2
    for times, more in ((79, 0), (80, 1)):
        steps = [[step, (1, 0, 0)] for step in unlucky] + [[(0, 0, 0), (2, 0, 0)] * 2] * 39
        buffer = buffer_of([*steps, [(0, 0, 0), (2, 0, 0)] * (times - 78)])
        assert offered(plan(buffer), 0)[1] == pytest.approx(0.98 + more)


@pytest.mark.parametrize("seed", range(3))
def test_the_plan_is_value_iteration_over_what_happened(seed):
    rng, outcomes, episodes = np.random.default_rng(seed), collections.defaultdict(list), []
    for _ in range(30):
        passages = np.cumsum(rng.integers(1, 3, rng.integers(1, 6))) % 5
        episodes.append([(passage, rng.integers(2) * (passage != 3), 0) for passage in passages])
        for (*pair, _), after in zip(episodes[-1], [*passages[1:], None], strict=True):
            outcomes[tuple(pair)].append(after)
    own = np.array(
        [[(1 + len(outcomes.get((p, a), ()))) ** -0.5 for a in (0, 1)] for p in range(5)]
    )
    expected = own.copy()
    for _ in range(200):
        for pair, afters in outcomes.items():
            later = [0 if after is None else expected[after].max() for after in afters]
            expected[pair] = max(own[pair], 0.98 * np.mean(later))
    expected[3, 1] += len(outcomes.get((3, 0), ())) >= 16  # It is overdue.
    novelty = plan(buffer_of(episodes))
    np.testing.assert_allclose([offered(novelty, p) for p in range(5)], expected, rtol=1e-4)


LAP = [(0, 0, 0), (1, 0, 0)]


@pytest.mark.parametrize(
    ("others", "before", "idle"),
    [
        ([], LAP, True),
        ([], [], False),
        ([], [(0, 1, 0), (1, 0, 0)], False),
        ([[*LAP, (2, 0, 5)]], LAP, False),  # The lap has led elsewhere too.
        ([[(0, 0, 0), (1, 0, 1), (0, 1, 0)]], LAP, False),  # It has paid.
        ([[(0, 1, 7)]], LAP, False),  # The other action here has had two outcomes.
        ([[(3, 0, 0), (2, 0, 0)], [(3, 0, 0), (0, 1, 0)]], [(3, 0, 0), *LAP], True),
    ],
)
def test_only_a_loop_that_never_changed_anything_is_idle(others, before, idle):
    idling = find_idling(buffer_of([[*LAP, *LAP, (0, 1, 0)], *others]))
    hashes = Sides(TEXTS.hashes.observation[0], TEXTS.hashes.action[:2])
    assert idling.repeats(history_of([step[:2] for step in before]), hashes, 0) == idle


@pytest.mark.parametrize(
    ("before", "others", "count"),
    [
        ([(1, 1)], [], 0),
        ([(1, 0), (2, 1), (3, 0)], [], 2),
        ([(1, 0)] * 9, [], 3),
        ([(1, 0)], [[(0, 0, 1), (1, 0, 0)]], 0),  # Here it has paid.
        ([(1, 0)], [[(0, 0, 0), (2, 0, 0)]], 0),  # It has led elsewhere too.
    ],
)
def test_retries_are_counted_at_any_passage_but_not_of_an_eventful_action(before, others, count):
    idling = find_idling(buffer_of([[*LAP, *LAP, (0, 1, 0)], *others]))
    hashes = Sides(TEXTS.hashes.observation[0], TEXTS.hashes.action[:2])
    assert idling.retries(history_of(before), hashes, 0) == count
