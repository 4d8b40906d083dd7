"""Takes each part out of the recipe in turn: on stories, and on two outside games.

python -m experiments.ablation --parts=stories                  # on an accelerator
python -m experiments.ablation --parts=outside --checkout=DIR [--game_python=python2.7]
"""

from absl import app

from experiments import express, harness, machine_of_death, stories, tuning, vmapped

# Rates, which one program can vary.
WITHOUT = {
    "Nothing": {},
    "Planned exploration": {"bonus": 0.0},
    "Counts of repeats": {"repeat_rate": 0.0},
    "Idling cost": {"idle_cost": 0.0},
    "Shorter horizon": {"least_discount": 1.0},
    "Matches": {"match_share": 0.0},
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


def on_stories() -> None:
    """Prints how many of eight seeds solve each story."""
    games, seeds = stories.for_tuning(), range(tuning.FIRST_SEED, tuning.FIRST_SEED + 8)
    groups = {"": (WITHOUT, {})} | {part: ({part: {}}, own) for part, own in SWITCHES.items()}
    gaps = vmapped.side_by_side(
        {
            (name, group): ((game, list(variants.values()), seeds), settings)
            for group, (variants, settings) in groups.items()
            for name, game in games.items()
        }
    )
    harness.print_table(
        ["Left out", *games],
        [
            (part, *(harness.num_solved(gaps[name, group][row]) for name in games))
            for group, (variants, _) in groups.items()
            for row, part in enumerate(variants)
        ],
    )


def on_outside_games() -> None:
    """Prints the returns on Machine of Death and on easy TWC's dev fold."""
    groups = {
        part: (
            machine_of_death.short_runs(tuning.SEEDS, eval_episodes=500, **change),
            express.easy_twc(tuning.SEEDS, **change),
        )
        for part, change in (WITHOUT | SWITCHES).items()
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
