"""Times a warm `Ranker` on a run's test dialogues, with their distinct replies as candidates.

python -m experiments.logged.ranking --workdir=RUN
"""

import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
from absl import app, flags

import qlda_jax
from experiments import harness
from qlda_jax.data.episodes import Played
from qlda_jax.logs.stored import read_held_out
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.text.corpus import word_counts

WORKDIR = flags.DEFINE_string("workdir", None, "A finished run on logs.", required=True)
_CANDIDATES, _WARMING, _TIMED, _ROUNDS = 10, 30, 150, 5

Request = tuple[list[str], list[str]]


def draw_requests(played: Played, rng: np.random.Generator, whole: bool) -> list[Request]:
    """Returns dialogues up to a random reply, or else openings. No candidate comes twice."""
    episodes, (heard, said) = played
    replies = itertools.batched(rng.permutation(said).tolist(), _CANDIDATES, strict=False)
    turns = np.c_[np.take(heard, episodes.observation), np.take(said, episodes.chosen)].ravel()
    ends = rng.choice(len(episodes.choice) if whole else episodes.start, _WARMING + _TIMED)
    spans = zip(ends - episodes.time[ends], ends, strict=True)
    dialogues = (turns[2 * start : 2 * end + 1].tolist() for start, end in spans)
    return list(zip(dialogues, map(list, replies), strict=False))


def one_by_one(ranker: qlda_jax.Ranker, requests: list[Request]) -> None:
    """Ranks as a service would."""
    for request in requests:
        ranker.rank(*request)


def milliseconds(
    workdir: str, requests: list[Request], rank_fn: Callable[..., object]
) -> tuple[float, float]:
    """Returns the time per request: for new candidates, and for the same again."""
    word_counts.cache_clear()
    ranker, timed, times = qlda_jax.Ranker(workdir), requests[_WARMING:], []
    rank_fn(ranker, requests[:_WARMING])
    for _ in range(2):
        started = time.perf_counter()
        rank_fn(ranker, timed)
        times.append(1000 * (time.perf_counter() - started) / len(timed))
    return times[0], times[1]


def main(_: list[str]) -> None:
    """Prints the median and the range of some rounds."""
    played = read_held_out(RunDirectory(WORKDIR.value)).played
    ways = {
        "`rank`, one observation": (False, one_by_one),
        "`rank`, a logged dialogue up to a random reply": (True, one_by_one),
        "`rank_many`, those dialogues": (True, qlda_jax.Ranker.rank_many),
    }
    rounds: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
    for seed, (name, (whole, rank_fn)) in itertools.product(range(_ROUNDS), ways.items()):
        requests = draw_requests(played, np.random.default_rng(seed), whole)
        rounds[name].append(milliseconds(WORKDIR.value, requests, rank_fn))

    def cell(times: tuple[float, ...]) -> str:
        return f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"

    harness.print_table(
        ["Milliseconds per request", "New candidates", "Candidates that it has met"],
        [(name, *map(cell, zip(*own, strict=True))) for name, own in rounds.items()],
    )


if __name__ == "__main__":
    app.run(main)
