"""The settings of a run that ranks across scenarios. It does not import JAX."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from qlda_jax._util.settings import BaseConfig, setting

BUNDLED = "shop"
TITLES = {
    "ma_rdpg": "MA-RDPG",
    "ddpg": "Independent DDPG",
    "l2r": "Learning to rank",
    "ew": "Empirical weights",
}
# Each method's best trial in experiments/multirank/tuning.py.
PRESETS: dict[str, dict[str, Any]] = {
    "ma_rdpg": {},
    "ddpg": {"discount": 0.6, "noise": 0.3},
    "l2r": {"actor_rate": 0.002, "noise": 0.4},
    "ew": {"num_replays": 1},
}
_OF_CRITICS = ("messages", "message_size", "critic_rate", "discount")
_OF_LEARNING = ("empirical", "num_units", "batch_size", "passes_per_replay", "actor_rate", "noise")
_UNUSED = {
    "l2r": _OF_CRITICS,
    "ew": (*_OF_CRITICS, *_OF_LEARNING, "click_value"),
}


@dataclasses.dataclass(frozen=True, init=False)
class MultirankConfig(BaseConfig):
    """The settings of rankers that learn from a simulator's customers."""

    method: str = setting("ma_rdpg", "How the weights are found.", choices=tuple(TITLES))
    coupling: float = setting(
        1.0, "How strongly one scenario's ranking acts on the others; 0 is not at all.", most=1
    )
    messages: bool = setting(True, "--nomessages hides earlier pages from actors and critics.")
    empirical: str = setting("", "Scenarios that keep their empirical weights, parted by commas.")

    num_replays: int = setting(160, "Rounds of serving and learning.", least=1, most=100_000)
    episodes_per_replay: int = setting(4096, "Customers in each round.", least=1, most=2**18)
    eval_episodes: int = setting(250_000, "Test customers.", least=2, most=10**7)
    passes_per_replay: int = setting(1, "Passes over a round's customers.", least=1, most=1000)
    batch_size: int = setting(256, "Customers in a gradient step.", least=1, most=2**18)
    num_units: int = setting(32, "Hidden units of an actor or a critic.", least=1, most=1024)
    message_size: int = setting(8, "Units of the LSTM.", least=1, most=1024)
    actor_rate: float = setting(0.0005, "Learning rate of the actors.")
    critic_rate: float = setting(0.0015, "Learning rate of the critics and the LSTM.")
    noise: float = setting(0.5, "Spread of the noise on each weight while learning.", most=10)
    discount: float = setting(0.8, "Weight of the next page's value (γ).", most=1)
    click_value: float = setting(0.0, "For l2r: what a click adds to an item's label.")

    @property
    def title(self) -> str:
        """The method in words."""
        kept = f" (not in {self.empirical})" * bool(self.empirical)
        silent = " without messages" * (not self.messages and self.method not in _UNUSED)
        return TITLES[self.method] + (silent + kept) * (self.method != "ew")

    def preset(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return PRESETS[self.method]

    def unused(self) -> dict[str, str]:
        names = ("tokenizer", *_UNUSED.get(self.method, ("click_value",)))
        silent = {} if self.messages else {"message_size": "messages=False"}
        return silent | dict.fromkeys(names, f"method={self.method}")
