import gzip
import json

import numpy as np
import pytest
from helpers import QUICK, ford, write_story

import qlda_jax
from qlda_jax.text.vectors import nearest_known, open_vectors

GLOVE = "wade 1 0 0\nDive 0 1 0\nsplash 0.9 0.1 0\nplunge 0.2 0.8 0\ncloud 0.1 0.1 1\n"


def nearest(source):
    function = nearest_known(open_vectors(str(source)), {"wade": 0, "dive": 1, "rare": 2})
    return [function(word) for word in ("splash", "plunge", "cloud", "unlisted")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", GLOVE.encode()),
        ("windows.txt", GLOVE.replace("\n", " \r\n\r\n").encode("utf-8-sig")),
        ("cut.txt", GLOVE.encode() + "дверь".encode()[:-1] + b" 1 1 1\n"),
        ("tabs.tsv", GLOVE.replace(" ", "\t").encode()),
        ("word2vec.vec.gz", gzip.compress(f"5 3\n{GLOVE}".encode(), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_a_close_word_stands_in(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert nearest(tmp_path / name) == [0, 1, None, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nfa\xe7ade 1 2\n", "line 2: the word is not UTF-8"),
        ("", "holds no vectors"),
        ("a 1 2\nb 1\n", "line 2"),
        ("a 1 2\nb 1 nan\n", "line 2"),
    ],
)
def test_a_broken_file(tmp_path, content, message):
    (tmp_path / "v.txt").write_text(content, "latin-1")
    with pytest.raises(qlda_jax.QldaError, match=f"v.txt: {message}"):
        open_vectors(str(tmp_path / "v.txt"))


def test_a_models_embedding_table(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy", reason="needs the extra 'vectors'")
    rows = [line.lower().split() for line in f"[UNK] 1 0 0\n{GLOVE}".splitlines()]
    vocabulary = {row[0].replace("unk", "UNK"): index for index, row in enumerate(rows)}
    model = {"type": "WordPiece", "vocab": vocabulary, "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "model": model}))
    table = np.array([row[1:] for row in rows], np.float32)
    safetensors.save_file({"word_embeddings.weight": table}, tmp_path / "model.safetensors")
    assert nearest(f"hf:{tmp_path}") == [0, 1, None, None]


def test_a_byte_level_model_reads_a_word_with_its_space(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy", reason="needs the extra 'vectors'")
    model = {"type": "BPE", "vocab": {"Ġ": 0, "a": 1, "Ġa": 2}, "merges": [["Ġ", "a"]]}
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    content = {"version": "1.0", "model": model, "pre_tokenizer": split}
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    table = np.eye(3, dtype=np.float32)
    safetensors.save_file({"word_embeddings.weight": table}, tmp_path / "model.safetensors")
    assert open_vectors(f"hf:{tmp_path}")("a").argmax() == 2


def test_a_policy_reads_unseen_words_as_their_neighbours(tmp_path):
    story = ford()
    story["passages"]["bank"]["choices"] = [
        {"text": "Wade", "to": "across"},
        {"text": "Dive", "to": "swept"},
    ]
    qlda_jax.train(write_story(tmp_path, story), tmp_path / "run", **QUICK)
    (tmp_path / "v.txt").write_text(GLOVE)
    plain, informed = (
        qlda_jax.load(tmp_path / "run", vectors=v) for v in (None, tmp_path / "v.txt")
    )
    known = plain.values("The river", ["Dive", "Wade"])
    assert informed.values("The river", ["Plunge", "Splash"]) == known
    assert len(set(plain.values("The river", ["Plunge", "Splash"]))) == 1 < len(set(known))
