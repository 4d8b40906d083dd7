"""Pretrained word vectors, which let a known word stand in for one never met in training."""

import codecs
import functools
import gzip
import pathlib
from collections.abc import Callable, Mapping

import numpy as np

from qlda_jax._util.errors import QldaError, at

HUB_PREFIX = "hf:"
_LEAST_SIMILARITY = 0.45

Vectors = Callable[[str], np.ndarray | None]


def open_vectors(source: str) -> Vectors:
    """Opens a GloVe-format file, or `hf:MODEL`: a Hugging Face model's embedding table."""
    with at(source):
        if source.startswith(HUB_PREFIX):
            return _model_vectors(source.removeprefix(HUB_PREFIX))
        return _file_vectors(pathlib.Path(source).expanduser())


def nearest_known(vectors: Vectors, vocabulary: Mapping[str, int]) -> Callable[[str], int | None]:
    """Returns a function from a word to the id of the most similar known word, if one is close."""

    def direction(word: str) -> np.ndarray | None:
        vector = vectors(word)
        return None if vector is None or not vector.any() else vector / np.linalg.norm(vector)

    known = {row: unit for word, row in vocabulary.items() if (unit := direction(word)) is not None}
    rows, table = list(known), np.array(list(known.values()))

    @functools.cache
    def nearest(word: str) -> int | None:
        unit = direction(word)
        if unit is None or not rows:
            return None
        similarity = table @ unit
        return rows[similarity.argmax()] if similarity.max() >= _LEAST_SIMILARITY else None

    return nearest


def _file_vectors(path: pathlib.Path) -> Vectors:
    table: dict[str, np.ndarray] = {}
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    size = number = 0
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                fields = line.replace("\t", " ").rstrip().split(" ")
                # word2vec and fastText files open with their two sizes.
                if not fields[-1] or (number == 1 and len(fields) == 2):
                    continue
                size = size or len(fields) - 1
                vector = np.array(fields[-size:], np.float32)
                if len(fields) <= size or not np.isfinite(vector).all():
                    raise ValueError
                # word2vec cuts long words at a byte. Only that much may fail to decode.
                word = " ".join(fields[:-size])
                codecs.utf_8_decode(word.encode(errors="surrogateescape"), "strict", False)
                table.setdefault(word.casefold(), vector)
    except UnicodeDecodeError:
        raise QldaError(f"line {number}: the word is not UTF-8") from None
    except (OSError, EOFError) as error:
        raise QldaError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except ValueError:
        raise QldaError(f"line {number}: expected a word and {size or 'its'} numbers") from None
    if not table:
        raise QldaError("holds no vectors")
    return table.get


def _model_vectors(model: str) -> Vectors:
    try:
        import huggingface_hub
        import safetensors
        import tokenizers
    except ImportError:
        raise QldaError("this needs the extra 'vectors': pip install '.[vectors]'") from None

    def locate(name: str) -> str:
        local = pathlib.Path(model).expanduser()
        return str(local / name) if local.is_dir() else huggingface_hub.hf_hub_download(model, name)

    try:
        tokenizer = tokenizers.Tokenizer.from_file(locate("tokenizer.json")).compile()
        with safetensors.safe_open(locate("model.safetensors"), "numpy") as weights:
            names = [name for name in weights.keys() if name.endswith("word_embeddings.weight")]  # noqa: SIM118
            table = weights.get_tensor(names[0]).astype(np.float32) if names else None
    except Exception as error:  # The three libraries share no base class.
        raise QldaError(f"cannot be opened: {str(error).strip().splitlines()[0]}") from None
    if table is None:
        raise QldaError("has no table named word_embeddings, as BERT-like models do")
    unknown = {tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
    # To a byte-level model such as RoBERTa, a word without its space is the end of another.
    space = " " * (tokenizer.token_to_id("Ġ") is not None and tokenizer.token_to_id("▁") is None)
    table -= table.mean(0)  # A shared offset would make all words look alike.

    def vector(word: str) -> np.ndarray | None:
        pieces = tokenizer.encode(space + word, add_special_tokens=False, padding=None).ids
        return table[pieces].mean(0) if pieces and unknown.isdisjoint(pieces) else None

    return vector
