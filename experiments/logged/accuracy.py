"""Measures `fit` and `rank` on public dialogues, and on logs of a random player.

python -m experiments.logged.accuracy --data=DIR --tau_bench=CHECKOUT --casino=CHECKOUT

DIR holds deal_or_no_deal and persuasion_for_good, each as episodes.jsonl.gz,
and saving_john/story.json.
"""

import functools
import itertools
import json
import pathlib
import statistics
from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
from absl import app, flags
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold

import qlda_jax
from experiments import harness, label_data
from experiments.logged.gain import exact_values
from experiments.logged.truths import FIRST_SEED, fit_of, reported
from experiments.made_up_logs import Row
from qlda_jax.data.episodes import Played
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.stories.story import Story
from qlda_jax.logs.accuracy import r_squared
from qlda_jax.logs.dataset import load_dataset
from qlda_jax.runs.kinds import make_config
from qlda_jax.text.corpus import texts_of

TAU_BENCH = flags.DEFINE_string("tau_bench", None, "Your checkout of sierra-research/tau-bench.")
CASINO = flags.DEFINE_string("casino", None, "Your checkout of kushalchawla/CaSiNo.")
SEEDS, _NUM_SPLITS = range(3), 4
_LEAST_DIFFERENCE, _NUM_ASKED = 2, 600
_GOODBYES = ("Thank you, goodbye!", "Thanks, have a nice day. Bye.", "Goodbye.")
_CASINO_COLUMNS = {
    "episode_column": "dialogue_id",
    "messages_column": "chat_logs",
    "role_column": "id",
    "role": "mturk_agent_1",
    "reward_column": "participant_info.mturk_agent_1.outcomes.points_scored",
}


def resplit(
    name: str, rows: list[Row], key: Callable[[Row], object], **settings: str
) -> list[harness.Run]:
    """Returns runs on several splits, each of which tests on a fifth of the keys."""
    runs, keys = [], sorted(set(map(key, rows)))
    for seed in range(FIRST_SEED.value, FIRST_SEED.value + _NUM_SPLITS):
        tested = set(np.random.default_rng(seed).permutation(keys)[: len(keys) // 5].tolist())
        marked = [row | {"split": "test" if key(row) in tested else "train"} for row in rows]
        runs.append(fit_of(name, seed, marked, **settings))
    return runs


@functools.cache
def public_runs() -> dict[str, list[harness.Run]]:
    """Returns finished runs on each set that is at hand."""
    data = label_data.data_folder()
    persuasion = list(
        map(json.loads, label_data.lines(data / "persuasion_for_good/episodes.jsonl"))
    )
    groups = {
        "Deal or No Deal": fits("deals", data / "deal_or_no_deal/episodes.jsonl.gz"),
        "Persuasion for Good": resplit("persuasion", persuasion, lambda row: row["episode"]),
    }
    if TAU_BENCH.value:
        path = pathlib.Path(TAU_BENCH.value, "historical_trajectories/gpt-4o-retail.json")
        rows = json.loads(path.read_text())
        groups["τ-bench"] = resplit("tau", rows, lambda row: row["info"]["task"]["user_id"])
    if CASINO.value:
        rows = json.loads(pathlib.Path(CASINO.value, "data/split/casino_train.json").read_text())
        groups["CaSiNo"] = resplit(
            "casino", rows, lambda row: row["dialogue_id"], **_CASINO_COLUMNS
        )
    harness.finish(groups.values())
    return groups


def talks_of(played: Played) -> list[list[str]]:
    """Returns each episode's turns."""
    episodes, (heard, said) = played
    turns = [
        (heard[a], said[b]) for a, b in zip(episodes.observation, episodes.chosen, strict=True)
    ]
    spans = zip(episodes.start, episodes.last + 1, strict=True)
    return [list(itertools.chain(*turns[start:end])) for start, end in spans]


def outside_ridge(run: harness.Run) -> float:
    """Returns the test R² of scikit-learn's ridge: a block for each speaker, and the last turn."""
    dataset = load_dataset(run.game, make_config(run.settings, "logs"))
    parts = [Played(part.episodes, texts_of(part.corpora)) for part in dataset[:3]]
    train, test = Played.join(*parts[:2]), parts[2]
    blocks = []
    for turns in (slice(0, None, 2), slice(1, None, 2), slice(-2, None)):
        reader = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        known, new = ([" ".join(own[turns]) for own in talks_of(part)] for part in (train, test))
        blocks.append((reader.fit_transform(known), reader.transform(new)))
    known, new = map(scipy.sparse.hstack, zip(*blocks, strict=True))
    penalties = {"alpha": [0.1, 0.3, 1, 3, 10, 30, 100]}
    search = GridSearchCV(Ridge(), penalties, scoring="neg_mean_squared_error", cv=GroupKFold(5))
    search.fit(known, train.episodes.returns, groups=np.concatenate(dataset.groups[:2]))
    return r_squared(test.episodes.returns, search.predict(new))


def prediction() -> None:
    """Prints R² for whole chats, and how alike the findings of three seeds are."""
    groups = public_runs()
    harness.print_table(
        ["R²", "This model", "Its ridge", "scikit-learn's ridge", "The topics alone"],
        [
            (
                name,
                *(harness.each(harness.scores(runs, key), 3) for key in ("test_r2", "ridge_r2")),
                harness.each(list(map(outside_ridge, runs[: len({own.game for own in runs})])), 3),
                harness.each(harness.scores(runs, "topics_r2"), 3),
            )
            for name, runs in groups.items()
        ],
    )
    found = (reported(run)["findings"][:5] for run in groups["Deal or No Deal"])
    harness.print_table(
        ["Seed", "Deal or No Deal's first five findings"],
        enumerate("; ".join(f"{x['action']} {x['effect']:+.1f}" for x in own) for own in found),
    )


def wins(run: harness.Run) -> Iterator[float]:
    """Yields how often a real reply in mid-chat beats a random one, and loses to each goodbye."""
    ranker, rng = qlda_jax.Ranker(run.workdir), np.random.default_rng(0)
    talks = talks_of(load_dataset(run.game, make_config(run.settings, "logs")).held_out.played)
    points = [own[: at + 1] for own in talks for at in range(3, len(own) - 2, 2)]
    points = [points[at] for at in rng.permutation(len(points))[:_NUM_ASKED]]
    replies = [reply for own in talks for reply in own[1::2]]

    def share(asked: list[list[str]], rival: Callable[[], str]) -> float:
        pairs = ((own, other) for own in asked if (other := rival()) != own[-1])
        firsts = (ranker.rank(own[:-1], [other, own[-1]])[0].reply != other for own, other in pairs)
        return 100 * statistics.fmean(firsts)

    yield share(points, lambda: replies[rng.integers(len(replies))])
    yield from (100 - share(points[: _NUM_ASKED // 2], lambda own=own: own) for own in _GOODBYES)


def coherence() -> None:
    """Prints `wins` for each set's first run."""
    harness.print_table(
        ["Percent", "Real beats random", *(f"“{own}” beats real" for own in _GOODBYES)],
        [(name, *(f"{x:.1f}" for x in wins(runs[0]))) for name, runs in public_runs().items()],
    )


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


def random_play() -> None:
    """Prints what is learned from a random player of Saving John."""
    out, story = (
        pathlib.Path(harness.OUT.value),
        label_data.data_folder() / "saving_john/story.json",
    )
    if not (played := out / "saving_john_random.jsonl").exists():
        qlda_jax.train(story, out / "saving_john_blank", num_replays=1, passes_per_replay=1)
        qlda_jax.evaluate(out / "saving_john_blank", eval_episodes=5000, export=played, random=True)
    logged, best = fits("random", played), fits("random", played, learner="q_learning")
    harness.finish([logged, best])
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


def main(_: list[str]) -> None:
    harness.run_parts(prediction=prediction, coherence=coherence, random_play=random_play)


if __name__ == "__main__":
    app.run(main)
