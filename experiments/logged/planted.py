"""Plants a phrase in made-up and in real talks, and sees what `rank` and the report make of it.

python -m experiments.logged.planted --data=DIR
"""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from absl import app, flags

import qlda_jax
from experiments import harness, label_data, made_up_logs
from experiments.logged.truths import FIRST_SEED, fit_of, reported
from experiments.made_up_logs import PHRASE

SIZES = flags.DEFINE_list("sizes", ["0.1", "0.25", "-0.5", "1"], "Of effects; the noise is 0.5.")
_COUNT, _NUM_ASKED = 2000, 10


def real_talks(name: str) -> list[list[str]]:
    """Returns the turns of a public set's episodes."""
    talks: dict[str, list[str]] = {}
    for row in map(
        json.loads, label_data.lines(label_data.data_folder() / name / "episodes.jsonl")
    ):
        talks.setdefault(row["episode"], []).extend([row["observation"], row["action"]])
    return list(talks.values())


def settings(rng: np.random.Generator) -> Iterator[tuple[str, list[list[str]], int]]:
    """Yields a name, talks, and the reply in which to plant."""
    for length in (4, 16):
        for at in (0, length - 2):
            talks = [made_up_logs.talk(rng, length) for _ in range(_COUNT)]
            yield f"made-up {length} {at}", talks, at
    long = [own[:20] for own in real_talks("persuasion_for_good") if len(own) >= 20]
    yield from (("persuasion 1", long, 1), ("persuasion 8", long, 8))
    long = [own[:8] for own in real_talks("deal_or_no_deal") if len(own) >= 8]
    yield from (("deals 0", long, 0), ("deals 3", long, 3))


def measured(name: str, talks: list[list[str]], at: int, size: float, seed: int) -> dict[str, Any]:
    """Fits one set. Its last few talks are kept back, to ask `rank` about."""
    rng, confounded = np.random.default_rng(seed), bool(seed % 2)
    run = fit_of(name, seed, made_up_logs.planted(rng, talks[:-_NUM_ASKED], at, size, confounded))
    harness.finish([[run]])
    found, ranker = reported(run)["findings"], qlda_jax.Ranker(run.workdir)
    true = [own for own in found if {"complimentary", "voucher"} & set(own["action"].split())]
    margins, held, first = [], [], []
    for talk in talks[-_NUM_ASKED:]:
        replies = [f"{talk[2 * at + 1]} {PHRASE}", talk[2 * at + 1]]
        best = ranker.rank(talk[: 2 * at + 1], replies)[0]
        sign = 1 if best.reply == replies[0] else -1
        margins.append(sign * best.reasons.margin)
        held += [best.interval[0] <= sign * size <= best.interval[1]] if best.interval else []
        first.append(sign * size > 0)
    print(
        name,
        size,
        confounded,
        [(own["action"], round(own["effect"], 2)) for own in found],
        np.round([np.mean(margins), np.std(margins), np.mean(held), np.mean(first)], 2),
        flush=True,
    )
    return {
        "Found": [bool(true)],
        "Finding within 30%": [abs(own["effect"] / size - 1) <= 0.3 for own in true],
        "Its interval holds": [own["interval"][0] <= size <= own["interval"][1] for own in true],
        "False findings": [own not in true for own in found],
        "`rank` within 30%": [abs(own / size - 1) <= 0.3 for own in margins],
        "`rank`'s interval holds": held,
        "Better reply first": first,
    }


def main(_: list[str]) -> None:
    seeds, rows = itertools.count(FIRST_SEED.value), []
    for size in map(float, SIZES.value):
        kinds = settings(np.random.default_rng(next(seeds)))
        sets = [measured(*kind, size, next(seeds)) for kind in kinds]
        cells = (np.concatenate([own[key] for own in sets]) for key in sets[0])
        rows.append([size, *(f"{own.sum():.0f} of {len(own)}" for own in cells)])
    harness.print_table(["Effect", *sets[0]], rows)


if __name__ == "__main__":
    app.run(main)
