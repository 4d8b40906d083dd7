"""Values candidate replies to a dialogue, and says how sure each difference is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.logs.advice.familiarity import Familiarity
from qlda_jax.logs.advice.reasons import with_terms
from qlda_jax.logs.advice.storing import read_advisor
from qlda_jax.logs.effects.talks import Talks
from qlda_jax.logs.importing import chats
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.runs import api as runs
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Workdir
from qlda_jax.runs.policy.reasons import Reasons
from qlda_jax.text.bags import Sides

Dialogue = str | Sequence[str] | Sequence[Mapping[str, Any]]


class Ranked(NamedTuple):
    """One candidate.

    Attributes:
      reply: Its text.
      value: The return to expect after it.
      unfamiliar: Whether it is unlike anything logged, so that `value` has no evidence.
      similarity: The tf-idf cosine to the closest logged reply.
      reasons: Its margin over the first other candidate of the ranking, taken apart.
      unread: Its words that the model does not know, and so ignores.
      misfit: Whether it fits this point of the dialogue less well than another candidate.
      interval: For that margin, at 95%; None where there is no evidence of its error.
    """

    reply: str
    value: float
    unfamiliar: bool
    similarity: float
    reasons: Reasons
    unread: list[str]
    misfit: bool
    interval: tuple[float, float] | None

    @property
    def too_close(self) -> bool:
        """Whether the interval holds 0."""
        return self.interval is not None and self.interval[0] <= 0 <= self.interval[1]


class Ranker:
    """A run, opened once to rank many replies. Keywords are those of `load`.

    Attributes:
      has_intervals: False where the values are the topics' Q alone.
    """

    def __init__(self, workdir: Workdir, **opening: str | None) -> None:
        self.policy = runs.load(workdir, **opening)
        state, config = self.policy.state, self.policy.config
        self._config = config if isinstance(config, LogsConfig) else LogsConfig()
        summary = (directory := RunDirectory(workdir)).read_summary() or {}
        self._acting = chats.roles_named(self._config.role).union(summary.get("acting_roles", ()))
        # A fit of 0.2.0 read system prompts, and its summary does not say so.
        prompts = "test_r2" in summary or self._config.system_prompts
        self._skipped = summary.get("skipped_roles", chats.skipped_roles(self._acting, prompts))
        taken = np.array(list(dict.fromkeys(state.replay.chosen.tolist())))
        self._familiarity = Familiarity(state.corpora.action, taken)
        self._advisor = read_advisor(directory)
        self.has_intervals = bool(self._advisor and not self._advisor.bootstraps)

    def rank(self, dialogue: Dialogue, candidates: Sequence[str]) -> list[Ranked]:
        """Returns the candidates in the order of `Advisor.advise`.

        Args:
          dialogue: What was just read; or observation, action, ..., observation; or messages.
          candidates: The replies to value.
        """
        *history, observation = turns = self._turns(dialogue)
        self.policy.reset()
        for seen, said in zip(history[::2], history[1::2], strict=True):
            self.policy.act(seen, [said])
        explain = self.policy.compare(observation, candidates)
        q = np.array(explain(0, 0).values)
        unfamiliar, similarity = self._familiarity.judge(candidates)
        order, misfit, count = np.lexsort((-q, unfamiliar)), np.zeros(len(q), bool), len(turns) // 2
        if advisor := self._advisor:
            talks = Talks(_played(turns, candidates), self.policy.state.corpora)
            offers = np.pad(q, (count, 0)), np.pad(unfamiliar, (count, 0))
            advice = advisor.advise(talks, *offers)
            values, terms, misfit = (own[count:] for own in advice[:3])
            order = advice.order[count:] - count
        # The best is compared with the second best, and all others with the best.
        rivals = np.append(order[1:2], order[:1].repeat(len(order)))[: len(order)]
        if advisor:
            reaches = advisor.advantage.reaches(terms, q, rivals[np.argsort(order)])[1].tolist()
        ranked = []
        for i, rival in zip(order.tolist(), rivals.tolist(), strict=True):
            reasons, interval = explain(i, rival), None
            if advisor and self.has_intervals:
                change = terms[[i]] - terms[[rival]]
                reasons = with_terms(
                    reasons, advisor.advantage, values, change, candidates, self.policy.words
                )
                if i != rival and not unfamiliar[[i, rival]].any():
                    interval = reasons.margin - reaches[i], reasons.margin + reaches[i]
            judged = unfamiliar[i].item(), similarity[i].item()
            unread = self._familiarity.unread(candidates[i])
            own = (reasons.values[i], *judged, reasons, unread, misfit[i].item(), interval)
            ranked.append(Ranked(candidates[i], *own))
        return ranked

    def _turns(self, dialogue: Any) -> list[str]:
        if isinstance(dialogue, str):
            return [dialogue]
        if isinstance(dialogue, Sequence) and all(isinstance(turn, str) for turn in dialogue):
            if dialogue and len(dialogue) % 2 == 0:
                raise QldaError(
                    "a dialogue goes observation, action, ..., and ends on an observation"
                )
            return list(dialogue) or [""]
        config = self._config
        try:
            messages = chats.Reader(config.role_column, config.text_column).chat(dialogue).messages
        except ValueError as error:
            raise QldaError(
                f"a dialogue is a text, a list of texts, or a list of messages; expected {error}"
            ) from None
        heard = (message for message in messages if message[0] not in self._skipped)
        return chats.turns_of(heard, self._acting)


def rank(
    workdir: Workdir, dialogue: Dialogue, candidates: Sequence[str], **opening: str | None
) -> list[Ranked]:
    """Opens a run and ranks candidate replies; see `Ranker.rank`."""
    return Ranker(workdir, **opening).rank(dialogue, candidates)


def _played(turns: list[str], candidates: Sequence[str]) -> Played:
    """Returns the dialogue as an episode, whose last step offers the candidates."""
    texts = Sides(turns[::2], [*turns[1::2], *candidates])
    length, steps = len(texts.observation), np.arange(len(texts.observation))
    sizes, actions = np.where(steps < length - 1, 1, len(candidates)), np.arange(len(texts.action))
    return Played(
        Episodes(np.array([length]), steps, sizes, actions, 0 * steps, 0.0 * steps), texts
    )
