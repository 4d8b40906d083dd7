"""The episodes that a report rests on, and what the agent makes of them.

Axes: N steps of all episodes end to end, D distinct texts, K topics.
"""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax.config import LogsConfig
from qlda_jax.errors import at
from qlda_jax.logs.dataset import Part
from qlda_jax.logs.reading import read_logs
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, counts_of, texts_of
from qlda_jax.training.episodes import Episodes
from qlda_jax.training.policy import Policy
from qlda_jax.training.run_directory import RunDirectory
from qlda_jax.training.streams import Shape, trace, usual_shape

_MOST_STEPS = 20_000
_LEAST_EPISODES = 5  # That use a word, before it may be shown without verbatim text.


class Usage(NamedTuple):
    """One side's distinct texts, and their mean θ `[D, K]` over the times they were met."""

    ids: np.ndarray
    theta: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """Each topic's share of the distinct texts, `[K]`."""
        return self.theta.mean(0)


class Evidence:
    """Episodes, with Q and θ at each step."""

    def __init__(
        self, policy: Policy, episodes: Episodes, met: Sides[Corpus], shape: Shape
    ) -> None:
        self.episodes, self.met = episodes, met
        self.texts = texts_of(met)
        q, self.theta = trace(policy.agent, policy.params, episodes, met, shape, topics=True)
        self.q = policy.in_units(q)
        self.outcomes = episodes.returns  # [episodes], as findings compare them
        self.ids = Sides(episodes.observation, episodes.chosen)  # [N]
        self.episode = episodes.episode  # [N]

    @functools.cached_property
    def usage(self) -> list[Usage]:
        """For each side, if the agent has topics."""
        usages = []
        for ids, theta in zip(self.ids, self.theta or (), strict=False):
            distinct, which, counts = np.unique(ids, return_inverse=True, return_counts=True)
            means = scipy.sparse.csr_array((1 / counts[which], (which, np.arange(len(ids)))))
            usages.append(Usage(distinct, means @ theta))
        return usages

    @functools.cached_property
    def leading(self) -> list[np.ndarray]:
        """For each side, the topic `[N]` that is largest on average in each step's text."""
        sides = zip(self.usage, self.ids, strict=True)
        return [own.theta.argmax(1)[np.searchsorted(own.ids, ids)] for own, ids in sides]

    def common_words(self) -> Sides[np.ndarray]:
        """Returns the ids of the words that several episodes use, and so point to none."""

        def common(ids: np.ndarray, corpus: Corpus) -> np.ndarray:
            shape = (len(self.episodes.length), len(corpus))
            texts = scipy.sparse.csr_array((np.ones(len(ids)), (self.episode, ids)), shape)
            return np.flatnonzero((texts @ counts_of(corpus) > 0).sum(0) >= _LEAST_EPISODES)

        return Sides(*map(common, self.ids, self.met))


def gather(policy: Policy, directory: RunDirectory, kind: str) -> tuple[Evidence, Evidence]:
    """Returns training episodes, and those for findings: the same, or the test logs."""
    replay, met = policy.state.replay, policy.state.met
    sample = replay.sample(_MOST_STEPS, np.random.default_rng(0))
    episodes = replay.select(sample)
    read = episodes.only_chosen() if policy.agent.independent_actions else episodes
    shape = usual_shape(read, met, num_lanes=16, window=8, num_windows=4)
    trained = Evidence(policy, episodes, met, shape)
    if kind != "logs":
        # Early episodes try everything and end badly, which would blacken harmless choices.
        stage = np.arange(len(replay.length)) // policy.config.episodes_per_replay
        usual = (np.bincount(stage, replay.returns) / np.bincount(stage))[stage[sample]]
        trained.outcomes = trained.outcomes - usual + usual.mean()
        return trained, trained
    with at(directory.held_out):
        played = read_logs(directory.held_out, LogsConfig(rewards="steps")).played
    return trained, Evidence(policy, *Part.of(played, met), shape)
