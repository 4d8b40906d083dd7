"""The settings of the agents, which are also their fields. It does not import JAX."""

import dataclasses

from qlda_jax._util.settings import STEP_RULES, setting


@dataclasses.dataclass(frozen=True)
class SizeSettings:
    """The one size that every agent has."""

    num_topics: int = setting(
        20, "Observation topics (K), or a network's units per layer.", least=1, most=2000
    )


@dataclasses.dataclass(frozen=True)
class CountingSettings(SizeSettings):
    """Of the agents that read how often a text has come up in the episode."""

    most_repeats: int = setting(
        8, "Times of seeing a passage or taking an action that the agent counts up to.", most=64
    )


@dataclasses.dataclass(frozen=True)
class NetworkSettings(CountingSettings):
    """Of DRRN and MA-DQN."""

    num_layers: int = setting(2, "Hidden layers of DRRN and MA-DQN.", least=1, most=16)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CueSettings:
    """Of the agents that can read more than bags of words."""

    cues: bool = setting(
        True, "Read word order, what an action shares with the texts, and what has been tried."
    )


@dataclasses.dataclass(frozen=True)
class DrrnSettings(CueSettings, NetworkSettings):
    """Of DRRN."""


@dataclasses.dataclass(frozen=True)
class QLdaSettings(CueSettings, CountingSettings):
    """Of Q-LDA."""

    num_action_topics: int = setting(0, "Action topics; 0 means as many as num_topics.", most=2000)
    inference_steps: int = setting(5, "Mirror-descent iterations (L).", least=1, most=1000)
    step_rule: str = setting(
        "scaled",
        "Mirror descent's step: scaled to the text, fixed (Algorithm 2) or searched (Algorithm 3).",
        choices=STEP_RULES,
    )
    step_size: float = setting(1.0, "Mirror descent's step size (δ).", positive=True)
    smoothing: float = setting(
        0.02, "Added to θ in the Dirichlet prior, to bound it when α < 1.", positive=True
    )
    initial_alpha: float = setting(1.001, "The first Dirichlet parameter (α₁).", positive=True)
    topic_prior: float = setting(1.0, "Dirichlet prior on Φ (β); 1 is none.", positive=True)
    topic_noise: float = setting(1.0, "Spread of a new word's initial log-probabilities.", most=10)
    initial_chain: float = setting(1.0, "W's first weight from each topic to one action topic.")


AGENTS = {
    "qlda": QLdaSettings,
    "drrn": DrrnSettings,
    "ma_dqn": NetworkSettings,
    "minerva": SizeSettings,
}
