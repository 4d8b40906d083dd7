"""Made-up stories and logs of any size."""

import json
import pathlib
from typing import NamedTuple

import numpy as np

_NUM_THEMES = 20


class Workload(NamedTuple):
    """The sizes that the benchmark varies."""

    topics: int = 20
    actions: int = 4
    words: int = 30  # In a text.
    vocabulary: int = 2000


def draw_words(rng: np.random.Generator, count: int, length: int, vocabulary: int) -> np.ndarray:
    """Returns word ids `[count, length]`. A text mixes two themes, each with Zipf's frequencies."""
    ranks = (vocabulary ** rng.random((count, length))).astype(int)
    themes = np.take_along_axis(
        rng.integers(_NUM_THEMES, size=(count, 2)), rng.integers(2, size=ranks.shape), 1
    )
    return (ranks + themes * (vocabulary // _NUM_THEMES)) % vocabulary


def texts(rng: np.random.Generator, count: int, length: int, vocabulary: int) -> list[str]:
    """Returns such texts as strings."""
    return [
        " ".join(f"w{word}" for word in row)
        for row in draw_words(rng, count, length, vocabulary).tolist()
    ]


def write_story(path: pathlib.Path, workload: Workload) -> None:
    """Writes 8 layers of passages. There are enough of them to use most of the vocabulary."""
    rng = np.random.default_rng(0)
    breadth = max(8, workload.vocabulary // workload.words // 2)
    prose = iter(texts(rng, 9 * breadth, workload.words, workload.vocabulary))
    actions, passages = texts(rng, 400, 4, 2000), {}
    for layer, place in np.ndindex(9, breadth):
        choices = [
            {"text": actions[text], "to": f"{layer + 1}.{rng.integers(breadth)}"}
            for text in rng.choice(len(actions), workload.actions * (layer < 8), replace=False)
        ]
        passages[f"{layer}.{place}"] = {
            "text": next(prose),
            "reward": place % 5 * (layer == 8),
            "choices": choices,
        }
    start = dict.fromkeys([f"0.{place}" for place in range(8)], 1 / 8)
    path.write_text(json.dumps({"title": "Benchmark", "start": start, "passages": passages}))


def write_logs(
    path: pathlib.Path, num_rows: int, workload: Workload, outliers: bool = False
) -> None:
    """Writes episodes of 5 rows, all texts distinct. `outliers` adds a huge text and episode."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("episode,observation,action,reward\n")
        for start in range(0, num_rows, 1000):
            sides = (
                texts(rng, 1000, length, workload.vocabulary) for length in (workload.words, 10)
            )
            for row, (heard, said) in enumerate(zip(*sides, strict=True), start):
                file.write(f"{row // 5},{heard},{said},{(row % 5 == 4) * said.count('w1')}\n")
        if outliers:
            file.write(f"wide,{texts(rng, 1, 100_000, workload.vocabulary)[0]},w1,1\n")
            file.writelines(
                f"long,{text},w2,0\n" for text in texts(rng, 5000, 10, workload.vocabulary)
            )
