"""What the algorithm needs from a learner, and what it gives one."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from qlda_jax.agents.base import Agent, Params
from qlda_jax.learners.acting import Exploration
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Sides

Metrics = dict[str, Any]
Learned = tuple[Params, Any, Metrics]  # With the learner's own state in the middle.


class Experience(struct.PyTreeNode):
    """What one round offers to learn from.

    Attributes:
      episodes: The round's own for an on-policy learner, and else all in the replay buffer.
      texts: What their ids stand for.
      met: For each side, `[D]`: whether a text is in the replay buffer.
      num_words: The sizes of the vocabularies.
      share_left: The share of the schedule that is left as this round begins.
      share: The share that the round takes.
      max_steps: The most choices of an episode.
      replay: How many replays came before.
      lent_scale: The return for which a Q of 1 stood at a warm start, or 0.
      dry: Whether the host is timing all but the updates.
    """

    episodes: Any
    texts: Texts
    met: Sides[jax.Array]
    num_words: Sides[jax.Array]
    share_left: Any
    share: Any
    max_steps: int = struct.field(pytree_node=False)
    replay: Any = 0
    lent_scale: Any = 0.0
    dry: Any = None


@dataclasses.dataclass(frozen=True)
class Learner(abc.ABC):
    """Turns episodes into better parameters, with pure functions. Make it a frozen dataclass.

    Its fields that are floats other than 0 are its rates. They reach its methods as arrays, so
    that they can be vmapped. All other fields are static.
    """

    # If so, it gets only the episodes of the round, played by the bare softmax policy.
    on_policy = False
    # If so, `step` does work besides its updates, and passes just those through `unless_dry`.
    prepares = False
    # If above 0, a run keeps its best greedy policy. Finding it takes up to this share of a replay.
    match_share = 0.0

    @property
    def num_rounds(self) -> int:
        """The rounds of playing and learning in a replay, among which its episodes are shared."""
        return 1

    @abc.abstractmethod
    def init(self, params: Params) -> Any:
        """Returns the learner's state, such as an optimiser's. It grows as parameters do."""

    @abc.abstractmethod
    def step(
        self, agent: Agent, params: Params, state: Any, experience: Experience, key: jax.Array
    ) -> Learned:
        """Learns from one round. Returns the parameters, its state, and scalars for metrics.jsonl.

        Among those, `trained_steps` counts the steps that went through a gradient, and
        `reward_scale` is the return for which a Q of 1 stands.
        """

    def exploration(self, share_left: jax.Array) -> Exploration:
        """Returns how to play a replay, when this share of the schedule is left."""
        return Exploration(temperature=1.0)


def split_rates(learner: Learner) -> tuple[Learner, dict[str, float]]:
    """Returns a learner without its rates, which is static, and the rates."""
    rates = {name: x for name, x in vars(learner).items() if isinstance(x, float) and x}
    return with_rates(learner, dict.fromkeys(rates)), rates


def with_rates(learner: Learner, rates: dict[str, Any]) -> Any:
    """Returns the learner with these rates."""
    return dataclasses.replace(learner, **rates)


def is_off(rate: Any) -> bool:
    """Whether a rate is a static 0, so that what it drives need not be compiled."""
    return isinstance(rate, int | float) and not rate


def unless_dry(dry: Any, update: Callable[[Params, Any], tuple], params: Params, state: Any) -> Any:
    """Returns `update(params, state)`; in a dry run, those two as they are, and zeros."""
    if dry is None:
        return update(params, state)
    update = jax.jit(update)  # So that it is traced once.
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(update, params, state)[2])
    return jax.lax.cond(dry, lambda *same: (*same, zeros), update, params, state)
