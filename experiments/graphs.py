"""Measures REINFORCE: on Saving John, and answering queries on two knowledge graphs.

python -m experiments.graphs --data=DIR

DIR holds umls, kinship and saving_john/story.json.
"""

from absl import app

from experiments import harness, label_data

SEEDS = range(3)
# Q-LDA infers topics for every edge, so it gets a small share of MINERVA's episodes.
QLDA = {
    "learner": "reinforce",
    "num_replays": 10,
    "episodes_per_replay": 4096,
    "num_copies": 128,
    "batch_size": 128,
}
_SCORES = ("hits_at_1", "hits_at_3", "hits_at_10", "mrr")


def main(_: list[str]) -> None:
    data, groups = label_data.data_folder(), {}
    story = harness.seeds_of(
        "saving_john_story", str(data / "saving_john/story.json"), SEEDS, learner="reinforce"
    )
    for name in ("umls", "kinship"):
        groups[name, "MINERVA"] = harness.seeds_of(
            name, f"kg:{data / name}", SEEDS, agent="minerva"
        )
        groups[name, "Q-LDA"] = harness.seeds_of(name, f"kg:{data / name}", [0], **QLDA)
    harness.finish([story, *groups.values()])
    print(f"Saving John: {harness.each(harness.scores(story))}")
    rows = []
    for (name, agent), runs in groups.items():
        rows.append([name, agent, *(harness.each(harness.scores(runs, key), 3) for key in _SCORES)])
        rows[-1].append(harness.each(harness.scores(runs, "wall_seconds"), 0))
        if agent == "Q-LDA":
            rows.append(
                [
                    name,
                    "Random",
                    *(harness.each(harness.scores(runs, f"random_{key}"), 3) for key in _SCORES),
                    "",
                ]
            )
    harness.print_table(["Graph", "Agent", "Hits@1", "Hits@3", "Hits@10", "MRR", "Seconds"], rows)


if __name__ == "__main__":
    app.run(main)
