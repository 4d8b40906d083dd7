"""Turns what run directories of formats 1 and 2 hold into today's. No other code knows them."""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

# What format 1 did without a setting for it.
_IMPLIED_IN_FORMAT_1 = {"tokenizer": "split_underscores", "word_rate": 0.0, "initial_chain": 0.0}


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the content of a config.json with today's settings."""
    return (_IMPLIED_IN_FORMAT_1 if stored["format_version"] == 1 else {}) | dict(stored)


def inherited(config: Any, version: int) -> dict[str, Any]:
    """Returns a run's settings whose defaults have changed since it began, so its command lacks them."""
    names = (*_IMPLIED_IN_FORMAT_1, "temperature", "bonus") if version == 1 else ()
    return {name: getattr(config, name) for name in names}


def read_arrays(checkpoint: pathlib.Path, multiprocessing: Any) -> dict[str, np.ndarray]:
    """Reads a checkpoint's arrays as they were stored."""
    if (checkpoint / "state").is_dir():  # Format 1.
        import orbax.checkpoint as ocp

        reader = ocp.Checkpointer(
            ocp.PyTreeCheckpointHandler(), multiprocessing_options=multiprocessing
        )
        return reader.restore(checkpoint / "state")
    with np.load(checkpoint / "arrays.npz") as archive:
        return dict(archive)


def arrays(stored: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns those arrays under today's names and shapes."""
    return stored
