"""The replay buffer against the host's ragged episodes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_trees, buffer_of

from qlda_jax import ArrayTurn
from qlda_jax.data.episodes import NO_CHOICE, Episodes, Lanes
from qlda_jax.learners.replay import Capacity, ReplayBuffer, Rollout
from qlda_jax.learners.td.sampling import Sampler

EPISODES = Episodes(
    length=np.array([3, 2, 1]),
    observation=np.arange(6),
    num_actions=np.array([1, 2, 1, 1, 1, 3]),
    actions=np.arange(9),
    choice=np.array([0, 1, 0, 0, NO_CHOICE, 2]),
    reward=np.arange(6.0),
)


def random_round(rng):
    """Up to 5 episodes of up to 4 steps with gaps among their actions, and the same as lists."""
    length = rng.integers(1, 5, 5) * (np.arange(5) < rng.integers(1, 6))
    actions, choice = rng.integers(-4, 9, (5, 4, 3)).clip(-1), rng.integers(3, size=(5, 4))
    np.put_along_axis(actions, choice[..., None], 9, -1)
    turns = ArrayTurn(rng.integers(9, size=(5, 4)), actions, rng.integers(9, size=(5, 4)) * 1.0)
    choice[:, 3] = NO_CHOICE
    lists = [
        [
            (turns.observation[e, t], actions[e, t][actions[e, t] >= 0].tolist())
            + ((9, turns.reward[e, t + 1] + turns.reward[e, 0] * (not t)) if t < 3 else (None, 0))
            for t in range(length[e])
        ]
        for e in np.flatnonzero(length)
    ]
    return Rollout(length, turns, choice, None), lists


def as_lists(episodes):
    offered = episodes.offered(np.arange(len(episodes.choice)))
    columns = zip(episodes.observation, offered, episodes.choice, episodes.reward, strict=True)
    steps = [(text, own.tolist(), own[i] if i >= 0 else None, r) for text, own, i, r in columns]
    return [steps[a : a + n] for a, n in zip(episodes.start, episodes.length, strict=True)]


@pytest.mark.parametrize("capacity", [(64, 256, 768), (3, 64, 64), (64, 9, 64), (64, 64, 20)])
def test_the_buffer_holds_the_newest_episodes_that_fit(capacity):
    rng, capacity, expected = np.random.default_rng(0), Capacity(*capacity), []
    buffer, add = ReplayBuffer.of(Episodes.empty(), capacity, 3), jax.jit(ReplayBuffer.add)
    for _ in range(12):
        rollout, lists = random_round(rng)
        padded = jax.device_get(jax.device_put(rollout).padded(3))
        assert as_lists(Episodes.from_padded(rollout.length, padded)) == lists
        buffer, expected = add(buffer, rollout), expected + lists[: capacity.episodes]
        while True:
            steps = [step for episode in expected for step in episode]
            sizes = len(expected), len(steps), sum(len(step[1]) for step in steps)
            if np.all(np.less_equal(sizes, capacity)):
                break
            expected = expected[1:]
        assert as_lists(buffer.on_host()) == expected
    again = jax.device_put(ReplayBuffer.of(buffer.on_host(), capacity, 3))
    assert_same_trees(again.padded(3), buffer.padded(3))


def test_lanes_hold_whole_episodes_and_steps_count_by_their_importance():
    buffer = jax.device_put(ReplayBuffer.of(EPISODES, Capacity(4, 8, 16), 3))
    sampler = Sampler(buffer, jnp.array([4.0, 1, 1, 1, 1, 2])[buffer.observation])
    steps, weights = jax.device_get(sampler.take(*sampler.lanes(jax.random.key(0), 2000, 4)))
    numbers = steps.observation
    assert steps.first[0].all()
    np.testing.assert_array_equal(steps.first[1:], np.isin(numbers[:-1], [2, 4, 5]))
    np.testing.assert_array_equal(steps.ended, np.isin(numbers, [2, 5]))
    assert (np.diff(numbers, axis=0)[~steps.first[1:]] == 1).all()
    influence = np.bincount(numbers.ravel(), weights.ravel()) / numbers.size
    np.testing.assert_allclose(influence, [0.4, 0.1, 0.1, 0.1, 0.1, 0.2], atol=0.03)
    assert_same_trees(steps, Lanes(EPISODES, 3).steps(numbers))


@pytest.mark.parametrize("num_lanes", [1, 2, 5])
def test_the_host_lays_out_every_step_once(num_lanes):
    lanes = Lanes(EPISODES, 3)
    once = lanes.in_order(4, num_lanes)
    assert len(once) % 4 == 1
    assert lanes.steps(once).first[0].all()
    assert once[:-1].T[once[:-1].T >= 0].tolist() == list(range(6))
    offered = lanes.steps(np.array([1, 5, -1])).actions
    np.testing.assert_array_equal(offered, [[1, 2, -1], [6, 7, 8], [-1, -1, -1]])


def test_every_part_of_an_episode_longer_than_a_lane_is_drawn_alike():
    buffer = buffer_of([[(0, 0, 0)] * 1000])
    _, times = Sampler(buffer, jnp.ones(1024)).lanes(jax.random.key(0), 100, 2000)
    np.testing.assert_allclose(np.bincount(times.ravel() // 100) / times.size, 0.1, atol=0.025)
