"""Checkpoints with fused LSTM gates mean the same to flax's layers."""

import jax
import numpy as np
import pytest
from helpers import assert_same_trees
from scipy.special import expit

from qlda_jax.runs import migration
from qlda_jax.tutorial import layers

E, UNITS = 4, 3
MOMENT = "optimizer_state-inner_states-model-inner_state-1-0-mu"


def stored(lstms, num_features):
    rng, shapes = np.random.default_rng(0), {"policy-weights": (num_features, 2)}
    for lstm in lstms:
        for name, rows in {"weights": [E], "recurrent": [UNITS], "bias": []}.items():
            shapes[f"model-{lstm}-{name}"] = (*rows, 4 * UNITS)
    return {
        f"ours-{role}-{name}": rng.normal(size=shape).astype(np.float32)
        for role in ("params", "best", MOMENT)
        for name, shape in shapes.items()
    }


def test_an_upgraded_lstm_takes_the_step_of_the_fused_one():
    old, rng = stored(["words"], 12), np.random.default_rng(1)
    new, (c, h), x = migration.arrays(old), rng.normal(size=(2, UNITS)), rng.normal(size=E)
    lstm = jax.tree.map_with_path(
        lambda path, _: new[f"ours-best-model-words-{path[0].key}-{path[1].key}"],
        jax.eval_shape(lambda: layers.new_lstm(jax.random.key(0), E, UNITS)),
    )
    kernel, recurrent, bias = (
        old[f"ours-best-model-words-{name}"] for name in ("weights", "recurrent", "bias")
    )
    forget, admit, show, news = np.split(x @ kernel + h @ recurrent + bias, 4)
    next_c = expit(forget + 2) * c + expit(admit - 1) * np.tanh(news)
    found = jax.jit(layers.advance)(lstm, (c, h), x)
    np.testing.assert_allclose(found, [next_c, expit(show) * np.tanh(next_c)], atol=1e-5)
    moment = f"ours-{MOMENT}-model-words"
    np.testing.assert_array_equal(new[f"{moment}-hf-bias"], old[f"{moment}-bias"][:UNITS])
    assert_same_trees(migration.arrays(new), new)


@pytest.mark.parametrize(
    ("lstms", "num_features", "num_added"),
    [(["words"], 10, 2), (["words"], 12, 0), (["words", "phrases"], 10, 0), ([], 10, 0)],
)
def test_only_a_short_policy_of_distill_gains_zeros(lstms, num_features, num_added):
    old = stored(lstms, num_features)
    for role in ("params", MOMENT):
        expected = np.vstack([old[f"ours-{role}-policy-weights"], np.zeros((num_added, 2))])
        found = migration.arrays(old)[f"ours-{role}-policy-kernel"]
        np.testing.assert_array_equal(found, expected)
