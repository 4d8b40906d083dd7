"""Measures `fit` on two sets of dialogues, and on logs of a random player.

python -m experiments.logs --data=DIR

DIR holds deal_or_no_deal and persuasion_for_good, each as episodes.jsonl.gz,
and saving_john/story.json.
"""

import itertools
import json
import pathlib
import statistics

import numpy as np
from absl import app

import qlda_jax
from experiments import harness, label_data
from experiments.logged.gain import exact_values
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.stories.story import Story

SEEDS = range(3)
_LEAST_DIFFERENCE = 2


def shuffled(path: pathlib.Path) -> str:
    """Writes the logs with the episodes' last rewards dealt anew."""
    rows = list(map(json.loads, label_data.lines(path.with_suffix(""))))
    last = list({row["episode"]: row for row in rows}.values())
    for row, reward in zip(
        last, np.random.default_rng(0).permutation([row["reward"] for row in last]), strict=True
    ):
        row["reward"] = float(reward)
    (target := pathlib.Path(harness.OUT.value, "shuffled.jsonl")).write_text(
        "\n".join(map(json.dumps, rows))
    )
    return str(target)


def ordered_share(run: harness.Run, story: Story) -> float:
    """Returns the share of pairs of choices that `rank` orders rightly.

    Each passage counts once, with the history by which a random walk first came to it.
    """
    ranker, graph, exact = qlda_jax.Ranker(run.workdir), story.graph, exact_values(story, np.add)
    rng, seen, right = np.random.default_rng(1), set(), []
    for _ in range(20_000):
        dialogue, choice = [], 0
        while graph.num_choices[
            state := rng.choice(graph.targets[choice], p=graph.chances[choice])
        ]:
            dialogue.append(story.observations[graph.text[state]])
            choices = graph.first_choice[state] + np.arange(graph.num_choices[state])
            texts = [story.actions[text] for text in graph.choice_text[choices]]
            if state not in seen:
                seen.add(state)
                ranked = [texts.index(one.reply) for one in ranker.rank(dialogue, texts)]
                gaps = (
                    exact[choices[a]] - exact[choices[b]]
                    for a, b in itertools.combinations(ranked, 2)
                )
                right += [gap > 0 for gap in gaps if abs(gap) >= _LEAST_DIFFERENCE]
            choice = rng.choice(choices)
            dialogue.append(story.actions[graph.choice_text[choice]])
    return statistics.fmean(right)


def fits(name: str, logs: object, **settings: str) -> list[harness.Run]:
    """Returns a run per seed."""
    return [harness.Run(name, str(logs), {**settings, "seed": seed}, "logs") for seed in SEEDS]


def main(_: list[str]) -> None:
    data, out = label_data.data_folder(), pathlib.Path(harness.OUT.value)
    deals, story = data / "deal_or_no_deal/episodes.jsonl.gz", data / "saving_john/story.json"
    if not (played := out / "saving_john_random.jsonl").exists():
        qlda_jax.train(story, out / "saving_john_blank", num_replays=1, passes_per_replay=1)
        qlda_jax.evaluate(out / "saving_john_blank", eval_episodes=5000, export=played, random=True)
    groups = {
        "Deal or No Deal": fits("deals", deals),
        "The same, rewards shuffled": fits("shuffled", shuffled(deals)),
        "Persuasion for Good": fits("persuasion", data / "persuasion_for_good/episodes.jsonl.gz"),
    }
    logged, best = fits("random", played), fits("random", played, learner="q_learning")
    harness.finish([*groups.values(), logged, best])
    harness.print_table(
        ["Logs", "R², seeds 0 to 2", "Tf-idf ridge", "The mean", "Signal found"],
        [
            (
                name,
                harness.each(harness.scores(runs, "test_r2"), 3),
                *(
                    harness.each(harness.scores(runs[:1], key), 3)
                    for key in ("ridge_r2", "mean_r2")
                ),
                f"{sum(harness.scores(runs, 'has_signal'))} of {len(runs)}",
            )
            for name, runs in groups.items()
        ],
    )
    steps = list(zip(*harness.scores(groups["Deal or No Deal"], "by_step"), strict=True))
    harness.print_table(
        ["Deal or No Deal, step", *(str(own[0]["step"] + 1) for own in steps)],
        [
            (label, *(f"{statistics.fmean(row[key] for row in own):.{digits}f}" for own in steps))
            for label, key, digits in (
                ("Test episodes", "episodes", 0),
                ("Q-LDA", "r2", 2),
                ("Ridge", "ridge_r2", 2),
            )
        ],
    )
    with open_game(story) as opened:
        shares = [100 * ordered_share(run, opened) for run in logged]
    returns = [qlda_jax.evaluate(run.workdir, story)["return_mean"] for run in best]
    harness.print_table(
        ["5,000 random episodes of Saving John", "Seeds 0 to 2"],
        [
            ("Return after Q-learning", harness.each(returns)),
            ("Pairs ranked rightly (%)", harness.each(shares)),
        ],
    )


if __name__ == "__main__":
    app.run(main)
