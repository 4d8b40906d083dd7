"""Episodes as logs: a row per decision, as `fit` reads them."""

import gzip
import json
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from qlda_jax._util import files
from qlda_jax._util.errors import QldaError
from qlda_jax.data.episodes import NO_CHOICE, Played


def decisions(played: Played) -> Iterator[dict[str, Any]]:
    """Yields a row for each choice."""
    episodes, texts = played
    steps = np.flatnonzero(episodes.choice != NO_CHOICE)
    numbers, time = episodes.episode.tolist(), episodes.time.tolist()
    for step, offered in zip(steps.tolist(), episodes.offered(steps), strict=True):
        yield {
            "episode": numbers[step],
            "step": time[step],
            "observation": texts.observation[episodes.observation[step]],
            "action": texts.action[offered[episodes.choice[step]]],
            "reward": float(episodes.reward[step]),
            "candidates": [texts.action[action] for action in offered],
        }


def write_rows(path: pathlib.Path, rows: Iterable[dict[str, Any]]) -> None:
    """Writes JSON Lines, gzipped if the name says so."""
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    files.write(path, gzip.compress(data, 3, mtime=0) if path.suffix.lower() == ".gz" else data)


def writer_for(path: pathlib.Path) -> Callable[[Played], None]:
    """Returns a function that writes logs to a new file. A bad name fails now, before the play."""
    if not path.name.lower().endswith((".jsonl", ".jsonl.gz")):
        raise QldaError(f"{path}: episodes are written as JSON Lines; end the name in .jsonl")
    if path.exists():
        raise QldaError(f"{path} exists; choose another name")
    return lambda played: write_rows(path, decisions(played))
