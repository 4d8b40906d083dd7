"""The two interfaces of a game (docs/games.md). It does not import JAX."""

import abc
import numbers
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from qlda_jax._util.errors import QldaError

MAX_ACTIONS = 10_000
MAX_STEPS = 10_000
MAX_REWARD = 1e15
MAX_CHARACTERS = 1_000_000
# The method that starts an episode of each fold. A game without one starts it by `reset`.
RESETS = {"train": "reset", "dev": "reset_dev", "test": "reset_test"}


class Turn(NamedTuple):
    """What a game shows after a reset or a step. A plain tuple of these fields also serves.

    Attributes:
      text: The passage to read.
      actions: The choices. None at all means that the episode has ended.
      reward: Received on arriving here.
      cut_off: The game stopped the episode although it could have gone on, with `actions`.
    """

    text: str
    actions: Sequence[str]
    reward: float = 0.0
    cut_off: bool = False


class Game(Protocol):
    """One copy of a text game.

    It may also have `max_steps`, `optimal_return`, `version`, `reset_dev(seed)`,
    `reset_test(seed)` and `close()`.
    """

    def reset(self, seed: int) -> Turn:
        """Starts an episode, all of whose chance follows from `seed`."""

    def step(self, index: int) -> Turn:
        """Takes the action at `index` in the last turn's actions."""


class ArrayTurn(NamedTuple):
    """What an `ArrayGame` shows. A is the most actions of any turn.

    Attributes:
      observation: The passage's place in `observations`; or `[P]` of them, joined by spaces.
      actions: `[A]` places in `actions`, and -1 for no action. With none, the episode has ended.
      reward: Received on arriving here.
      answers: In a game that pays only 1 or 0 for its last choice, `[A]` may mark those that would
        earn the 1. REINFORCE then need not wait for a lucky hit.
    """

    observation: Any
    actions: Any
    reward: Any = 0.0
    answers: Any = None


class ArrayGame:
    """A game whose rules are pure JAX functions of one episode. Its state is any pytree."""

    observations: Sequence[str]
    actions: Sequence[str]
    max_steps = 100
    optimal_return: float | None = None
    version: Any = None
    is_array_game = True  # How a game's own process says so.

    def reset(self, key: Any) -> tuple[Any, ArrayTurn]:
        """Starts an episode."""
        raise NotImplementedError("an ArrayGame needs reset(key)")

    def step(self, state: Any, choice: Any, key: Any) -> tuple[Any, ArrayTurn]:
        """Takes the action at `choice` in the last turn's actions."""
        raise NotImplementedError("an ArrayGame needs step(state, choice, key)")

    def reset_dev(self, key: Any) -> tuple[Any, ArrayTurn]:
        """Starts an episode on which settings are compared."""
        return self.reset(key)

    def reset_test(self, key: Any) -> tuple[Any, ArrayTurn]:
        """Starts an episode that scores the policy."""
        return self.reset(key)


class CompiledGame(abc.ABC):
    """A game made of arrays, as it is opened: a story, a graph, or a user's `ArrayGame`.

    Attributes:
      fingerprint: Identifies the game when a run is resumed.
      repeats: Training episodes in a row that begin alike, so that each has others as a baseline.
      folds: Those whose episodes begin otherwise than training's.
      has_prose: False if its texts are only names, which have no order and nothing to match.
    """

    observations: Sequence[str]
    actions: Sequence[str]
    max_steps: int
    fingerprint: str
    optimal_return: float | None = None
    repeats = 1
    has_prose = True
    folds: tuple[str, ...] = ()

    @property
    @abc.abstractmethod
    def rules(self) -> Any:
        """A pytree with the methods of an `ArrayGame`. Its leaves are the game's tables."""

    def copy(self) -> Game:
        """Returns a copy that is played on the host, a step at a time."""
        from qlda_jax.envs.arrays import HostCopy

        return HostCopy(self, self.rules)

    def bounds(self) -> tuple[float | None, float | None]:
        """Returns the exact returns of random and of the best play, where they are known."""
        return None, self.optimal_return

    def assess(self, actor: Any, temperature: float) -> dict[str, Any]:
        """Returns the game's own scores of a softmax policy, and any `exhibits` to report."""
        return {}

    def passage(self, parts: Iterable[int]) -> str:
        """Returns the text of an observation."""
        return " ".join(self.observations[part] for part in parts)


def checked_turn(value: Any, first: bool) -> Turn:
    """Returns `value` as a turn, or raises an error that says what is wrong with it."""
    if not isinstance(value, tuple | list) or not 2 <= len(value) <= len(Turn._fields):
        raise QldaError(f"{reprlib.repr(value)}, not a Turn(text, actions, reward, cut_off)")
    text, actions, reward, cut_off = Turn(*value)
    if not isinstance(text, str):
        raise QldaError(f"the text {reprlib.repr(text)}, which is not a string")
    if not isinstance(actions, tuple | list) or not all(isinstance(a, str) for a in actions):
        raise QldaError(f"the actions {reprlib.repr(actions)}, which are not a list of strings")
    if not is_reward(reward):
        raise QldaError(f"the reward {reprlib.repr(reward)}, not a number within ±{MAX_REWARD:g}")
    if not isinstance(cut_off, bool | np.bool_):
        raise QldaError(f"cut_off={reprlib.repr(cut_off)}, which is not True or False")
    if len(actions) > MAX_ACTIONS:
        raise QldaError(f"{len(actions):,} actions; the limit is {MAX_ACTIONS:,}")
    if max(map(len, (text, *actions))) > MAX_CHARACTERS:
        raise QldaError(f"a text of over {MAX_CHARACTERS:,} characters, which is the limit")
    if first and (cut_off or not actions):
        raise QldaError("an episode that is over before its first choice")
    if cut_off and not actions:
        raise QldaError("cut_off=True without the actions that would have been offered")
    return Turn(text, tuple(actions), float(reward), bool(cut_off))


def check_attributes(max_steps: Any, optimal_return: Any) -> None:
    """Raises unless a game's optional attributes are sound."""
    if not isinstance(max_steps, int) or not 1 <= max_steps <= MAX_STEPS:
        raise QldaError(f"max_steps must be a whole number from 1 to {MAX_STEPS:,}")
    if optimal_return is not None and not is_reward(optimal_return):
        raise QldaError("optimal_return must be a finite number or None")


def check_fold(fold: str) -> None:
    """Raises unless `fold` names one."""
    if fold not in RESETS:
        raise QldaError(f"fold must be {' or '.join(RESETS)}, not {fold!r}")


def is_reward(value: Any) -> bool:
    """Whether `value` is a finite number of a size that training can hold."""
    real = isinstance(value, float | int | numbers.Real) and not isinstance(value, bool)
    return real and abs(value) <= MAX_REWARD
