"""Small settings, stories and shortcuts that several test files use."""

import copy
import json
import pathlib
import sys

import jax
import numpy as np

import qlda_jax
from qlda_jax.cli import main
from qlda_jax.data.episodes import Episodes
from qlda_jax.envs.stories.script import parse_script
from qlda_jax.envs.stories.story import build_story
from qlda_jax.learners.replay import Capacity, ReplayBuffer
from qlda_jax.runs.games.scoring import make_player
from qlda_jax.runs.parts import make_learning
from qlda_jax.runs.snapshot import Sizes, first_snapshot
from qlda_jax.text.bags import Bag, Sides

TESTS = pathlib.Path(__file__).parent
QLDA = [sys.executable, str(TESTS.parent / "launch.py")]
SAVING_JOHN = TESTS.parents[1] / "shared/data/saving_john/story.json"
QUICK = {"num_replays": 3, "episodes_per_replay": 20, "passes_per_replay": 2, "eval_episodes": 30}
PAIRS = f"python:{TESTS}/sample_agents.py:make"
# For tests of what lies around the learner: these compile in a third of the time.
LEAN = QUICK | {"bonus": 0.0, "idle_cost": 0.0, "match_share": 0.0}
LIGHT = LEAN | {"agent": PAIRS}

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


NASTY = "</script><script>window.hit=1</script> \"'$x_1$ {{7*7}} \x1b[2J <img src=x onerror=hit=1>"
START, LANE, FORK = "You leave home.", "A long lane between hedges.", "The road forks."
WAYS = ["Climb the hill.", "Cross the sands."]
# A passage, the other one that may come in its place, its telling word, and the way that it means.
SIGNALS = [
    ("There is a bell.", "There is a seal.", "bell", WAYS[0]),
    ("There is a seal.", "There is a bell.", "seal", WAYS[1]),
]


def signals():
    """A story whose fork pays ±10, by a signal two passages back. The hill is 4 times in 5 safe."""

    def onward(text, to):
        return {"text": text, "choices": [{"text": "Walk on.", "to": to}]}

    passages = {
        "start": onward(START, {"bell": 0.5, "seal": 0.5}),
        "won": {"text": "You are home and dry.", "reward": 10},
        "lost": {"text": "You are lost.", "reward": -10},
    }
    for text, _, word, right in SIGNALS:
        good = {"won": 0.8, "lost": 0.2} if right == WAYS[0] else "won"
        choices = [{"text": way, "to": good if way == right else "lost"} for way in WAYS]
        passages[word] = onward(text, f"lane {word}")
        passages[f"lane {word}"] = onward(LANE, f"fork {word}")
        passages[f"fork {word}"] = {"text": FORK, "choices": choices}
    return {"title": "Signals", "start": "start", "max_steps": 10, "passages": passages}


def at_the_fork(policy, signal):
    policy.reset()
    for text in (START, signal, LANE):
        policy.act(text, ["Walk on."])
    return policy.explain(FORK, WAYS)


def findings_of(workdir, **options):
    qlda_jax.report(workdir, **options)
    return json.loads((workdir / "findings.json").read_text())


def ford():
    return copy.deepcopy(_FORD)


def untrained_player(game, **settings):
    """Plays an open game with parameters that know no word."""
    config, sizes = qlda_jax.Config(**settings), Sizes(*[Sides(8, 8)] * 3, 2)
    learning = make_learning(config)
    return make_player(game, config, learning.agent, first_snapshot(learning, config, sizes))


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


def buffer_of(episodes):
    """Takes lists of (passage, choice, reward). Every step offers the actions 0 and 1."""
    passages, choices, rewards = np.concatenate(episodes).T
    count, length = len(passages), np.array(list(map(len, episodes)))
    ids = (passages.astype(int), np.full(count, 2), np.tile([0, 1], count), choices.astype(int))
    own = Episodes(length, *ids, 1.0 * rewards)
    return jax.device_put(ReplayBuffer.of(own, Capacity(64, 1024, 2048), 2))
