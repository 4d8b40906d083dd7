"""Small games whose test episodes use only new nouns, and mention a wrong one.

python -m experiments.errands
"""

import random

from absl import app

from experiments import harness
from qlda_jax import Turn


class Errand:
    """Several rounds, in each of which passages say which of four things to pick."""

    optimal_return, max_steps = 1.0, 30
    rounds, walk = 1, 0  # Passages between what is said and the choice.
    action = "take the {}"

    def story(self, right: str, wrong: str) -> list[list[str]]:
        """Returns the sentences of each passage that names things."""
        raise NotImplementedError

    def reset(self, seed: int) -> Turn:
        return self._begin(seed, "aei")

    def reset_test(self, seed: int) -> Turn:
        return self._begin(seed, "ou")

    def step(self, index: int) -> Turn:
        right = self._script.pop(0)[2]
        if right not in (None, index):
            return Turn("That was not it.", [], -1.0)
        reward = (right is not None) / self.rounds
        return Turn(*self._script[0][:2], reward) if self._script else Turn("Done.", [], reward)

    def _begin(self, seed: int, vowels: str) -> Turn:
        rng, self._script = random.Random(seed), []
        nouns = [f"{a}{v}{b}{v}" for a in "bdfgk" for v in vowels for b in "lmrz"]
        for _ in range(self.rounds):
            things = rng.sample(nouns, 4)
            told = [" ".join(rng.sample(own, len(own))) for own in self.story(*things[:2])]
            offered = rng.sample(things, 4)
            stall = f"A stall has {', '.join(f'a {thing}' for thing in offered)}."
            texts = [*told, *["The road is long."] * self.walk]
            last = stall if self.walk else f"{texts.pop()} {stall}"
            self._script += [(text, ["walk on"], None) for text in texts]
            actions = [self.action.format(thing) for thing in offered]
            self._script.append((last, actions, offered.index(things[0])))
        return Turn(*self._script[0][:2])


class Now(Errand):
    """Both things stand after the same two words."""

    def story(self, right: str, wrong: str) -> list[list[str]]:
        return [[f"The cook asks for the {right}.", f"The cook has no use for the {wrong}."]]


class Speaker(Errand):
    """Only who asks tells them apart, and that was three passages ago."""

    walk, action = 2, "Buy the {} and hurry home."

    def story(self, right: str, wrong: str) -> list[list[str]]:
        return [[f"Your mother would like a {right}.", f"A stranger would like a {wrong}."]]


class Sentence(Errand):
    """One sentence names both, and an action begins with its noun."""

    action = "{} door"

    def story(self, right: str, wrong: str) -> list[list[str]]:
        return [[f"The sign says to choose {right} rather than {wrong}."]]


class Rounds(Errand):
    """Earlier rounds have asked for other things in the same words."""

    rounds, walk = 3, 1

    def story(self, right: str, wrong: str) -> list[list[str]]:
        return [[f"The king wants the {right}."], [f"A child sings about the {wrong}."]]


def main(_: list[str]) -> None:
    agents = {"Q-LDA": ({}, range(3)), "Without cues": ({"cues": False}, range(1))}
    settings = {"episodes_per_replay": 50, "probe_share": 0, "curve_share": 0}
    groups = {
        game: [
            harness.seeds_of(name, f"python:experiments.errands:{name}", seeds, **settings, **own)
            for own, seeds in agents.values()
        ]
        for game in Errand.__subclasses__()
        for name in [game.__name__]
    }
    harness.finish(runs for row in groups.values() for runs in row)
    rows = (
        (game.__doc__, *(harness.each(harness.scores(runs), 2) for runs in row))
        for game, row in groups.items()
    )
    harness.print_table(["Game", *agents], rows)


if __name__ == "__main__":
    app.run(main)
