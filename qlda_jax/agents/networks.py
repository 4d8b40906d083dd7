"""Networks on bags of words: the paper's baselines (He et al. 2016), and MINERVA's policy."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from qlda_jax._util.platforms import dot
from qlda_jax.agents.base import Agent, Memory, Params, View
from qlda_jax.agents.cues import cue_tables
from qlda_jax.agents.history import repeat_tables, weigh_repeats
from qlda_jax.agents.settings import DrrnSettings, NetworkSettings, SizeSettings
from qlda_jax.text.bags import Bag, Sides

# A fixed spread, because one scaled by fan-in would depend on the vocabulary's capacity.
_WORD_INIT = nn.initializers.normal(0.05)
_WORD_PRIOR = 0.003


class _Layers(nn.Module):
    """The tanh layers of a network, given the first one's weighted input."""

    num_layers: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = jnp.tanh(x + self.param("bias", nn.initializers.zeros, x.shape[-1:]))
        for _ in range(self.num_layers - 1):
            x = jnp.tanh(nn.Dense(x.shape[-1], precision="highest")(x))
        return x


def _embed(table: jax.Array, text: Bag) -> jax.Array:
    """A dense layer over the vocabulary, at the cost of the words present."""
    return jnp.vectorize(dot, signature="(w),(w,h)->(h)")(text.counts, table[text.words])


@dataclasses.dataclass(frozen=True)
class _Network(NetworkSettings, Agent):
    def with_repeats(self, params: Params, memory: Memory, repeats: Sides) -> Sides[jax.Array]:
        return weigh_repeats(params, repeats)

    def _init_layers(self, key: jax.Array) -> Params:
        return dict(_Layers(self.num_layers).init(key, jnp.zeros(self.num_topics)))

    def _hidden(self, layers: Params, x: jax.Array) -> jax.Array:
        return jnp.asarray(_Layers(self.num_layers).apply(layers, x))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Drrn(DrrnSettings, _Network):
    """Embeds the observation and each action apart; Q is their inner product."""

    name = "drrn"
    cues: bool = False

    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        word_keys, layer_keys = jax.random.split(key, (2, 2))
        shapes = [(size, self.num_topics) for size in vocabulary_sizes]
        return {
            "words": Sides(*map(_WORD_INIT, word_keys, shapes)),
            "layers": Sides(*map(self._init_layers, layer_keys)),
            **repeat_tables(self.most_repeats, Sides(self.num_topics, self.num_topics)),
        }

    def look_up(self, params: Params, view: View) -> Sides[jax.Array]:
        return Sides(*map(_embed, params["words"], (view.observation, view.actions)))

    def q_values(self, params: Params, memory: Memory, view: Sides) -> tuple[jax.Array, None]:
        inputs = map(jnp.add, view, memory) if memory else view
        observation, actions = map(self._hidden, params["layers"], inputs)
        return dot(actions, observation), None

    def init_cues(self, key: jax.Array, num_words: Sides[int], num_cues: Sides[int]) -> Params:
        return {"cues": cue_tables(key, num_cues, self.num_topics)}

    def cued_values(self, params: Params, memory: Memory, view: Sides, cues: Sides) -> tuple:
        return self.q_values(params, memory, Sides(*map(jnp.add, view, cues)))


class MaDqn(_Network):
    """Reads the observation and all actions side by side, and has an output per position."""

    name = "ma_dqn"
    independent_actions = False

    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        keys, units = jax.random.split(key, 3), self.num_topics
        return {
            "observation": _WORD_INIT(keys[0], (vocabulary_sizes.observation, units)),
            "actions": _WORD_INIT(keys[1], (num_actions, vocabulary_sizes.action, units)),
            "layers": self._init_layers(keys[2]),
            "output": jnp.zeros((num_actions, units + 1)),
            **repeat_tables(self.most_repeats, Sides(units, units + 1)),
        }

    def q_values(self, params: Params, memory: Memory, view: View) -> tuple[jax.Array, None]:
        # Positions beyond any met in training have no weights yet: their Q is 0.
        known = min(len(view.offered), len(params["output"]))
        actions = jax.tree.map(lambda x: x[:known], view.actions)
        x = jax.vmap(_embed)(params["actions"][:known], actions).sum(0)
        seen, tried = memory or (0, 0)
        x += _embed(params["observation"], view.observation) + seen
        outputs = jnp.pad(params["output"][:known], ((0, len(view.offered) - known), (0, 0)))
        return dot(outputs + tried, jnp.append(self._hidden(params["layers"], x), 1.0)), None


class _Walker(nn.Module):
    """MINERVA's LSTM over the moves so far, and the network that says which move it wants."""

    @nn.compact
    def __call__(self, memory: Memory, observation: jax.Array) -> tuple[Memory, jax.Array]:
        carry, last_action = memory
        units = len(observation)
        carry, history = nn.OptimizedLSTMCell(units)(carry, jnp.append(last_action, observation))
        hidden = nn.relu(nn.Dense(4 * units)(jnp.append(history, observation)))
        return carry, nn.Dense(units, kernel_init=nn.initializers.zeros)(hidden)


@dataclasses.dataclass(frozen=True)
class Minerva(SizeSettings, Agent):
    """The policy of Das et al. (2018). A text's vector is the sum of its words' vectors."""

    name = "minerva"
    num_topics: int = 64

    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int) -> Params:
        *word_keys, key = jax.random.split(key, 3)
        shapes = [(size, self.num_topics) for size in vocabulary_sizes]
        layers = _Walker().init(key, self.initial_memory(), jnp.zeros(self.num_topics))
        words = map(nn.initializers.normal(0.2), word_keys, shapes)
        return {"words": Sides(*words), "layers": dict(layers)}

    def initial_memory(self) -> Memory:
        zeros = jnp.zeros(self.num_topics)
        return (zeros, zeros), zeros

    def q_values(self, params: Params, memory: Memory, view: View) -> tuple[jax.Array, Any]:
        words, actions = params["words"], view.actions
        observation = _embed(words.observation, view.observation)
        with jax.default_matmul_precision("highest"):  # The LSTM takes no precision of its own.
            walked: Any = _Walker().apply(params["layers"], memory, observation)
        carry, wish = walked
        if len(words.action) > 16 * actions.words.size:
            return dot(_embed(words.action, actions), wish), (carry, actions)
        # One product with the whole vocabulary beats gathering a row for each of many actions.
        return jnp.sum(dot(words.action, wish)[actions.words] * actions.counts, -1), (
            carry,
            actions,
        )

    def remember(self, params: Params, features: Any, choice: jax.Array) -> Memory:
        carry, actions = features
        return carry, _embed(params["words"].action, actions.take(choice))

    def penalty(self, params: Params) -> jax.Array:
        """Without it, the vectors of entities learn the training queries by heart."""
        return _WORD_PRIOR * jnp.sum(jnp.concatenate(params["words"]) ** 2)
