"""The cues of episodes that the host plays or has recorded.

Axes: B lanes, A padded actions, N steps, S actions of all steps end to end, P groups of a text.
"""

from collections.abc import Mapping

import numpy as np

from qlda_jax.data.episodes import NO_CHOICE, Played
from qlda_jax.envs.lockstep import Transcript
from qlda_jax.text.bags import Sides
from qlda_jax.text.cues.bank import CueBank, stacked
from qlda_jax.text.cues.reader import Reader
from qlda_jax.text.tokens import Tokenizer

Step = Sides[list[int]]  # The numbers of its groups.


class Notes:
    """Reads episodes as they are played."""

    def __init__(self, bank: CueBank, tokenizer: Tokenizer) -> None:
        self.bank, self._tokenizer = bank, tokenizer
        self._episodes: dict[int, tuple[Reader, list[Step]]] = {}

    def note(self, episode: Transcript) -> Step:
        """Reads the newest turn of an episode."""
        if episode.choices:
            reader, steps = self._episodes[episode.number]
            reader.take(episode.turns[-2].actions[episode.choices[-1]])
        else:
            reader, steps = self._episodes[episode.number] = Reader(self._tokenizer), []
        text, actions = episode.turns[-1][:2]
        steps.append(self.bank.numbers(reader.read(text).cues(actions)))
        return steps[-1]

    def finish(self, episode: Transcript) -> list[Step]:
        """Returns all the steps of an episode that is over, the last too if it was cut off."""
        if episode.turns[-1].actions:
            self.note(episode)
        return self._episodes.pop(episode.number)[1]


def view_cues(bank: CueBank, steps: Mapping[int, Step], offered: np.ndarray) -> Sides[np.ndarray]:
    """Returns the cues of a view, from the steps of its busy lanes in order. `offered` is `[B, A]`."""
    views = []
    for rows, busy in zip(
        bank.rows(stacked(list(steps.values()))), (list(steps), offered), strict=True
    ):
        views.append(np.zeros((*offered.shape[: len(views) + 1], rows.shape[1]), rows.dtype))
        views[-1][busy] = rows
    return Sides(*views)


def reread(bank: CueBank, tokenizer: Tokenizer, played: Played) -> Sides[np.ndarray]:
    """Returns the groups `[N, P]` and `[S, P]` of recorded episodes."""
    (episodes, texts), steps = played, []
    offered = episodes.offered(np.arange(len(episodes.choice)))
    columns = (episodes.time, episodes.observation, episodes.choice)
    for ids, time, passage, choice in zip(offered, *(x.tolist() for x in columns), strict=True):
        if not time:
            reader = Reader(tokenizer)
        actions = [texts.action[own] for own in ids.tolist()]
        steps.append(bank.numbers(reader.read(texts.observation[passage]).cues(actions)))
        if choice != NO_CHOICE:
            reader.take(actions[choice])
    return stacked(steps)
