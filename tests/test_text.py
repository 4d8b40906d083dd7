import numpy as np
import pytest

from qlda_jax import QldaError
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.tokens import tokenize


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Go UP, I say: no!", "go up i say no"),
        ("Don’t; don't 'ask'", "don't don't ask"),
        ("Pay $3.50, or -2 at 10:30 in room 4-5.", "pay $ 3.50 or -2 at 10:30 in room 4 5"),
        ("STRASSE Straße ＡＢ İki", "strasse strasse ab iki"),
        ("café cafe\u0301 soft\u00adware", "café café software"),
        ("Открой ДВЕРЬ. ΟΔΟΣ οδος", "открой дверь οδοσ οδοσ"),
        ("दरवाज़ा खोलो। افتح الباب 문을 열다", "दरवाज़ा खोलो افتح الباب 문을 열다"),
        ("打开门。ドアをopen", "打 开 门 ド ア を open"),
        ("กินข้าว", "กิ น ข้ า ว"),
        ("← 👍🏽", "← 👍"),
        ("...", "..."),
        (" \n", ""),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


def test_a_corpus_interns_texts_and_ignores_unknown_words():
    corpus = Corpus(["b a b", "", "c"])
    assert [corpus.intern(text) for text in ("c", "b a b")] == [2, 0]
    assert corpus.vocabulary == {"b": 0, "a": 1, "c": 2}
    bag = corpus.encode(["b a b", "C never c", ""], num_rows=4, width=1)
    np.testing.assert_array_equal(bag.words, [[0, 1], [2, 0], [0, 0], [0, 0]])
    np.testing.assert_array_equal(bag.counts, [[2, 1], [2, 0], [0, 0], [0, 0]])
    assert "never" not in corpus.vocabulary


def test_a_copy_grows_alone():
    corpus = Corpus(["a"])
    corpus.copy().intern("b")
    assert (len(corpus), corpus.vocabulary) == (1, {"a": 0})


def test_a_bank_beyond_the_limit_is_refused_before_it_is_made():
    with pytest.raises(QldaError, match="too many"):
        Corpus(["a"]).encode(["a"], num_rows=2**20, width=2**12)
