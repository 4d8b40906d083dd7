"""Keeps an advisor's arrays in the run directory."""

import typing
from typing import Any

import jax

from qlda_jax._util.errors import QldaError
from qlda_jax.logs import stored
from qlda_jax.logs.advice.advisor import Advisor
from qlda_jax.runs.directory import RunDirectory

_FILE = "advisor.npz"


def write_advisor(directory: RunDirectory, advisor: Advisor) -> None:
    """Writes a model."""
    leaves = jax.tree.leaves_with_path(advisor)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): own for path, own in leaves}
    stored.write_arrays(directory.path / _FILE, named)


def read_advisor(directory: RunDirectory) -> Advisor | None:
    """Reads the model of a finished run on logs, if it has one."""
    if "gain" not in (directory.read_summary() or {}):
        return None
    arrays = stored.read_arrays(path := directory.path / _FILE)

    def built(kind: Any, name: str) -> Any:
        if name in arrays:
            return arrays[name] if arrays[name].ndim else arrays[name].item()
        fields = typing.get_type_hints(kind)
        return kind(*(built(own, f"{name}.{field}".lstrip(".")) for field, own in fields.items()))

    try:
        return built(Advisor, "")
    except TypeError:
        raise QldaError(f"{path}: it lacks a part of the model") from None
