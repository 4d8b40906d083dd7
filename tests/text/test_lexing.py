"""Reading many texts at once, against reading them one by one."""

import collections
import itertools

import numpy as np
import pytest

from qlda_jax.text import grams, lexing, tokens
from qlda_jax.text.corpus import Corpus

PARTS = [
    *"abAB12_-'.,:$+!?",
    *"      \t\n\0\x1f\x7f\xa0\u3000\u200b\u00ad\u0301\ud800",
    *("é", "ß", "İ", "’", "¨", "ΟΣ", "打", "กิ", "👍", "ﬁ", "seventh", "eighteen", "nineteens"),
    *("\x1b[1;31m", "\x1b]8;;a b\x07", "\x1b (", "\x9b0m"),
]


@pytest.fixture(params=[len(PARTS), 26], ids=["any", "ascii"])
def texts(request, monkeypatch):
    """Blocks and tables are small, so that pieces collide and are forgotten."""
    for name, size in {"_BLOCK": 2000, "_SLOT_BITS": 7, "_MOST_PIECES": 1500}.items():
        monkeypatch.setattr(lexing, name, size)
    rng = np.random.default_rng(0)
    drawn = (rng.integers(request.param, size=size) for size in rng.integers(20, size=3000))
    return ["".join(PARTS[own] for own in row) for row in drawn]


@pytest.mark.parametrize(
    "tokenizer",
    [
        tokens.tokenize,
        tokens.make_tokenizer("split_underscores"),
        tokens.make_tokenizer("standard", escape_codes=True),
        lambda text: text.split("."),
    ],
)
@pytest.mark.parametrize("words", [(), ("b", "a", "?", "eighteen")])
def test_a_corpus_is_the_same_however_its_texts_came(texts, tokenizer, words):
    fast, slow = Corpus(texts, words, tokenizer), Corpus((), words, tokenizer)
    slow.closed = bool(words)
    for text in texts:
        slow.intern(text)
    assert (fast.ids, fast.width) == (slow.ids, slow.width)
    assert list(fast.vocabulary.items()) == list(slow.vocabulary.items())
    np.testing.assert_equal(fast.sparse(), slow.sparse())


def test_grams_are_the_known_words_and_their_neighbouring_pairs(texts):
    corpus = Corpus(texts[:300])
    reader, words = grams.GramReader(corpus), list(corpus.vocabulary)
    for some in (texts[:2000], texts[2000:], texts[:3], []):
        codes, counts = reader(some)
        spelled = [tuple(words[own] for own in grams.words_in(code, len(words))) for code in codes]
        assert np.all(np.diff(codes) > 0)
        for text, row in zip(some, counts.toarray(), strict=True):
            own = tokens.tokenize(text)
            every = [*zip(own), *itertools.pairwise(own)]
            expected = collections.Counter(g for g in every if set(g) <= corpus.vocabulary.keys())
            assert {spelled[at]: row[at] for at in np.flatnonzero(row)} == expected


def test_codes_too_large_to_share_a_number_with_their_text_are_counted():
    found = grams.tally(np.array([2**62, 5, 2**62, 2**62]), np.array([2, 0, 2, 1], np.int32), 3)
    assert found.codes.tolist() == [5, 2**62]
    assert found.counts.toarray().tolist() == [[1, 0], [0, 1], [0, 2]]
