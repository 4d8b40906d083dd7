"""Checks the gain from following `rank` against playing it, on logs of a mediocre player.

python -m experiments.logged.gain [--saving_john=FILE]
"""

import functools
import random
from collections.abc import Callable, Iterator

import numpy as np
from absl import app, flags

import qlda_jax
from experiments import generate, harness, stories
from experiments.logged.truths import FIRST_SEED, fit_of
from experiments.made_up_logs import Row
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.stories.story import Story

SETS = flags.DEFINE_integer("sets_per_story", 20, "Sets of logs.")
_EPISODES, _PLAYS = 1000, 3000
_EPOCHS = 3  # The estimate must hold for any advice, and this is quick.
_SLIPS = (0.3, 0.5, 0.7, 1.0)  # The share of choices that the logged player makes at random.

Adviser = Callable[[tuple[str, ...], tuple[str, ...]], str]


def exact_values(story: Story, combine: np.ufunc, discount: float = 1.0) -> np.ndarray:
    """Returns each choice's return before best play (`np.maximum`) or random play (`np.add`)."""
    graph, to_come = story.graph, np.zeros(len(story.graph.reward))
    playable = graph.num_choices > 0
    for _ in range(story.max_steps):
        q = np.sum(graph.chances * (graph.reward + discount * to_come)[graph.targets], 1)
        to_come[playable] = combine.reduceat(q, graph.first_choice[playable])
        to_come[playable] /= graph.num_choices[playable] if combine is np.add else 1
    return q


def played(
    story: Story,
    slip: float,
    count: int,
    seed: int,
    advise: Adviser | None = None,
    horizon: int = 0,
) -> Iterator[Row]:
    """Yields decisions. The first `horizon` of each episode are advised."""
    graph, best, rng = story.graph, exact_values(story, np.maximum, 0.99), random.Random(seed)
    targets, chances = graph.targets.tolist(), graph.chances.tolist()
    for episode in range(count):
        [state], turns = rng.choices(targets[0], chances[0]), ()
        while (size := graph.num_choices[state]) and len(turns) < 2 * story.max_steps:
            choices = range(graph.first_choice[state], graph.first_choice[state] + size)
            offers = tuple(story.actions[graph.choice_text[own]] for own in choices)
            turns += (story.observations[graph.text[state]],)
            own = rng.choice(choices) if rng.random() < slip else max(choices, key=best.__getitem__)
            if advise and len(turns) < 2 * horizon:
                own = choices[offers.index(advise(turns, offers))]
            turns += (offers[choices.index(own)],)
            [state] = rng.choices(targets[own], chances[own])
            texts = {"observation": turns[-2], "action": turns[-1], "candidates": offers}
            yield {"episode": episode, **texts, "reward": float(graph.reward[state])}


def true_gain(run: harness.Run, story: Story, slip: float, horizon: int) -> float:
    """Returns what following the run's first reply adds to the logged player's return."""
    ranker = qlda_jax.Ranker(run.workdir)
    advise = functools.cache(lambda turns, offers: ranker.rank(turns, offers)[0].reply)
    ours, logged = (played(story, slip, _PLAYS, 0, own, horizon) for own in (advise, None))
    return (sum(row["reward"] for row in ours) - sum(row["reward"] for row in logged)) / _PLAYS


def judged(name: str, path: str) -> Iterator[tuple[bool, ...]]:
    """Yields for each set whether it has a gain, for whole episodes, that holds, and above 0."""
    with open_game(path) as story:
        for seed in range(FIRST_SEED.value, FIRST_SEED.value + SETS.value):
            slip, learner = _SLIPS[seed % len(_SLIPS)], "q_learning" if seed % 5 == 4 else "sarsa"
            rows = list(played(story, slip, _EPISODES, seed))
            run = fit_of(name, seed, rows, learner=learner, rewards="steps", num_replays=_EPOCHS)
            harness.finish([[run]])
            if (summary := run.summary())["gain"] is None:
                yield False, False, False, False
                continue
            (low, high), horizon = summary["gain_interval"], summary["gain_replies"]
            truth = true_gain(run, story, slip, horizon or story.max_steps)
            print(name, seed, slip, learner, horizon, np.round([low, truth, high], 2), flush=True)
            yield True, not horizon, low <= truth <= high, low > 0


def main(_: list[str]) -> None:
    paths = {"Bundled": "lighthouse", "Saving John": stories.SAVING_JOHN.value} | {
        name: stories.written(f"logged-{name}", story)
        for name, story in {
            "A cue": generate.cue(0),
            "A maze": generate.maze(0),
            "A slippery lake": generate.lake(0, size=4, slip=0.1),
        }.items()
    }
    wanted = {name: path for name, path in paths.items() if path and harness.ONLY.value in name}
    found = {name: list(judged(name, path)) for name, path in wanted.items()}
    found["All"] = [own for sets in found.values() for own in sets]
    harness.print_table(
        ["Story", "Sets", "With a gain", "For whole episodes", "Holds the truth", "Above 0"],
        [(name, len(sets), *np.sum(sets, 0)) for name, sets in found.items()],
    )


if __name__ == "__main__":
    app.run(main)
