"""Tunes DRRN on the stories and games that Q-LDA was tuned on, under the same learner.

python -m experiments.drrn --parts=stories                  # on an accelerator
python -m experiments.drrn --parts=outside --checkout=DIR [--game_python=python2.7]
"""

from absl import app

from experiments import harness, stories, tuning, vmapped

_RATES = (0.0003, 0.001, 0.003, 0.01)
_CHANGES = (
    {},
    {"action_gap": 0.4},
    {"trace_decay": 0.5},
    {"temperature": 0.03},
    {"discount": 0.99},
    {"word_dropout": 0.0},
)
GRID = [{"network_rate": rate, **change} for rate in _RATES for change in _CHANGES]


def on_stories() -> None:
    """Prints how many of four seeds solve each story. DRRN has no memory, so cues are left out."""
    games = {name: game for name, game in stories.for_tuning().items() if name != "Cues"}
    seeds = range(tuning.FIRST_SEED, tuning.FIRST_SEED + 4)
    gaps = vmapped.side_by_side(
        {name: ((game, GRID, seeds), {"agent": "drrn"}) for name, game in games.items()}
    )
    harness.print_table(
        ["DRRN", *games],
        [
            (harness.describe(rates), *(harness.num_solved(gaps[name][row]) for name in games))
            for row, rates in enumerate(GRID)
        ],
    )


def main(_: list[str]) -> None:
    harness.run_parts(stories=on_stories)


if __name__ == "__main__":
    app.run(main)
