"""Values candidate replies to a dialogue, and flags those unlike anything logged."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.logs.importing import chats
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.runs import api as runs
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Workdir
from qlda_jax.runs.policy.reasons import Reasons
from qlda_jax.text.corpus import Corpus, counts_of
from qlda_jax.text.tf_idf import idf, unit_tf_idf

_NUM_PROBES = 200
_RARE_SHARE = 0.05
_FAMILIAR = 0.5  # A similarity that is enough, however alike the logged replies are.

Dialogue = str | Sequence[str] | Sequence[Mapping[str, Any]]


class Ranked(NamedTuple):
    """One candidate.

    Attributes:
      reply: Its text.
      value: The return that followed such replies in the logs.
      unfamiliar: Whether it is unlike anything logged, so that `value` has no evidence.
      similarity: The tf-idf cosine to the closest logged reply.
      reasons: Its margin over the first other candidate of the ranking, taken apart.
      unread: Its words that the model does not know, and so ignores.
    """

    reply: str
    value: float
    unfamiliar: bool
    similarity: float
    reasons: Reasons
    unread: list[str]


class Ranker:
    """A run, opened once to rank many replies. Keywords are those of `load`."""

    def __init__(self, workdir: Workdir, **opening: str | None) -> None:
        self.policy = runs.load(workdir, **opening)
        state, config = self.policy.state, self.policy.config
        self._config = config if isinstance(config, LogsConfig) else LogsConfig()
        summary = RunDirectory(workdir).read_summary() or {}
        self._acting = chats.roles_named(self._config.role).union(summary.get("acting_roles", ()))
        # A fit of 0.2.0 read system prompts, and its summary does not say so.
        prompts = "test_r2" in summary or self._config.system_prompts
        self._skipped = summary.get("skipped_roles", chats.skipped_roles(self._acting, prompts))
        self._logged = _Logged(state.corpora.action, np.unique(state.replay.chosen))

    def rank(self, dialogue: Dialogue, candidates: Sequence[str]) -> list[Ranked]:
        """Returns the candidates, best first, and unfamiliar ones after all others.

        Args:
          dialogue: What was just read; or observation, action, ..., observation; or messages.
          candidates: The replies to value.
        """
        *history, observation = self._turns(dialogue)
        self.policy.reset()
        for seen, said in zip(history[::2], history[1::2], strict=True):
            self.policy.act(seen, [said])
        values = self.policy.values(observation, candidates)
        judged = list(map(self._logged.judge, candidates))
        order = sorted(range(len(values)), key=lambda index: (judged[index][0], -values[index]))
        # The best is compared with the second best, and all others with the best.
        rivals = [*order[1:2], *order[:1] * len(order)]
        return [
            Ranked(
                candidates[i],
                values[i],
                *judged[i],
                self.policy.explain(observation, candidates, i, rival),
                self._logged.unread(candidates[i]),
            )
            for i, rival in zip(order, rivals, strict=False)
        ]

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


class _Logged:
    """The replies that were taken, as unit tf-idf vectors."""

    def __init__(self, corpus: Corpus, taken: np.ndarray) -> None:
        counts = counts_of(corpus)[taken]
        # The last stands for any word that no reply has.
        rarity = 1 + idf(np.append((counts > 0).sum(0), 0), len(taken), smooth=True)
        self._corpus, self._rarity, self._most_rare = corpus, rarity[:-1], rarity[-1]
        self._vectors = unit_tf_idf(counts, self._rarity)
        probes = self._vectors[:: -(-len(taken) // _NUM_PROBES)]
        # The closest of all is the probe itself.
        closest = np.sort((probes @ self._vectors.T).toarray())[:, -min(2, len(taken))]
        self._least = min(_FAMILIAR, float(np.quantile(closest, _RARE_SHARE)))

    def unread(self, reply: str) -> list[str]:
        """Returns the words of a reply that are outside the vocabulary."""
        words = dict.fromkeys(self._corpus.tokenizer(reply))
        return [word for word in words if self._corpus.word_id(word) is None]

    def judge(self, reply: str) -> tuple[bool, float]:
        """Unfamiliar: mostly new words, or further from the rest than 95% of logged replies are."""
        vector, unknown = np.zeros(len(self._rarity)), []
        counts = collections.Counter(self._corpus.tokenizer(reply))
        for word, count in counts.items():
            if (index := self._corpus.word_id(word)) is None:
                unknown.append(count)
            else:
                vector[index] += count * self._rarity[index]
        length = np.linalg.norm([*vector[vector > 0], *(self._most_rare * np.array(unknown))])
        similarity = float((self._vectors @ vector).max() / max(length, 1e-9))
        return similarity <= self._least or 2 * sum(unknown) > counts.total(), similarity
