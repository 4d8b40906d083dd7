"""The settings of a labelling run. It does not import JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from qlda_jax._util.settings import BaseConfig, column, setting

PRESETS: dict[str, dict[str, Any]] = {
    "distill": {"num_replays": 12, "policy_rate": 0.003},
    "phrases": {"structure_weight": 0.1},
    "denoise": {
        "num_replays": 14,
        "model_epochs": 4,
        "num_units": 128,
        "batch_size": 8,
        "num_samples": 8,
        "embedding_rate": 0.0003,
        "policy_rate": 0.03,
        "structure_weight": 0.6,
    },
    "segment": {
        "num_replays": 10,
        "model_epochs": 6,
        "batch_size": 8,
        "num_samples": 16,
        "structure_weight": 3.0,
    },
}


@dataclasses.dataclass(frozen=True, init=False)
class LabelConfig(BaseConfig):
    """The settings of a policy that labels the items of a sequence."""

    task: str = setting("distill", "What the policy decides.", choices=tuple(PRESETS))
    vectors: str = setting("", "Pretrained word vectors: a GloVe-format file or hf:MODEL.")
    keywords: str = setting("", "For segment: a table with the columns topic and keywords.")
    text_column: str = column("text", "texts")
    label_column: str = column("label", "labels; for segment, of topics that serve only to score")
    split_column: str = column("split", "train, validation or test, if there is one")
    group_column: str = setting("", "The column of bags or of dialogues. [bag, dialogue]")

    num_replays: int = setting(8, "Epochs in all.", least=1, most=10_000)
    model_epochs: int = setting(2, "The first epochs, which train the model alone.", least=1)
    policy_epochs: int = setting(1, "The next, which train the policy alone.")
    embedding_size: int = setting(96, "Size of a word's vector in the model.", least=1, most=4096)
    num_units: int = setting(64, "Units of an LSTM, or filters of the CNN.", least=1, most=4096)
    batch_size: int = setting(64, "Sequences in a gradient step.", least=1, most=4096)
    num_samples: int = setting(
        3, "Labellings of each sequence: the greedy one, and draws.", least=2, most=64
    )
    dropout: float = setting(
        0.4, "Share of dimensions, and twice the share of words, hidden in training.", most=0.95
    )
    model_rate: float = setting(0.002, "Learning rate of the model.")
    embedding_rate: float = setting(0.003, "Learning rate of the words' own vectors.")
    policy_rate: float = setting(0.01, "Learning rate of the policy.")
    entropy_bonus: float = setting(0.0, "Weight of the policy's entropy.")
    structure_weight: float = setting(0.5, "Weight in the reward of the labelling's shape (γ).")

    def preset(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return PRESETS[self.task]

    def unused(self) -> dict[str, str]:
        return {} if self.task == "segment" else {"keywords": f"task={self.task}"}
