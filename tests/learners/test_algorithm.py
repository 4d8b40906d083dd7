"""The training step lowers for accelerators. This needs none, and runs nothing on one."""

import jax
import numpy as np
import pytest
from qlda_jax.agents.catalog import make_agent
from qlda_jax.learners.optimizers import Batch, Objective, Rates, update

from qlda_jax.data.episodes import Steps
from qlda_jax.learners.acting import fresh_minds
from qlda_jax.runs.kinds import make_config
from qlda_jax.runs.snapshot import initialize
from qlda_jax.text.bags import Bag, Sides


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_an_update_lowers_for_cuda_and_tpu_and_keeps_its_shapes(recipe):
    config = make_config({"recipe": recipe})
    agent = make_agent(config)
    state = initialize(agent, config.optimizer, Sides(16, 16), 2, 0)
    bank = Bag(np.zeros((5, 8), np.int32), np.ones((5, 8), np.float32))
    ids, numbers = np.zeros((4, 2), np.int32), np.zeros((4, 2), np.float32)
    steps = Steps(ids, np.stack([ids] * 3, -1), ids, numbers, ids > 0, ids > 0)
    batch = Batch(steps, numbers, numbers, np.ones((4, 2, 8), bool))
    fixed = (Rates(0.1, 0.1, 0.1, 0.1), Objective(1.0, 0.1), Sides(bank, bank))
    step = jax.jit(update.function, static_argnums=(0, 1, 2))
    exported = jax.export.export(step, platforms=["cuda", "tpu"])(
        agent, config.optimizer, 2, *state, *fixed, fresh_minds(agent, 2).memory, batch
    )
    shapes = [
        [(x.shape, x.dtype) for x in xs] for xs in (exported.out_avals, jax.tree.leaves(state))
    ]
    assert shapes[0][:-1] == shapes[1]
