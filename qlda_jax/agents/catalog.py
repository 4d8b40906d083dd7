"""Builds the agent that a configuration names."""

from collections.abc import Hashable
from typing import Any

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Agent
from qlda_jax.agents.qlda import QLda
from qlda_jax.runs.config import Config
from qlda_jax.text.bags import Sides
from qlda_jax.topics.inference import Inference


def make_agent(config: Config) -> Agent:
    """Returns the agent of a run. A `python:` agent is imported, so its name must be trusted."""
    if config.agent.startswith(plugins.PREFIX):
        return _plugin(config)
    if config.agent == "qlda":
        return QLda(
            Sides(config.num_topics, config.num_action_topics or config.num_topics),
            Inference(config.step_rule, config.inference_steps, config.step_size, config.smoothing),
            config.initial_alpha,
            config.topic_prior,
            config.topic_noise,
            config.initial_chain if config.chain_rate else 0.0,
        )
    from qlda_jax.agents import networks  # Spares Q-LDA the import of flax.linen.

    kinds: Any = {"drrn": networks.Drrn, "ma_dqn": networks.MaDqn, "minerva": networks.Minerva}
    return kinds[config.agent](config.num_topics, config.num_layers)


def _plugin(config: Config) -> Agent:
    agent = plugins.call_factory(config.agent, config)
    if not isinstance(agent, Agent) or not isinstance(agent, Hashable):
        raise QldaError(f"{config.agent}: the factory must return a frozen qlda_jax.Agent")
    return agent
