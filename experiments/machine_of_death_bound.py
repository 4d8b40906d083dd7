"""Derives the best and the random return of Machine of Death from your checkout of the game.

python -m experiments.machine_of_death_bound --checkout=DIR [--game_python=python2.7]
"""

import json
import pathlib
import subprocess

import numpy as np
from absl import app

from experiments import harness
from qlda_jax.envs.child.text_games_bridge import GAMES
from qlda_jax.envs.stories.solver import solve
from qlda_jax.envs.stories.story import Graph, outcome_table

*_, MAX_STEPS = GAMES["machineofdeath"]


def enumerate_game(checkout: str, python: str) -> Graph:
    """Returns the game's graph. Nothing is written to disk."""
    script = pathlib.Path(__file__).with_name("machine_of_death_states.py")
    command = [python, "-B", script, pathlib.Path(checkout, "simulators")]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    choice_text, outcomes = zip(*found["choices"], strict=True)
    columns = map(np.array, [*zip(*found["states"], strict=True), choice_text])
    return Graph._make([*columns, *outcome_table(list(map(dict, outcomes)))])


def main(_: list[str]) -> None:
    graph = enumerate_game(harness.checkout(), harness.GAME_PYTHON.value)
    solution = solve(graph, MAX_STEPS)
    num_texts, num_actions = len(set(graph.text)), len(set(graph.choice_text[1:]))
    print(f"{len(graph.text):,} states, {num_texts} texts, {num_actions} actions")
    print(f"Best possible  {solution.optimal_return:.2f}")
    print(f"Random play    {solution.random_return:.2f}")


if __name__ == "__main__":
    app.run(main)
