"""DRRN in PyTorch, as He et al. (2016) train it.

Two tanh layers of 100 units, softmax exploration, discount 0.9, and after every 200 episodes one
pass of plain gradient descent at 0.001 over their shuffled transitions. The games run in the same
lockstep simulator as ours.
"""

import collections
import functools
import random
import statistics
from collections.abc import Iterator

import torch

from qlda_jax.envs.lockstep import Transcript, play_episodes
from qlda_jax.envs.simulator import Simulator
from qlda_jax.text.tokens import tokenize

_UNITS, _MOST_WORDS, _DISCOUNT, _EPISODES = 100, 4096, 0.9, 200


class _Side(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = torch.nn.EmbeddingBag(_MOST_WORDS, _UNITS, mode="sum", sparse=True)
        torch.nn.init.uniform_(self.words.weight, -0.05, 0.05)
        self.bias, self.second = (
            torch.nn.Parameter(torch.zeros(_UNITS)),
            torch.nn.Linear(_UNITS, _UNITS),
        )
        ids: dict[str, int] = collections.defaultdict(lambda: len(ids))

        @functools.cache
        def encode(texts: tuple[str, ...]) -> tuple[torch.Tensor, torch.Tensor]:
            rows = [[ids[word] for word in tokenize(text)] for text in texts]
            starts = torch.tensor([0, *map(len, rows[:-1])]).cumsum(0)
            return torch.tensor([word for row in rows for word in row], dtype=torch.long), starts

        self._encode = encode

    def forward(self, *texts: str) -> torch.Tensor:
        return self.second((self.words(*self._encode(texts)) + self.bias).tanh()).tanh()


def replays(simulator: Simulator, seed: int) -> Iterator[float]:
    """Trains for ever. Yields the mean return of each replay, before learning from it."""
    torch.manual_seed(seed)
    observation, action, rng = _Side(), _Side(), random.Random(seed)
    optimizer = torch.optim.SGD([*observation.parameters(), *action.parameters()], 0.001)

    def q(text: str, *actions: str) -> torch.Tensor:
        return action(*actions) @ observation(text)[0]

    @torch.no_grad()
    def choose(playing: dict[int, Transcript]) -> list[int]:
        turns = (episode.turns[-1] for episode in playing.values())
        return [int(q(turn.text, *turn.actions).softmax(0).multinomial(1)) for turn in turns]

    while True:
        episodes = play_episodes(
            simulator, [rng.getrandbits(30) for _ in range(_EPISODES)], choose, 16
        )
        yield statistics.fmean(episode.total_reward for episode in episodes)
        steps = [
            step for e in episodes for step in zip(e.turns, e.choices, e.turns[1:], strict=False)
        ]
        for turn, choice, after in rng.sample(steps, len(steps)):
            with torch.no_grad():
                target = after.reward + (
                    _DISCOUNT * q(after.text, *after.actions).max() if after.actions else 0
                )
            optimizer.zero_grad()
            ((target - q(turn.text, turn.actions[choice])[0]) ** 2 / 2).backward()
            optimizer.step()
