"""Plays Gymnasium environments whose observations are text, or have a text form."""

import enum
import importlib
import importlib.util
import numbers
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium

_COMMAND_KEYS = ("admissible_commands", "valid_actions")
_LONGEST_EPISODE = 10_000
_NUM_LIMITS_SEEN = 50


class Bridge:
    """One environment."""

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        spec = _spec(name)
        # The trainer keeps time, so that its own limit may replace the registered one.
        self._limit = options.get("max_episode_steps", spec.max_episode_steps)
        options = {**options, "max_episode_steps": -1, "disable_env_checker": True}
        self._env: Any = gymnasium.make(spec, **options)
        observation, _ = self._env.reset(seed=0)
        self._is_grid = _is_grid(self._env, observation)
        if not any(isinstance(value, str) for _, value in _leaves(observation)):
            self._env.close()
            if "ansi" not in self._env.metadata.get("render_modes", ()):
                raise ValueError("its observations hold no text, and it has no `ansi` render mode")
            self._env = gymnasium.make(spec, **{**options, "render_mode": "ansi"})
        self._names = _action_names(self._env)

    @property
    def max_steps(self) -> int | None:
        """The time limit. That of BabyAI depends on the mission."""
        limits = [self._limit] if self._limit else []
        for seed in range(_NUM_LIMITS_SEEN if self._is_grid and not limits else 0):
            self._env.reset(seed=seed)
            limits.append(self._env.unwrapped.max_steps)
        return min(int(max(limits)), _LONGEST_EPISODE) if limits else None

    def reset(self, seed: int) -> tuple[str, list[str]]:
        """Starts an episode."""
        observation, info = self._env.reset(seed=seed)
        return self._text(observation), self._offer(info)

    def step(self, index: int) -> tuple[str, list[str], float, bool]:
        """Takes an action. An episode that is both terminated and truncated has ended."""
        observation, reward, terminated, truncated, info = self._env.step(self._offered[index][1])
        actions = [] if terminated else self._offer(info)
        return self._text(observation), actions, float(reward), bool(truncated and not terminated)

    def close(self) -> None:
        """Closes the environment."""
        self._env.close()

    def _text(self, observation: Any) -> str:
        if self._is_grid:
            from grid_words import describe

            return describe(observation)
        lines = [self._env.render()] if self._env.render_mode == "ansi" else []
        for key, value in _leaves(observation):
            if isinstance(value, str):
                lines.append(value)
            elif isinstance(value, numbers.Integral):
                lines.append(f"{key} {value}")
        return "\n".join(lines)

    def _offer(self, info: dict[str, Any]) -> list[str]:
        self._offered: list[tuple[str, Any]]
        if self._names:
            mask = info.get("action_mask", ())
            self._offered = [named for named, open in zip(self._names, mask) if open] or self._names
        else:
            commands = next((info[key] for key in _COMMAND_KEYS if key in info), ())
            self._offered = [(command, command) for command in commands]
        if not self._offered:
            raise ValueError(f"its actions are text, and `info` lists no {_COMMAND_KEYS[0]}")
        return [name for name, _ in self._offered]


def _spec(name: str) -> Any:
    module, _, name = name.rpartition(":")
    if module:
        importlib.import_module(module)
    elif name not in gymnasium.registry and importlib.util.find_spec("minigrid"):
        importlib.import_module("minigrid")
    try:
        return gymnasium.spec(name)
    except gymnasium.error.Error as error:
        hint = "" if module else " If a module registers it, write gym:MODULE:ID."
        raise ValueError(f"{str(error).strip()}{hint}") from None


def _is_grid(env: Any, observation: Any) -> bool:
    """Whether these are MiniGrid's own observations, which a wrapper may have replaced."""
    grids = sys.modules.get("minigrid.minigrid_env")
    if not grids or not isinstance(env.unwrapped, grids.MiniGridEnv):
        return False
    return (
        isinstance(observation, dict) and env.observation_space is env.unwrapped.observation_space
    )


def _leaves(value: Any, key: object = "observation") -> Iterator[tuple[object, Any]]:
    if isinstance(value, (Mapping, tuple)):
        for name, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(part, name if isinstance(name, str) else key)
    else:
        yield key, value


def _action_names(env: Any) -> list[tuple[str, int]]:
    """Returns each discrete action with its name, and none if actions are text."""
    space, inner = env.action_space, env.unwrapped
    if isinstance(space, gymnasium.spaces.Text):
        return []
    if not isinstance(space, gymnasium.spaces.Discrete):
        raise ValueError(f"its actions are a {type(space).__name__}, not Discrete or Text")
    values = range(space.start, space.start + space.n)
    if space != inner.action_space:  # A wrapper has renumbered them.
        named = []
    elif isinstance(getattr(inner, "actions", None), enum.EnumMeta):
        named = [(action.name, action.value) for action in inner.actions if action.value in values]
    elif hasattr(inner, "get_action_meanings"):
        named = list(zip(inner.get_action_meanings(), values))
    else:  # Gymnasium's own environments name them by constants, such as LEFT = 0.
        constants = vars(sys.modules[type(inner).__module__]).items()
        named = [(name, n) for name, n in constants if name.isupper() and type(n) is int]
        named = [pair for pair in named if pair[1] in values]
    named.sort(key=lambda pair: pair[1])
    if [value for _, value in named] != list(values):
        return [(f"action {value}", value) for value in values]
    return [(name.lower().replace("_", " "), value) for name, value in named]
