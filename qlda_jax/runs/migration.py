"""Turns what run directories of formats 1 and 2 hold into today's. No other code knows them."""

import pathlib
from collections.abc import Mapping
from typing import Any

import numpy as np

# What each format did without a setting for it.
_IMPLIED: dict[int, dict[str, Any]] = {
    2: {"most_repeats": 0, "idle_cost": 0.0, "match_share": 0.0, "least_discount": 1.0}
}
_IMPLIED[2] |= {"escape_codes": True, "cues": False}
_IMPLIED[1] = _IMPLIED[2] | {
    "tokenizer": "split_underscores",
    "word_rate": 0.0,
    "initial_chain": 0.0,
}
# The settings whose defaults have changed since.
_CHANGED: dict[int, tuple[str, ...]] = {
    2: ("discount", "topic_rate", "chain_rate", "word_rate", "repeat_penalty")
}
_CHANGED[1] = (*_CHANGED[2], "temperature", "bonus")
# The LSTMs of label runs held their gates side by side in this order, and added these as they ran.
_GATE_OFFSETS = {"f": 2.0, "i": -1.0, "o": 0.0, "g": 0.0}


def settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the content of a config.json with today's settings."""
    return _IMPLIED.get(stored["format_version"], {}) | dict(stored)


def fingerprint(stored: Mapping[str, Any]) -> str:
    """Returns a run's fingerprint. That of a graph did not say which fold scored it."""
    game, own, fold = str(stored.get("game")), str(stored["game_fingerprint"]), ":fold=dev"
    on_dev = game.startswith("kg:") and game.endswith(fold)
    return own.removesuffix(fold) + fold if on_dev else own


def inherited(config: Any, version: int) -> dict[str, Any]:
    """Returns the settings that a run's own command lacks, as their defaults have changed."""
    names = (*_IMPLIED.get(version, ()), *_CHANGED.get(version, ()))
    return {name: getattr(config, name) for name in names if hasattr(config, name)}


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
    if not any(name.startswith("ours-") for name in stored):  # Only a label run has those.
        return stored
    arrays = dict(stored)
    lstms = [name.removesuffix("-recurrent") for name in stored if name.endswith("-recurrent")]
    for lstm in lstms:
        fused = (arrays.pop(f"{lstm}-{part}") for part in ("weights", "recurrent", "bias"))
        gates = zip(*(np.split(x, len(_GATE_OFFSETS), -1) for x in fused), strict=True)
        for (gate, offset), (of_input, of_h, bias) in zip(
            _GATE_OFFSETS.items(), gates, strict=True
        ):
            arrays[f"{lstm}-i{gate}-kernel"], arrays[f"{lstm}-h{gate}-kernel"] = of_input, of_h
            arrays[f"{lstm}-h{gate}-bias"] = bias + offset * ("optimizer_state" not in lstm)
    distills = bool(lstms) and all(lstm.endswith("-words") for lstm in lstms)
    for name in [name for name in arrays if name.endswith("-weights")]:
        kernel = arrays.pop(name)
        if distills and name.endswith("policy-weights"):  # It has two more features today.
            inputs, units = (len(stored[f"{lstms[0]}-{part}"]) for part in ("weights", "recurrent"))
            kernel = np.pad(kernel, ((0, 2 * units + inputs + 2 - len(kernel)), (0, 0)))
        arrays[name.removesuffix("weights") + "kernel"] = kernel
    return arrays
