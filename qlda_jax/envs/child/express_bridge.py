"""Plays TextWorldExpress games."""

import copy
import functools
from typing import Any

from textworld_express import TextWorldExpressEnv


@functools.cache
def _first_environment() -> Any:
    # The trainer keeps time, so that a time limit is never mistaken for an ending.
    return TextWorldExpressEnv(envStepLimit=float("inf"))


class Bridge:
    """One game. A turn's text is the task, the last response, the room and the inventory."""

    max_steps = 50
    optimal_return = 1.0

    def __init__(self, name: str, parameters: str, test_fold: str) -> None:
        # An environment starts a Java process; its copies share that one.
        self._env = copy.copy(_first_environment())
        self._env.server = self._env._gateway.jvm.textworldexpress.runtime.PythonInterface()
        names = self._env.getGameNames()
        if name not in names:
            raise ValueError(f"the games are {', '.join(names)}")
        self._env.load(name, parameters)
        self._test_fold = test_fold

    def reset(self, seed: int) -> tuple[str, list[str], float]:
        """Starts one of the training games."""
        return self._reset(seed, "train")

    def reset_dev(self, seed: int) -> tuple[str, list[str], float]:
        """Starts one of the games for tuning."""
        return self._reset(seed, "dev")

    def reset_test(self, seed: int) -> tuple[str, list[str], float]:
        """Starts one of the held-out games."""
        return self._reset(seed, self._test_fold)

    def step(self, index: int) -> tuple[str, list[str], float]:
        """Takes an action. The reward is the change in score."""
        _, reward, _, info = self._env.step(self._actions[index])
        return self._turn(info, reward)

    def _reset(self, seed: int, fold: str) -> tuple[str, list[str], float]:
        seeds = _seeds(fold)
        return self._turn(self._env.reset(seed=seeds[seed % len(seeds)], gameFold=fold)[1], 0.0)

    def _turn(self, info: dict[str, Any], reward: float) -> tuple[str, list[str], float]:
        self._actions = [] if info["done"] else sorted(set(info["validActions"]))
        parts = (info[key] for key in ("taskDescription", "observation", "look", "inventory"))
        return "\n".join(dict.fromkeys(parts)), self._actions, reward


@functools.cache
def _seeds(fold: str) -> list[int]:
    return getattr(_first_environment(), f"getValidSeeds{fold.title()}")()
