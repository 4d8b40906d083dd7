"""The interface between a game and the trainer (docs/games.md)."""

import numbers
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from qlda_jax._util.errors import QldaError

MAX_ACTIONS = 10_000
MAX_STEPS = 10_000
MAX_REWARD = 1e15
MAX_CHARACTERS = 1_000_000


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

    It may also have `max_steps`, `optimal_return`, `version`, `reset_test(seed)` and `close()`.
    """

    def reset(self, seed: int) -> Turn:
        """Starts an episode, all of whose chance follows from `seed`."""

    def step(self, index: int) -> Turn:
        """Takes the action at `index` in the last turn's actions."""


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


def is_reward(value: Any) -> bool:
    """Whether `value` is a finite number of a size that training can hold."""
    real = isinstance(value, float | int | numbers.Real) and not isinstance(value, bool)
    return real and abs(value) <= MAX_REWARD
