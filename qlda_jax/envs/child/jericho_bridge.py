"""Plays the Z-machine games that Jericho supports."""

import hashlib
import importlib.util
import sys
import warnings
from typing import Any

import jericho

_TAGGER = "en_core_web_sm"
# For a turn in which Jericho finds no action that changes the world, such as a question.
_LAST_RESORTS = ["no", "wait", "yes"]
_FIXED_CHANCE = (1, 0, 0)  # A state of the interpreter's random generator.
_valid: dict[bytes, list[str]] = {}


class Bridge:
    """One game. A turn's text is the last response, the room and the inventory."""

    def __init__(self, path: str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", jericho.UnsupportedGameWarning)
            self._env = jericho.FrotzEnv(path)
        if not self._env.is_fully_supported or not self._env.bindings:
            raise ValueError("Jericho does not support this game, so it can't list its actions")
        if not importlib.util.find_spec(_TAGGER):  # Jericho would download it unasked.
            raise ValueError(
                f"Jericho needs a model to list actions: python -m spacy download {_TAGGER}"
            )
        # Some games begin with points.
        self.optimal_return = self._env.get_max_score() - self._env.reset()[1]["score"]

    def reset(self, seed: int) -> tuple[str, list[str], float]:
        """Starts an episode."""
        self._env.seed(seed % (2**31 - 1) + 1)  # A C int. Jericho reads 0 as no seed.
        return self._turn(self._env.reset()[0], 0, False)

    def step(self, index: int) -> tuple[str, list[str], float]:
        """Takes an action. The reward is the change in score."""
        return self._turn(*self._env.step(self._actions[index])[:3])

    def close(self) -> None:
        """Releases the interpreter."""
        self._env.close()

    def _turn(self, response: str, reward: float, done: bool) -> tuple[str, list[str], float]:
        if done:
            return response.strip(), [], reward
        parts, saved = [response], self._env.get_state()
        for command in ("look", "inventory"):
            parts.append(self._env.step(command)[0])
            self._env.set_state(saved)
        self._actions: list[str] = self._valid_actions(saved)
        return "\n".join(dict.fromkeys(part.strip() for part in parts)), self._actions, reward

    def _valid_actions(self, saved: Any) -> list[str]:
        """Jericho tries thousands of commands, so its answer for a state is kept."""
        memory, stack, *registers, _, narrative = saved
        key = hashlib.sha256(memory.tobytes() + stack.tobytes() + repr(registers).encode()).digest()
        if key not in _valid:
            # With the episode's own chance, the list would depend on who came here first.
            self._env.set_state((memory, stack, *registers, _FIXED_CHANCE, narrative))
            # In parallel, every copy would start a process per core.
            found = self._env.get_valid_actions(use_parallel=False)
            _valid[key] = sorted(set(map(sys.intern, found))) or _LAST_RESORTS
            self._env.set_state(saved)
        return _valid[key]
