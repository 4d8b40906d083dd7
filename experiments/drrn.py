"""Tunes DRRN where Q-LDA was tuned, and sets the two side by side under the same learner.

python -m experiments.drrn --checkout=DIR [--saving_john=story.json] [--parts=tuning,results]
"""

from absl import app

from experiments import express, harness, machine_of_death, stories, tuning, variants

_RATES = [{"network_rate": rate} for rate in (0.0003, 0.001, 0.003)]
_CHANGES = ({}, {"action_gap": 0.4}, {"discount": 0.99}, {"word_dropout": 0.0})
_STORIES = ("Bundled", "Corridors", "Knocks", "Lakes", "Mazes")


def tune() -> None:
    """Prints the scores of each setting on stories, and of each rate on the outside games."""
    games, seeds, agent = stories.for_tuning(), tuning.SEEDS[:1], {"agent": "drrn"}
    grid = [rate | change for rate in _RATES for change in _CHANGES]
    columns = [variants.gaps_closed(games[name], grid, seeds, **agent) for name in _STORIES]
    cells = ([harness.each(list(gaps), 0) for gaps in column] for column in columns)
    harness.print_table(["DRRN", *_STORIES], zip(map(harness.describe, grid), *cells, strict=True))

    def outside(rate: tuning.Settings) -> list[harness.Run]:
        machine = machine_of_death.short_runs(seeds, eval_episodes=500, **agent, **rate)
        return machine + express.easy_twc(seeds, **agent, **rate)

    tuning.best("Machine of Death, easy TWC", [(rate, outside(rate)) for rate in _RATES])


def compare() -> None:
    """Prints both agents' returns on seeds 0 to 4."""

    def games(**agent: object) -> dict[str, list[harness.Run]]:
        return {
            "Bundled story": stories.bundled(range(5), **agent),
            "Saving John, 200 episodes": stories.saving_john(range(5), **agent),
            "Machine of Death, 1,000 episodes": machine_of_death.short_runs(range(5), **agent),
        }

    both = games(), games(**tuning.DRRN)
    harness.finish(runs for own in both for runs in own.values())
    harness.print_table(
        ["Seeds 0 to 4", "Q-LDA", "DRRN"],
        [(name, *(harness.each(harness.scores(own[name]), 2) for own in both)) for name in both[0]],
    )


def main(_: list[str]) -> None:
    harness.run_parts(tuning=tune, results=compare)


if __name__ == "__main__":
    app.run(main)
