"""The paper's baselines: DRRN and MA-DQN (He et al. 2016), on bags of words, with no memory."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from qlda_jax.agents.base import Agent, Memory, Params, View
from qlda_jax.text.bags import Bag, Sides

# A fixed spread, because one scaled by fan-in would depend on the vocabulary's capacity.
_WORD_INIT = nn.initializers.normal(0.05)


class _Layers(nn.Module):
    """The tanh layers of a network, given the first one's weighted input."""

    num_layers: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = jnp.tanh(x + self.param("bias", nn.initializers.zeros, x.shape[-1:]))
        for _ in range(self.num_layers - 1):
            x = jnp.tanh(nn.Dense(x.shape[-1])(x))
        return x


def _embed(table: jax.Array, text: Bag) -> jax.Array:
    """A dense layer over the vocabulary, at the cost of the words present."""
    return jnp.einsum("...w,...wh->...h", text.counts, table[text.words])


@dataclasses.dataclass(frozen=True)
class _Network(Agent):
    num_units: int
    num_layers: int

    def _init_layers(self, key: jax.Array) -> Params:
        return dict(_Layers(self.num_layers).init(key, jnp.zeros(self.num_units)))

    def _hidden(self, layers: Params, x: jax.Array) -> jax.Array:
        return jnp.asarray(_Layers(self.num_layers).apply(layers, x))


class Drrn(_Network):
    """Embeds the observation and each action apart; Q is their inner product."""

    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        word_keys, layer_keys = jax.random.split(key, (2, 2))
        shapes = [(size, self.num_units) for size in vocabulary_sizes]
        return {
            "words": Sides(*map(_WORD_INIT, word_keys, shapes)),
            "layers": Sides(*map(self._init_layers, layer_keys)),
        }

    def q_values(self, params: Params, memory: Memory, view: View) -> tuple[jax.Array, None]:
        inputs = map(_embed, params["words"], (view.observation, view.actions))
        observation, actions = map(self._hidden, params["layers"], inputs)
        return actions @ observation, None


class MaDqn(_Network):
    """Reads the observation and all actions side by side, and has an output per position."""

    independent_actions = False

    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        keys, units = jax.random.split(key, 3), self.num_units
        return {
            "observation": _WORD_INIT(keys[0], (vocabulary_sizes.observation, units)),
            "actions": _WORD_INIT(keys[1], (num_actions, vocabulary_sizes.action, units)),
            "layers": self._init_layers(keys[2]),
            "output": jnp.zeros((num_actions, units + 1)),
        }

    def q_values(self, params: Params, memory: Memory, view: View) -> tuple[jax.Array, None]:
        # Positions beyond any met in training have no weights yet: their Q is 0.
        known = min(len(view.offered), len(params["output"]))
        actions = jax.tree.map(lambda x: x[:known], view.actions)
        x = jax.vmap(_embed)(params["actions"][:known], actions).sum(0)
        hidden = self._hidden(params["layers"], x + _embed(params["observation"], view.observation))
        q = params["output"][:known] @ jnp.append(hidden, 1.0)
        return jnp.pad(q, (0, len(view.offered) - known)), None
