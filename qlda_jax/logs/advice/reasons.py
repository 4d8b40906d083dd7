"""Splits the margin between two ranked replies into topics and phrases."""

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlda_jax.logs.advice.advantage import Advantage
from qlda_jax.logs.effects.talks import ALWAYS, HEARD, PLACES, STEP
from qlda_jax.runs.policy.reasons import Reasons, Term, Word
from qlda_jax.text.bags import Sides
from qlda_jax.text.grams import words_in


class _Spelling(NamedTuple):
    """A term in words. It needs the words `said` in the reply, and `heard` in the observation."""

    phrase: str | None  # None for a whole reply.
    when: str | None
    said: frozenset[str] = frozenset()
    heard: frozenset[str] = frozenset()


class TermReasons:
    """Puts an advantage's terms into words."""

    def __init__(self, advantage: Advantage, words: Sides[list[str]]) -> None:
        self._advantage, self._words = advantage, words
        self._codes = np.append(advantage.terms.phrases, advantage.terms.grams)
        self._spelling = functools.cache(self._spell)
        self._counted = np.flatnonzero(advantage.weights)

    def __call__(
        self, reasons: Reasons, values: list[float], terms: np.ndarray, replies: Sequence[str]
    ) -> Reasons:
        """Turns the reasons for Q into those for `values`, of replies with `terms` `[A, F]`."""
        share, counted = self._advantage.share, self._counted
        change = terms[reasons.choice].take(counted) - terms[reasons.rival].take(counted)
        [at] = change.nonzero()
        amounts = change[at] * self._advantage.weights[counted[at]]
        order = np.argsort(-abs(amounts), kind="stable")
        spellings = list(map(self._spelling, counted[at[order]].tolist()))
        sides = (("rival", replies[reasons.rival]), ("choice", replies[reasons.choice]))
        found = [
            Term(own.phrase or sides[ours][1], sides[ours][0], own.when, amount)
            for own, ours, amount in zip(
                spellings, (change[at[order]] > 0).tolist(), amounts[order].tolist(), strict=True
            )
        ]

        def delete() -> tuple[list[Word], float]:
            effects = collections.defaultdict[tuple[str, str], float](float)
            for term, own in zip(found, spellings, strict=True):
                for place, needed in ((term.place, own.said), ("observation", own.heard)):
                    for word in needed:
                        effects[word, place] += term.contribution
            words = (Word(*own[:2], share * own.effect + effects[own[:2]]) for own in reasons.words)
            return sorted(words, key=lambda word: -word.effect), share * reasons.memory

        return dataclasses.replace(
            reasons,
            values=values,
            _delete=delete,
            _find_cause=None,
            terms=found,
            topic_values=[share * own for own in reasons.values],
        )

    def _spell(self, column: int) -> _Spelling:
        if column >= len(self._codes):
            return _Spelling(None, "in answer to this very text")
        said, cues = self._spelled(1, self._codes[column]), self._advantage.terms.cues
        plain = _Spelling(" ".join(said), None, frozenset(said))
        if column >= len(cues) or cues[column] == ALWAYS:
            return plain
        code, where = divmod(int(cues[column]), len(PLACES))
        if where == STEP:
            return plain._replace(when=f"as reply {code + 1}")
        heard = self._spelled(0, code)
        needed = frozenset(heard if where == HEARD else ())
        return plain._replace(when=f"after “{' '.join(heard)}”", heard=needed)

    def _spelled(self, side: int, code: int) -> list[str]:
        return [self._words[side][own] for own in words_in(code, len(self._words[side]))]
