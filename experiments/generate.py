"""Seeded story generators, for the experiments and the tests."""

import itertools
from typing import Any

import numpy as np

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
