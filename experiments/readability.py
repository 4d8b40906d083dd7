"""Measures how readable the topics are, and how faithful the words of an explanation.

python -m experiments.readability --checkout=DIR [--game_python=python2.7]
"""

import json
from typing import Any

import numpy as np
from absl import app

import qlda_jax
from experiments import generate, harness, stories, table
from qlda_jax.data.episodes import Played
from qlda_jax.data.export import decisions

_NUM_THEMES = 8
_NUM_DECISIONS = 200


def topics_of(run: harness.Run) -> dict[str, list[dict[str, Any]]]:
    """Returns a run's topics.json."""
    if not (path := run.workdir / "topics.json").exists():
        qlda_jax.report(run.workdir)
    return json.loads(path.read_text())


def purity(run: harness.Run, seed: int, key: str) -> tuple[float, int]:
    """Returns the share of top words from each topic's main theme, and the themes found."""
    themes = generate.Writer(np.random.default_rng(seed), _NUM_THEMES).themes
    active = [topic for topic in topics_of(run)["observation"] if topic["active"]]
    hits = np.array([np.isin(themes, topic[key][:10]).sum(1) for topic in active])
    share = np.average(hits.max(1) / 10, weights=[topic["share"] for topic in active])
    return float(share), len(set(hits.argmax(1)[hits.max(1) >= 8]))


def deletion(run: harness.Run) -> tuple[float, float]:
    """Returns the margin's mean change without three named words, and three random ones."""
    policy, rng, changes = qlda_jax.load(run.workdir), np.random.default_rng(0), []
    replay = policy.state.replay
    for row in decisions(
        Played(replay.select(replay.sample(_NUM_DECISIONS, rng)), policy.state.texts)
    ):
        if not row["step"]:
            policy.reset()
        texts = [row["observation"], *row["candidates"]]
        reasons = policy.explain(texts[0], texts[1:])
        places = {"observation": 0, "choice": 1 + reasons.choice, "rival": 1 + reasons.rival}
        if len(reasons.words) >= 3:
            drawn = [reasons.words[i] for i in rng.choice(len(reasons.words), 3, replace=False)]
            for words in (reasons.words[:3], drawn):
                gone = {(word.word, places[word.place]) for word in words}
                split = policy.state.corpora.action.tokenizer
                cut = [
                    " ".join(w for w in split(text) if (w, i) not in gone)
                    for i, text in enumerate(texts)
                ]
                values = policy.values(cut[0], cut[1:])
                changes.append(abs(values[reasons.choice] - values[reasons.rival] - reasons.margin))
        policy.act(texts[0], texts[1:], row["candidates"].index(row["action"]))
    return float(np.mean(changes[::2])), float(np.mean(changes[1::2]))


def main(_: list[str]) -> None:
    groups = {name: table.default_runs(game) for game, name in table.GAMES.items()}
    groups["Bundled story"] = stories.bundled()
    themed = [
        stories.generated(
            f"themes{seed}", generate.maze(seed, depth=10, breadth=8, num_themes=_NUM_THEMES), seed
        )
        for seed in range(5)
    ]
    harness.finish([*groups.values(), themed])
    rows = [("Gap closed (%)", harness.each(stories.gap_closed(themed)))]
    for key in ("words", "usage_words"):
        shares, found = zip(*(purity(run, n, key) for n, run in enumerate(themed)), strict=True)
        rows.append((f"`{key}` from one theme", harness.each(shares, 2)))
        rows.append(("Themes with a topic", harness.each(found, 0)))
    harness.print_table(["Eight planted themes", "Seeds 0 to 4"], rows)
    ratios = {
        name: [named / random for named, random in map(deletion, runs)]
        for name, runs in groups.items()
    }
    harness.print_table(
        ["Game", "Named over random words, seeds 0 to 4"],
        [(n, harness.each(x)) for n, x in ratios.items()],
    )


if __name__ == "__main__":
    app.run(main)
