"""What topics are called: their id, and a user's name for them or else their top words."""

import pathlib
from collections.abc import Sequence

import numpy as np
import yaml

from qlda_jax.agents.qlda import QLda
from qlda_jax.errors import QldaError, at
from qlda_jax.printable import shorten
from qlda_jax.text.bags import Sides
from qlda_jax.training.policy import Policy
from qlda_jax.training.reasons import Reasons

NAMES_FILE = "topic_names.yaml"
LETTERS = Sides("S", "A")
NUM_WORDS = 20
_MOST_BYTES = 2**20
_WHERE = {"observation": "the text", "choice": "this choice", "rival": "the other choice"}


class Names:
    """The top words and the names of a run's topics. An agent without topics has none.

    Attributes:
      words: Each topic's likeliest words under Φ, best first.
      given: The user's names, by topic.
    """

    def __init__(
        self, policy: Policy, workdir: pathlib.Path, allowed: Sides[np.ndarray] | None = None
    ) -> None:
        """`allowed` holds the ids of the words that may be shown, if not all."""
        self.words: Sides[list[list[str]]] = Sides([], [])
        if isinstance(policy.agent, QLda):
            for side, (topics, words) in enumerate(
                zip(policy.params["topics"], policy.words, strict=True)
            ):
                ids = allowed[side] if allowed else np.arange(len(words))
                ranked = ids[np.argsort(-np.asarray(topics)[ids], 0, "stable")[:NUM_WORDS]]
                self.words[side].extend([words[i] for i in column] for column in ranked.T)
        with at(workdir / NAMES_FILE):
            self.given = _read_names(workdir / NAMES_FILE, Sides(*map(len, self.words)))

    def label(self, side: int, topic: int) -> str:
        """Returns a topic's id and name, such as `S3 wick, lamp, match`."""
        name = self.given[side].get(topic) or ", ".join(w[:24] for w in self.words[side][topic][:3])
        return f"{LETTERS[side]}{topic} {name}".strip()

    def describe(self, reasons: Reasons, actions: Sequence[str]) -> list[str]:
        """Returns the main reasons for a choice, a line each."""
        if reasons.choice == reasons.rival:
            return []
        lines = [f"{reasons.margin:+.3g} against “{shorten(actions[reasons.rival], 80)}”"]
        for observation, action, amount in reasons.pairs(most=3):
            lines.append(
                f"{amount:+.3g} from [{self.label(0, observation)}] with [{self.label(1, action)}]"
            )
        # For a choice that loses, the words that sink it.
        ordered = reasons.words[:: 1 if reasons.margin >= 0 else -1][:3]
        if words := [w for w in ordered if w.effect * reasons.margin > 0]:
            listed = (f"“{w.word}” in {_WHERE[w.place]} {w.effect:+.3g}" for w in words)
            lines.append(f"Words: {', '.join(listed)}")
        if abs(reasons.memory) > 0.01 * abs(reasons.margin):
            lines.append(f"Memory of earlier steps: {reasons.memory:+.3g}")
        return lines


def _read_names(path: pathlib.Path, sizes: Sides[int]) -> Sides[dict[int, str]]:
    """Reads lines such as `S3: the lamp room`."""
    names: Sides[dict[int, str]] = Sides({}, {})
    if not path.exists():
        return names
    if path.stat().st_size > _MOST_BYTES:
        raise QldaError(f"it is over {_MOST_BYTES:,} bytes, which is the limit")
    try:
        data = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}  # Every value stays a string.
    except (yaml.YAMLError, RecursionError) as error:
        raise QldaError(" ".join(str(error).split())) from None
    if not isinstance(data, dict) or not all(isinstance(name, str) for name in data.values()):
        raise QldaError("expected lines such as 'S3: the lamp room'")
    ids = {
        f"{LETTERS[side]}{topic}": (side, topic) for side in (0, 1) for topic in range(sizes[side])
    }
    for key, name in data.items():
        if key.upper() not in ids:
            raise QldaError(
                f"{key!r} is no topic; they are S0 to S{sizes[0] - 1} and A0 to A{sizes[1] - 1}"
            )
        side, topic = ids[key.upper()]
        names[side][topic] = " ".join(name.split())
    return names
