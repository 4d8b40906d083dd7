"""Produces the paper's Table 1 beside our results, with learning curves.

python -m experiments.table --checkout=DIR [--games=savingjohn] [--parts=qlda,baselines,paper]
"""

import pathlib
from collections.abc import Callable

from absl import app, flags

import qlda_jax
from experiments import harness, tuning
from qlda_jax.sweeps.statistics import estimate

PAPER_REPLAYS = flags.DEFINE_integer(
    "paper_replays", 20, "Replays of the paper recipe on Machine of Death; 20 take many hours."
)

GAMES = {"savingjohn": "Saving John", "machineofdeath": "Machine of Death"}
CHOSEN = flags.DEFINE_list("games", list(GAMES), "Which of the paper's games to run.")
REPLAYS = flags.DEFINE_integer("replays", 20, "Replays of 200 episodes; the paper has 20.", 1)
TOPICS = (20, 50, 100)
BASELINES = {
    "DRRN, 1 layer": tuning.DRRN | {"num_layers": 1},
    "DRRN, 2 layers": tuning.DRRN,
    "MA-DQN": tuning.DRRN | {"agent": "ma_dqn"},
}
# Table 1 of Chen et al. (2017), at 20, 50 and 100 topics or units.
PUBLISHED = {
    "savingjohn": {
        "Q-LDA": ("18.8 (0.3)", "18.6 (0.6)", "19.1 (0.6)"),
        "DRRN, 1 layer": ("17.1 (0.6)", "18.3 (0.2)", "18.2 (0.2)"),
        "DRRN, 2 layers": ("18.4 (0.1)", "18.5 (0.3)", "18.7 (0.4)"),
        "MA-DQN": ("4.9 (3.2)", "9.0 (3.2)", "7.1 (3.1)"),
    },
    "machineofdeath": {
        "Q-LDA": ("19.9 (0.8)", "18.7 (2.1)", "17.5 (2.4)"),
        "DRRN, 1 layer": ("7.2 (1.5)", "8.4 (1.3)", "8.7 (0.9)"),
        "DRRN, 2 layers": ("9.2 (2.1)", "10.7 (2.7)", "11.2 (0.6)"),
        "MA-DQN": ("2.8 (0.9)", "4.3 (0.9)", "5.2 (1.2)"),
    },
}

Rows = dict[str, list[list[harness.Run]]]  # By method, then number of topics, then seed.


def default_runs(game: str, num_topics: int = 20, **more: object) -> list[harness.Run]:
    """Returns the headline runs, which other experiments use too."""
    return harness.text_game(game, range(5), num_topics=num_topics, eval_episodes=3000, **more)


def cell(game: str, num_topics: int, **settings: object) -> list[harness.Run]:
    """Returns the runs of one cell of the table."""
    shorter = {} if REPLAYS.value == REPLAYS.default else {"num_replays": REPLAYS.value}
    return default_runs(game, num_topics, **settings, **shorter)


def own_rows(game: str) -> Rows:
    """Returns Q-LDA under the default recipe."""
    return {"Q-LDA": [cell(game, k) for k in TOPICS]}


def baseline_rows(game: str) -> Rows:
    """Returns the networks under that recipe, at the rate that `experiments.drrn` picks."""
    return {
        name: [cell(game, k, **settings) for k in TOPICS] for name, settings in BASELINES.items()
    }


def paper_rows(game: str) -> Rows:
    """Returns the paper recipe as written, and with the rates that did best in short runs."""
    short = {"recipe": "paper", "num_replays": 4, "episodes_per_replay": 30, "eval_episodes": 100}
    trials = [
        (rates, harness.text_game(game, tuning.SEEDS[:1], **short, **rates))
        for rates in tuning.PAPER_GRID
    ]
    tuned = tuning.best(f"the paper recipe on {GAMES[game]}", trials)
    paper = {
        "recipe": "paper",
        "num_replays": PAPER_REPLAYS.value if game == "machineofdeath" else 20,
    }
    return {
        "Q-LDA, paper recipe": [harness.text_game(game, [0], **paper)],
        "Q-LDA, paper recipe, tuned": [harness.text_game(game, [0], **paper, **tuned)],
    }


def with_interval(returns: list[float]) -> str:
    """Formats the mean over seeds with its 95% interval."""
    mean, low, high = estimate(returns)
    return harness.each(returns, 2) if low is None else f"{mean:.2f} [{low:.2f}, {high:.2f}]"


def print_tables(game: str, rows: Rows) -> None:
    """Prints the means beside the published ones, then every seed."""

    def padded(cells: list[str]) -> list[str]:
        return cells + [""] * (len(TOPICS) - len(cells))

    means = [(f"{name}, published", "", *cells) for name, cells in PUBLISHED[game].items()]
    seeds = []
    for name, groups in rows.items():
        cells = [with_interval(harness.scores(runs)) for runs in groups]
        means.append((name, len(groups[0]), *padded(cells)))
        for key, policy in (("return_mean", "greedy"), ("behavior_return_mean", "exploring")):
            cells = [harness.each(harness.scores(runs, key)) for runs in groups]
            seeds.append((name, policy, *padded(cells)))
    harness.print_table([GAMES[game], "Seeds", *map(str, TOPICS)], means)
    harness.print_table([GAMES[game], "Policy", *map(str, TOPICS)], seeds)
    runs = [run for groups in rows.values() for runs in groups for run in runs]
    print(f"\nRandom play: {harness.mean_and_spread(harness.scores(runs, 'random_return'))}")


def main(_: list[str]) -> None:
    if unknown := set(CHOSEN.value) - GAMES.keys():
        raise app.UsageError(f"--games has {', '.join(GAMES)}; not {', '.join(sorted(unknown))}")
    games: dict[str, Rows] = {game: {} for game in CHOSEN.value}

    def adding(rows_of: Callable[[str], Rows]) -> Callable[[], None]:
        def add() -> None:
            for game, rows in games.items():
                rows |= rows_of(game)

        return add

    harness.run_parts(
        qlda=adding(own_rows), baselines=adding(baseline_rows), paper=adding(paper_rows)
    )
    harness.finish(runs for rows in games.values() for groups in rows.values() for runs in groups)
    for game, rows in games.items():
        print_tables(game, rows)
        runs = [run for groups in rows.values() for runs in groups for run in runs]
        output = pathlib.Path(harness.OUT.value, f"table_{game}")
        qlda_jax.compare([run.workdir for run in runs if run.summary()], output)
        print(f"\nThe table as CSV, Markdown and LaTeX, and the curves: {output}")


if __name__ == "__main__":
    app.run(main)
