"""Exact undiscounted returns of a story, by dynamic programming over its time limit.

Axes: N states, C choices of all states end to end, M outcomes of a choice.
"""

from typing import NamedTuple

import numpy as np


class Graph(NamedTuple):
    """The transitions of a story. Choice 0 belongs to no state: it starts an episode."""

    text: np.ndarray  # [N] index into `Story.observations`
    reward: np.ndarray  # [N] received on entering
    first_choice: np.ndarray  # [N]
    num_choices: np.ndarray  # [N]; 0 at an ending
    choice_text: np.ndarray  # [C] index into `Story.actions`
    targets: np.ndarray  # [C, M] states
    chances: np.ndarray  # [C, M]; 0 marks padding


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
