"""Plays episodes on many copies of a game at once."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qlda_jax.envs.protocol import RESETS, Turn
from qlda_jax.envs.simulator import Command, Simulator


class Transcript(NamedTuple):
    """One episode: its turns, and the choice made at each but the last."""

    number: int  # Its place among the seeds.
    seed: int
    turns: list[Turn]
    choices: list[int]

    @property
    def total_reward(self) -> float:
        """The undiscounted return."""
        return sum(turn.reward for turn in self.turns)


# Given the episodes in progress by copy, returns their choices in the same order.
Chooser = Callable[[dict[int, Transcript]], Sequence[int]]


def play_episodes(
    simulator: Simulator,
    seeds: Sequence[int],
    choose: Chooser,
    num_copies: int,
    fold: str = "train",
) -> list[Transcript]:
    """Plays an episode per seed. A copy that finishes one starts the next without waiting."""
    episodes = [Transcript(number, seed, [], []) for number, seed in enumerate(seeds)]
    waiting = iter(episodes)
    playing: dict[int, Transcript] = {}
    reset = RESETS[fold]
    while True:
        free = [copy for copy in range(num_copies) if copy not in playing]
        starting = dict(zip(free, waiting, strict=False))
        turns = simulator.run([Command(copy, reset, e.seed) for copy, e in starting.items()])
        for episode, turn in zip(starting.values(), turns, strict=True):
            episode.turns.append(turn)
        playing |= starting
        if not playing:
            return episodes
        commands = [Command(c, "step", i) for c, i in zip(playing, choose(playing), strict=True)]
        for command, turn in zip(commands, simulator.run(commands), strict=True):
            episode = playing[command.copy]
            episode.choices.append(command.argument)
            episode.turns.append(turn)
            if turn.cut_off or not turn.actions or len(episode.choices) >= simulator.max_steps:
                del playing[command.copy]


def random_chooser() -> Chooser:
    """Returns a player of uniformly random choices, which follow from each episode's seed."""
    generators: dict[int, random.Random] = {}

    def choose(playing: dict[int, Transcript]) -> list[int]:
        for copy, episode in playing.items():
            if not episode.choices:
                generators[copy] = random.Random(f"choices of {episode.seed}")
        return [generators[c].randrange(len(e.turns[-1].actions)) for c, e in playing.items()]

    return choose
