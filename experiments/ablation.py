"""Takes each part out of the recipe in turn.

python -m experiments.ablation --checkout=DIR [--game_python=python2.7]
"""

from absl import app

from experiments import harness, stories

# The ablation decides what the recipe keeps, so it stays off the seeds of other results.
SEEDS = range(100, 103)
# A quarter of the usual episodes, where the parts matter most.
SHORT = {"episodes_per_replay": 50, "eval_episodes": 500}
WITHOUT = {
    "Nothing": {},
    "Memory (W)": {"chain_rate": 0},
    "Traces": {"trace_decay": 0},
    "Action gap": {"action_gap": 0},
    "Exploration bonus": {"bonus": 0},
    "Rarity weights": {"rarity_weight": 0},
    "Repeat penalty": {"repeat_penalty": 0},
    "Fading exploration": {"fade_exploration": False},
    "Word dropout": {"word_dropout": 0},
    "Pull towards the words": {"word_rate": 0},
    "Falling rates": {"decay_share": 0},
}


def main(_: list[str]) -> None:
    groups = {
        part: (
            harness.text_game("machineofdeath", SEEDS, **SHORT | change),
            harness.seeds_of(
                "lighthouse",
                "lighthouse",
                SEEDS,
                **stories.EVALUATION | change,
            ),
        )
        for part, change in WITHOUT.items()
    }
    harness.finish(runs for pair in groups.values() for runs in pair)
    harness.print_table(
        ["Left out", "Flag", "Machine of Death, 1,000 episodes", "Bundled story, gap closed (%)"],
        [
            (
                part,
                harness.describe(WITHOUT[part]),
                harness.each(harness.scores(machine)),
                harness.each(stories.gap_closed(story), 0),
            )
            for part, (machine, story) in groups.items()
        ],
    )


if __name__ == "__main__":
    app.run(main)
