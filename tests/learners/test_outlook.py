"""The unit, the range and the horizon of Q, by hand."""

import jax
import pytest
from helpers import buffer_of

from qlda_jax import QLearning
from qlda_jax.learners.td.outlook import Outlook

outlook_of = jax.jit(Outlook.of, static_argnums=0)
WIN, LOSS = [(0, 0, -1), (1, 0, 11)], [(0, 1, -30)]
STALL = [(0, 0, 0), (1, 0, 0), (0, -1, 0)]


def test_values_lie_between_all_that_one_episode_lost_and_won():
    outlook = outlook_of(QLearning(), buffer_of([WIN, LOSS]), 0.0)
    assert (outlook.scale, outlook.prize, *outlook.bounds) == pytest.approx(
        (30, 1 / 3, -1, 11 / 30)
    )


def test_an_episode_that_was_cut_off_may_go_on_earning():
    earning, rule = [(0, 0, 1), (0, 0, 1), (0, -1, 0)], QLearning(discount=0.5)
    outlook = outlook_of(rule, buffer_of([earning]), 0.0)
    assert outlook.bounds[1] * outlook.scale >= 1 / (1 - 0.5)


@pytest.mark.parametrize(
    ("episodes", "discount"),
    [
        ([WIN, LOSS], 0.997),
        ([WIN, STALL], 0.9),
        ([WIN, STALL, LOSS], 0.997 - 0.097 * (10 / 50) ** 2),
        ([[(0, 0, 0)] * 39 + [(1, 0, 10)], STALL], 1 - 2 / 40),
    ],
)
def test_the_discount_falls_as_far_as_episodes_lose_by_the_time_limit(episodes, discount):
    assert outlook_of(QLearning(), buffer_of(episodes), 0.0).discount == pytest.approx(discount)


@pytest.mark.parametrize(
    ("reward", "lent", "scale"),
    [(2, 10, 10), (0, 10, 10), (20, 10, 20), (0.01, 10, 0.01), (0, 0, 1)],
)
def test_a_warm_start_keeps_its_unit_unless_the_game_has_another(reward, lent, scale):
    outlook = outlook_of(QLearning(), buffer_of([[(0, 0, reward)]]), float(lent))
    assert outlook.scale == pytest.approx(scale)
