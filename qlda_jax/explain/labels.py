"""Labels a topic by phrases that its own texts have and other texts lack.

Axes: D distinct texts, K topics, V words.
"""

import collections
import itertools
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util.printable import shorten
from qlda_jax.explain.evidence import Usage
from qlda_jax.text.corpus import Corpus, counts_of
from qlda_jax.text.tf_idf import idf, unit_tf_idf
from qlda_jax.text.words import is_telling, locate

_MOST_CHARACTERS, _MOST_PARTS, _MOST_TOKENS = 80, 10, 5
_LONGEST_WORD = 24
_NEAR_COPY = 0.8  # The cosine of two topics' texts, as they differ from the average text.
_NUM_READ = 20  # Texts in which a word's phrase is looked for.
_NUM_BORROWED = 3  # Texts for a topic that leads none.
_COVERED = 1e-6
_SHARPNESS = 6  # A text counts by its θ to this power.
_BEFORE_NOUNS = frozenset(("a", "an", "the", "your", "his", "her", "my", "of"))


class Labels(NamedTuple):
    """One side's topics `[K]`: their labels, and the larger topic that each repeats, or itself."""

    texts: list[str]
    original: list[int]


def label_topics(
    corpus: Corpus, usage: Usage, topics: np.ndarray, allowed: np.ndarray | None
) -> Labels:
    """Labels Φ `[V, K]`. With `allowed` word ids, labels are those words in alphabetical order."""
    words, texts = list(corpus.vocabulary), list(corpus.ids)
    has = (counts_of(corpus)[usage.ids] > 0).astype(np.float32)  # [D, V]
    original = _fold_copies(has, usage)
    leading, num_texts = original[usage.theta.argmax(1)], has.sum(0)
    telling = np.array(list(map(is_telling, words)), bool)
    usable = np.where(telling, 1.0, 0.01)
    if allowed is not None:
        usable *= telling & np.isin(np.arange(len(words)), allowed)
    affinity = topics[: len(words)] / topics[: len(words)].sum(1, keepdims=True).clip(1e-30)
    labels = {}
    for topic in np.unique(original).tolist():
        theta = usage.theta[:, original == topic].sum(1)
        order = np.argsort(-theta, kind="stable")
        own = order[leading[order] == topic]
        own = own if len(own) else order[:_NUM_BORROWED]
        read = [_tokens(corpus, texts[text]) for text in usage.ids[own[:_NUM_READ]]]
        # A word of other topics' texts would mislead, and in many texts a rare one is a typo.
        num_own = has[own].sum(0)
        merit = usable * num_own / (num_texts + 0.25) * (num_own > min(2, len(own) // 50))
        merit *= (1 + affinity[:, topic]) * _nounlike(corpus, read)
        chosen = _cover(has[own], (theta[own] / theta[own[0]]) ** _SHARPNESS, merit)
        if allowed is not None:
            parts = sorted(words[word] for word, _ in chosen)
            labels[topic] = ", ".join(shorten(part, _LONGEST_WORD) for part in parts)
            continue
        phrases = [
            _phrases(words[word], [_tokens(corpus, texts[usage.ids[own[row]]]) for row in rows])
            for word, rows in chosen
        ]
        labels[topic] = _fit(phrases)
    return Labels([labels[topic] for topic in original.tolist()], original.tolist())


def _fold_copies(has: Any, usage: Usage) -> np.ndarray:
    vectors = unit_tf_idf(has, idf(has.sum(0), len(usage.ids), smooth=True) + 0.1)
    led = np.arange(usage.theta.shape[1])[:, None] == usage.theta.argmax(1)  # [K, D]
    original = np.arange(len(led))
    kept: list[tuple[int, np.ndarray]] = []
    for topic in np.argsort(-usage.shares, kind="stable"):
        if led[topic].any():
            centre = vectors[np.flatnonzero(led[topic])].mean(0) - vectors.mean(0)
            centre /= np.linalg.norm(centre) or 1
            if alike := [other for other, theirs in kept if theirs @ centre >= _NEAR_COPY]:
                original[topic] = alike[0]
            else:
                kept.append((topic, centre))
    return original


class _Read(NamedTuple):
    text: str
    tokens: list[tuple[str, int, int]]


def _tokens(corpus: Corpus, text: str) -> _Read:
    return _Read(text, list(locate(corpus.tokenizer, text)))


def _nounlike(corpus: Corpus, read: list[_Read]) -> np.ndarray:
    """Returns a factor `[V]` that favours things, which a reader remembers a passage by."""
    factor = np.ones(len(corpus.vocabulary))
    for _, tokens in read:
        for (before, *_), (word, *_) in itertools.pairwise(tokens):
            if before in _BEFORE_NOUNS and word in corpus.vocabulary:
                factor[corpus.vocabulary[word]] = 1.5
    return factor


def _cover(has: Any, weights: np.ndarray, merit: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Picks words until every text has one. Returns each with the texts that it was picked for."""
    weights, merit = weights.copy(), merit.copy()
    chosen: list[tuple[int, np.ndarray]] = []
    for _ in range(_MOST_PARTS if len(merit) else 0):
        scores = (weights @ has) * merit
        if not scores.any() or (len(chosen) >= 2 and weights.max() < _COVERED):
            break
        rows = np.flatnonzero(has[:, [word := int(scores.argmax())]].toarray()[:, 0])
        chosen.append((word, rows[np.argsort(-weights[rows], kind="stable")[:_NUM_READ]]))
        # Once all are covered, a second word for each still says more than one.
        weights[rows] *= _COVERED
        merit[word] = 0
    return chosen


def _phrases(word: str, read: list[_Read]) -> list[str]:
    """Returns the word, and then ever longer phrases around it that most of the texts have."""
    found: collections.Counter[tuple[str, ...]] = collections.Counter()
    written: dict[tuple[str, ...], str] = {}
    for text, tokens in read:
        seen = set()
        for at in [index for index, token in enumerate(tokens) if token[0] == word][:2]:
            for first, last in itertools.product(
                range(max(0, at - _MOST_TOKENS), at + 1), range(at, len(tokens))[:_MOST_TOKENS]
            ):
                span = tokens[first : last + 1]
                gaps = "".join(text[a[2] : b[1]] for a, b in itertools.pairwise(span))
                whole = len(span) == len(tokens)
                ends = all(is_telling(span[end][0]) or span[end][0] == word for end in (0, -1))
                after = tokens[last + 1 : last + 2]
                # "A ring of standing" lacks its stones.
                cut = any(
                    is_telling(w) and not text[span[-1][2] : i].strip(" -") for w, i, _ in after
                )
                sound = ends and not gaps.strip(" -") and (len(span) == 1 or not cut)
                if len(span) <= _MOST_TOKENS and (whole or sound):
                    seen.add(key := tuple(token[0] for token in span))
                    written.setdefault(key, " ".join(text[span[0][1] : span[-1][2]].split()))
        found.update(sorted(seen))
    common = [key for key, count in found.items() if 2 * count > len(read)]
    # Of each length, the one with most to tell.
    common.sort(key=lambda key: (len(key), sum(map(is_telling, key)), found[key], key[-1] == word))
    by_length = {len(key): written[key] for key in common}
    return [shorten(by_length.pop(1, word), _LONGEST_WORD), *by_length.values()]


def _fit(phrases: list[list[str]]) -> str:
    """Joins as many words as fit, and then lengthens them into phrases while those do."""

    def joined(parts: list[str]) -> str:
        inner = [
            p for p in parts if not any(f" {p} " in f" {other} " for other in set(parts) - {p})
        ]
        return "; ".join(dict.fromkeys(inner))

    parts = [own[0] for own in phrases]
    while len(joined(parts)) > _MOST_CHARACTERS:
        parts.pop()
    for level, index in itertools.product(range(1, _MOST_TOKENS), range(len(parts))):
        longer = [*parts[:index], phrases[index][: level + 1][-1], *parts[index + 1 :]]
        parts = longer if len(joined(longer)) <= _MOST_CHARACTERS else parts
    return joined(parts)
