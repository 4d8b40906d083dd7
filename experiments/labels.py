"""Measures the four labelling systems on the public sets.

python -m experiments.labels --data=DIR [--vectors=...]
"""

import csv
import json
import pathlib
import statistics

from absl import app

from experiments import harness, label_data

SEEDS = range(3)
KEYWORDS = "experiments/sgd_keywords.csv"  # Model-written.
_SETS = {
    "distill": ("mr", "subj", "sst5"),
    "phrases": ("mr", "subj", "sst5"),
    "denoise": ("semeval2010_task8",),
    "segment": ("sgd",),
}
_HIDDEN = ("validation_score", "update_seconds", "trained_steps", "verdict")


def corrupted_share(run: harness.Run) -> float:
    """Returns the share of the rejected rows whose label is wrong."""
    rows = list(map(json.loads, pathlib.Path(run.game).read_text().splitlines()))
    with (run.workdir / "rejected.csv").open() as file:
        rejected = [rows[int(row["line"]) - 1] for row in csv.DictReader(file)]
    return statistics.fmean(row["label"] != row["true_label"] for row in rejected)


def main(_: list[str]) -> None:
    paths, groups = {name: str(label_data.convert(name)) for name in label_data.SETS}, {}
    for task, names in _SETS.items():
        settings = {"task": task, "vectors": harness.VECTORS.value} | (
            {"keywords": KEYWORDS} if task == "segment" else {}
        )
        for name in names:
            groups[task, name] = [
                harness.Run(name, paths[name], settings | {"seed": s}, "label") for s in SEEDS
            ]
    harness.finish(groups.values())
    rows = []
    for (task, name), runs in groups.items():
        if runs := [run for run in runs if run.summary()]:
            scores = {
                key: harness.scores(runs, key) for key in runs[0].summary() if key not in _HIDDEN
            }
            if task == "denoise":
                scores["corrupted among rejected"] = list(map(corrupted_share, runs))
            rows += [
                (task, name, key, f"{statistics.fmean(x):.3f}", harness.each(x, 3))
                for key, x in scores.items()
            ]
    harness.print_table(["Task", "Data", "Score", "Mean", "Seeds 0 to 2"], rows)


if __name__ == "__main__":
    app.run(main)
