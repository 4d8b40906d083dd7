import jax
import numpy as np
from helpers import sparse

from qlda_jax.agents.base import initial_state, unroll
from qlda_jax.agents.qlda import QLda
from qlda_jax.data.episodes import Steps
from qlda_jax.learners.td.packing import all_values
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Sides


def test_blocks_of_actions_have_the_values_of_padded_sets():
    rng, agent, shape = np.random.default_rng(0), QLda(num_topics=3), (9, 5)
    bags = Sides(*(sparse(rng.integers(2, size=(20, 6)).astype(np.float32), 6) for _ in range(2)))
    texts = Texts(bags, Sides(*rng.integers(1, 2**32, (2, 20), np.uint32)))
    params = jax.tree.map(
        lambda x: x + rng.random(x.shape), agent.init(jax.random.key(0), Sides(6, 6))
    )
    counts = rng.choice([0, 1, 16, 17, 50], shape)
    actions = np.where(np.arange(50) < counts[..., None], rng.integers(20, size=(*shape, 50)), -1)
    choice, first = rng.integers(counts.clip(1)) - (counts == 0), rng.random(shape) < 0.3
    steps = Steps(rng.integers(20, size=shape), actions, choice, None, first, None)
    state = initial_state(agent, shape[1])

    @jax.jit
    def both(params, state, texts, steps):
        plain = unroll(agent, params, state, first, texts.view(*steps[:2]), choice)[1].q
        return all_values(agent, params, state, texts, steps)[0], plain

    np.testing.assert_allclose(*both(params, state, texts, steps), rtol=1e-5)
