"""Kills training at random moments, and compares the end with a run that was left alone.

python -m experiments.crashes [--kills=20] [--cases=story,outside_game,sweep,vmapped_sweep]
"""

import pathlib
import random
import subprocess
import tempfile
import time
from typing import Any

import jax
import numpy as np
from absl import app, flags

import qlda_jax
from experiments import harness
from qlda_jax.runs.directory import RunDirectory

_DOORS = f"python:{pathlib.Path(__file__).parents[1]}/tests/sample_games.py:Doors"
COMMANDS = {
    "story": ["train", "--game=lighthouse"],
    "outside_game": ["train", f"--game={_DOORS}"],
    "sweep": ["sweep", "--game=lighthouse", "--sweep=seed=0,1,2"],
    "vmapped_sweep": ["sweep", "--game=lighthouse", "--sweep=seed=0,1,2", "--members_per_device=3"],
}
KILLS = flags.DEFINE_integer("kills", 20, "SIGKILLs in each case.")
CASES = flags.DEFINE_list("cases", list(COMMANDS), "Which cases to run.")
_SHORT_REPLAYS = ["--episodes_per_replay=20", "--passes_per_replay=1", "--eval_episodes=50"]


def unfinished_saves(workdir: pathlib.Path) -> set[tuple[pathlib.Path, int]]:
    """Returns orbax's temporary folders, with their times."""
    try:
        paths = workdir.glob("**/checkpoints/*.orbax-checkpoint-tmp")
        return {(path, path.stat().st_mtime_ns) for path in paths}
    except FileNotFoundError:  # One was renamed just now.
        return set()


def kill_once(command: list[str], workdir: pathlib.Path, rng: random.Random) -> bool:
    """Starts and kills the command. Returns whether that cut a save short."""
    before = unfinished_saves(workdir)
    moment = rng.choice(["start", "save", "save", "work", "work"])
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        if moment == "start":
            time.sleep(rng.uniform(0, 4))
        elif moment == "save":
            while process.poll() is None and not unfinished_saves(workdir) - before:
                time.sleep(0.0005)
            time.sleep(rng.uniform(0, 0.004))
        else:
            process.stderr.readline()
            time.sleep(rng.uniform(0, 0.6))
        if process.poll() is not None:
            raise RuntimeError(f"it ended before the kill: {process.stderr.read().decode()}")
        process.kill()
    return bool(unfinished_saves(workdir) - before)


def contents(workdir: pathlib.Path) -> dict[str, Any]:
    """Returns the parameters, metrics and scores of each run below `workdir`, without timings."""
    found = {}
    for config in workdir.rglob("config.json"):
        run = RunDirectory(config.parent)
        rows = [*run.read_metrics(), run.read_summary()]
        found[str(run.path.relative_to(workdir))] = (
            [np.asarray(x).tobytes() for x in jax.tree.leaves(qlda_jax.load(run.path).params)],
            [{key: value for key, value in row.items() if "second" not in key} for row in rows],
        )
    return found


def measure(case: str, folder: pathlib.Path) -> tuple[Any, ...]:
    """Returns a row of the table."""

    def command(name: str) -> list[str]:
        own = [f"--num_replays={5 * KILLS.value}", f"--workdir={folder / name}"]
        return [*harness.QLDA, *COMMANDS[case], *_SHORT_REPLAYS, *own]

    subprocess.run(command("calm"), check=True, capture_output=True)
    rng = random.Random(case)
    in_saves = sum(kill_once(command("hit"), folder / "hit", rng) for _ in range(KILLS.value))
    subprocess.run(command("hit"), check=True, capture_output=True)
    calm, hit = contents(folder / "calm"), contents(folder / "hit")
    return case, len(calm), KILLS.value, in_saves, "yes" if calm == hit else "NO"


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = (measure(case, pathlib.Path(folder, case)) for case in CASES.value)
        harness.print_table(["Case", "Runs", "Kills", "During a save", "Same bits"], rows)


if __name__ == "__main__":
    app.run(main)
