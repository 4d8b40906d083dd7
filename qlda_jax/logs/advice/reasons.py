"""Splits the margin between two ranked replies into topics and phrases."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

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
        # Those with a weight, the largest first.
        order = np.argsort(-abs(advantage.weights), kind="stable")
        self._counted = order[: np.count_nonzero(advantage.weights)]
        self._term = functools.cache(self._as_term)

    def __call__(
        self, values: np.ndarray, terms: np.ndarray | csr_array, replies: Sequence[str]
    ) -> Callable[[Reasons], Reasons]:
        """Returns what turns reasons for Q into those for `values`, given the `terms` `[A, F]`."""
        dense = terms if isinstance(terms, np.ndarray) else terms.toarray()
        has: list[set[int]] = [set() for _ in replies]
        places = np.flatnonzero(dense.take(self._counted, 1) > 0).tolist()
        for reply, place in map(divmod, places, itertools.repeat(len(self._counted))):
            has[reply].add(place)
        return functools.partial(self._explain, values, has, replies)

    def _explain(
        self, values: np.ndarray, has: list[set[int]], replies: Sequence[str], reasons: Reasons
    ) -> Reasons:
        share, ours = self._advantage.share, has[reasons.choice]
        places = sorted(ours ^ has[reasons.rival])
        found = list(map(self._term, places, map(ours.__contains__, places)))
        whole = {"choice": replies[reasons.choice], "rival": replies[reasons.rival]}
        found = [own if own.phrase else own._replace(phrase=whole[own.place]) for own in found]

        def delete() -> tuple[list[Word], float]:
            effects = collections.defaultdict[tuple[str, str], float](float)
            for term, own in zip(found, map(self._spelling, places), strict=True):
                for place, needed in ((term.place, own.said), ("observation", own.heard)):
                    for word in needed:
                        effects[word, place] += term.contribution
            words = (Word(*own[:2], share * own.effect + effects[own[:2]]) for own in reasons.words)
            return sorted(words, key=lambda word: -word.effect), share * reasons.memory

        return dataclasses.replace(
            reasons,
            values=values.tolist(),
            _delete=delete,
            _find_cause=None,
            terms=found,
            topic_values=[share * own for own in reasons.values],
        )

    def _as_term(self, place: int, chosen: bool) -> Term:
        own, weight = self._spelling(place), self._advantage.weights.item(self._counted[place])
        side, amount = ("choice", weight) if chosen else ("rival", -weight)
        return Term(own.phrase or "", side, own.when, amount)

    def _spell(self, place: int) -> _Spelling:
        if (column := self._counted[place]) >= len(self._codes):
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
