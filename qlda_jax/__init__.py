"""Reinforcement learning on text that a person can read."""

import importlib
from typing import TYPE_CHECKING, Any

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.protocol import Game, Turn
from qlda_jax.runs.config import Config
from qlda_jax.version import VERSION as __version__

if TYPE_CHECKING:
    from qlda_jax.agents.base import Agent, View
    from qlda_jax.explain.writing import report
    from qlda_jax.logs.fitting import fit
    from qlda_jax.logs.ranking import Ranker, rank
    from qlda_jax.runs.api import evaluate, load, train
    from qlda_jax.runs.policy.policy import Policy
    from qlda_jax.sweeps.runner import sweep
    from qlda_jax.topics.simplex import exponentiated_gradient, log_gradient
    from qlda_jax.tutorial.labeling.runs import apply_labels, label

# Imported on first use, so that `--help` and a game's own process never load JAX.
_HOMES = {
    "agents.base": ("Agent", "View"),
    "explain.writing": ("report",),
    "tutorial.labeling.runs": ("apply_labels", "label"),
    "logs.fitting": ("fit",),
    "logs.ranking": ("Ranker", "rank"),
    "sweeps.runner": ("sweep",),
    "topics.simplex": ("exponentiated_gradient", "log_gradient"),
    "runs.policy.policy": ("Policy",),
    "runs.api": ("evaluate", "load", "train"),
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
