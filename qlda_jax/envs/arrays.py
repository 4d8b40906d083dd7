"""Opens a user's `ArrayGame`, and plays any game made of arrays on the host."""

import functools
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.protocol import (
    RESETS,
    ArrayGame,
    ArrayTurn,
    CompiledGame,
    Turn,
    check_attributes,
)


def luck_of(key: jax.Array) -> jax.Array:
    """Returns a number from 0 to 1 for a key that `split` or `fold_in` made, and uses the key up.

    Such a key is random bits already, and each further draw costs a loop to compile and to run.
    """
    return jax.random.key_data(key)[..., 0] / 2.0**32


def draw(weights: jax.Array, luck: jax.Array) -> jax.Array:
    """Returns an index in proportion to `weights` `[A]`, given `luck` from 0 to 1.

    One number serves the draw: noise for each of hundreds of actions would cost far more.
    """
    below = jnp.cumsum(weights)
    return jnp.argmax((below >= luck * below[-1] * (1 - 1e-6)) & (weights > 0))


class OwnGame(CompiledGame):
    """A user's game, held to the interface."""

    def __init__(self, game: ArrayGame, max_steps: int = 0) -> None:
        self._game, self.optimal_return = game, game.optimal_return
        self.max_steps = max_steps or game.max_steps
        check_attributes(self.max_steps, self.optimal_return)
        self.observations, self.actions = (_texts(game, n) for n in ("observations", "actions"))
        self.folds = tuple(
            fold
            for fold in ("dev", "test")
            if getattr(getattr(game, RESETS[fold]), "__func__", None)
            is not getattr(ArrayGame, RESETS[fold])
        )
        content = [self.observations, self.actions, str(game.version), game.max_steps]
        self.fingerprint = hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @functools.cached_property
    def rules(self) -> _OwnRules:
        rules = _OwnRules(self._game, _first_places(self.observations), _first_places(self.actions))
        key = jax.random.key(0)
        try:
            first = jax.eval_shape(rules.reset, key)
            others = (
                *(jax.eval_shape(getattr(rules, RESETS[fold]), key) for fold in self.folds),
                jax.eval_shape(rules.step, first[0], 0, key),
            )
        except Exception as error:
            cause = f"{type(error).__name__}: {str(error).splitlines()[0]}"
            raise QldaError(f"the game's rules do not run under jax.jit: {cause}") from error
        if first[1].observation.ndim > 1 or first[1].actions.ndim != 1:
            raise QldaError("a turn needs one observation, or a row of them, and a row of actions")
        shapes = [jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", x) for x in (first, *others)]
        for other in shapes[1:]:
            if other != shapes[0]:
                raise QldaError(f"states and turns must keep their types: {shapes[0]}, not {other}")
        return rules

    def copy(self) -> HostCopy:
        return HostCopy(self, self.rules.replace(checks=False))


class _OwnRules(struct.PyTreeNode):
    """Equal texts become one. An id outside the lists turns the reward into NaN."""

    game: ArrayGame = struct.field(pytree_node=False)
    observations: Any  # For each text, the first place at which it stands.
    actions: Any
    checks: bool = struct.field(pytree_node=False, default=True)

    def reset(self, key: jax.Array) -> tuple[Any, ArrayTurn]:
        return self._checked(*self.game.reset(key))

    def reset_dev(self, key: jax.Array) -> tuple[Any, ArrayTurn]:
        return self._checked(*self.game.reset_dev(key))

    def reset_test(self, key: jax.Array) -> tuple[Any, ArrayTurn]:
        return self._checked(*self.game.reset_test(key))

    def step(self, state: Any, choice: jax.Array, key: jax.Array) -> tuple[Any, ArrayTurn]:
        return self._checked(*self.game.step(state, choice, key))

    def _checked(self, state: Any, shown: Any) -> tuple[Any, ArrayTurn]:
        turn = ArrayTurn(*shown)
        observation, actions = (jnp.asarray(ids, jnp.int32) for ids in turn[:2])
        reward = jnp.asarray(turn.reward, jnp.float32)
        if self.checks:
            sound = jnp.all((observation >= 0) & (observation < len(self.observations)))
            reward = jnp.where(sound & jnp.all(actions < len(self.actions)), reward, jnp.nan)
            observation = jnp.asarray(self.observations)[observation]
            actions = jnp.where(actions < 0, -1, jnp.asarray(self.actions)[actions])
        return state, ArrayTurn(observation, actions, reward, turn.answers)


class HostCopy:
    """A game's rules behind the `Game` protocol, for `play`, `check` and findings."""

    def __init__(self, game: CompiledGame, rules: Any) -> None:
        self._game, self._rules = game, jax.device_put(rules)

    def reset(self, seed: int) -> Turn:
        """Starts an episode of the training fold."""
        return self._reset(seed, "train")

    def reset_dev(self, seed: int) -> Turn:
        """Starts an episode on which settings are compared."""
        return self._reset(seed, "dev")

    def reset_test(self, seed: int) -> Turn:
        """Starts an episode that scores the policy."""
        return self._reset(seed, "test")

    def _reset(self, seed: int, fold: str) -> Turn:
        self._seed, self._time = seed, 0
        return self._call(RESETS[fold if fold in self._game.folds else "train"])

    def step(self, index: int) -> Turn:
        """Takes the action at `index`."""
        self._time += 1
        return self._call("step", self._state, int(self._offered[index]))

    def _call(self, method: str, *arguments: Any) -> Turn:
        game = self._game
        self._state, turn = _call(method, self._rules, self._seed, self._time, *arguments)
        parts, actions = np.ravel(turn.observation), np.asarray(turn.actions)
        self._offered = np.flatnonzero(actions >= 0)
        actions = actions[self._offered]
        for name, ids in (("observations", parts), ("actions", actions)):
            if len(wrong := ids[(ids < 0) | (ids >= len(getattr(game, name)))]):
                raise QldaError(f"{method} returned the id {wrong[0]}, which is not in `{name}`")
        texts = [game.actions[action] for action in actions]
        return Turn(game.passage(parts), texts, as_written(np.ravel(turn.reward)).item())


def as_written(rewards: np.ndarray) -> np.ndarray:
    """Widens float32 rewards by their decimal digits, so that ten of 0.1 add up to 1."""
    distinct, which = np.unique(rewards, return_inverse=True)
    return distinct.astype(str).astype(float)[which]


@functools.partial(jax.jit, static_argnums=0)
def _call(method: str, rules: Any, seed: int, time: int, *arguments: Any) -> tuple[Any, ArrayTurn]:
    return getattr(rules, method)(*arguments, jax.random.fold_in(jax.random.key(seed), time))


def _texts(game: ArrayGame, name: str) -> list[str]:
    texts = getattr(game, name, None)
    if not isinstance(texts, list | tuple) or {type(text) for text in texts} != {str}:
        raise QldaError(f"`{name}` must be a list of one or more strings")
    return list(texts)


def _first_places(texts: Sequence[str]) -> np.ndarray:
    places: dict[str, int] = {}
    return np.array([places.setdefault(text, place) for place, text in enumerate(texts)], np.int32)
