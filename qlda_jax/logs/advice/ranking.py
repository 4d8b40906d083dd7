"""Values candidate replies to a dialogue, and says how sure each difference is."""

import copy
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError, at
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.logs.advice.advisor import Advice, Advisor
from qlda_jax.logs.advice.familiarity import Familiarity
from qlda_jax.logs.advice.reasons import TermReasons
from qlda_jax.logs.advice.short import ShortTalks
from qlda_jax.logs.advice.storing import read_advisor
from qlda_jax.logs.effects.talks import Talks
from qlda_jax.logs.importing import chats
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.runs import api as runs
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Workdir
from qlda_jax.runs.policy.reasons import Reasons
from qlda_jax.text.bags import Sides, ranges

Dialogue = str | Sequence[str] | Sequence[Mapping[str, Any]]
_BATCH = 128
_LEAST_BATCH = 24  # Requests, from which sparse arrays for all are faster than dense ones for each.
_DENSE_ENTRIES = 2**20  # Of one dialogue's features, up to which dense arrays are the faster.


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


class _Request(NamedTuple):
    """A dialogue that the topics have read."""

    turns: list[str]
    candidates: Sequence[str]
    explain: Callable[[int, int], Reasons]
    q: np.ndarray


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
        self._familiarity = Familiarity(state.corpora.action, state.replay.chosen)
        self._advisor = advisor = read_advisor(directory)
        self.has_intervals = bool(advisor and not advisor.bootstraps)
        if advisor:
            self._with_terms = TermReasons(advisor.advantage, self.policy.words)
            self._most_dense = _DENSE_ENTRIES // advisor.width

    def rank(self, dialogue: Dialogue, candidates: Sequence[str]) -> list[Ranked]:
        """Returns the candidates in the order of `Advisor.advise`.

        Args:
          dialogue: What was just read; or observation, action, ..., observation; or messages.
          candidates: The replies to value.
        """
        return self._rank([self._read(dialogue, candidates)])[0]

    def rank_many(self, requests: Iterable[tuple[Dialogue, Sequence[str]]]) -> list[list[Ranked]]:
        """Returns what `rank` does for each dialogue and its candidates, in less time."""
        ranked = []
        for batch in itertools.batched(enumerate(requests), _BATCH, strict=False):
            read = []
            for index, request in batch:
                with at(f"request {index}"):
                    if not isinstance(request, tuple | list) or len(request) != 2:
                        raise QldaError("expected a dialogue and its candidates")
                    read.append(self._read(*request))
            for some in [read] if len(read) >= _LEAST_BATCH else ([own] for own in read):
                ranked += self._rank(some)
        return ranked

    def _read(self, dialogue: Dialogue, candidates: Sequence[str]) -> _Request:
        *history, observation = turns = self._turns(dialogue)
        policy = copy.copy(self.policy)  # Each request has the memory of its own dialogue.
        policy.reset()
        for seen, said in zip(history[::2], history[1::2], strict=True):
            policy.act(seen, [said])
        explain = policy.compare(observation, candidates)
        return _Request(turns, candidates, explain, np.array(explain(0, 0).values))

    def _rank(self, requests: list[_Request]) -> list[list[Ranked]]:
        sizes = [len(own.q) for own in requests]
        starts, request = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        replies = [reply for own in requests for reply in own.candidates]
        q = np.concatenate([own.q for own in requests])
        verdicts = self._familiarity.verdicts(replies)
        unfamiliar = np.array([own.unfamiliar for own in verdicts])
        if advisor := self._advisor:
            values, terms, misfit, order = self._advice(advisor, requests, q, unfamiliar)
        else:
            misfit, order = np.zeros(len(q), bool), np.lexsort((-q, unfamiliar, request))
        # The best is compared with the second best, and all others with the best.
        rivals = order[starts][request]
        rivals[order[starts]] = order[starts + np.greater(sizes, 1)]
        if advisor and self.has_intervals:
            reaches = advisor.advantage.reach(terms, q, rivals).tolist()
        rankings, misfits, unsure = [], misfit.tolist(), (unfamiliar | unfamiliar[rivals]).tolist()
        for own, start in zip(requests, starts.tolist(), strict=True):
            span, ranked = slice(start, start + len(own.q)), []
            if self.has_intervals:
                with_terms = self._with_terms(values[span], terms[span], own.candidates)
            for i, rival in zip(order[span].tolist(), rivals[order[span]].tolist(), strict=True):
                reasons, interval = own.explain(i - start, rival - start), None
                if self.has_intervals:
                    reasons = with_terms(reasons)
                    if i != rival and not unsure[i]:
                        interval = reasons.margin - reaches[i], reasons.margin + reaches[i]
                judged = reasons.values[i - start], verdicts[i].unfamiliar, verdicts[i].similarity
                unread = list(verdicts[i].unread)
                ranked.append(Ranked(replies[i], *judged, reasons, unread, misfits[i], interval))
            rankings.append(ranked)
        return rankings

    def _advice(
        self, advisor: Advisor, requests: list[_Request], q: np.ndarray, unfamiliar: np.ndarray
    ) -> Advice:
        """Returns the advice about the candidates, without that about earlier replies."""
        played = _played(requests)
        episodes = played.episodes
        is_short = len(requests) == 1 and len(episodes.actions) <= self._most_dense
        talks = (ShortTalks if is_short else Talks)(played, self.policy.state.corpora)
        asked = ranges(episodes.first_action[episodes.last], episodes.num_actions[episodes.last])
        offers = [np.zeros(len(episodes.actions), own.dtype) for own in (q, unfamiliar)]
        offers[0][asked], offers[1][asked] = q, unfamiliar
        value, terms, misfit, order = (own[asked] for own in advisor.advise(talks, *offers))
        return Advice(value, terms, misfit, np.searchsorted(asked, order))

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


def _played(requests: list[_Request]) -> Played:
    """Returns each dialogue as an episode, whose last step offers the candidates."""
    texts = Sides(
        [text for own in requests for text in own.turns[::2]],
        [text for own in requests for text in (*own.turns[1::2], *own.candidates)],
    )
    length = np.array([len(own.turns) // 2 + 1 for own in requests])
    steps, actions = (np.arange(len(own)) for own in texts)
    sizes = np.ones_like(steps)
    sizes[np.cumsum(length) - 1] = [len(own.candidates) for own in requests]
    return Played(Episodes(length, steps, sizes, actions, 0 * steps, 0.0 * steps), texts)
