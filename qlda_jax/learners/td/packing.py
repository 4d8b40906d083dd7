"""Q of all the actions that steps offer, with no work on the padding of large action sets.

Axes: T time, B lanes, N steps of all lanes, A padded actions.
"""

import jax
import jax.numpy as jnp

from qlda_jax.agents.base import Agent, AgentState, Params, read, taken, unroll
from qlda_jax.data.episodes import Steps
from qlda_jax.learners.replay import locate
from qlda_jax.learners.texts import Texts

BLOCK = 16  # Actions that are read with one copy of their passage.
_BLOCKS_AT_ONCE = 64


def all_values(
    agent: Agent, params: Params, state: AgentState, texts: Texts, steps: Steps
) -> tuple[jax.Array, AgentState]:
    """Returns Q `[T, B, A]`, -inf for padding, and the states `[T, B]` that meet the steps."""
    packs = agent.independent_actions and steps.actions.shape[-1] > 2 * BLOCK
    actions, choice = steps.actions, steps.choice
    if packs:  # Memory needs only the actions that were taken.
        actions, choice = taken(actions, choice)[..., None], jnp.zeros_like(choice)
    stream = (steps.first, texts.view(steps.observation, actions), choice)
    _, (q, _, states, _) = unroll(agent, params, state, *stream, gather=False, table=texts.cues)
    if packs:
        flat = jax.tree.map(lambda x: x.reshape(choice.size, *x.shape[2:]), (states, *steps[:2]))
        q = _in_blocks(agent, params, texts, *flat).reshape(steps.actions.shape)
    return q, states


def _in_blocks(
    agent: Agent,
    params: Params,
    texts: Texts,
    states: AgentState,
    observation: jax.Array,
    actions: jax.Array,
) -> jax.Array:
    """Returns Q `[N, A]`, reading only the blocks that have an action."""
    num_steps, width = actions.shape
    blocks = jnp.pad(actions, ((0, 0), (0, -width % BLOCK)), constant_values=-1)
    blocks = blocks.reshape(num_steps, -1, BLOCK)
    counts = jnp.max((1 + jnp.arange(blocks.shape[1])) * jnp.any(blocks >= 0, 2), 1)

    def values(step: jax.Array, block: jax.Array) -> jax.Array:
        own = jax.tree.map(lambda x: x[step], states)
        view = texts.view(observation[step], blocks[step, block])
        return read(agent, params, own, False, view, table=texts.cues).q

    def fill(number: jax.Array, q: jax.Array) -> jax.Array:
        places = number * _BLOCKS_AT_ONCE + jnp.arange(_BLOCKS_AT_ONCE)
        step, block = locate(counts, places)
        return q.at[step, block].set(jax.vmap(values)(step, block), mode="drop")

    blank = jnp.full(blocks.shape, -jnp.inf)
    q = jax.lax.fori_loop(0, -(-counts.sum() // _BLOCKS_AT_ONCE), fill, blank)
    return q.reshape(num_steps, -1)[:, :width]
