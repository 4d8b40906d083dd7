"""Plays TextWorldExpress games."""

import functools
from typing import Any

from textworld_express import TextWorldExpressEnv

# Java has one set of objects per sorting problem, and a game that starts takes them away from any
# other. This says which copy has them. One that has lost them plays its episode again.
_holders: dict[tuple[str, int], Any] = {}


@functools.cache
def _first_environment() -> Any:
    # The trainer keeps time, so that a time limit is never mistaken for an ending.
    return TextWorldExpressEnv(envStepLimit=float("inf"))


class _Guest(TextWorldExpressEnv):
    """An environment on the Java process of the first, which alone may close it."""

    def __init__(self) -> None:
        self.__dict__.update(vars(_first_environment()))
        self.server = self._gateway.jvm.textworldexpress.runtime.PythonInterface()

    def close(self) -> None:
        pass

    def reset(self, **options: Any) -> Any:
        self._task = ""
        return super().reset(**options)

    def getTaskDescription(self) -> str:
        """The library asks Java for this at every step, though an episode has one task."""
        self._task = self._task or super().getTaskDescription()
        return self._task


class Bridge:
    """One game. A turn's text is the task, the last response, the room and the inventory."""

    max_steps = 50
    optimal_return = 1.0

    def __init__(self, name: str, parameters: str, test_fold: str) -> None:
        self._env = _Guest()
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
        if self._shared and _holders[self._shared] is not self:
            taken = [info["lastActionStr"] for info in self._env.runHistory[1:]]
            self._start()
            for action in taken:
                self._env.step(action)
        _, reward, _, info = self._env.step(self._actions[index])
        return self._turn(info, reward)

    def _reset(self, seed: int, fold: str) -> tuple[str, list[str], float]:
        seeds = _seeds(fold)
        seed = seeds[seed % len(seeds)]
        self._game = {"seed": seed, "gameFold": fold}
        is_sorting = self._env.gameName == "sorting"
        self._shared = (fold, seed % _num_sorting_problems(fold)) if is_sorting else None
        return self._turn(self._start(), 0.0)

    def _start(self) -> dict[str, Any]:
        if self._shared:
            _holders[self._shared] = self
        return self._env.reset(**self._game)[1]

    def _turn(self, info: dict[str, Any], reward: float) -> tuple[str, list[str], float]:
        self._actions = [] if info["done"] else sorted(set(info["validActions"]))
        parts = (info[key] for key in ("taskDescription", "observation", "look", "inventory"))
        return "\n".join(dict.fromkeys(parts)), self._actions, reward


@functools.cache
def _seeds(fold: str) -> list[int]:
    return getattr(_first_environment(), f"getValidSeeds{fold.title()}")()


@functools.cache
def _num_sorting_problems(fold: str) -> int:
    data = _first_environment()._gateway.jvm.textworldexpress.data
    problems = getattr(getattr(data, "SortingProblemGenerator$"), "MODULE$")
    return len(getattr(problems, f"{fold}Set")())
