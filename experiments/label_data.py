"""Converts the public sets to the rows that `qlda label` reads.

docs/labeling.md says where they are.

python -m experiments.label_data --data=DIR --to=DIR
"""

import gzip
import json
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from absl import app, flags

DATA = flags.DEFINE_string("data", None, "The folder that holds mr, subj, sst5, and so on.")
TO = flags.DEFINE_string("to", "runs/experiments/data", "Where the converted files go.")
NOISE = 0.4

Rows = Iterator[dict[str, Any]]


def lines(path: pathlib.Path, encoding: str = "utf-8") -> list[str]:
    """Returns the lines of a file, or of its gzipped form."""
    packed = path.with_name(f"{path.name}.gz")
    content = gzip.decompress(packed.read_bytes()) if packed.exists() else path.read_bytes()
    return [line.decode(encoding).strip() for line in content.splitlines() if line.strip()]


def sentences(path: pathlib.Path, **more: str) -> Rows:
    """Reads `label text` lines."""
    for label, _, text in (line.partition(" ") for line in lines(path, "latin-1")):
        yield {"text": text, "label": label, **more}


def sst5(folder: pathlib.Path) -> Rows:
    for split in ("train", "dev", "test"):
        yield from sentences(folder / f"stsa.fine.{split}", split=split)


def semeval(folder: pathlib.Path) -> Rows:
    """Gives a share of the training rows a random other label. `true_label` is never read."""
    rng = np.random.default_rng(0)
    for split, name in (("train", "TRAIN_FILE.TXT"), ("test", "TEST_FILE_FULL.TXT")):
        found = lines(folder / name)
        texts, labels = [line.split("\t")[1].strip('"') for line in found[::3]], found[1::3]
        corrupted = rng.permutation(len(texts)) < NOISE * len(texts) * (split == "train")
        for text, truth, corrupt in zip(texts, labels, corrupted, strict=True):
            label = str(rng.choice(sorted(set(labels) - {truth}))) if corrupt else truth
            yield {"text": text, "label": label, "split": split, "true_label": truth}


def sgd(folder: pathlib.Path) -> Rows:
    """Reads dialogues with a topic per utterance. Every fourth is a test dialogue."""
    for index, dialogue in enumerate(map(json.loads, lines(folder / "topics.jsonl"))):
        split = "train" if index % 4 else "test"
        for text, topic in zip(dialogue["utterances"], dialogue["topics"], strict=True):
            yield {"dialogue": dialogue["dialogue"], "text": text, "label": topic, "split": split}


SETS = {
    "mr": lambda folder: sentences(folder / "rt-polarity.all"),
    "subj": lambda folder: sentences(folder / "subj.all"),
    "sst5": sst5,
    "semeval2010_task8": semeval,
    "sgd": sgd,
}


def data_folder() -> pathlib.Path:
    """Returns the value of --data, which must be given."""
    if not DATA.value:
        raise app.UsageError("--data is required")
    return pathlib.Path(DATA.value)


def convert(name: str) -> pathlib.Path:
    """Writes one set as JSON Lines, and returns the file."""
    path = pathlib.Path(TO.value, f"{name}.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in SETS[name](data_folder() / name)))
    return path


def main(_: list[str]) -> None:
    for name in SETS:
        print(convert(name))


if __name__ == "__main__":
    app.run(main)
