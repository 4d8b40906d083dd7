"""Small settings, stories and shortcuts that several test files use."""

import copy
import json
import pathlib
import sys

import jax
import numpy as np

import qlda_jax
from qlda_jax.cli import main
from qlda_jax.games.story import build_story
from qlda_jax.games.story_file import parse_script
from qlda_jax.text.bags import Bag

QLDA = [sys.executable, str(pathlib.Path(__file__).parents[1] / "launch.py")]
QUICK = {"num_replays": 3, "episodes_per_replay": 20, "passes_per_replay": 2, "eval_episodes": 30}

_FORD = {
    "title": "Ford",
    "start": "bank",
    "max_steps": 100,
    "passages": {
        "bank": {
            "text": "The river is high.",
            "choices": [
                {"text": "Wade in.", "to": {"across": 0.7, "swept": 0.3}},
                {"text": "Wait.", "to": "bank"},
            ],
        },
        "across": {"text": "You climb out.", "reward": 10, "choices": []},
        "swept": {"text": "The current wins.", "reward": -10, "choices": []},
    },
}


def ford():
    return copy.deepcopy(_FORD)


def story_of(data):
    return build_story(parse_script(data))


def write_story(folder, data):
    path = folder / "story.json"
    path.write_text(json.dumps(data))
    return path


def as_flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def qlda(capsys, *arguments):
    """Runs a command in this process. Returns its status, output and error output."""
    status = main.run([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def metrics(workdir):
    """The rows of metrics.jsonl without their timings."""
    rows = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in row.items() if "second" not in key} for row in rows]


def assert_same_trees(one, other):
    jax.tree.map(np.testing.assert_array_equal, one, other)


def assert_same_runs(one, other, **options):
    assert metrics(one) == metrics(other)
    assert_same_trees(*(qlda_jax.load(run, **options).params for run in (one, other)))


def sparse(dense, width):
    """Turns count vectors `[..., V]` into bags `[..., width]`."""
    words = np.argsort(dense == 0, axis=-1, kind="stable")[..., :width]
    return Bag(words.astype(np.int32), np.take_along_axis(dense, words, -1))
