"""Reinforcement learning on text that a person can read."""

import importlib
from typing import TYPE_CHECKING, Any

from qlda_jax._util.errors import QldaError
from qlda_jax.runs.config import Config
from qlda_jax.version import VERSION as __version__

if TYPE_CHECKING:
    from qlda_jax.agents.base import Agent, View, initial_state, unroll
    from qlda_jax.agents.networks import Drrn, MaDqn, Minerva
    from qlda_jax.agents.qlda import QLda
    from qlda_jax.envs.protocol import ArrayGame, ArrayTurn, Game, Turn
    from qlda_jax.explain.writing import report
    from qlda_jax.learners.acting import Exploration
    from qlda_jax.learners.algorithm import Algorithm
    from qlda_jax.learners.base import Learner
    from qlda_jax.learners.reinforce import Reinforce
    from qlda_jax.learners.td.learner import QLearning, Sarsa
    from qlda_jax.logs.advice.ranking import Ranker, rank
    from qlda_jax.logs.advice.scoring import score
    from qlda_jax.logs.fitting import fit
    from qlda_jax.runs.api import evaluate, load, make_algorithm, train
    from qlda_jax.runs.policy.policy import Policy
    from qlda_jax.sweeps.comparing import compare
    from qlda_jax.sweeps.runner import sweep
    from qlda_jax.text.bags import Bag, Sides
    from qlda_jax.topics.batches import infer_topics
    from qlda_jax.topics.simplex import exponentiated_gradient, log_gradient
    from qlda_jax.tutorial.labeling.runs import apply_labels, label
    from qlda_jax.tutorial.multirank.algorithm import make_multirank
    from qlda_jax.tutorial.multirank.runs import multirank
    from qlda_jax.tutorial.multirank.simulator import Page, Response, Simulator

# Imported on first use, so that `--help` and a game's own process never load JAX.
_HOMES = {
    "agents.base": ("Agent", "View", "initial_state", "unroll"),
    "agents.networks": ("Drrn", "MaDqn", "Minerva"),
    "agents.qlda": ("QLda",),
    "envs.protocol": ("ArrayGame", "ArrayTurn", "Game", "Turn"),
    "explain.writing": ("report",),
    "learners.acting": ("Exploration",),
    "learners.algorithm": ("Algorithm",),
    "learners.base": ("Learner",),
    "learners.reinforce": ("Reinforce",),
    "learners.td.learner": ("QLearning", "Sarsa"),
    "logs.fitting": ("fit",),
    "logs.advice.scoring": ("score",),
    "logs.advice.ranking": ("Ranker", "rank"),
    "runs.api": ("evaluate", "load", "make_algorithm", "train"),
    "runs.policy.policy": ("Policy",),
    "sweeps.comparing": ("compare",),
    "sweeps.runner": ("sweep",),
    "text.bags": ("Bag", "Sides"),
    "topics.batches": ("infer_topics",),
    "topics.simplex": ("exponentiated_gradient", "log_gradient"),
    "tutorial.labeling.runs": ("apply_labels", "label"),
    "tutorial.multirank.algorithm": ("make_multirank",),
    "tutorial.multirank.runs": ("multirank",),
    "tutorial.multirank.simulator": ("Page", "Response", "Simulator"),
}

__all__ = [
    "Agent",
    "Algorithm",
    "ArrayGame",
    "ArrayTurn",
    "Bag",
    "Config",
    "Drrn",
    "Exploration",
    "Game",
    "Learner",
    "MaDqn",
    "Minerva",
    "Page",
    "Policy",
    "QLda",
    "QLearning",
    "QldaError",
    "Ranker",
    "Reinforce",
    "Response",
    "Sarsa",
    "Sides",
    "Simulator",
    "Turn",
    "View",
    "__version__",
    "apply_labels",
    "compare",
    "evaluate",
    "exponentiated_gradient",
    "fit",
    "infer_topics",
    "initial_state",
    "label",
    "load",
    "log_gradient",
    "make_algorithm",
    "make_multirank",
    "multirank",
    "rank",
    "report",
    "score",
    "sweep",
    "train",
    "unroll",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
