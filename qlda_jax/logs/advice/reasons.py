"""Splits the margin between two ranked replies into topics and phrases."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from qlda_jax.logs.advice.advantage import Advantage
from qlda_jax.logs.effects.talks import ALWAYS, HEARD, PLACES, STEP
from qlda_jax.runs.policy.reasons import Reasons, Term, Word
from qlda_jax.text.bags import Sides
from qlda_jax.text.grams import words_in


def with_terms(
    reasons: Reasons,
    advantage: Advantage,
    values: np.ndarray,
    change: csr_array,
    replies: Sequence[str],
    words: Sides[list[str]],
) -> Reasons:
    """Turns the reasons for Q into those for `values`. `change` `[1, F]` is that of the terms."""
    share, (cues, phrases, grams, _) = advantage.share, advantage.terms
    effects = collections.defaultdict[tuple[str, str], float](float)
    codes, terms = np.append(phrases, grams), []

    def spelled(side: int, code: int) -> list[str]:
        return [words[side][own] for own in words_in(code, len(words[side]))]

    for column, sign in zip(change.indices.tolist(), change.data.tolist(), strict=True):
        if not (amount := sign * advantage.weights[column].item()):
            continue
        place, reply = ("choice", reasons.choice) if sign > 0 else ("rival", reasons.rival)
        if column >= len(codes):
            terms.append(Term(replies[reply], place, "in answer to this very text", amount))
            continue
        said, when = spelled(1, codes[column]), None
        needed = {(word, place) for word in said}
        if column < len(cues) and cues[column] != ALWAYS:
            code, where = divmod(int(cues[column]), len(PLACES))
            heard = [] if where == STEP else spelled(0, code)
            when = f"as reply {code + 1}" if where == STEP else f"after “{' '.join(heard)}”"
            needed |= {(word, "observation") for word in heard if where == HEARD}
        for key in needed:
            effects[key] += amount
        terms.append(Term(" ".join(said), place, when, amount))

    def delete() -> tuple[list[Word], float]:
        found = (Word(*own[:2], share * own.effect + effects[own[:2]]) for own in reasons.words)
        return sorted(found, key=lambda word: -word.effect), share * reasons.memory

    return dataclasses.replace(
        reasons,
        values=values.tolist(),
        _delete=delete,
        _find_cause=None,
        terms=sorted(terms, key=lambda term: -abs(term.contribution)),
        topic_values=[share * own for own in reasons.values],
    )
