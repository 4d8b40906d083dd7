"""The pure core: `init`, `step` and `evaluate` under jit, vmap and scan."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import PAIRS, QUICK, SAVING_JOHN, assert_same_trees, ford, metrics, write_story

import qlda_jax
from qlda_jax._util import compiling
from qlda_jax.learners.algorithm import State
from qlda_jax.runs.parts import make_learning


def trainer(algorithm, num_replays):
    def train(key):
        state, _ = jax.lax.scan(
            lambda state, _: algorithm.step(state), algorithm.init(key), length=num_replays
        )
        return algorithm.evaluate(state, key, 100)

    return jax.jit(jax.vmap(train))


@pytest.mark.skipif(not SAVING_JOHN.exists(), reason="needs Saving John as a story")
def test_vmapped_seeds_learn_saving_john():
    algorithm = qlda_jax.make_algorithm(SAVING_JOHN, num_replays=10, episodes_per_replay=50)
    keys = jax.random.split(jax.random.key(0), 3)
    lowered = trainer(algorithm, 10).lower(keys)
    returns = lowered.compile({"xla_backend_optimization_level": 1})(keys)
    np.testing.assert_array_equal(returns, np.full((3, 100), 20))


@pytest.mark.parametrize(
    "settings",
    [{"recipe": "paper"}]
    + [
        {"agent": agent, "learner": learner}
        for agent in ("qlda", "drrn", "ma_dqn", "minerva")
        for learner in ("q_learning", "reinforce")
    ],
    ids=lambda settings: "-".join(settings.values()),
)
def test_whole_runs_lower_for_accelerators_in_full_precision_without_a_callback(settings):
    algorithm = qlda_jax.make_algorithm("lighthouse", episodes_per_replay=50, **settings)
    export = jax.export.export(trainer(algorithm, 10), platforms=["cuda", "tpu"])
    exported = export(jax.random.split(jax.random.PRNGKey(0), 8))
    assert exported.out_avals[0].shape == (8, 100)
    module = exported.mlir_module()
    assert "callback" not in module
    products = [line for line in module.splitlines() if "dot_general %" in line]
    assert products
    assert [line for line in products if "precision = [HIGHEST, HIGHEST]" not in line] == []


def test_train_is_a_loop_over_the_same_step(quick_run):
    settings = {name: QUICK[name] for name in QUICK.keys() - {"eval_episodes"}}
    algorithm = qlda_jax.make_algorithm("lighthouse", **settings)
    _, row = algorithm.step(algorithm.init())
    first = metrics(quick_run)[0]
    for name in ("behavior_return_mean", "loss", "observation_words", "trained_steps"):
        assert row[name] == pytest.approx(first[name], rel=1e-3)


def test_a_replay_of_a_story_is_two_calls_and_moves_nothing_unasked(tmp_path, monkeypatch):
    calls, timed = [0], compiling.Compiled.timed

    def counted(*arguments):
        calls[-1] += 1
        return timed(*arguments)

    monkeypatch.setattr(compiling.Compiled, "timed", counted)
    with jax.transfer_guard("disallow"):
        qlda_jax.train("lighthouse", tmp_path, on_replay=lambda _: calls.append(0), **QUICK)
    assert calls[:3] == [3, 2, 2]  # The first is repeated without its updates, to time them.


def test_a_state_can_be_donated(tmp_path):
    algorithm = qlda_jax.make_algorithm(write_story(tmp_path, ford()), agent=PAIRS, bonus=0.0)
    step, first = jax.jit(type(algorithm).step, donate_argnums=1), algorithm.init()
    with jax.transfer_guard("disallow"):
        last, _ = step(algorithm, step(algorithm, first)[0])
    assert first.buffer.actions.is_deleted()
    assert np.count_nonzero(last.buffer.length) == 400


def test_rates_can_be_vmapped(tmp_path):
    story = write_story(tmp_path, ford())
    learner = qlda_jax.QLearning(passes_per_replay=1, updates_per_pass=1)
    learner = dataclasses.replace(learner, word_rate=0.0)
    algorithm = qlda_jax.make_algorithm(story, learner=learner, episodes_per_replay=20)

    def values(rate):
        return algorithm.step(algorithm.init(value_rate=rate))[0].params["values"]

    # Adam's first step has the size of its rate, and U starts at 0.
    found = jax.jit(jax.vmap(values))(np.array([0.0, 0.01, 0.5]))
    np.testing.assert_allclose(np.abs(found).max((1, 2)), [0, 0.01, 0.5], rtol=1e-3)
    assert_same_trees(np.sign(found[1]), np.sign(found[2]))
    with pytest.raises(qlda_jax.QldaError, match="window is no rate of the learner"):
        algorithm.init(window=4)


@pytest.mark.parametrize(
    ("kept", "newest", "replaced"),
    [
        ([], [], True),
        ([3, 1, 5], [3, 1, 5], True),
        ([3, 1, 5], [2, 0, 4], False),
        ([9, 0, 9, 0, 1], [0, 9, 0, 9, 0], True),  # Behind, but well within the noise.
    ],
)
def test_the_newest_parameters_are_kept_unless_they_clearly_lose(kept, newest, replaced):
    state = State({"x": 1.0}, None, None, 7, None, {}, kept={"x": 0.0}, kept_replay=3)
    returns = np.array([*kept, *newest, -99.0, 99.0])
    state = make_learning(qlda_jax.Config()).judge(state, returns, len(kept))._replace(replay=8)
    assert (state.kept["x"], state.best_replay) == ((1, 8) if replaced else (0, 3))
