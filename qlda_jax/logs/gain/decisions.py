"""Logged steps, each beside the reply that a policy would have given.

Axes: E episodes, N steps.
"""

import collections
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.logs.effects.talks import Talks
from qlda_jax.text.bags import Sides
from qlda_jax.text.grams import mixed

_LEAST_USES, _MOST_STOCK = 10, 10  # Of a stock reply in one situation; and such replies.
_LEAST_STOCK_SHARE = 0.5  # Of a situation's replies.


class Decisions(NamedTuple):
    """Training episodes, and after them held-out ones. Texts are numbers that stand for them."""

    episodes: Episodes
    heard: np.ndarray  # [N]
    said: np.ndarray  # [N]
    offers: np.ndarray  # [N] the set on offer
    advised: np.ndarray  # [N]
    cues: csr_array  # [N, cues]
    num_train: int
    held_out: np.ndarray = np.zeros(0, bool)  # [E] those to measure on, once they are chosen

    @classmethod
    def of(cls, talks: Talks, advised: np.ndarray, cues: np.ndarray, num_train: int) -> Decisions:
        """`advised` `[N]` are places in the episodes' `actions`."""
        episodes = talks.episodes
        offered = talks.digests.action[episodes.actions]
        return cls(
            episodes,
            talks.digests.observation[episodes.observation],
            offered[episodes.taken],
            np.add.reduceat(mixed(offered), episodes.first_action),
            offered[advised],
            talks.before(cues),
            num_train,
        )

    @property
    def follows(self) -> np.ndarray:
        """Whether the logged reply is the advised one, `[N]`."""
        return self.said == self.advised

    @property
    def situations(self) -> np.ndarray:
        """A number for each step's text, offers and advice, `[N]`."""
        return mixed(self.heard, self.offers, self.advised)

    @property
    def trains(self) -> np.ndarray:
        """Whether a step is of a training episode, `[N]`."""
        return self.episodes.episode < self.num_train

    @property
    def tests(self) -> np.ndarray:
        """Whether it is of one to measure on."""
        return self.held_out[self.episodes.episode]

    def next_of(self, values: np.ndarray) -> np.ndarray:
        """Returns each step's value at the next step, or 0 at an episode's end."""
        following = np.roll(values, -1)
        following[self.episodes.last] = 0
        return following


class Correction(NamedTuple):
    """What a doubly robust estimate is made of.

    Attributes:
      values: `[N]`, a model's return from each step on if the advice is followed.
      weights: `[N]`, on what the model missed at each step; 0 unless it follows the advice.
      horizon: The number of replies for which the advice is followed, if not for all.
      effective: About how many held-out episodes' worth of evidence there is.
      least_error: A standard error that the held-out steps may be too few to show.
      unknown: How much the situations without evidence could add or take.
    """

    values: np.ndarray
    weights: np.ndarray
    horizon: int | None
    effective: float
    least_error: float = 0.0
    unknown: float = 0.0


def with_stock_offers(played: Played, num_train: int) -> Played:
    """Where most replies are stock ones, offers those in place of one another.

    A situation is a text that was often answered, or else a step of the chat.
    """
    episodes, (heard, said) = played
    trains = (episodes.episode < num_train).tolist()
    passages = [heard[own] for own in episodes.observation.tolist()]
    met = collections.Counter(text for text, own in zip(passages, trains, strict=True) if own)
    situations = [
        text if met[text] >= 2 * _LEAST_USES else time
        for text, time in zip(passages, episodes.time.tolist(), strict=True)
    ]
    replies = [said[own] for own in episodes.chosen.tolist()]
    given: dict[str | int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for situation, reply, own in zip(situations, replies, trains, strict=True):
        given[situation][reply] += own
    stock = {}
    for situation, counts in given.items():
        usual = {text: n for text, n in counts.most_common(_MOST_STOCK) if n >= _LEAST_USES}
        if sum(usual.values()) >= _LEAST_STOCK_SHARE * counts.total():
            stock[situation] = list(usual)
    offers = [
        stock[situation] if reply in stock.get(situation, ()) else [reply]
        for situation, reply in zip(situations, replies, strict=True)
    ]
    ids = {text: own for own, text in enumerate(said)}
    episodes = episodes._replace(
        num_actions=np.array(list(map(len, offers))),
        actions=np.array([ids[text] for own in offers for text in own]),
        choice=np.array(list(map(list.index, offers, replies))),
    )
    return Played(episodes, Sides(heard, said))
