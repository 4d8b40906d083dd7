"""Seeded story generators, for the experiments and the tests."""

import collections
import itertools
from typing import Any

import numpy as np
from scipy import ndimage

_SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]


class Writer:
    """Writes made-up prose: common words with Zipf frequencies, mixed with a theme's words."""

    def __init__(self, rng: np.random.Generator, num_themes: int = 6) -> None:
        words = rng.permutation(["".join(p) for p in itertools.product(_SYLLABLES, repeat=2)])
        self._rng, self._common = rng, words[:40]
        self.themes = words[40 : 40 + 50 * num_themes].reshape(num_themes, 50)

    def write(self, shortest: int, longest: int, theme: int | None = None) -> str:
        """Returns a sentence on `theme`, or on a random one."""
        own = self.themes[self._rng.integers(len(self.themes)) if theme is None else theme]
        zipf = 1 / np.arange(1, len(self._common) + 1)
        chances = np.concatenate([0.35 * zipf / zipf.sum(), np.full(len(own), 0.65 / len(own))])
        length = self._rng.integers(shortest, longest + 1)
        return " ".join(self._rng.choice([*self._common, *own], length, p=chances)) + "."


def maze(
    seed: int, *, depth: int = 8, breadth: int = 5, reward_scale: float = 1.0, num_themes: int = 6
) -> dict[str, Any]:
    """Returns layers of passages with chance, loops back, early endings and rewards on the way."""
    rng = np.random.default_rng(seed)
    writer = Writer(rng, num_themes)
    layers = [["0.0"], *([f"{d}.{i}" for i in range(breadth)] for d in range(1, depth + 1))]
    passages: dict[str, Any] = {}
    step_cost = rng.choice([0.0, 0.1])
    for name, reward in zip(
        layers[-1], rng.permutation(np.linspace(-10, 20, breadth)), strict=True
    ):
        passages[name] = {"text": writer.write(15, 50), "reward": reward * reward_scale}
    passages["lost"] = {"text": writer.write(15, 50), "reward": -10 * reward_scale}
    passages["quit"] = {"text": writer.write(15, 50), "reward": 3 * reward_scale}

    def target(level: int, forward: bool) -> str:
        kind = 1.0 if forward else rng.random()
        if kind < 0.15:
            return str(rng.choice(["lost", "quit"]))
        return str(rng.choice(layers[rng.integers(level + 1) if kind < 0.4 else level + 1]))

    for level, layer in enumerate(layers[:-1]):
        for name in layer:
            choices = []
            for index in range(rng.integers(2, 5)):
                first, second = target(level, index == 0), target(level, False)
                chance = round(rng.uniform(0.5, 0.9), 1)
                by_chance = rng.random() < 0.4 and first != second
                to = {first: chance, second: round(1 - chance, 1)} if by_chance else first
                choices.append({"text": writer.write(2, 6), "to": to})
            # Only costs lie on the way: a reward inside a loop could be farmed.
            reward = -step_cost - (rng.random() < 0.2) * rng.integers(1, 4)
            passages[name] = {
                "text": writer.write(15, 50),
                "reward": float(reward * reward_scale),
                "choices": [choices[i] for i in rng.permutation(len(choices))],
            }
    return {"title": f"Maze {seed}", "start": "0.0", "max_steps": 100, "passages": passages}


def cue(seed: int, *, distance: int = 3, num_cues: int = 2) -> dict[str, Any]:
    """Returns a story whose last choice is right only for a cue `distance` passages back.

    All later texts, the choices' too, are the same after every cue.
    """
    writer = Writer(np.random.default_rng(seed))
    corridor = [writer.write(15, 40) for _ in range(distance)]
    onward = [writer.write(2, 4) for _ in range(distance + 1)]
    doors = [writer.write(2, 4) for _ in range(num_cues)]
    deal = {f"{kind}.0": 1 / num_cues for kind in range(num_cues)}
    passages: dict[str, Any] = {
        "start": {"text": writer.write(15, 40), "choices": [{"text": onward[-1], "to": deal}]},
        "right": {"text": writer.write(15, 40), "reward": 10},
        "wrong": {"text": writer.write(15, 40), "reward": -10},
    }
    for kind in range(num_cues):
        for step, text in enumerate([writer.write(15, 40), *corridor]):
            choices = [{"text": onward[step], "to": f"{kind}.{step + 1}"}]
            passages[f"{kind}.{step}"] = {"text": text, "choices": choices}
        passages[f"{kind}.{distance}"]["choices"] = [
            {"text": door, "to": "right" if index == kind else "wrong"}
            for index, door in enumerate(doors)
        ]
    return {"title": f"Cue {seed}", "start": "start", "max_steps": 20, "passages": passages}


def corridor(seed: int, *, length: int = 20) -> dict[str, Any]:
    """Returns a chain whose end pays 10. At each passage, the other choice ends it for 1."""
    rng = np.random.default_rng(seed)
    writer = Writer(rng)
    onward, back = writer.write(2, 3), writer.write(2, 3)
    passages = _endings(writer, home=1, **{str(length): 10})
    for step in range(length):
        passages[str(step)] = _passage(
            rng, writer.write(6, 12), {onward: str(step + 1), back: "home"}
        )
    return _story(f"Corridor {seed}", passages)


def passwords(seed: int, *, num_words: int = 30, num_doors: int = 3) -> dict[str, Any]:
    """Returns doors in a row. One word opens each, and any other ends the episode with nothing."""
    rng = np.random.default_rng(seed)
    writer = Writer(rng)
    words = rng.choice(writer.themes.ravel(), num_words, replace=False)
    passages = _endings(writer, out=0, **{str(num_doors): 10})
    for door in range(num_doors):
        choices = {f"say {word}": "out" for word in words} | {
            f"say {rng.choice(words)}": str(door + 1)
        }
        passages[str(door)] = _passage(rng, writer.write(6, 12), choices)
    return _story(f"Passwords {seed}", passages)


def retry(
    seed: int, *, chance: float = 0.3, penalty: float = 1000, sure: float = 0
) -> dict[str, Any]:
    """Returns a lock that gives by `chance`, beside a `sure` small reward and a large penalty."""
    rng = np.random.default_rng(seed)
    writer = Writer(rng)
    targets = ({"0": 1 - chance, "in": chance}, "home", "dead")
    passages = _endings(writer, home=sure, dead=-penalty, **{"in": 10})
    passages["0"] = _passage(rng, writer.write(4, 12), {writer.write(2, 5): to for to in targets})
    return _story(f"Retry {seed}", passages)


def knocks(seed: int, *, times: int = 4, exact: bool = False) -> dict[str, Any]:
    """Returns a door, always in the same text, that pays 10 after so many knocks. Leaving pays 9.

    If `exact`, it must then be pushed, and pushing it at any other time pays nothing.
    """
    rng = np.random.default_rng(seed)
    writer = Writer(rng)
    text, knock, leave, push = writer.write(4, 12), *(writer.write(1, 3) for _ in range(3))
    passages = _endings(writer, out=9, jammed=0, **{"in": 10})
    for count in range(times + 2 * exact):
        after = str(min(count + 1, times + 1)) if exact or count + 1 < times else "in"
        choices = {knock: after, leave: "out"}
        choices |= {push: "in" if count == times else "jammed"} if exact else {}
        passages[str(count)] = _passage(rng, text, choices)
    return _story(f"Knocks {seed}", passages)


def lake(seed: int, *, size: int = 8, holes: float = 0.2, slip: float = 0.0) -> dict[str, Any]:
    """Returns a grid to cross from corner to corner for 1. Holes end it, and steps cost nothing."""
    rng = np.random.default_rng(seed)
    writer, goal = Writer(rng), size * size - 1
    firm = np.zeros((size, size), bool)
    while not 0 < (parts := ndimage.label(firm)[0])[0, 0] == parts[-1, -1]:
        firm = rng.random((size, size)) > holes
    moves = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
    passages = _endings(writer, hole=0, **{str(goal): 1})
    for cell in np.flatnonzero(firm.ravel()[:goal]):
        steps = np.clip(np.add(divmod(cell, size), list(moves.values())), 0, size - 1)
        ends = [str(row * size + column) if firm[row, column] else "hole" for row, column in steps]
        choices = {}
        for index, name in enumerate(moves):
            to = collections.Counter({ends[index]: 1 - slip})
            for side in (ends[index - 1], ends[index - 3]) * bool(slip):
                to[side] += slip / 2
            choices[f"go {name}"] = dict(to)
        passages[str(cell)] = _passage(rng, writer.write(6, 12), choices)
    return _story(f"Lake {seed}", passages)


def _endings(writer: Writer, **rewards: float) -> dict[str, Any]:
    return {name: {"text": writer.write(3, 8), "reward": x} for name, x in rewards.items()}


def _passage(rng: np.random.Generator, text: str, choices: dict[str, Any]) -> dict[str, Any]:
    listed = [{"text": action, "to": to} for action, to in choices.items()]
    return {"text": text, "choices": [listed[i] for i in rng.permutation(len(listed))]}


def _story(title: str, passages: dict[str, Any]) -> dict[str, Any]:
    return {"title": title, "start": "0", "max_steps": 100, "passages": passages}


# Each takes a seed, and a level of difficulty from 0 to 9.
FAMILIES = {
    "Corridors": lambda seed, level: corridor(seed, length=13 + 3 * level),
    "Passwords": lambda seed, level: passwords(
        seed, num_words=12 + 2 * level, num_doors=3 + level % 2
    ),
    "Retries": lambda seed, level: retry(
        seed, chance=0.55 - 0.05 * level, penalty=10 ** (2 + level % 2), sure=level % 3
    ),
    "Knocks": lambda seed, level: knocks(seed, times=2 + level // 2, exact=bool(level % 2)),
    "Lakes": lambda seed, level: lake(seed, size=4 + level // 2),
    "Mazes": lambda seed, level: maze(seed, reward_scale=100.0 ** (level % 3 - 1)),
    "Cues": lambda seed, level: cue(seed, distance=1 + level // 2),
}
