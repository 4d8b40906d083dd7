"""The settings of a run on logs. It does not import JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from qlda_jax._util.settings import column, fields_of, setting
from qlda_jax.runs.config import PRESETS, Config, GameSettings

_PRESETS: dict[str, dict[str, Any]] = {
    "sarsa": PRESETS["sarsa"]
    | {
        "num_replays": 40,
        "discount": 1.0,
        "trace_decay": 0.5,
        "word_rate": 0.02,
        "action_word_rate": 0.02,
        "chain_rate": 0.015,
        "decay_share": 0.0,
    },
    "q_learning": {"num_replays": 10, "chain_rate": 0.003},
}
# Logs are not played, so nothing explores.
GAME_ONLY = (
    *fields_of(GameSettings),
    *("temperature", "fade_exploration", "bonus", "rarity_weight"),
    *("passes_per_replay", "entropy_bonus", "most_repeats", "repeat_rate"),
    *("least_discount", "idle_cost", "bound_values", "match_share", "cues", "cue_rate"),
)


@dataclasses.dataclass(frozen=True)
class ReadingSettings:
    """How logs are read and split."""

    episode_column: str = column("episode", "episode ids")
    observation_column: str = column("observation", "what the speaker had just read")
    action_column: str = column("action", "what the speaker said")
    reward_column: str = column("reward", "rewards, or of a chat's outcome")
    step_column: str = column("step", "numbers or times that order an episode's rows, if any")
    split_column: str = column("split", "train, validation or test, if there is one")
    candidates_column: str = column("candidates", "lists of the actions on offer, if there is one")
    messages_column: str = column("messages", "a chat's messages")
    role_column: str = column("role", "a message's speaker; in a list of messages, its key")
    text_column: str = column("text", "a message's text; in a list of messages, its key")
    role: str = setting("assistant", "In chats, the role that acts; part several by commas.")
    system_prompts: bool = setting(False, "Read system prompts as part of the observation.")
    rewards: str = setting(
        "auto",
        "Whether each row has a reward of its own, or repeats its episode's outcome.",
        choices=("auto", "steps", "outcome"),
    )
    outcomes: str = setting("", "A second table that holds the outcomes, joined by episode id.")
    outcome_words: str = setting(
        "", "The good one of two words, or each word's worth: solved=1,escalated=0,pending="
    )
    encoding: str = setting("", "Of text files that are not UTF-8 or UTF-16, such as cp1252.")
    sheet: str = setting("", "The sheet of a workbook, if several have the columns.")
    dates: str = setting(
        "auto",
        "How to read a date such as 01/02/2026.",
        choices=("auto", "day_first", "month_first", "year_first"),
    )
    group_column: str = setting("", "Episodes that agree in this column stay in one split.")
    group_pattern: str = setting(
        "", "The same for ids that agree in this regular expression's first group: (.*)-[ab]"
    )
    never_group: str = setting(
        "", "Columns that must not group episodes though they predict the outcome; part by commas."
    )
    covariates: str = setting(
        "", "Columns known before the chat, such as tier or week, to adjust for; part by commas."
    )
    ignore_columns: str = setting(
        "", "Columns not to adjust for, though they predict both the replies and the outcome."
    )
    rare_words: bool = setting(False, "Also learn from words that only one training episode has.")
    validation_share: float = setting(
        0.1, "Share held out to stop training, unless rows are marked so.", positive=True, most=0.5
    )
    test_share: float = setting(
        0.2, "Share held out for the scores, unless rows are marked so.", positive=True, most=0.5
    )


# Those on which the episodes and their split depend.
READING_SETTINGS = ("tokenizer", "escape_codes", *fields_of(ReadingSettings))
# Those that say where the texts and outcomes of a file are.
SCORING_SETTINGS = (
    *(f"{own}_column" for own in ("episode", "observation", "action", "reward", "step")),
    *("messages_column", "role_column", "text_column", "role", "system_prompts"),
    *("rewards", "outcome_words", "encoding", "sheet", "dates"),
)


@dataclasses.dataclass(frozen=True, init=False)
class LogsConfig(Config, ReadingSettings):
    """The settings of a run on logs. Those for games serve when its policy is scored on one."""

    patience: int = setting(4, "Epochs without a better validation score before it stops.", least=1)

    def preset(self, given: Mapping[str, Any]) -> dict[str, Any]:
        learner = given.get("learner", "sarsa")
        own = {"learner": learner, "initial_chain": 0.0, "most_repeats": 0, "discount": 0.99}
        own |= {"topic_rate": 0.03, "word_rate": 0.04, "cues": False}
        return own | _PRESETS.get(learner, {})

    def unused(self) -> dict[str, str]:
        return super().unused() | dict.fromkeys(GAME_ONLY, "logs")
