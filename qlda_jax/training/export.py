"""Episodes as logs: a row per decision, as `fit` reads them."""

import gzip
import json
import pathlib
from collections.abc import Callable, Iterator
from typing import Any

from qlda_jax import files
from qlda_jax.errors import QldaError
from qlda_jax.training.episodes import NO_CHOICE
from qlda_jax.training.players import Played


def decisions(played: Played) -> Iterator[dict[str, Any]]:
    """Yields a row for each choice."""
    episodes, texts = played
    first_action = episodes.first_action
    for episode, (start, length) in enumerate(zip(episodes.start, episodes.length, strict=True)):
        for step, number in enumerate(range(start, start + length)):
            if (choice := episodes.choice[number]) != NO_CHOICE:
                offered = episodes.actions[first_action[number] :][: episodes.num_actions[number]]
                yield {
                    "episode": episode,
                    "step": step,
                    "observation": texts.observation[episodes.observation[number]],
                    "action": texts.action[offered[choice]],
                    "reward": float(episodes.reward[number]),
                    "candidates": [texts.action[action] for action in offered],
                }


def write_logs(path: pathlib.Path, played: Played) -> None:
    """Writes JSON Lines, gzipped if the name says so."""
    data = "".join(json.dumps(row) + "\n" for row in decisions(played)).encode()
    files.write(path, gzip.compress(data, 3, mtime=0) if path.suffix.lower() == ".gz" else data)


def writer_for(path: pathlib.Path) -> Callable[[Played], None]:
    """Returns a function that writes logs to a new file. A bad name fails now, before the play."""
    if not path.name.lower().endswith((".jsonl", ".jsonl.gz")):
        raise QldaError(f"{path}: episodes are written as JSON Lines; end the name in .jsonl")
    if path.exists():
        raise QldaError(f"{path} exists; choose another name")
    return lambda played: write_logs(path, played)
