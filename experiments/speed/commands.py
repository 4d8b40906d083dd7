"""Whole commands, cold and warm, and the calls that a program makes one at a time."""

import math
import os
import pathlib
import statistics
import tempfile
import time

import qlda_jax
from experiments import harness
from experiments.speed import release, timing, workloads
from experiments.speed.workloads import Workload
from qlda_jax.data.episodes import Played
from qlda_jax.data.export import decisions
from qlda_jax.envs.catalog import open_game
from qlda_jax.runs.directory import RunDirectory

WORKLOADS = {
    "20 topics, 4 actions, 30 words, vocabulary 2,000": Workload(),
    "100 topics": Workload(topics=100),
    "200 actions": Workload(actions=200),
    "2,000-word texts": Workload(words=2000),
    "Vocabulary 50,000": Workload(vocabulary=50_000),
}
_GOAL = 10
_SHORT = ("--num_replays=2", "--passes_per_replay=2", "--eval_episodes=200")


def twice(folder: pathlib.Path, *arguments: object) -> str:
    """Formats a command's cold and warm seconds and its peak memory. `{}` in a flag is which."""
    cache = folder / f"cache{len(list(folder.glob('cache*')))}"
    cold, warm = (
        timing.command(str(cache), *(str(a).format(x) for a in arguments)) for x in ("cold", "warm")
    )
    return f"{cold.seconds:.1f}, {warm.seconds:.1f}, {max(cold.megabytes, warm.megabytes):.0f}"


def every_command(folder: pathlib.Path) -> None:
    """Prints a row per workload."""

    def row(name: str, workload: Workload) -> list[str]:
        (own := folder / name).mkdir()
        workloads.write_story(own / "story.json", workload)
        workloads.write_logs(own / "logs.csv", 2000, workload)
        topics, run = f"--num_topics={workload.topics}", f"--workdir={own}/cold"
        game = (f"--game={own}/story.json", topics, *_SHORT)
        cells = [
            twice(own, "train", *game, f"--workdir={own}/{{}}"),
            twice(own, "sweep", *game, f"--workdir={own}/sweep{{}}", "--sweep=seed=0,1"),
            twice(
                own,
                "fit",
                f"--logs={own}/logs.csv",
                topics,
                "--num_replays=1",
                f"--workdir={own}/fit{{}}",
            ),
            twice(own, "eval", run),
            twice(own, "explain", run),
        ]
        policy, target = qlda_jax.load(own / "cold"), RunDirectory(own / "saved")
        step = next(decisions(Played(policy.state.replay, policy.state.texts)))
        saving = timing.in_turn({"": lambda: policy.state.save(target)})
        acting = timing.in_turn(
            {"": lambda: policy.act(step["observation"], step["candidates"])}, 200
        )
        return [name, *cells, *(f"{1000 * statistics.median(x['']):.2f}" for x in (saving, acting))]

    header = [
        "Cold s, warm s, peak MB",
        "train",
        "sweep",
        "fit",
        "eval",
        "explain",
        "Checkpoint, ms",
        "Decision, ms",
    ]
    harness.print_table(header, (row(*item) for item in WORKLOADS.items()))


def first_run(folder: pathlib.Path) -> None:
    """Prints the README's first command, and the same with ten times the episodes."""
    demo = ("train", "--game=lighthouse")
    rows = [
        (
            "The README's first run, with its report",
            twice(folder, *demo, "--explain", f"--workdir={folder}/a{{}}"),
        )
    ]
    rows.append(("Without the report", twice(folder, *demo, f"--workdir={folder}/b{{}}")))
    tenfold = timing.command(
        str(folder / "cache0"), *demo, "--episodes_per_replay=2000", f"--workdir={folder}/c"
    )
    rows.append(("Ten times the episodes, warm", f"{tenfold.seconds:.1f}, {tenfold.megabytes:.0f}"))
    harness.print_table(["Bundled story", "Cold s, warm s, peak MB"], rows)


def findings(folder: pathlib.Path, game: str, python: str) -> None:
    """Prints cold commands that end in a report, without findings and with them, in turn."""

    def seconds(*flags: str) -> float:
        own = tempfile.mkdtemp(dir=folder)
        return timing.command(f"{own}cache", "train", "--explain", f"--workdir={own}", *flags)[0]

    games = {
        "Bundled story": ["--game=lighthouse"],
        "Machine of Death": [f"--game={game}", f"--game_python={python}"],
    }
    rows = []
    for name, flags in games.items():
        rounds = [(seconds(*flags, "--probe_share=0"), seconds(*flags)) for _ in range(3)]
        added = [100 * (full / bare - 1) for bare, full in rounds]
        rows.append((name, *map(harness.each, zip(*rounds, strict=True)), harness.each(added, 0)))
    harness.print_table(["Cold seconds", "Without findings", "With them", "Added (%)"], rows)


def large_logs(folder: pathlib.Path) -> None:
    """Prints one epoch of `fit`, with reading and scoring, on growing logs and beside --against."""
    theirs = release.their_command()

    def measure(qlda: list[str]) -> list[str]:
        own, before = tempfile.mkdtemp(dir=folder), sum(os.times()[2:4])
        flags = (f"--logs={folder}/logs.csv", f"--workdir={own}", "--num_replays=1")
        cost = timing.command(f"{own}cache", "fit", *flags, qlda=qlda)
        seconds, r2 = sum(os.times()[2:4]) - before, RunDirectory(own).read_summary()["test_r2"]
        epoch = RunDirectory(own).read_metrics()[0]["replay_seconds"]
        sizes = (cost.seconds, seconds, epoch, cost.megabytes)
        return [*map("{:,.0f}".format, sizes), f"{r2:.2f}"]

    def row(num_rows: int, outliers: bool) -> list[str]:
        workloads.write_logs(folder / "logs.csv", num_rows, Workload(vocabulary=50_000), outliers)
        more = ", a text of 100,000 words and an episode of 5,000 steps" * outliers
        ours = measure(harness.QLDA)
        beside = measure(theirs) if theirs and not outliers else [""] * len(ours)
        return [f"{num_rows:,}{more}", *ours, *beside]

    header = ["Seconds", "Processor seconds", "The epoch's seconds", "Peak MB", "Test R²"]
    harness.print_table(
        ["Rows", *header, *map("Theirs: {}".format, header)],
        map(row, (100_000, 100_000, 1_000_000), (False, True, False)),
    )


def race(folder: pathlib.Path, game: str, python: str, limit: float) -> None:
    """Prints how soon cold commands explore Machine of Death with a return of 10, and DRRN."""
    from experiments.speed import torch_drrn

    def row(name: str, *flags: str) -> tuple[str, ...]:
        measured = []
        for seed in range(3):
            own = folder / f"{name}{seed}"
            given = (f"--game={game}", f"--game_python={python}", f"--seed={seed}", *flags)
            cost = timing.command(
                f"{own}cache", "train", *given, "--probe_share=0", f"--workdir={own}"
            )
            replays = [(when, text) for when, text in cost.lines if text.startswith("replay")]
            passed = [when for when, text in replays if float(text.split()[-1]) >= _GOAL]
            final = RunDirectory(own).read_summary()["return_mean"]
            measured.append((min(passed, default=math.inf), cost.seconds, final))
        return name, *map(harness.each, zip(*measured, strict=True))

    rows = [row("qlda train"), row("With 1,000 episodes", "--episodes_per_replay=50")]
    started, returns = time.perf_counter(), []
    with open_game(game, python) as simulator:
        for mean in torch_drrn.replays(simulator, 0):
            returns.append(mean)
            if mean >= _GOAL or time.perf_counter() - started > limit:
                break
    seconds = f"{time.perf_counter() - started:.0f}"
    reached = seconds if returns[-1] >= _GOAL else "Not reached"
    name = f"PyTorch DRRN, {len(returns)} replays of 200"
    rows.append((name, reached, seconds, f"{max(returns):.1f} at best"))
    header = ["Machine of Death", f"Seconds to a return of {_GOAL}", "Seconds in all", "Return"]
    harness.print_table(header, rows)
