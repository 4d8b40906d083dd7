"""What topics are called, and the reasons for a choice in those names."""

import functools
import pathlib
from collections.abc import Sequence

import numpy as np
import yaml

from qlda_jax._util.errors import QldaError, at
from qlda_jax._util.printable import number, shorten
from qlda_jax.agents.qlda import QLda
from qlda_jax.explain.evidence import Evidence
from qlda_jax.explain.labels import Labels, label_topics
from qlda_jax.runs.policy.causes import Cause
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.policy.reasons import Match, Reasons
from qlda_jax.text.bags import Sides
from qlda_jax.text.words import excerpt

NAMES_FILE = "topic_names.yaml"
LETTERS = Sides("S", "A")
_MOST_BYTES = 2**20
_WHERE = {"observation": "the text", "choice": "this choice", "rival": "the other choice"}


class Names:
    """The names of a run's topics. An agent without topics has none.

    Attributes:
      given: The user's names, by topic.
      allowed: The ids of the words that may be shown, if not all. Set it before any is asked for.
    """

    def __init__(self, policy: Policy, workdir: pathlib.Path) -> None:
        self._policy = policy
        self.allowed: Sides[np.ndarray] | None = None
        sizes = policy.agent.topic_counts if isinstance(policy.agent, QLda) else Sides(0, 0)
        with at(workdir / NAMES_FILE):
            self.given = _read_names(workdir / NAMES_FILE, sizes)

    @functools.cached_property
    def evidence(self) -> Evidence:
        """The training episodes, whose texts the labels come from."""
        return Evidence.of_training(self._policy)

    @functools.cached_property
    def labels(self) -> list[Labels]:
        """For each side, if the agent has topics."""
        return [
            label_topics(
                self.evidence.corpora[side],
                usage,
                np.asarray(self._policy.params["topics"][side]),
                self.allowed and self.allowed[side],
            )
            for side, usage in enumerate(self.evidence.usage)
        ]

    def label(self, side: int, topic: int, length: int = 200) -> str:
        """Returns a topic's id and name, such as `S3 ragged wick; matchbox`."""
        name = self.given[side].get(topic) or self.labels[side].texts[topic]
        if len(name) > length:
            name = name[: length + 1].rpartition("; ")[0] or shorten(name, length)
        return f"{LETTERS[side]}{topic} {name}".strip()

    def pair(self, situation: int, action: int) -> str:
        """Returns two topics, briefly."""
        return f"[{self.label(0, situation, 40)}] with [{self.label(1, action, 40)}]"

    def number(self, value: float, sign: str = "") -> str:
        """Returns a value or a margin, with no digits that mean nothing at this run's scale."""
        return number(value, sign, self._policy.state.reward_scale)

    def describe(self, reasons: Reasons, actions: Sequence[str]) -> list[str]:
        """Returns the main reasons for a choice, a line each."""
        if reasons.choice == reasons.rival:
            return []
        signed = functools.partial(self.number, sign="+")
        lines = [f"{signed(reasons.margin)} against “{shorten(actions[reasons.rival], 80)}”"]
        matches = [own for own in reasons.matches if own.decisive]
        if matches:
            lines.append(self._matched(matches))
        elif reasons.cause:
            lines.append(self._because(reasons.cause))
        if abs(cues := reasons.cue_margin()) > 0.01 * abs(reasons.margin):
            lines.append(f"{signed(cues)} from matches, word order and what it has done so far")
        for situation, action, amount in reasons.pairs(most=3):
            lines.append(f"{signed(amount)} from {self.pair(situation, action)}")
        for phrase, place, when, amount in reasons.terms[:3]:
            source = f"“{shorten(phrase, 60)}” in {_WHERE[place]}{f', {when}' * bool(when)}"
            lines.append(f"{signed(amount)} from {source}")
        # For a choice that loses, the words that sink it.
        ordered = reasons.words[:: 1 if reasons.margin >= 0 else -1][:3]
        words = [w for w in ordered if w.effect * reasons.margin > 0]
        if words and (reasons.topic_values is None or any(reasons.topic_values)):
            listed = (f"“{w.word}” in {_WHERE[w.place]} {signed(w.effect)}" for w in words)
            lines.append(f"Words: {', '.join(listed)}")
        if not matches and not reasons.cause and abs(reasons.memory) > 0.01 * abs(reasons.margin):
            lines.append(f"Memory of earlier steps: {signed(reasons.memory)}")
        return lines

    def _matched(self, matches: Sequence[Match]) -> str:
        told = (
            f"“{own.words}” in {_WHERE[own.place]} matches "
            + f"“{excerpt(own.sentence, own.words.split(), 120)}”"
            + f", read {_ago(own.steps_back)}" * bool(own.steps_back)
            for own in matches
        )
        those = "that match" if len(matches) == 1 else "those matches"
        return f"Because {', and '.join(told)}. Without {those} the order would turn."

    def _because(self, cause: Cause) -> str:
        split = self._policy.state.corpora.observation.tokenizer
        read = f"“{excerpt(cause.passage, [cause.word or ''], 120)}”"
        word = f", most of all the word “{cause.word}”" if cause.word else ""
        otherwise = "Without that passage"
        if cause.instead is not None:
            differing = set(split(cause.instead)) - set(split(cause.passage))
            otherwise = f"After “{excerpt(cause.instead, differing, 80)}”"
        then = f"the margin would change by {self.number(-cause.effect, '+')}"
        turned = ", and the order with it" * cause.decisive
        return f"Because {_ago(cause.steps_back)} it read {read}{word}. {otherwise} {then}{turned}."


def _ago(steps: int) -> str:
    return "one step ago" if steps == 1 else f"{steps} steps ago"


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
