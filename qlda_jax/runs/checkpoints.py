"""Saves and restores trees of arrays with orbax, as one flat dictionary with a digest."""

import dataclasses
import hashlib
import json
import logging
import pathlib
import shutil
import tempfile
import threading
from typing import Any, NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp

from qlda_jax._util import files, stores
from qlda_jax._util.errors import QldaError
from qlda_jax.runs import migration

_NUM_KEPT = 2
_ITEM, _ARCHIVE = "run", "arrays.npz"
_turn = threading.Lock()  # Orbax numbers its operations for the whole process.
_log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    """A sound checkpoint in `folder`."""

    folder: pathlib.Path
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def fill(self, tree: Any) -> Any:
        """Returns `tree` with the stored arrays. A `ShapeDtypeStruct` leaf demands its shape."""

        def stored(path: Any, like: Any) -> Any:
            array, shaped = self.arrays.get(_name(path)), isinstance(like, jax.ShapeDtypeStruct)
            if array is None or (shaped and like.shape != array.shape):
                cause = f"{_name(path)} does not fit the agent of config.json"
                raise QldaError(f"{self.folder}: {cause}")
            return jax.device_put(array) if shaped else array

        return jax.tree.map_with_path(stored, tree)


def saved_replays(folder: pathlib.Path) -> list[int]:
    """Returns the numbers of the complete checkpoints, newest first."""
    if stores.is_remote(folder):
        parts = (name.split("/") for name in stores.names_under(folder))
        # Format 1 has no archive, and no release wrote it to a store in pieces.
        whole = {own[0] for own in parts if own[-1] in (_ARCHIVE, "_METADATA")}
        return sorted((int(name) for name in whole if name.isdecimal()), reverse=True)
    return sorted((int(p.name) for p in folder.glob("*") if p.name.isdecimal()), reverse=True)


def save(folder: pathlib.Path, number: int, tree: Any, facts: dict[str, Any]) -> None:
    """Writes arrays and JSON facts atomically, and only then removes older checkpoints."""
    arrays = {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}
    arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
    arrays["digest"] = _digest(arrays)
    (_upload if stores.is_remote(folder) else _write)(folder, number, arrays)


def _upload(folder: pathlib.Path, number: int, arrays: dict[str, np.ndarray]) -> None:
    """A store cannot rename a folder. The archive goes last, and so completes the checkpoint."""
    with tempfile.TemporaryDirectory() as scratch, files.writing(folder):
        _write(local := pathlib.Path(scratch), number, arrays)
        for path in sorted(local.rglob("*"), key=lambda path: path.name == _ARCHIVE):
            if path.is_file():
                files.write(folder / path.relative_to(local).as_posix(), path.read_bytes())
        kept = [str(saved) for saved in saved_replays(folder) if saved <= number][:_NUM_KEPT]
        for name in sorted(stores.names_under(folder), key=lambda own: not own.endswith(_ARCHIVE)):
            if (saved := name.partition("/")[0]).isdecimal() and saved not in kept:
                (folder / name).unlink(missing_ok=True)


def _write(folder: pathlib.Path, number: int, arrays: dict[str, np.ndarray]) -> None:
    try:
        with _turn, _manager(folder) as manager:
            for damaged in (saved for saved in saved_replays(folder) if saved >= number):
                manager.delete(damaged)
            manager.save(number, args=ocp.args.Composite(**{_ITEM: _Arrays(arrays)}), force=True)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error).split(" [")[0]
        for draft in folder.glob(f"{number}.*"):
            shutil.rmtree(draft, ignore_errors=True)
        raise QldaError(f"{folder}: cannot save a checkpoint: {cause}") from None


def newest(folder: pathlib.Path) -> Checkpoint | None:
    """Returns the newest sound checkpoint, or None if none was ever saved."""
    numbers = saved_replays(folder)
    for number in numbers:
        with stores.local_copy(folder / str(number)) as path:
            arrays = _read(path.resolve())
        if arrays:
            return Checkpoint(folder, json.loads(arrays["facts"].tobytes()), arrays)
        _log.warning("%s is damaged; trying the checkpoint before it", folder / str(number))
    if numbers:
        raise QldaError(f"{folder}: every checkpoint is damaged")
    return None


class _Archive(ocp.CheckpointHandler):
    """Keeps arrays in one NumPy archive. Orbax's own handler writes in process 0 alone."""

    def save(self, directory: Any, args: _Arrays) -> None:
        np.savez(directory / _ARCHIVE, allow_pickle=False, **args.arrays)

    def restore(self, directory: Any, args: Any = None) -> dict[str, np.ndarray]:
        with np.load(directory / _ARCHIVE) as archive:
            return dict(archive)


@ocp.args.register_with_handler(_Archive, for_save=True, for_restore=True)
@dataclasses.dataclass
class _Arrays(ocp.args.CheckpointArgs):
    arrays: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)


def _alone() -> ocp.options.MultiprocessingOptions:
    """Has orbax ignore the other processes of a user's jax.distributed program."""
    process = jax.process_index()
    return ocp.options.MultiprocessingOptions(process, {process}, str(process))


def _manager(folder: pathlib.Path) -> ocp.CheckpointManager:
    folder.mkdir(exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=_NUM_KEPT,
        create=False,
        cleanup_tmp_directories=True,
        enable_async_checkpointing=False,
        save_root_metadata=False,
        lightweight_initialize=True,
        multiprocessing_options=_alone(),
    )
    return ocp.CheckpointManager(folder.resolve(), options=options)


def _read(path: pathlib.Path) -> dict[str, np.ndarray] | None:
    try:
        with _turn:
            own = path / _ITEM
            arrays = (
                _Archive().restore(own) if own.is_dir() else migration.read_arrays(path, _alone())
            )
        sound = np.array_equal(arrays.pop("digest"), _digest(arrays))
    except Exception:  # Damage surfaces as almost any error of orbax or of its files' readers.
        return None
    return None if not sound else arrays if own.is_dir() else migration.arrays(arrays)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="-")


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(np.asarray(arrays[name]).tobytes())
    return np.frombuffer(digest.digest(), np.uint8)
