"""The settings of the learners, which are also their fields. It does not import JAX."""

import dataclasses

from qlda_jax._util.settings import setting


@dataclasses.dataclass(frozen=True)
class OptimizerSettings:
    """How gradients become steps."""

    optimizer: str = setting(
        "adam", "Adam on log Φ, or the paper's RMSProp on Φ.", choices=("adam", "rmsprop")
    )
    topic_rate: float = setting(0.015, "Learning rate of Φ.")
    value_rate: float = setting(0.01, "Learning rate of U.")
    chain_rate: float = setting(0.01, "Learning rate of W; 0 keeps W at 0, for no memory.")
    repeat_rate: float = setting(0.003, "Learning rate of what an agent makes of repeats.")
    cue_rate: float = setting(0.0005, "Learning rate of what an agent makes of cues.")
    network_rate: float = setting(0.003, "Learning rate of agents other than Q-LDA.")
    word_rate: float = setting(
        0.02, "How far a pass moves the observation topics towards the texts' words.", most=1
    )
    action_word_rate: float = setting(
        0.0, "The same for the action topics, whose θ must stay loose to carry memory.", most=1
    )
    decay_share: float = setting(
        0.4, "Last share of training, over which the rates fall to 0.", most=1
    )


@dataclasses.dataclass(frozen=True)
class LearnerSettings(OptimizerSettings):
    """What both learners have."""

    discount: float = setting(0.997, "Discount per step (γ).", most=1)
    temperature: float = setting(0.07, "Temperature of softmax exploration (τ).")
    fade_exploration: bool = setting(
        True, "Lower temperature and bonus, or the entropy bonus, to 0 over the run."
    )
    passes_per_replay: int = setting(
        12,
        "Times in a replay that targets are refreshed; with window=0, epochs; REINFORCE's updates.",
        least=1,
        most=100_000,
    )
    batch_size: int = setting(16, "Lanes of episodes in a gradient step.", least=1, most=4096)


@dataclasses.dataclass(frozen=True)
class TargetSettings:
    """Watkins's Q(λ) with advantage learning. With λ and the gap at 0 it is equation 36."""

    trace_decay: float = setting(0.8, "λ of the λ-returns.", most=1)
    trace_tolerance: float = setting(0.02, "Traces stop at actions this far below the best.")
    action_gap: float = setting(
        0.8, "Share of an action's shortfall taken off its target.", most=0.99
    )
    gap_limit: float = setting(0.2, "The largest shortfall that action_gap counts.")


@dataclasses.dataclass(frozen=True)
class TdSettings(TargetSettings, LearnerSettings):
    """Of Q-learning and SARSA."""

    bonus: float = setting(2.0, "Exploration adds this times an action's novelty to Q.")
    least_discount: float = setting(
        0.9, "What the discount falls to while episodes run out of time.", most=1
    )
    idle_cost: float = setting(
        0.03, "Share of the best return that a fruitless repeat costs.", most=1
    )
    bound_values: bool = setting(True, "Bootstrap only from values that the returns met allow.")
    match_share: float = setting(
        0.9, "Share of the last episodes in which the newest policy plays the best so far.", most=1
    )
    rarity_weight: float = setting(
        0.5, "A step's loss is weighted by its visits to the minus this power.", most=1
    )
    scale_rewards: bool = setting(
        True, "Learn in units of the largest reward or return; for logs, of the returns' spread."
    )
    word_dropout: float = setting(
        0.3, "Share of steps that hide half of the action's words.", most=1
    )
    reward_variance: float = setting(0.5, "Variance of rewards in the loss (σ_r²).", positive=True)
    updates_per_pass: int = setting(16, "Gradient steps in a pass.", least=1, most=10_000)
    window: int = setting(8, "Steps per lane in an update; 0 is a whole episode.", most=10_000)


@dataclasses.dataclass(frozen=True)
class ReinforceSettings(LearnerSettings):
    """Of REINFORCE."""

    entropy_bonus: float = setting(0.3, "Weight of the policy's entropy under REINFORCE.")


@dataclasses.dataclass(frozen=True)
class ReinforceDefaults:
    """Where REINFORCE departs from the shared defaults, as an object and as a preset."""

    passes_per_replay: int = 32
    discount: float = 0.99
    topic_rate: float = 0.03
    word_rate: float = 0.04
    chain_rate: float = 0.003


LEARNERS = {"q_learning": TdSettings, "sarsa": TdSettings, "reinforce": ReinforceSettings}
