"""Answers queries by beam search over a policy's walks.

Axes: B queries, E entities, T steps of a path.
"""

from typing import Any

import jax
import jax.numpy as jnp

from qlda_jax._util.compiling import compiled
from qlda_jax.envs.graphs.rules import GraphRules

_BEAM_WIDTH = 100


@compiled(num_static=0)
def search(
    rules: GraphRules, actor: Any, temperature: float, queries: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Returns each entity's chance `[B, E]` of ending a walk, and its best path `[B, E, T]`."""
    slots, num_entities = jnp.arange(rules.most_edges), rules.num_entities

    def answer(query: jax.Array) -> tuple[jax.Array, jax.Array]:
        start = (*rules.ask(query), actor.initial())
        walks, turns, memory = jax.tree.map(lambda x: x[None], start)
        chances, paths = jnp.ones(1), jnp.zeros((1, 0), int)
        for steps_left in reversed(range(rules.num_steps)):
            readings = jax.vmap(actor.read)(memory, turns)
            # A path without any chance can end where no edge is offered.
            shares = jnp.nan_to_num(jax.nn.softmax(readings.q / jnp.maximum(temperature, 1e-6)))
            chances = (chances[:, None] * shares).ravel()
            edges = (rules.first_edge[walks.place, None] + slots).ravel()
            if steps_left:
                chances, best = jax.lax.top_k(chances, min(_BEAM_WIDTH, len(chances)))
                origin, slot = jnp.divmod(best, len(slots))
                walks, readings = jax.tree.map(lambda x, at=origin: x[at], (walks, readings))
                memory = jax.vmap(actor.advance)(readings, slot)
                walks, turns = jax.vmap(rules.step)(walks, slot, None)
                paths = jnp.column_stack([paths[origin], edges[best]])
        targets = rules.edges[edges, 2]
        is_top = chances == jax.ops.segment_max(chances, targets, num_entities)[targets]
        best = jax.ops.segment_max(jnp.arange(len(edges)) * is_top, targets, num_entities).clip(0)
        paths = jnp.column_stack([paths[best // len(slots)], edges[best]])
        return jax.ops.segment_sum(chances, targets, num_entities), paths

    return jax.vmap(answer)(queries)
