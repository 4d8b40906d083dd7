"""Exact undiscounted returns of a story, by dynamic programming over its time limit."""

from typing import NamedTuple

import numpy as np

from qlda_jax.envs.stories.story import Graph


class Solution(NamedTuple):
    """Expected returns of the best and of a uniformly random player.

    The best player knows the passage and the flags, so no reader of the texts does better.
    """

    optimal_return: float
    random_return: float


def solve(graph: Graph, max_steps: int) -> Solution:
    """Returns the expected returns of episodes that are cut off after `max_steps` choices."""
    playable = graph.num_choices > 0
    starts, sizes = graph.first_choice[playable], graph.num_choices[playable]
    possible = np.nonzero(graph.chances)
    choice, chance, target = possible[0], graph.chances[possible], graph.targets[possible]

    def start_value(best: bool) -> float:
        to_come = np.zeros(len(graph.reward))
        for _ in range(max_steps + 1):
            q = np.bincount(choice, chance * (graph.reward + to_come)[target])
            values = np.maximum.reduceat(q, starts) if best else np.add.reduceat(q, starts) / sizes
            if np.array_equal(values, to_come[playable]):
                break
            to_come[playable] = values
        return float(q[0])

    return Solution(start_value(best=True), start_value(best=False))
