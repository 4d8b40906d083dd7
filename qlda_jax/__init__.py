"""Reinforcement learning on text that a person can read."""

import importlib
from typing import TYPE_CHECKING, Any

from qlda_jax.config import Config
from qlda_jax.errors import QldaError
from qlda_jax.games.protocol import Game, Turn
from qlda_jax.version import VERSION as __version__

if TYPE_CHECKING:
    from qlda_jax.agents.base import Agent, View
    from qlda_jax.explain.writing import report
    from qlda_jax.labeling.runs import apply_labels, label
    from qlda_jax.logs.fitting import fit
    from qlda_jax.logs.ranking import Ranker, rank
    from qlda_jax.sweeps.runner import sweep
    from qlda_jax.topics.simplex import exponentiated_gradient, log_gradient
    from qlda_jax.training.policy import Policy
    from qlda_jax.training.runs import evaluate, load, train

# Imported on first use, so that `--help` and a game's own process never load JAX.
_HOMES = {
    "agents.base": ("Agent", "View"),
    "explain.writing": ("report",),
    "labeling.runs": ("apply_labels", "label"),
    "logs.fitting": ("fit",),
    "logs.ranking": ("Ranker", "rank"),
    "sweeps.runner": ("sweep",),
    "topics.simplex": ("exponentiated_gradient", "log_gradient"),
    "training.policy": ("Policy",),
    "training.runs": ("evaluate", "load", "train"),
}

__all__ = [
    "Agent",
    "Config",
    "Game",
    "Policy",
    "QldaError",
    "Ranker",
    "Turn",
    "View",
    "__version__",
    "apply_labels",
    "evaluate",
    "exponentiated_gradient",
    "fit",
    "label",
    "load",
    "log_gradient",
    "rank",
    "report",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
