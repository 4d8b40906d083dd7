"""A story as arrays: every reachable pair of passage and flags is one state."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.protocol import CompiledGame, Turn
from qlda_jax.envs.stories.script import Script
from qlda_jax.envs.stories.solver import Graph, solve

MAX_STATES = 200_000
MAX_OUTCOMES = 20_000_000


@dataclasses.dataclass
class Story(CompiledGame):
    """A playable story."""

    script: Script
    graph: Graph
    passage_names: list[str]  # [N]
    observations: list[str]
    actions: list[str]

    def __post_init__(self) -> None:
        self.max_steps = self.script.max_steps
        # All that a player can experience; the file's name and layout don't count.
        graph = [array.tolist() for array in self.graph]
        content = json.dumps([self.max_steps, self.observations, self.actions, graph])
        self.fingerprint = hashlib.sha256(content.encode()).hexdigest()

    @functools.cached_property
    def rules(self) -> Any:
        from qlda_jax.envs.stories.rules import StoryRules

        return StoryRules.of(self.graph)

    def copy(self) -> StoryGame:
        return StoryGame(self)

    def bounds(self) -> tuple[float, float]:
        solution = solve(self.graph, self.max_steps)
        return solution.random_return, solution.optimal_return


def build_story(script: Script) -> Story:
    """Enumerates the states that can be reached from the start."""
    states: list[tuple[str, frozenset[str]]] = []
    state_ids: dict[tuple[str, frozenset[str]], int] = {}
    observations: dict[str, int] = {}
    actions: dict[str, int] = {}
    outcomes: list[dict[int, float]] = []
    width = 1

    def add_choice(targets: dict[str, float], flags: frozenset[str]) -> None:
        nonlocal width
        for name in targets:
            if state_ids.setdefault((name, flags), len(states)) == len(states):
                states.append((name, flags))
        outcomes.append({state_ids[name, flags]: chance for name, chance in targets.items()})
        width = max(width, len(targets))
        if len(states) > MAX_STATES:
            raise QldaError(f"over {MAX_STATES:,} combinations of passage and flags can be reached")
        if len(outcomes) * width > MAX_OUTCOMES:
            raise QldaError(f"choices times the most outcomes of one exceed {MAX_OUTCOMES:,}")

    add_choice(script.start, frozenset())
    text, reward, first_choice, num_choices, choice_text = [], [], [], [], [0]
    for name, flags in states:  # Grows as it goes: a breadth-first search.
        passage = script.passages[name]
        offered = [c for c in passage.choices if c.requires <= flags and not c.unless & flags]
        if passage.choices and not offered:
            raise QldaError(f"passage {name!r}: no choice is offered with flags {sorted(flags)}")
        text.append(observations.setdefault(passage.text, len(observations)))
        reward.append(passage.reward)
        first_choice.append(len(outcomes))
        num_choices.append(len(offered))
        for choice in offered:
            choice_text.append(actions.setdefault(choice.text, len(actions)))
            add_choice(choice.to, (flags - choice.clears) | choice.sets)
    if not all(num_choices[state] for state in outcomes[0]):
        raise QldaError("start: a story cannot start at an ending (a passage with no choices)")

    columns = map(np.array, (text, reward, first_choice, num_choices, choice_text))
    graph = Graph._make([*columns, *outcome_table(outcomes)])
    return Story(script, graph, [name for name, _ in states], list(observations), list(actions))


def outcome_table(outcomes: list[dict[int, float]]) -> tuple[np.ndarray, np.ndarray]:
    """Pads each choice's chances by state into `Graph.targets` and `Graph.chances`."""
    width = max(map(len, outcomes))
    targets = np.zeros((len(outcomes), width), np.int32)
    chances = np.zeros((len(outcomes), width))
    for row, outcome in enumerate(outcomes):
        targets[row, : len(outcome)] = list(outcome)
        chances[row, : len(outcome)] = list(outcome.values())
    return targets, chances


class StoryGame:
    """A story behind the `Game` protocol, for playing it a step at a time without JAX."""

    def __init__(self, story: Story) -> None:
        self._story = story
        self.max_steps = story.max_steps

    def reset(self, seed: int) -> Turn:
        """Starts an episode."""
        self._rng = np.random.default_rng(seed)
        return self._follow(0)

    def step(self, index: int) -> Turn:
        """Takes the choice at `index`."""
        return self._follow(self._choices[index])

    def _follow(self, choice: int) -> Turn:
        story, graph = self._story, self._story.graph
        state = self._rng.choice(graph.targets[choice], p=graph.chances[choice])
        self._choices = graph.first_choice[state] + np.arange(graph.num_choices[state])
        actions = [story.actions[text] for text in graph.choice_text[self._choices]]
        return Turn(story.observations[graph.text[state]], actions, graph.reward[state])
