"""Takes each part out of the recipe in turn: on stories, and on two outside games.

python -m experiments.ablation --checkout=DIR [--game_python=python2.7] [--parts=stories,outside]
"""

from absl import app

from experiments import express, harness, machine_of_death, stories, tuning, variants

# Rates, which one program can vary.
RATES = {
    "Nothing": {},
    "Planned exploration": {"bonus": 0.0},
    "Counts of repeats": {"repeat_rate": 0.0},
    "Matches": {"match_share": 0.0},
    "Idling cost": {"idle_cost": 0.0},
    "Shorter horizon": {"least_discount": 1.0},
    "Traces": {"trace_decay": 0.0},
    "Action gap": {"action_gap": 0.0},
    "Rarity weights": {"rarity_weight": 0.0},
    "Word dropout": {"word_dropout": 0.0},
    "Falling rates": {"decay_share": 0.0},
}
SWITCHES = {
    "Fading exploration": {"fade_exploration": False},
    "Bounded values": {"bound_values": False},
}
_STORIES = {"Bundled": 2, "Corridors": 1, "Knocks": 1}  # And their seeds.


def on_stories() -> None:
    """Prints the gap closed on each story."""
    games, columns = stories.for_tuning(), []
    for name, num_seeds in _STORIES.items():
        story, seeds = games[name], tuning.SEEDS[:num_seeds]
        switched = (variants.gaps_closed(story, [{}], seeds, **own)[0] for own in SWITCHES.values())
        gaps = [*variants.gaps_closed(story, list(RATES.values()), seeds), *switched]
        columns.append([harness.each(list(own), 0) for own in gaps])
    harness.print_table(["Left out", *_STORIES], zip(RATES | SWITCHES, *columns, strict=True))


def on_outside_games() -> None:
    """Prints the returns on Machine of Death and on easy TWC's dev fold."""
    groups = {
        part: (
            machine_of_death.short_runs(tuning.SEEDS, eval_episodes=500, **change),
            express.easy_twc(tuning.SEEDS, **change),
        )
        for part, change in (RATES | SWITCHES).items()
    }
    harness.finish(runs for pair in groups.values() for runs in pair)
    harness.print_table(
        ["Left out", "Machine of Death", "Easy TWC"],
        [
            (part, *(harness.each(harness.scores(runs), 2) for runs in pair))
            for part, pair in groups.items()
        ],
    )


def main(_: list[str]) -> None:
    harness.run_parts(stories=on_stories, outside=on_outside_games)


if __name__ == "__main__":
    app.run(main)
