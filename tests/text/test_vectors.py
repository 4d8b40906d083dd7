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
    [("", "holds no vectors"), ("a 1 2\nb 1\n", "line 2"), ("a 1 2\nb 1 nan\n", "line 2")],
)
def test_a_broken_file(tmp_path, content, message):
    (tmp_path / "v.txt").write_text(content)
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
