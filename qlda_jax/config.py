"""Every training setting, with its help, its range and its value in each recipe.

Flags, the Python API and config.json all come from this one table. It does not import JAX.
"""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Mapping
from typing import Any

from qlda_jax import plugins
from qlda_jax.errors import QldaError

_PLUGIN = "python:MODULE:FACTORY"


def _setting(
    default: Any,
    help: str,
    *,
    paper: Any = None,
    least: float = 0,
    most: float = math.inf,
    positive: bool = False,
    choices: tuple[str, ...] = (),
) -> Any:
    limits = {"least": least, "most": most, "positive": positive, "choices": choices}
    return dataclasses.field(default=default, metadata={"help": help, "paper": paper, **limits})


@dataclasses.dataclass(frozen=True)
class Config:
    """The settings of a run. `make_config` fills in a recipe and checks the values."""

    recipe: str = _setting(
        "default", "Whose values the other settings start from.", choices=("default", "paper")
    )
    agent: str = _setting("qlda", "The Q-function.", choices=("qlda", "drrn", "ma_dqn", _PLUGIN))
    seed: int = _setting(0, "Seed of every random choice.", most=2**31 - 1)

    num_replays: int = _setting(20, "Rounds of playing and learning (D).", least=1, most=100_000)
    episodes_per_replay: int = _setting(
        200, "Episodes played in each round (M).", least=1, most=100_000
    )
    eval_episodes: int = _setting(
        1000, "Episodes that score the final policy.", least=1, most=1_000_000
    )
    max_steps: int = _setting(
        0, "Choices after which an episode is cut off; 0 is the game's own limit.", most=10_000
    )
    num_copies: int = _setting(16, "Copies of the game that play at once.", least=1, most=4096)

    num_topics: int = _setting(
        20, "Observation topics (K), or a network's units per layer.", least=1, most=2000
    )
    num_action_topics: int = _setting(0, "Action topics; 0 means as many as num_topics.", most=2000)
    num_layers: int = _setting(2, "Hidden layers of DRRN and MA-DQN.", least=1, most=16)
    inference_steps: int = _setting(
        5, "Mirror-descent iterations (L).", paper=10, least=1, most=1000
    )
    step_rule: str = _setting(
        "scaled",
        "Mirror descent's step: scaled to the text, fixed (Algorithm 2) or searched (Algorithm 3).",
        paper="line_search",
        choices=("scaled", "fixed", "line_search"),
    )
    step_size: float = _setting(1.0, "Mirror descent's step size (δ).", positive=True)
    smoothing: float = _setting(
        0.02,
        "Added to θ in the Dirichlet prior, to bound it when α < 1.",
        paper=1e-3,
        positive=True,
    )
    initial_alpha: float = _setting(1.001, "The first Dirichlet parameter (α₁).", positive=True)
    topic_prior: float = _setting(
        1.0, "Dirichlet prior on the topics (β); 1 is none.", paper=1.001, positive=True
    )
    topic_noise: float = _setting(
        1.0, "Spread of a new word's initial log-probabilities.", paper=0.2, most=10
    )

    scale_rewards: bool = _setting(
        True, "Learn in units of the largest reward or return met.", paper=False
    )
    temperature: float = _setting(0.04, "Temperature of softmax exploration (τ).", paper=1.0)
    bonus: float = _setting(1.5, "Exploration adds this / √(1 + visits) to Q.", paper=0.0)
    fade_exploration: bool = _setting(
        True, "Lower temperature and bonus to 0 over the run.", paper=False
    )
    rarity_weight: float = _setting(
        0.5, "A step's loss is weighted by its visits to the minus this power.", paper=0.0, most=1
    )
    repeat_penalty: float = _setting(
        0.2,
        "The most that an action loses for having been taken at this text in this episode.",
        paper=0.0,
    )
    discount: float = _setting(0.99, "Discount per step (γ).", paper=0.9, most=1)
    trace_decay: float = _setting(0.8, "λ of Q(λ).", paper=0.0, most=1)
    trace_tolerance: float = _setting(0.02, "Traces stop at actions this far below the best.")
    action_gap: float = _setting(
        0.8, "Share of an action's shortfall taken off its target.", paper=0.0, most=0.99
    )
    gap_limit: float = _setting(0.2, "The largest shortfall that action_gap counts.")
    word_dropout: float = _setting(
        0.3, "Share of learned steps that hide half of the action's words.", paper=0.0, most=1
    )
    reward_variance: float = _setting(
        0.5, "Variance of rewards in the loss (σ_r²).", paper=3.2, positive=True
    )

    passes_per_replay: int = _setting(
        12,
        "Times in a round that targets are refreshed; with window=0, epochs.",
        paper=10,
        least=1,
        most=100_000,
    )
    updates_per_pass: int = _setting(
        16, "Gradient steps in a pass; unused with window=0.", least=1, most=10_000
    )
    batch_size: int = _setting(
        16, "Lanes of episodes in a gradient step.", paper=1, least=1, most=4096
    )
    window: int = _setting(
        8, "Steps per lane in a gradient step; 0 is a whole episode.", paper=0, most=10_000
    )
    optimizer: str = _setting(
        "adam",
        "Adam on log Φ, or the paper's RMSProp on Φ.",
        paper="rmsprop",
        choices=("adam", "rmsprop"),
    )
    topic_rate: float = _setting(0.03, "Learning rate of Φ.", paper=1e-4)
    value_rate: float = _setting(0.01, "Learning rate of U.", paper=1.0)
    chain_rate: float = _setting(0.003, "Learning rate of W; 0 freezes it.", paper=1e-2)
    network_rate: float = _setting(0.003, "Learning rate of agents other than Q-LDA.", paper=1e-3)
    decay_share: float = _setting(
        0.4, "Last share of training, over which the rates fall to 0.", paper=0.0, most=1
    )


SETTINGS = {field.name: field for field in dataclasses.fields(Config)}


def make_config(settings: Mapping[str, Any]) -> Config:
    """Returns the recipe that `settings` names, with the other settings laid over it."""
    given = {name: _checked(name, value) for name, value in settings.items()}
    return Config(**(_paper_recipe() if given.get("recipe") == "paper" else {}) | given)


def _paper_recipe() -> dict[str, Any]:
    values = {name: field.metadata["paper"] for name, field in SETTINGS.items()}
    return {name: value for name, value in values.items() if value is not None}


def _checked(name: str, value: Any) -> Any:
    if name not in SETTINGS:
        close = difflib.get_close_matches(name, SETTINGS, n=1)
        raise QldaError(f"unknown setting {name}" + (f" (did you mean {close[0]}?)" * len(close)))
    kind: Any = type(SETTINGS[name].default)
    limits = SETTINGS[name].metadata
    if kind in (str, bool):
        plugin = isinstance(value, str) and value.startswith(plugins.PREFIX)
        choices = limits["choices"] or (True, False)
        valid = isinstance(value, kind) and (_PLUGIN if plugin else value) in choices
        wanted = " or ".join(map(str, choices))
    else:
        least, most = limits["least"], limits["most"]
        valid = (
            isinstance(value, numbers.Integral if kind is int else numbers.Real)
            and not isinstance(value, bool)
            and least <= value <= most
            and value < math.inf
            and (value != 0 or not limits["positive"])
        )
        wanted = "a whole number " if kind is int else "a finite number "
        if most < math.inf:
            wanted += f"from {least:,} to {most:,}"
        else:
            wanted += "above 0" if limits["positive"] else f"of at least {least}"
    if not valid:
        raise QldaError(f"{name} must be {wanted}, not {value!r}")
    return kind(value)
