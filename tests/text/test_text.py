import numpy as np
import pytest

from qlda_jax import QldaError
from qlda_jax.text import tokens
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.tokens import tokenize


@pytest.mark.parametrize(
    ("text", "expected"),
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
def test_tokens(text, expected):
    assert tokenize(text) == expected.split()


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


def test_the_ascii_shortcut_gives_the_same_tokens():
    rng = np.random.default_rng(0)
    letters = [*map(chr, range(32, 127)), *"ab12_-'., " * 9]
    for _ in range(500):
        text = "".join(rng.choice(letters, 30)).lower()
        assert tokens._ASCII_TOKEN.findall(text) == tokens._TOKEN.findall(text)


@pytest.mark.parametrize(
    ("name", "needs", "text", "expected"),
    [
        ("standard", "re", "Hat_count_4 _so_", "hat_count_4 so"),
        ("split_underscores", "re", "Hat_count_4 _so_", "hat count 4 so"),
        ("split_underscores", "re", "टोपी_नीली", "टोपी नीली"),
        ("split_underscores", "re", "._.", "._."),
        ("chinese", "rjieba", "我们喜欢Python编程。", "我们 喜欢 python 编程"),
        ("japanese", "fugashi", "コーヒーを注文、OK", "コーヒー を 注文 ok"),
    ],
)
def test_tokenisers(name, needs, text, expected):
    pytest.importorskip(needs, reason=f"needs the extra '{name}'")
    assert tokens.make_tokenizer(name)(text) == expected.split()


@pytest.mark.parametrize("name", ["standard", "split_underscores"])
def test_a_terminals_escape_codes_are_no_words(name):
    link = "\x1b]8;;file:///map\x1b\\map\x1b]8;;\x07"
    text = f"\x1b[2J\x1b[1;31mRed\x1b(B\x1b[m \x1b[38:5:9md\x9b0moor [31m] {link}"
    assert tokens.make_tokenizer(name)(text) == tokenize(text) == ["red", "door", "31m", "map"]
    assert "31mred" in tokens.make_tokenizer(name, escape_codes=True)(text)
