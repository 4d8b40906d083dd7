"""Small games whose test episodes use only new nouns, and mention a wrong one.

python -m experiments.errands
"""

import random
from typing import Any

import numpy as np
from absl import app

import qlda_jax
from experiments import harness
from qlda_jax import Turn
from qlda_jax._util.files import read_json
from qlda_jax.runs.directory import RunDirectory

_SETTINGS = {"episodes_per_replay": 50, "num_replays": 8, "curve_share": 0}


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


class Noise(Now):
    """Reward is a coin's toss, whatever is taken."""

    def reset(self, seed: int) -> Turn:
        self._lucky = random.Random(~seed).random() < 0.5
        return super().reset(seed)

    reset_test = reset

    def step(self, index: int) -> Turn:
        return Turn("Done.", [], 1.0 if self._lucky else -1.0)


def deletions(game: Errand, policy: qlda_jax.Policy, count: int = 100) -> list[int]:
    """Counts last choices with a match named, and those that editing the passages then changes.

    The named words are deleted from the named sentences, or else from another that has a match.
    """
    tally = [0, 0, 0]
    for seed in range(count):
        policy.reset()
        turn, steps = game.reset_test(seed), []
        while turn.actions:
            matches = policy.explain(*turn[:2]).matches
            steps.append((turn, policy.act(*turn[:2])))
            turn = game.step(steps[-1][1])
        if named := [own for own in matches if own.decisive]:
            others = [own for own in matches if not own.decisive][-len(named) :]
            changed = (_is_changed(policy, steps, own) for own in (named, others))
            tally = [n + more for n, more in zip(tally, (1, *changed), strict=True)]
    return tally


def _is_changed(policy: qlda_jax.Policy, steps: list[tuple[Turn, int]], matches: list[Any]) -> bool:
    policy.reset()
    for (text, actions, *_), choice in steps:
        for own in matches:
            text = text.replace(own.sentence, own.sentence.replace(own.words, ""))
        advice = policy.advise(text, actions)
        policy.act(text, actions, choice)
    return advice != choice


def main(_: list[str]) -> None:
    rows = []
    for game in (Now, Speaker, Sentence, Rounds, Noise):
        name = f"python:experiments.errands:{game.__name__}"
        seeds = range(10 if game is Noise else 3)
        runs = harness.seeds_of(game.__name__, name, seeds, **_SETTINGS)
        plain = harness.seeds_of(game.__name__, name, seeds[:1], cues=False, **_SETTINGS)
        harness.finish([runs, plain])
        rules = [read_json(RunDirectory(run.workdir).probe).get("rules", []) for run in runs]
        tally = np.sum([deletions(game(), qlda_jax.load(run.workdir)) for run in runs[:3]], 0)
        scores = (harness.each(harness.scores(own), 2) for own in (runs, plain))
        told = "; ".join(f"{r['action']} / {r['said']} {r['effect']:+.2f}" for r in rules[0])
        rows.append((game.__doc__, *scores, *tally, list(map(len, rules)), told))
    header = ["Game", "Q-LDA", "Without cues", "Named", "Changed", "By others", "Rules", "Seed 0's"]
    harness.print_table(header, rows)


if __name__ == "__main__":
    app.run(main)
