"""Measures Q-LDA, DRRN and random play on the test folds of games that they have never seen.

python -m experiments.express [--parts=express,cooking] [--cooking=DIR]
"""

from collections.abc import Iterable
from typing import Any

import jax
from absl import app, flags

import qlda_jax
from experiments import harness, tuning

COOKING = flags.DEFINE_string("cooking", None, "A folder of TextWorld's cooking games.")
_ONE_ROOM = "numLocations=1,{},includeDoors=0,limitInventorySize=0"
_EASY_TWC = "twc:" + _ONE_ROOM.format("numItemsToPutAway=1")
_SHORT = {"episodes_per_replay": 50}
_LONG = {"episodes_per_replay": 125, "num_replays": 16}
GAMES = {
    "simonsays": ("simonsays", _SHORT),
    "peckingorder": ("peckingorder", _SHORT),
    "easy_twc": (_EASY_TWC, _SHORT),
    "coin": ("coin", _LONG),
    "mapreader": ("mapreader", _SHORT),
    "easy_cookingworld": (
        "cookingworld:" + _ONE_ROOM.format("numIngredients=2,numDistractorItems=3"),
        _LONG,
    ),
    "arithmetic": ("arithmetic", _SHORT),
    "sorting": ("sorting", _SHORT),
}
_SCORING = {"eval_episodes": 300, "probe_share": 0, "curve_share": 0}


def runs_of(game: str, seeds: Iterable[int], **settings: Any) -> list[harness.Run]:
    """Returns runs that are scored on the test fold."""
    name, budget = GAMES[game]
    return harness.seeds_of(game, f"twx:{name}", seeds, **budget, **_SCORING, **settings)


def easy_twc(seeds: Iterable[int], **settings: Any) -> list[harness.Run]:
    """Returns short runs that are scored on the dev fold, for tuning."""
    game = f"twx:{_EASY_TWC},fold=dev"
    return harness.seeds_of("twc-dev", game, seeds, episodes_per_replay=25, **_SCORING, **settings)


def num_parameters(run: harness.Run) -> int:
    """Counts a run's parameters, without the room for words and cues that it never met."""
    policy = qlda_jax.load(run.workdir)
    used = dict.fromkeys(("topics", "words"), policy.vocabularies) | {"cues": policy.state.cues}
    tables = [
        pair for name in used for pair in zip(policy.params.get(name, ()), used[name], strict=False)
    ]
    others = [own for name, own in policy.params.items() if name not in (*used, "voices")]
    rows = sum(table.shape[1] * len(known) for table, known in tables)
    return rows + sum(x.size for x in jax.tree.leaves(others))


def report(groups: dict[tuple[str, str], list[harness.Run]]) -> None:
    """Trains runs by game and agent, and prints a row for each."""
    harness.finish(groups.values())
    rows = []
    for names, runs in groups.items():
        if done := [run for run in runs if run.summary()]:
            columns = (("return_mean", 3), ("random_return", 2), ("episode_steps_mean", 0))
            cells = [harness.each(harness.scores(done, key), digits) for key, digits in columns]
            sizes = (done[0].summary()["train_episodes"], num_parameters(done[0]))
            rows.append((*names, *cells, *map("{:,}".format, sizes)))
    header = ["Game", "Agent", "Score by seed", "Random", "Steps", "Episodes", "Parameters"]
    harness.print_table(header, rows)


def express() -> None:
    """TextWorldExpress. DRRN reads the same cues."""
    agents = {"Q-LDA": {}, "DRRN with cues": tuning.DRRN | {"cues": True}}
    report(
        {
            (game, name): runs_of(game, range(3), **agent)
            for game in GAMES
            for name, agent in agents.items()
        }
    )


def cooking() -> None:
    """TextWorld's cooking games, made as docs/games.md says."""
    if not COOKING.value:
        raise app.UsageError("--cooking is required; docs/games.md says how to make the games")
    budget = {"episodes_per_replay": 80}
    settings = budget | _SCORING | {"eval_episodes": 100}
    agents = {"Q-LDA": {}, "DRRN": tuning.DRRN, "DRRN with cues": tuning.DRRN | {"cues": True}}
    report(
        {
            ("cooking", name): harness.seeds_of(
                "cooking", COOKING.value, range(3), **settings, **agent
            )
            for name, agent in agents.items()
        }
    )


def main(_: list[str]) -> None:
    harness.run_parts(express=express, cooking=cooking)


if __name__ == "__main__":
    app.run(main)
