"""Saves and restores the training state with orbax, as one flat dictionary of arrays."""

import contextlib
import functools
import hashlib
import json
import logging
import pathlib
import shutil
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp

from qlda_jax.agents.base import Agent
from qlda_jax.config import Config
from qlda_jax.errors import QldaError
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.training.episodes import Episodes
from qlda_jax.training.players import Sizes
from qlda_jax.training.state import TrainState, initialize

_NUM_KEPT = 2
_turn = threading.Lock()
_log = logging.getLogger(__name__)


def saved_replays(folder: pathlib.Path) -> list[int]:
    """Returns the numbers of the complete checkpoints, newest first."""
    return sorted((int(p.name) for p in folder.glob("*") if p.name.isdecimal()), reverse=True)


def save(folder: pathlib.Path, state: TrainState) -> None:
    """Writes a checkpoint atomically, and only then removes older ones."""
    facts = {
        "texts": [list(side.ids) for side in state.met],
        "vocabularies": [list(side.vocabulary) for side in state.met],
        "sizes": state.sizes,
        "reward_scale": state.reward_scale,
        "metrics": state.metrics,
    }
    tree = _tree(state.params, state.optimizer_state, state.replay)
    arrays = {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    arrays["digest"] = _digest(arrays)
    number = len(state.metrics)
    try:
        # A checkpoint can exist under this number only if it was damaged.
        with _alone():
            ocp.save(folder.resolve() / str(number), arrays, overwrite=True)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).split(" [")[0]
        raise QldaError(f"{folder}: cannot save a checkpoint: {cause}") from None
    kept = [saved for saved in saved_replays(folder) if saved <= number][:_NUM_KEPT]
    for path in folder.iterdir():
        name, _, unfinished = path.name.partition(".")
        if name.isdecimal() and path.is_dir() and (unfinished or int(name) not in kept):
            shutil.rmtree(path)


def restore(folder: pathlib.Path, agent: Agent, config: Config) -> TrainState | None:
    """Returns the newest sound checkpoint, or None if none was ever saved."""
    numbers = saved_replays(folder)
    for number in numbers:
        if arrays := _read(folder / str(number)):
            return _state(arrays, agent, config, folder)
        _log.warning("%s is damaged; trying the checkpoint before it", folder / str(number))
    if numbers:
        raise QldaError(f"{folder}: every checkpoint is damaged")
    return None


@contextlib.contextmanager
def _alone() -> Iterator[None]:
    """Keeps orbax from waiting for a sweep's other processes, and its threads from mixing."""
    context, process = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host = process
    context.multiprocessing.active_processes = {process}
    with _turn, context:
        yield


def _read(path: pathlib.Path) -> dict[str, np.ndarray] | None:
    try:
        with _alone():
            arrays = ocp.load(path.resolve())
        return arrays if np.array_equal(arrays.pop("digest"), _digest(arrays)) else None
    except Exception:  # Damage surfaces as almost any error of orbax or tensorstore.
        return None


def _state(
    arrays: dict[str, np.ndarray], agent: Agent, config: Config, folder: pathlib.Path
) -> TrainState:
    facts = json.loads(arrays["facts"].tobytes())
    *per_side, num_actions = facts["sizes"]
    sizes = Sizes._make([*map(Sides._make, per_side), num_actions])
    static = (agent, config.optimizer, sizes.num_words, sizes.num_actions)
    params, optimizer_state = jax.eval_shape(functools.partial(initialize, *static), config.seed)

    def stored(path: Any, like: Any) -> np.ndarray:
        array = arrays.get(_name(path))
        if array is None or (isinstance(like, jax.ShapeDtypeStruct) and like.shape != array.shape):
            raise QldaError(f"{folder}: {_name(path)} does not fit the agent of config.json")
        return array

    tree = jax.tree.map_with_path(stored, _tree(params, optimizer_state, Episodes.empty()))
    params, optimizer_state = jax.device_put((tree["params"], tree["optimizer"]))
    met = Sides(*map(Corpus, facts["texts"], facts["vocabularies"]))
    return TrainState(
        params=params,
        optimizer_state=optimizer_state,
        replay=tree["replay"],
        met=met,
        sizes=sizes,
        reward_scale=facts["reward_scale"],
        metrics=tuple(facts["metrics"]),
    )


def _tree(params: Any, optimizer_state: Any, replay: Episodes) -> dict[str, Any]:
    return {"params": params, "optimizer": optimizer_state, "replay": replay}


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(np.asarray(arrays[name]).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
