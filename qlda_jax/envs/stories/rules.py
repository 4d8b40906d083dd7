"""A story's rules as pure functions. The state is a number."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.envs.arrays import draw, luck_of
from qlda_jax.envs.protocol import ArrayTurn
from qlda_jax.envs.stories.solver import Graph
from qlda_jax.text.bags import capacity


class StoryRules(NamedTuple):
    """A story's transitions, and a number for each action of its widest choice."""

    graph: Graph
    slots: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> StoryRules:
        """Pads the tables to round sizes, so that like stories share their compiled code."""

        def padded(table: np.ndarray) -> np.ndarray:
            shape = map(capacity, table.shape, (64, 2))
            return np.pad(
                table, [(0, new - old) for old, new in zip(table.shape, shape, strict=True)]
            )

        return cls(Graph._make(map(padded, graph)), np.arange(graph.num_choices.max()))

    def reset(self, key: jax.Array) -> tuple[jax.Array, ArrayTurn]:
        """Starts an episode."""
        return self._follow(0, key)

    def step(
        self, state: jax.Array, choice: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, ArrayTurn]:
        """Takes the choice at this place in the passage."""
        return self._follow(self.graph.first_choice[state] + choice, key)

    def _follow(
        self, choice: jax.Array | np.ndarray | int, key: jax.Array
    ) -> tuple[jax.Array, ArrayTurn]:
        graph = jax.tree.map(jnp.asarray, self.graph)
        state = graph.targets[choice, draw(graph.chances[choice], luck_of(key))]
        actions = graph.choice_text[graph.first_choice[state] + self.slots]
        actions = jnp.where(self.slots < graph.num_choices[state], actions, -1)
        return state, ArrayTurn(graph.text[state], actions, graph.reward[state])
