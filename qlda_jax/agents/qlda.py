"""Q-LDA: two chained topic models and a bilinear Q-function (Chen et al. 2017)."""

import dataclasses

import jax
import jax.numpy as jnp

from qlda_jax._util.platforms import dot
from qlda_jax.agents.base import Agent, Params, View
from qlda_jax.agents.cues import cue_tables
from qlda_jax.agents.history import repeat_tables, weigh_repeats
from qlda_jax.agents.settings import QLdaSettings
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.topics.blocks import ACTION_SLOTS, Evidence, evidence_of
from qlda_jax.topics.inference import Inference, descend

_MIN_ALPHA = 1e-6  # The ε of equation 2.
_CUE_WIDTH = 8


@dataclasses.dataclass(frozen=True)
class QLda(QLdaSettings, Agent):
    """The model of sections 2 and 3. Its memory is the pair of Dirichlet parameters.

    With S observation topics and T action topics, the parameters are:
      topics: Φ_S `[V, S]` and Φ_A `[V', T]`. In training, rows of words not met yet are 0.
      values: U `[T, S]`.
      chain: `[[W_SS, W_SA], [W_AS, W_AA]]` as one matrix `[S + T, S + T]`.
      repeats: What each count of `History.repeats` adds to α.
      cues: A vector `[H]` for each cue of a passage and of an action, if any are read.
      gates: `[S, H]`, the same for each observation topic.
      voices: With those, `[V]`: how much each word of a passage counts. Boilerplate counts little.

    W_AS and W_AA start as `initial_chain` times the identity. At W = 0, the gradient of a memory
    that must last several steps is 0 too. Actions are short, so their θ carries it best.
    """

    name = "qlda"

    @property
    def topic_counts(self) -> Sides[int]:
        """S and T."""
        return Sides(self.num_topics, self.num_action_topics or self.num_topics)

    @property
    def inference(self) -> Inference:
        """How θ is found."""
        return Inference(self.step_rule, self.inference_steps, self.step_size, self.smoothing)

    def init(self, key: jax.Array, vocabulary_sizes: Sides[int], num_actions: int = 0) -> Params:
        num_s, num_t = self.topic_counts
        relay = jnp.hstack([jnp.eye(num_t, num_s), jnp.eye(num_t)])
        params = {
            "topics": Sides(*map(jnp.zeros, zip(vocabulary_sizes, (num_s, num_t), strict=True))),
            "values": jnp.zeros((num_t, num_s)),
            "chain": jnp.vstack([jnp.zeros((num_s, num_s + num_t)), self.initial_chain * relay]),
            **repeat_tables(self.most_repeats, self.topic_counts),
        }
        return self.admit_words(params, key, Sides(0, 0), vocabulary_sizes)

    def admit_words(
        self, params: Params, key: jax.Array, old: Sides[int], new: Sides[int]
    ) -> Params:
        def admit(topics: jax.Array, key: jax.Array, old: int, new: int) -> jax.Array:
            word = jnp.arange(len(topics))[:, None]
            # Row i of a draw does not depend on the number of rows, so capacity changes nothing.
            drawn = jnp.exp(self.topic_noise * jax.random.normal(key, topics.shape))
            weights = jnp.where(word < old, topics * old, jnp.where(word < new, drawn, 0))
            return weights / jnp.maximum(weights.sum(0), jnp.finfo(topics.dtype).tiny)

        keys = jax.random.split(key)
        return {**params, "topics": Sides(*map(admit, params["topics"], keys, old, new))}

    def initial_memory(self) -> Sides[jax.Array]:
        return Sides(*(self.initial_alpha * jnp.ones(size) for size in self.topic_counts))

    def look_up(self, params: Params, view: View) -> Sides[Evidence]:
        topics = params["topics"]
        return Sides(
            evidence_of(topics.observation, voiced(params, view.observation)),
            evidence_of(topics.action, view.actions, ACTION_SLOTS, view.offered),
        )

    def with_repeats(self, params: Params, memory: Sides, repeats: Sides) -> Sides[jax.Array]:
        shifts = weigh_repeats(params, repeats)
        return jax.tree.map(lambda *terms: jnp.maximum(sum(terms), _MIN_ALPHA), memory, shifts)

    def q_values(
        self, params: Params, memory: Sides[jax.Array], view: Sides[Evidence]
    ) -> tuple[jax.Array, Sides[jax.Array]]:
        """Equations 9, 10 and 12. The features are θ of the observation and of each action."""
        topics, how = params["topics"], self.inference
        observation = descend(topics.observation, view.observation, memory.observation, how)
        axes = (None, 0, 0 if memory.action.ndim > 1 else None, None)
        actions = jax.vmap(descend, axes)(topics.action, view.action, memory.action, how)
        q = jnp.sum(actions * dot(params["values"], observation), 1)
        return q, Sides(observation, actions)

    def init_cues(self, key: jax.Array, num_words: Sides[int], num_cues: Sides[int]) -> Params:
        keys = jax.random.split(key)
        gates = 0.3 * jax.random.normal(keys[0], (self.num_topics, _CUE_WIDTH))
        return {
            "cues": cue_tables(keys[1], num_cues, _CUE_WIDTH),
            "gates": gates.at[:, 0].set(0),
            "voices": jnp.ones(num_words.observation),
        }

    def cued_values(
        self, params: Params, memory: Sides, view: Sides[Evidence], cues: Sides[jax.Array]
    ) -> tuple[jax.Array, Sides[jax.Array]]:
        """Adds a term for the passage, and one that it gates for each cue of an action."""
        q, theta = self.q_values(params, memory, view)
        situation = cues.observation + dot(theta.observation, params["gates"])
        gate = jnp.where(jnp.arange(_CUE_WIDTH) > 0, jnp.tanh(situation), 1)
        return q + situation[0] + jnp.sum(cues.action * gate, 1), theta

    def remember(
        self, params: Params, features: Sides[jax.Array], choice: jax.Array
    ) -> Sides[jax.Array]:
        """Equation 11."""
        theta = jnp.concatenate([features.observation, features.action[choice]])
        alpha = dot(params["chain"], theta) + self.initial_alpha
        return Sides(*jnp.split(jnp.maximum(alpha, _MIN_ALPHA), [self.num_topics]))

    def penalty(self, params: Params) -> jax.Array:
        """The first two terms of equation 7."""
        if self.topic_prior == 1:
            return jnp.zeros(())
        logs = [jnp.log(jnp.where(topics > 0, topics, 1)).sum() for topics in params["topics"]]
        return (1 - self.topic_prior) * (logs[0] + logs[1])


def voiced(params: Params, passage: Bag) -> Bag:
    """Returns passages with their words counted as the agent counts them."""
    if "voices" not in params:
        return passage
    return Bag(passage.words, passage.counts * jnp.asarray(params["voices"])[passage.words])
