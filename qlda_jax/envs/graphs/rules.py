"""The rules of a walk on a knowledge graph, as pure functions.

Axes: E entities, R relations, M edges, Q queries, A the most edges of an entity.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from qlda_jax.envs.protocol import ArrayTurn


class Walk(NamedTuple):
    """The state of an episode."""

    query: jax.Array  # [3]: source, relation, answer
    rivals: jax.Array  # [E]: the query's other answers in the training triples
    place: jax.Array
    steps_left: jax.Array


class GraphRules(struct.PyTreeNode):
    """Observations are numbered as E sources, then R questions, then E places.

    A query has five numbers: its triple, then the first and the count of the training queries
    that share its source and relation.
    """

    edges: jax.Array  # [M, 3]
    first_edge: jax.Array  # [E + 1]
    edge_text: jax.Array  # [M]
    train: jax.Array  # [Q, 5]
    dev: jax.Array  # [Q', 5]
    test: jax.Array  # [Q'', 5]
    num_relations: int = struct.field(pytree_node=False)
    num_steps: int = struct.field(pytree_node=False)
    most_edges: int = struct.field(pytree_node=False)
    most_answers: int = struct.field(pytree_node=False)

    @property
    def num_entities(self) -> int:
        """E."""
        return len(self.first_edge) - 1

    def reset(self, key: jax.Array) -> tuple[Walk, ArrayTurn]:
        """Asks a training query."""
        return self.ask(jax.random.choice(key, self.train))

    def reset_dev(self, key: jax.Array) -> tuple[Walk, ArrayTurn]:
        """Asks a query for tuning."""
        return self.ask(jax.random.choice(key, self.dev))

    def reset_test(self, key: jax.Array) -> tuple[Walk, ArrayTurn]:
        """Asks a held-out query."""
        return self.ask(jax.random.choice(key, self.test))

    def ask(self, query: jax.Array) -> tuple[Walk, ArrayTurn]:
        """Starts at the source of a query."""
        source, _, answer, first, count = query
        slots = jnp.arange(self.most_answers)
        known = jnp.where(slots < count, self.train[first + slots, 2], answer)
        rivals = jnp.zeros(self.num_entities, bool).at[known].set(known != answer)
        return self._arrive(Walk(query[:3], rivals, source, jnp.int32(self.num_steps)))

    def step(self, walk: Walk, choice: jax.Array, key: jax.Array | None) -> tuple[Walk, ArrayTurn]:
        """Follows an edge."""
        place = self.edges[self.first_edge[walk.place] + choice, 2]
        return self._arrive(walk._replace(place=place, steps_left=walk.steps_left - 1))

    def _arrive(self, walk: Walk) -> tuple[Walk, ArrayTurn]:
        """Hides the query's own edge both ways, and in the last step the edges to its rivals."""
        (source, relation, answer), rivals, place, steps_left = walk
        edges = self.first_edge[place] + jnp.arange(self.most_edges)
        _, label, target = self.edges[edges].T
        hidden = (place == source) & (label == relation) & (target == answer)
        hidden |= (place == answer) & (label == relation + self.num_relations) & (target == source)
        hidden |= (steps_left == 1) & rivals[target] & (label != 2 * self.num_relations)
        offered = (edges < self.first_edge[place + 1]) & ~hidden & (steps_left > 0)
        parts = [
            source,
            self.num_entities + relation,
            self.num_entities + self.num_relations + place,
        ]
        return walk, ArrayTurn(
            jnp.stack(parts),
            jnp.where(offered, self.edge_text[edges], -1),
            ((steps_left == 0) & (place == answer)).astype(jnp.float32),
            offered & (steps_left == 1) & (target == answer),
        )
