"""Measures Machine of Death with few episodes, with paraphrased actions, and by Q alone.

python -m experiments.machine_of_death --checkout=DIR [--game_python=python2.7] [--vectors=...]
"""

from absl import app

from experiments import harness, table


def main(_: list[str]) -> None:
    full = table.default_runs("machineofdeath")
    short = harness.text_game(
        "machineofdeath", range(5), episodes_per_replay=50, eval_episodes=3000
    )
    harness.finish([full, short])
    paraphrased = f"text-games:{harness.checkout()}:machineofdeath_paraphrased"

    def score(game: str | None, **options: object) -> list[float]:
        return harness.evaluations(full, game, eval_episodes=1000, **options)

    rows = {
        "1,000 episodes": harness.scores(short),
        "No repeat penalty in evaluation": score(None, repeat_penalty=0),
        "Paraphrased": score(paraphrased),
        "Paraphrased, with vectors": score(paraphrased, vectors=harness.VECTORS.value),
        "Paraphrased, no repeat penalty": score(paraphrased, repeat_penalty=0),
    }
    harness.print_table(
        ["Machine of Death, 20 topics", "Mean", "Seeds 0 to 4"],
        [(name, harness.mean_and_spread(x, 2), harness.each(x)) for name, x in rows.items()],
    )


if __name__ == "__main__":
    app.run(main)
