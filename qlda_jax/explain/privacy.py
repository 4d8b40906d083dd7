"""Which words a report may show to an outsider."""

import collections
import re
from collections.abc import Mapping

import numpy as np
import scipy.sparse

from qlda_jax.explain.evidence import Evidence
from qlda_jax.logs.stored import COVARIATES
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.words import locate

LEAST = 5  # Owners of each kind, and distinct texts, that use a word.
# Owners, for a word that always has the same neighbours: it may be part of a pasted sentence.
_LEAST_FOR_SET_PHRASES = 25
_ADDRESS = re.compile(r"(?<!\S)\S*?(?:@|://|\w\.[^\W\d]{2})\S*")
_IDENTIFIER = re.compile(r"(?:\d\D*){3}|\d.*[^\W\d].*\d|[^\W\d]\d{2}|^.{25}")


def shareable_words(evidence: Evidence, owners: Mapping[str, np.ndarray]) -> Sides[np.ndarray]:
    """Returns the ids of words that point to nobody. Each of `owners` numbers the episodes."""
    episode = evidence.numbers[evidence.episodes.episode]
    steps = {kind: own[episode] for kind, own in owners.items() if kind != COVARIATES}
    return Sides(
        *(_side(*side, steps) for side in zip(evidence.corpora, evidence.ids, strict=True))
    )


def _side(corpus: Corpus, ids: np.ndarray, owners: dict[str, np.ndarray]) -> np.ndarray:
    texts, known = list(corpus.ids), corpus.vocabulary
    neighbours, capitals = collections.defaultdict(set), np.zeros(len(known))
    wordings: dict[tuple[str, ...], int] = {}  # Texts that differ only in numbers are one.
    wording, places = np.zeros(len(texts), int), set()
    for index in np.unique(ids).tolist():
        text = _ADDRESS.sub(" ", texts[index])
        tokens = [own for own in locate(corpus.tokenizer, text) if not _IDENTIFIER.search(own[0])]
        words, end = ("", *(word for word, _, _ in tokens), ""), 0
        wording[index] = wordings.setdefault(words, len(wordings))
        for place, (word, start, stop) in enumerate(tokens):
            if word in known:
                places.add((wording[index], known[word]))
                neighbours[known[word]].add((words[place], words[place + 2]))
                opens = not end or re.search(r"[.!?\n]", text[end:start])
                capitals[known[word]] += -1 if not text[start].isupper() else 0.25 if opens else 1
            end = stop
    if not places or not owners:
        return np.zeros(0, int)
    rows, columns = np.array(list(places)).T
    has = _ones(rows, columns, (len(wordings), len(known)))
    varied = np.array([len(neighbours[word]) >= LEAST for word in range(len(known))])
    enough = np.ones(len(known), bool)
    for kind, own in owners.items():
        users = (_ones(own, wording[ids], (own.max() + 1, len(wordings))) @ has > 0).sum(0)
        if kind.startswith("agent"):  # A team may be small, and shares its stock replies.
            enough &= users >= min(LEAST, len(np.unique(own)))
        else:
            enough &= users >= np.where(varied, LEAST, _LEAST_FOR_SET_PHRASES)
    # A name has a capital inside a sentence too, and is seldom without one.
    return np.flatnonzero(enough & (has.sum(0) >= LEAST) & (capitals <= 0))


def _ones(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
