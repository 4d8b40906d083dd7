"""Builds the agent and the learner that a config names. A `python:` name must be trusted."""

import dataclasses
import pkgutil
from collections.abc import Hashable
from typing import Any

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError
from qlda_jax._util.settings import own_settings
from qlda_jax.agents.base import Agent
from qlda_jax.learners.algorithm import Learning
from qlda_jax.learners.base import Learner, split_rates
from qlda_jax.runs.config import Config
from qlda_jax.text.tokens import Tokenizer, make_tokenizer

# By name, which spares Q-LDA the import of flax.linen.
_CLASSES = {
    "qlda": "agents.qlda:QLda",
    "drrn": "agents.networks:Drrn",
    "ma_dqn": "agents.networks:MaDqn",
    "minerva": "agents.networks:Minerva",
    "q_learning": "learners.td.learner:QLearning",
    "sarsa": "learners.td.learner:Sarsa",
    "reinforce": "learners.reinforce:Reinforce",
}


def make_agent(config: Config) -> Agent:
    """Returns the agent of a run."""
    if not config.chain_rate:
        config = dataclasses.replace(config, initial_chain=0.0)
    return _make(config.agent, config, Agent)


def tokenizer_of(config: Config) -> Tokenizer:
    """Returns the tokeniser of a run."""
    return make_tokenizer(config.tokenizer, config.escape_codes)


def make_learning(config: Config, max_steps: int = 0) -> Learning:
    """Returns the agent with its learner, for a game of this length."""
    learner, rates = split_rates(_make(config.learner, config, Learner))
    sizes = (config.episodes_per_replay, max_steps)
    return Learning(make_agent(config), learner, *sizes, rates)


def _make(name: str, config: Config, base: type) -> Any:
    if name in _CLASSES:
        kind = pkgutil.resolve_name(f"qlda_jax.{_CLASSES[name]}")
        return kind(**own_settings(kind, vars(config)))
    made = plugins.call_factory(name, config)
    if not isinstance(made, base) or not isinstance(made, Hashable):
        raise QldaError(f"{name}: the factory must return a frozen qlda_jax.{base.__name__}")
    return made
