"""Why one action is worth more than another: pairs of topics, words, matches and memory.

Axes: A actions, S observation topics, T action topics.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.runs.policy.causes import Cause
from qlda_jax.text.bags import Sides

PLACES = ("observation", "choice", "rival")


class Pair(NamedTuple):
    """The part of a margin that comes from one observation topic and one action topic."""

    observation_topic: int
    action_topic: int
    contribution: float


class Word(NamedTuple):
    """How much smaller a margin is without a word. `place` is one of `PLACES`."""

    word: str
    place: str
    effect: float


class Match(NamedTuple):
    """How much smaller a margin is if an action is not matched to a sentence.

    Attributes:
      words: What the two share.
      place: `choice` or `rival`.
      sentence: As it was written.
      steps_back: 0 is this passage.
      effect: In the units of the margin.
      decisive: Whether it is among the fewest first matches without which the order turns.
    """

    words: str
    place: str
    sentence: str
    steps_back: int
    effect: float
    decisive: bool


class Term(NamedTuple):
    """The part of a margin that comes from a phrase, which one of the two replies has.

    `place` is `choice` or `rival`. `when` is the cue that it needs, in words, if it needs one.
    """

    phrase: str
    place: str
    when: str | None
    contribution: float


@dataclasses.dataclass(frozen=True)
class Reasons:
    """One decision, taken apart. Numbers are in the units of `Policy.values`.

    Attributes:
      choice: The action explained.
      rival: The best of the others; `choice` itself if there is no other.
      values: Each action's expected return, with the action gap undone.
      q: Each action's Q as it was learned, with the gap.
      theta: For Q-LDA, the observation's topic proportions `[S]` and the actions' `[A, T]`.
      weights: For Q-LDA, U `[T, S]`.
      terms: In a ranking of logged replies, the part of the margin that is not the topics'.
      topic_values: There, the topics' part of each value.
      cues: For Q-LDA, the part of each `q` that comes from cues, if it reads any.
    """

    choice: int
    rival: int
    values: list[float]
    q: list[float]
    theta: Sides[np.ndarray] | None
    weights: np.ndarray | None
    _delete: Callable[[], tuple[list[Word], float]] = dataclasses.field(repr=False, compare=False)
    _find_cause: Callable[[], Cause | None] | None = dataclasses.field(repr=False, compare=False)
    terms: Sequence[Term] = ()
    topic_values: list[float] | None = None
    cues: list[float] | None = None
    _unmatch: Callable[[], list[Match]] = dataclasses.field(default=list, repr=False, compare=False)

    @functools.cached_property
    def _deletions(self) -> tuple[list[Word], float]:
        return self._delete()

    @property
    def words(self) -> list[Word]:
        """Every known word of the three texts, those that help the choice most first."""
        return self._deletions[0]

    @property
    def memory(self) -> float:
        """How much smaller the margin is for an agent that forgot the episode so far."""
        return self._deletions[1]

    @functools.cached_property
    def cause(self) -> Cause | None:
        """The earlier passage that most of the margin rests on, if there is one."""
        return self._find_cause and self._find_cause()

    @functools.cached_property
    def matches(self) -> list[Match]:
        """What the two actions share with the sentences read, those that widen the margin first."""
        return self._unmatch()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "cause": self.cause,
            "_deletions": self._deletions,
            "_find_cause": None,
            "_delete": None,
            "matches": self.matches,
            "_unmatch": None,
        }

    @property
    def margin(self) -> float:
        """The choice's value less the rival's."""
        return self.values[self.choice] - self.values[self.rival]

    def contributions(self, action: int) -> np.ndarray | None:
        """Returns the terms `[T, S]` that add up to an action's `q`; None without topics.

        What its cues add is spread over them by θ.
        """
        if self.theta is None or self.weights is None:
            return None
        weights = self.weights + (self.cues[action] if self.cues else 0)
        return self.theta.action[action, :, None] * weights * self.theta.observation

    def cue_margin(self, rival: int | None = None) -> float:
        """Returns the part of the margin over `rival` that comes from cues."""
        rival = self.rival if rival is None else rival
        if not self.cues or self.q[self.choice] == self.q[rival]:
            return 0.0
        cues, values, q = (x[self.choice] - x[rival] for x in (self.cues, self.values, self.q))
        return cues * values / q

    def pairs(self, rival: int | None = None, most: int | None = None) -> list[Pair]:
        """Returns what adds up to the topics' part of the margin over `rival`, largest first."""
        rival = self.rival if rival is None else rival
        if self.theta is None or self.weights is None or self.q[self.choice] == self.q[rival]:
            return []
        ours, theirs = self.theta.action[[self.choice, rival]]
        # What both actions are worth in a situation explains nothing, and cancels in the sum.
        centred = self.weights - (ours + theirs) @ self.weights / 2
        terms = (ours - theirs)[:, None] * centred * self.theta.observation
        values, q = (x[self.choice] - x[rival] for x in (self.topic_values or self.values, self.q))
        order = np.argsort(-np.abs(terms), None, "stable")[: most if values else 0]
        places = zip(*np.unravel_index(order, terms.shape), strict=True)
        return [Pair(int(s), int(t), float(terms[t, s] * values / q)) for t, s in places]
