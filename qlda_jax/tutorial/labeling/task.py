"""What the shared loop needs from a system.

Axes: T items, L words of an item, E embedding size, A labels, C classes, N items of a split.
"""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from qlda_jax.agents.base import Params
from qlda_jax.tutorial.labeling.rows import Rows
from qlda_jax.tutorial.labeling.sequences import Batches, Example, Items

Row = dict[str, Any]
NUM_EXAMPLES = 20  # In the report.


class Play(NamedTuple):
    """One labelling of one sequence."""

    logits: jax.Array  # [T, A] of the policy
    choices: jax.Array  # [T]
    returns: jax.Array  # [T], the reward from each item on
    loss: jax.Array  # [] of the model
    log_probs: jax.Array  # [T, C], the model's classes


class Labelled(NamedTuple):
    """The labels `[N]` of a split's items, and the model's log-probabilities `[N, C]`."""

    choices: np.ndarray
    log_probs: np.ndarray


# Labels a split as the named contestant does, or with the choices given.
Labeller = Callable[[str, Batches, np.ndarray | None], Labelled]


class Rival(NamedTuple):
    """A baseline: a model that learns from fixed labels instead of a policy's.

    Attributes:
      task: Its model. If that is ours, the two share their warm start.
      labels: Gives the labels of the training items for an epoch; by default their `warm` ones.
    """

    task: Task
    labels: Callable[[Labeller, Batches], np.ndarray] = lambda _, train: train.column("warm")


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """A system's model, policy, reward and scores. It is a static argument of compiled code."""

    num_classes: int
    embedding_size: int
    num_units: int

    group: ClassVar[str] = ""  # The column that gathers rows into a sequence, if any does.
    supervised: ClassVar[bool] = True  # Whether the label column may be learned from.
    added: ClassVar[tuple[str, ...]]  # The keys of what `describe` gives a row.

    @property
    def num_labels(self) -> int:
        """A."""
        return 2

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Params:
        """Returns the parameters `model` and `policy`."""

    @abc.abstractmethod
    def encode(self, model: Params, x: jax.Array, example: Example) -> Any:
        """Returns what all labellings of a sequence share, from its word vectors `[T, L, E]`."""

    @abc.abstractmethod
    def play(
        self, params: Params, encoded: Any, example: Example, push: jax.Array, weight: Any
    ) -> Play:
        """Labels a sequence by the highest logit plus `push` `[T, A]`. `weight` is γ."""

    @abc.abstractmethod
    def arrange(self, rows: Rows, members: Sequence[int]) -> list[Items]:
        """Returns the sequences of some rows."""

    @abc.abstractmethod
    def score(self, batches: Batches, labelled: Labelled) -> float:
        """Returns the score by which validation picks an epoch."""

    @abc.abstractmethod
    def rivals(self) -> dict[str, Rival]:
        """Returns the baselines by name."""

    @abc.abstractmethod
    def conclude(self, rows: Rows, parts: dict[str, Batches], label: Labeller) -> Row:
        """Returns the summary, with `verdict`, `exhibits`, and any `tables` by file name."""

    @abc.abstractmethod
    def describe(self, rows: Rows, batches: Batches, labelled: Labelled) -> dict[int, Row]:
        """Returns the result for each row of new text."""


def by_sequence(batches: Batches, values: np.ndarray) -> list[np.ndarray]:
    """Cuts values `[N, ...]` into their sequences."""
    return np.split(values, np.cumsum(list(map(len, batches.sequences)))[:-1])
