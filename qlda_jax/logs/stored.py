"""What a run on logs keeps of them beside its checkpoint: test episodes, and who owns the rest."""

import io
import pathlib
import zipfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util import files
from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import export
from qlda_jax.data.episodes import Played
from qlda_jax.logs.importing.reading import read_logs
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.runs.directory import RunDirectory

COVARIATES = "covariates"
_SOURCE_STEP = "source_step"
_OWNERS = ("owners.npz", "test_owners.npz")

Owners = Mapping[str, np.ndarray]


class HeldOut(NamedTuple):
    """Test episodes, and where the user finds them in the logs.

    Attributes:
      played: The episodes and their texts.
      ids: Each episode's id; for a chat without one, its place, such as "line 7".
      steps: Each decision's cell in the step or time column; without one, its position from 0.
    """

    played: Played
    ids: list[str]
    steps: list[str | int]


def write_held_out(directory: RunDirectory, held_out: HeldOut) -> None:
    """Writes test episodes as logs that `fit` can read."""

    def row(decision: dict[str, Any], step: str | int) -> dict[str, Any]:
        source = {_SOURCE_STEP: step} if isinstance(step, str) else {}
        return decision | {"episode": held_out.ids[decision["episode"]]} | source

    rows = map(row, export.decisions(held_out.played), held_out.steps)
    export.write_rows(directory.held_out, rows)


def read_held_out(directory: RunDirectory) -> HeldOut:
    """Reads a finished run's test episodes."""
    with at(directory.held_out):
        logs = read_logs(directory.held_out, LogsConfig(rewards="steps"), _SOURCE_STEP)
    return HeldOut(logs.played, logs.names, logs.steps_of(np.arange(len(logs.ids))))


def write_owners(directory: RunDirectory, owners: Owners, test: Owners) -> None:
    """Writes the owners of the checkpoint's training episodes, and of the kept test episodes."""
    write_arrays(directory.path / _OWNERS[False], owners)
    write_arrays(directory.path / _OWNERS[True], test)


def read_owners(directory: RunDirectory, test: bool = False) -> dict[str, np.ndarray] | None:
    """Returns which of the checkpoint's training episodes, or test episodes, have one source.

    Each array has a number per episode. `groups` holds the groups, with copies merged, and
    `customer_1`, `agent_1` and so on hold the columns that name people. Episodes with a blank
    cell share one number. `covariates`, if the run has any, holds a row of features per episode.
    It is None for a run that did not record this.
    """
    return read_arrays(path) if (path := directory.path / _OWNERS[test]).exists() else None


def write_arrays(path: pathlib.Path, arrays: Mapping[str, Any]) -> None:
    """Writes a NumPy archive."""
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    files.write(path, content.getvalue())


def read_arrays(path: pathlib.Path) -> dict[str, np.ndarray]:
    """Reads one."""
    try:
        with np.load(io.BytesIO(path.read_bytes())) as stored:
            return dict(stored)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise QldaError(f"{path}: cannot be read: {error}") from None
