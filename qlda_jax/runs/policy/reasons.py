"""Why one action is worth more than another: pairs of topics, words, and memory.

Axes: A actions, S observation topics, T action topics, W word slots.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, AgentState, Params, View, read
from qlda_jax.runs.policy.causes import Cause
from qlda_jax.text.bags import Bag, Sides, round_up

PLACES = ("observation", "choice", "rival")
_VARIANTS_AT_ONCE = 32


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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "cause": self.cause,
            "_deletions": self._deletions,
            "_find_cause": None,
            "_delete": None,
        }

    @property
    def margin(self) -> float:
        """The choice's value less the rival's."""
        return self.values[self.choice] - self.values[self.rival]

    def contributions(self, action: int) -> np.ndarray | None:
        """Returns the terms `[T, S]` that add up to an action's `q`; None without topics."""
        if self.theta is None:
            return None
        return self.theta.action[action, :, None] * self.weights * self.theta.observation

    def pairs(self, rival: int | None = None, most: int | None = None) -> list[Pair]:
        """Returns what adds up to the margin over `rival`, less its `terms`, the largest first."""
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


@compiled(num_static=1)
def margins_without(
    agent: Agent, params: Params, state: AgentState, first: chex.Array, view: View, two: chex.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns Q of one of `two` actions less that of the other, with one thing left out at a time.

    Returns:
      The margins without each word slot of the observation and of the two actions, end to end,
      and the margin without memory.
    """
    if agent.independent_actions:
        hashes = view.hashes._replace(action=view.hashes.action[two])
        view = View(view.observation, view.actions.take(two), jnp.ones(2, bool), hashes)
        two = jnp.arange(2)
    width, action_width = len(view.observation.words), view.actions.words.shape[1]
    num_slots = width + 2 * action_width

    def margin(index: jax.Array) -> jax.Array:
        own, theirs = jnp.split(jnp.arange(num_slots) != index, [width])
        counts = jnp.asarray(view.actions.counts).at[two].multiply(theirs.reshape(2, -1))
        observation = Bag(view.observation.words, view.observation.counts * own)
        changed = view._replace(observation=observation, actions=Bag(view.actions.words, counts))
        q = read(agent, params, state, first | (index == num_slots), changed).q
        return q[two[0]] - q[two[1]]

    variants = jnp.arange(round_up(num_slots + 1, _VARIANTS_AT_ONCE))
    margins = jax.lax.map(margin, variants, batch_size=_VARIANTS_AT_ONCE)
    return margins[:num_slots], margins[num_slots]
