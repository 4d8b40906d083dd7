"""The cues of episodes that the host plays or has recorded.

Axes: B lanes, A padded actions, N steps, S actions of all steps end to end, P groups of a text.
"""

import collections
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
    """Reads the episodes that are being played.

    Attributes:
      steps: By an episode's number, if they are `kept`.
    """

    def __init__(self, bank: CueBank, tokenizer: Tokenizer, kept: bool = False) -> None:
        self.bank, self._tokenizer, self._kept = bank, tokenizer, kept
        self.steps: dict[int, list[Step]] = collections.defaultdict(list)
        self._lanes: dict[int, tuple[Transcript, Reader]] = {}

    def read(self, playing: Mapping[int, Transcript]) -> dict[int, Step]:
        """Returns the newest step of each busy lane, in their order."""
        for lane, (episode, reader) in list(self._lanes.items()):
            if playing.get(lane) is not episode:
                del self._lanes[lane]
                if self._kept and episode.turns[-1].actions:  # Values bootstrap from there.
                    self._note(episode, reader)
        for lane in playing.keys() - self._lanes.keys():
            self._lanes[lane] = playing[lane], Reader(self._tokenizer)
        return {lane: self._note(*self._lanes[lane]) for lane in sorted(playing)}

    def _note(self, episode: Transcript, reader: Reader) -> Step:
        if episode.choices:
            reader.take(episode.turns[-2].actions[episode.choices[-1]])
        text, actions = episode.turns[-1][:2]
        step = self.bank.numbers(reader.read(text).cues(actions))
        if self._kept:
            self.steps[episode.number].append(step)
        return step


def view_cues(bank: CueBank, steps: Mapping[int, Step], offered: np.ndarray) -> Sides[np.ndarray]:
    """Returns the cues of a view, from its busy lanes in order. `offered` is `[B, A]`."""
    passages, actions = bank.rows(stacked(list(steps.values())))
    shapes = (len(offered), passages.shape[1]), (*offered.shape, actions.shape[1])
    cues = Sides(*(np.zeros(shape, passages.dtype) for shape in shapes))
    cues.observation[list(steps)], cues.action[offered] = passages, actions
    return cues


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
