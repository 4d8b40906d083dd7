"""The exact effect of a finding, by following every branch of a story with `Policy.act`."""

import collections
import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax import Policy
from qlda_jax.envs.stories.story import Story

_NEGLIGIBLE = 1e-6  # Of the chance of all branches that are followed together.


class Branch(NamedTuple):
    """Episodes that have come to one state with one memory."""

    chance: float
    time: int
    state: int
    policy: Policy
    memory: bytes = b""  # Rounded, so that long pasts which differ in nothing that matters merge.
    marks: frozenset[str] = frozenset()


def exact_effects(story: Story, policy: Policy, findings: list[dict[str, Any]]) -> list[float]:
    """Returns each mean effect, over the episodes' first visits to the finding's situation."""
    (fresh := copy.copy(policy)).reset()
    follow = functools.partial(_follow, story, {})
    return [_effect(story, fresh, follow, finding) for finding in findings]


def _effect(
    story: Story, fresh: Policy, follow: Callable[..., float], finding: dict[str, Any]
) -> float:
    slip, arrived = finding["slip"], []

    def on_the_way(branch: Branch, text: str, actions: list[str]) -> Iterator[tuple[Branch, Any]]:
        if text == finding["situation"] and sorted(actions) == sorted(finding["choices"]):
            if branch.marks >= {mark for mark in ("earlier", "slip") if finding[mark]}:
                arrived.append(branch)
            return
        marks, choice = branch.marks | ({"earlier"} if text == finding["earlier"] else set()), None
        if slip and "slip" not in marks and (text, sorted(actions)) == _place(slip):
            marks, choice = marks | {"slip"}, actions.index(slip["action"])
        yield branch._replace(marks=marks), choice

    follow(list(_outcomes(story, Branch(1.0, -1, 0, fresh), 0)), on_the_way)

    def value(action: str) -> float:
        def choose(branch: Branch, text: str, actions: list[str]) -> Iterator[tuple[Branch, Any]]:
            yield (
                branch._replace(marks=frozenset()),
                actions.index(action) if branch.marks else None,
            )

        return follow([own._replace(marks=frozenset("*")) for own in arrived], choose)

    return (value(finding["action"]) - value(finding["rival"])) / sum(b.chance for b in arrived)


def _place(slip: dict[str, Any]) -> tuple[str, list[str]]:
    return slip["situation"], sorted(slip["choices"])


def _follow(
    story: Story, known: dict[Any, Any], branches: list[Branch], choose: Callable[..., Any]
) -> float:
    """Plays the branches out, and returns their rewards from here on, weighted by chance."""
    graph, total, least = story.graph, 0.0, _NEGLIGIBLE * sum(own.chance for own in branches)
    by_time: dict[int, dict[Any, Branch]] = collections.defaultdict(dict)

    def add(branch: Branch) -> None:
        key = (branch.state, branch.marks, branch.memory)
        twin = by_time[branch.time].get(key)
        by_time[branch.time][key] = branch._replace(chance=branch.chance + (twin or [0])[0])

    for branch in branches:
        add(branch)
    for time in range(story.max_steps):
        for branch in by_time.pop(time, {}).values():
            choices = graph.first_choice[branch.state] + np.arange(graph.num_choices[branch.state])
            text = story.observations[graph.text[branch.state]]
            actions = [story.actions[own] for own in graph.choice_text[choices]]
            for own, choice in choose(branch, text, actions) if actions else ():
                if (key := (own.memory, own.state, choice)) not in known:
                    known[key] = list(_act(own.policy, text, actions, choice))
                for taken, policy, memory in known[key]:
                    share = own.chance / len(known[key])
                    moved = own._replace(chance=share, policy=policy, memory=memory)
                    for after in _outcomes(story, moved, choices[taken]):
                        total += after.chance * graph.reward[after.state]
                        if after.chance > least:
                            add(after)
    return total


def _act(before: Policy, *turn: Any) -> Iterator[tuple[int, Policy, bytes]]:
    """Yields each choice that the policy may make: one, unless there is a tie."""
    for taken in np.flatnonzero(before._step(*turn).chances).tolist():
        (policy := copy.copy(before)).act(*turn[:2], taken)
        memory, history = policy._carried
        parts = [np.round(np.asarray(x), 3) for x in jax.tree.leaves(memory)]
        parts.append(np.asarray(history)[:, np.lexsort(history)])
        yield taken, policy, b"".join(part.tobytes() for part in parts)


def _outcomes(story: Story, branch: Branch, choice: int) -> Iterator[Branch]:
    for state, chance in zip(story.graph.targets[choice], story.graph.chances[choice], strict=True):
        if chance:
            yield branch._replace(chance=branch.chance * chance, time=branch.time + 1, state=state)
