"""Measures Machine of Death after 1,000 episodes, and with paraphrased actions.

python -m experiments.machine_of_death --checkout=DIR [--game_python=python2.7] [--vectors=...]
"""

from collections.abc import Iterable
from typing import Any

from absl import app

from experiments import harness

SHORT = {"episodes_per_replay": 50, "eval_episodes": 3000, "probe_share": 0}


def short_runs(seeds: Iterable[int], **settings: Any) -> list[harness.Run]:
    """Returns runs of 1,000 episodes."""
    return harness.text_game("machineofdeath", seeds, **SHORT | settings)


def main(_: list[str]) -> None:
    runs = short_runs(range(10))
    harness.finish([runs])
    paraphrased = f"text-games:{harness.checkout()}:machineofdeath_paraphrased"
    rows = {
        "As trained": harness.scores(runs),
        "Paraphrased": harness.evaluations(runs, paraphrased, eval_episodes=1000),
        "Paraphrased, with vectors": harness.evaluations(
            runs, paraphrased, eval_episodes=1000, vectors=harness.VECTORS.value
        ),
    }
    harness.print_table(
        ["Machine of Death", "Mean", "Seeds 0 to 9"],
        [(name, harness.mean_and_spread(x, 2), harness.each(x)) for name, x in rows.items()],
    )


if __name__ == "__main__":
    app.run(main)
