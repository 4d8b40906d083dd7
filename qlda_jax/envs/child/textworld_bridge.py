"""Plays TextWorld's .z8 games."""

import re
from typing import Any

import textworld

# The prompt, and the status line with its move counter.
_STATUS = re.compile(r"\n>[^\n]*\s*\Z")


class Bridge:
    """One game. A turn's text is the objective, the last response, the room and the inventory."""

    def __init__(self, path: str) -> None:
        wanted = textworld.EnvInfos(
            admissible_commands=True,
            description=True,
            inventory=True,
            objective=True,
            max_score=True,
            score=True,
        )
        self._env = textworld.start(path, request_infos=wanted)
        self.optimal_return = self._env.reset()["max_score"]

    def reset(self, seed: int) -> tuple[str, list[str], float]:
        """Starts an episode. The opening response is left out: it is mostly a banner."""
        self._env.seed(seed + 1)  # Seed 0 would mean the clock.
        self._score = 0
        return self._turn(self._env.reset(), "", False)

    def step(self, index: int) -> tuple[str, list[str], float]:
        """Takes an action. The reward is the change in score."""
        state, _, done = self._env.step(self._actions[index])
        return self._turn(state, _STATUS.sub("", state.feedback), done)

    def close(self) -> None:
        """Releases the interpreter."""
        self._env.close()

    def _turn(self, state: Any, response: str, done: bool) -> tuple[str, list[str], float]:
        reward, self._score = state["score"] - self._score, state["score"]
        self._actions = [] if done else list(state["admissible_commands"])
        parts = (state["objective"], response, state["description"], state["inventory"])
        return "\n".join(dict.fromkeys(p.strip() for p in parts if p)), self._actions, reward
