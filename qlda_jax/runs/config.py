"""A run's settings: the groups joined in one `Config`, and its presets. It does not import JAX."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError
from qlda_jax._util.settings import PLUGIN, BaseConfig, fields_of, setting
from qlda_jax.agents.settings import AGENTS, NetworkSettings, QLdaSettings
from qlda_jax.learners.settings import LEARNERS, ReinforceDefaults, ReinforceSettings, TdSettings

# Each takes its name from the recipe, the learner or the agent that selects it, in that order.
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "inference_steps": 10,
        "step_rule": "line_search",
        "smoothing": 1e-3,
        "topic_prior": 1.001,
        "topic_noise": 0.2,
        "initial_chain": 0.0,
        "optimizer": "rmsprop",
        "topic_rate": 1e-4,
        "value_rate": 1.0,
        "chain_rate": 1e-2,
        "network_rate": 1e-3,
        "discount": 0.9,
        "temperature": 1.0,
        "reward_variance": 3.2,
        "passes_per_replay": 10,
        "batch_size": 1,
        "window": 0,
        # What the default adds to the paper is off.
        **dict.fromkeys(("fade_exploration", "scale_rewards", "bound_values"), False),
        **dict.fromkeys(
            ("bonus", "rarity_weight", "word_dropout", "idle_cost", "match_share"), 0.0
        ),
        "most_repeats": 0,
        "cues": False,
        **dict.fromkeys(("trace_decay", "action_gap", "word_rate", "decay_share"), 0.0),
    },
    "sarsa": {"action_gap": 0.0},
    "reinforce": {
        **vars(ReinforceDefaults()),
        "episodes_per_replay": 1024,
        "scale_rewards": False,
        "bonus": 0.0,
        "action_gap": 0.0,
    },
    "drrn": {"repeat_rate": 0.01, "cues": False},
    "ma_dqn": {"repeat_rate": 0.01},
    "minerva": {
        "num_topics": 64,
        "num_replays": 16,
        "episodes_per_replay": 51_200,
        "passes_per_replay": 100,
        "num_copies": 512,
        "batch_size": 512,
        "discount": 1.0,
        "temperature": 1.0,
        "entropy_bonus": 0.2,
    },
}
_PARTS: dict[str, dict[str, Any]] = {"agent": AGENTS, "learner": LEARNERS}
_WORD_RATES = ("word_rate", "action_word_rate")
_TOPIC_RATES = ("topic_rate", "value_rate", "chain_rate", *_WORD_RATES)


@dataclasses.dataclass(frozen=True)
class GameSettings:
    """How much a game is played, and how."""

    recipe: str = setting(
        "default", "Whose values the other settings start from.", choices=("default", "paper")
    )
    episodes_per_replay: int = setting(
        200, "Episodes played in each replay (M).", least=1, most=1_000_000
    )
    eval_episodes: int = setting(
        1000, "Episodes that score the final policy.", least=1, most=1_000_000
    )
    max_steps: int = setting(
        0, "Choices after which an episode is cut off; 0 is the game's own limit.", most=10_000
    )
    num_copies: int = setting(16, "Copies of the game that play at once.", least=1, most=4096)
    repeat_penalty: float = setting(
        0.0, "What a repeated action loses in the final policy of a run from release 0.2 or before."
    )
    escape_codes: bool = setting(
        False, "Read a terminal's colour codes as words, like a run from release 0.2 or before."
    )
    probe_share: float = setting(
        0.2, "Steps that gather the findings, as a share of those trained on; 0 is none.", most=1000
    )
    curve_share: float = setting(
        0.1,
        "Greedy dev episodes after each replay, as a share of its own; 0 is none.",
        most=1000,
    )
    warm_start: str = setting("", "A run whose parameters this one starts from.")


@dataclasses.dataclass(frozen=True, init=False)
class Config(
    BaseConfig, ReinforceSettings, TdSettings, NetworkSettings, QLdaSettings, GameSettings
):
    """The settings of a run, as keywords. `agent` and `learner` may be objects."""

    agent: str = setting("qlda", "The Q-function.", choices=(*AGENTS, PLUGIN))
    learner: str = setting(
        "q_learning",
        "Learn the values of the best actions, the values of those taken, or a policy.",
        choices=(*LEARNERS, PLUGIN),
    )
    num_replays: int = setting(
        20, "Rounds of playing and learning (D); for logs, the most epochs.", least=1, most=100_000
    )

    def __init__(self, **given: Any) -> None:
        for part in _PARTS.keys() & given.keys():
            for name, value in _settings_of_object(part, given.pop(part)).items():
                if given.setdefault(name, value) != value:
                    raise QldaError(f"{name} is {given[name]}, but the {part} has {value}")
        super().__init__(**given)

    def preset(self, given: Mapping[str, Any]) -> dict[str, Any]:
        learner = given.get("learner", "reinforce" if self.agent == "minerva" else "q_learning")
        preset = {"learner": learner} | ({} if learner in LEARNERS else {"action_gap": 0.0})
        for name in (self.recipe, learner, self.agent):
            preset |= PRESETS.get(name, {})
        fixed = given.get("discount", preset.get("discount"))
        return preset if fixed is None else preset | {"least_discount": fixed}

    def unused(self) -> dict[str, str]:
        unused = {"repeat_penalty": "a new run, whose agent learns what repeats are worth"}
        for part, groups in _PARTS.items():
            # A factory gets the whole config, and may read any of it.
            if (name := getattr(self, part)) in groups or isinstance(name, plugins.Named):
                own = fields_of(groups[name]) if name in groups else ()
                others = [other for other in fields_of(*groups.values()) if other not in own]
                unused |= dict.fromkeys(others, f"{part}={name}")
        for names, cause, applies in (
            (("network_rate",), "agent", self.agent == "qlda"),
            (_TOPIC_RATES, "agent", self.agent in AGENTS and self.agent != "qlda"),
            (("trace_tolerance", "action_gap", "gap_limit"), "learner", self.learner == "sarsa"),
            (("updates_per_pass",), "window", not self.window),
            (("repeat_rate",), "most_repeats", not self.most_repeats),
            (("repeat_rate",), "agent", self.agent == "minerva"),
            (("cue_rate",), "cues", not self.cues),
            (("cue_rate",), "agent", self.agent in ("ma_dqn", "minerva")),
            (("initial_chain",), "chain_rate", not self.chain_rate),
        ):
            unused |= dict.fromkeys(names * applies, f"{cause}={getattr(self, cause)}")
        return unused

    @property
    def meaning(self) -> str:
        """What the agent's values are, in words."""
        if self.learner == "reinforce":
            return "the policy's preference, which is not a return"
        if self.learner in LEARNERS:
            idles = self.idle_cost and "idle_cost" not in self.unused()
            cost = ", less a cost for repeating itself in vain" if idles else ""
            return f"the return the agent expects (discount {self.discount:g}){cost}"
        return "the agent's score, as its own learner defines it"


def refuse_unused(runs: Iterable[tuple[Any, Mapping[str, Any], dict[str, str]]]) -> None:
    """Raises if a setting changes none of these runs: each a config, those given, those unused."""
    reasons: dict[str, str] = {}
    used: set[str] = set()
    for config, given, unused in runs:
        preset = config.preset(given)
        used |= given.keys() - unused.keys()
        for name in given.keys() & unused.keys():
            if given[name] != preset.get(name, fields_of(config)[name].default):
                reasons[name] = unused[name]
    for name in sorted(reasons.keys() - used):
        raise QldaError(f"{name} has no effect with {reasons[name]}; leave it out")


def _settings_of_object(part: str, value: Any) -> dict[str, Any]:
    """One of our own agents or learners is recorded as its settings, and so opens without code."""
    if isinstance(value, str):
        return {part: value}
    if isinstance(value, type) or not dataclasses.is_dataclass(value):
        raise QldaError(
            f"{part} must be a name or an instance of a frozen dataclass, not {value!r}"
        )
    if type(value).__module__.startswith("qlda_jax."):
        return {part: value.name, **vars(value)}  # type: ignore[union-attr]
    return {part: plugins.Named.of(value)}
