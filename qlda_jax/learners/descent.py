"""What both learners share: the optimisers, the pull towards the words, and long gradients."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import optax

from qlda_jax.agents.base import Agent, Memory, Params
from qlda_jax.agents.qlda import QLda, voiced
from qlda_jax.envs.arrays import luck_of
from qlda_jax.learners.base import Experience, Learner, is_off
from qlda_jax.learners.settings import LearnerSettings
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.topics import fitting
from qlda_jax.topics.simplex import exponentiated_gradient, log_gradient

_CUE_FLOOR = 0.1  # Without it, a rare cue would learn its few steps by heart.
_VOICE_RATE = 0.2
_MOST_STEP = 32.0  # In log Φ. Neither optimiser steps further at a rate of up to 1.
MOST_NORM = 10.0  # Of the gradients of log Φ and of W, under Adam.

# Of the parameters, a memory and a chunk's number: the loss, with the next memory and a tally.
ChunkLoss = Callable[[Params, Memory, jax.Array], tuple[jax.Array, tuple[Memory, jax.Array]]]


@dataclasses.dataclass(frozen=True)
class GradientLearner(LearnerSettings, Learner):
    """A learner whose state is that of its optimiser."""

    prepares = True

    def init(self, params: Params) -> optax.OptState:
        return self._optimizer(params, 1.0).init(params)

    def descend(
        self,
        params: Params,
        state: optax.OptState,
        gradient: Params,
        factor: Any,
        fixed: Collection[str] = (),
    ) -> tuple[Params, optax.OptState]:
        """Takes a step at `factor` times the learning rates, on all but the `fixed` parameters."""
        # What the optimiser makes of those is dropped, and so never computed.
        same = {name: params[name] for name in fixed if name in params}
        updates, new = self._optimizer(params, factor).update(gradient | same, state, params)
        inner = new.inner_states | {name: state.inner_states[name] for name in same}
        return optax.apply_updates(params, updates) | same, new._replace(inner_states=inner)

    def decay(self, share_left: Any) -> Any:
        """Returns the factor on all learning rates, when this share of the schedule is left."""
        return (
            1.0
            if is_off(self.decay_share)
            else (share_left / (self.decay_share + 1e-12)).clip(0, 1)
        )

    def fade(self, share_left: Any) -> Any:
        """Returns the factor on exploration."""
        return share_left if self.fade_exploration else 1.0

    def word_rates(self, agent: Agent) -> dict[int, Any]:
        """Returns the rates of the pull, for the sides whose topics get one."""
        rates = enumerate((self.word_rate, self.action_word_rate) * isinstance(agent, QLda))
        return {side: rate for side, rate in rates if not is_off(rate)}

    def word_pull(
        self, agent: Any, params: Params, experience: Experience, variety: Any = 0.0
    ) -> Callable[..., Params]:
        """Returns a function of parameters, a factor and a key, which fits Φ to the texts met.

        With the `variety` of the passages, words that most of them have lose their voice.
        """
        rates, bags, met = self.word_rates(agent), experience.texts.bags, experience.met
        weights = {
            side: _word_weights(
                bags[side], met[side], experience.num_words[side], len(params["topics"][side])
            )
            for side in rates
        }

        def pull(params: Params, factor: Any, key: jax.Array) -> Params:
            for side, rate in rates.items():
                topics, own = params["topics"][side], weights[side]
                texts = _sample(bags[side], met[side], key)
                if "voices" in params and not side:
                    wanted = 1 - variety * (1 - own.voice**2) * (own.mass > 0)
                    voices = params["voices"] + _VOICE_RATE * factor * (wanted - params["voices"])
                    params = params | {"voices": voices}
                    texts = voiced(params, texts)
                topics = fitting.fit_words(agent.inference, topics, texts, own, rate * factor)
                params = with_topics(params, side, topics)
            return params

        return pull

    def _optimizer(self, params: Params, factor: Any) -> optax.GradientTransformation:
        """`rmsprop` is that of Appendix E.3. Names other than Q-LDA's learn at `network_rate`."""
        if self.optimizer == "rmsprop":
            base = functools.partial(optax.rmsprop, decay=0.999)
            for_topics, for_chain = optax.clip(1e4), optax.clip(100.0)
        else:
            base, for_chain = optax.adam, optax.clip_by_global_norm(MOST_NORM)
            for_topics = optax.chain(log_gradient(), for_chain)
        nothing = optax.identity()
        groups = {
            name: optax.chain(before, base(rate * factor), after)
            for name, before, rate, after in (
                ("topics", for_topics, self.topic_rate, exponentiated_gradient(limit=_MOST_STEP)),
                ("values", nothing, self.value_rate, nothing),
                ("chain", for_chain, self.chain_rate, nothing),
                ("repeats", nothing, self.repeat_rate, nothing),
                ("network", nothing, self.network_rate, nothing),
            )
        }
        if isinstance(params.get("cues"), Sides):  # Another agent may have its own use for these.
            scaled = optax.scale_by_adam(eps=_CUE_FLOOR), optax.scale(-self.cue_rate * factor)
            groups["cues"] = groups["gates"] = optax.chain(*scaled)
            groups["voices"] = optax.set_to_zero()
        labels = {name: name if name in groups else "network" for name in params}
        return optax.partition({label: groups[label] for label in labels.values()}, labels)


def with_topics(params: Params, side: int, topics: Any) -> Params:
    """Returns Q-LDA's parameters with another Φ for one side."""
    return params | {"topics": params["topics"]._replace(**{Sides._fields[side]: topics})}


def gradient_through_time(
    loss_fn: ChunkLoss, params: Params, memory: Memory, num_chunks: jax.Array, most_chunks: int
) -> tuple[Params, jax.Array]:
    """Returns the exact gradient of the summed losses of chunks of steps, and their summed tallies.

    A scan could only be differentiated at its greatest length. This keeps the memory at the start
    of each chunk, and goes back through as many as there are.
    """
    loss_fn = jax.jit(loss_fn)  # So that it is traced once.

    def start_of(memories: Memory, index: jax.Array) -> Memory:
        return jax.tree.map(lambda x: x[index], memories)

    def forward(index: jax.Array, memories: Memory) -> Memory:
        _, (after, _) = loss_fn(params, start_of(memories, index), index)
        return jax.tree.map(lambda x, own: x.at[index + 1].set(own), memories, after)

    def linked(params: Params, memory: Memory, index: jax.Array, d_after: list) -> tuple:
        loss, (after, tally) = loss_fn(params, memory, index)
        pairs = zip(_floats(after), d_after, strict=True)
        return loss + sum(jnp.vdot(*pair, precision="highest") for pair in pairs), tally

    def backward(done: jax.Array, carry: tuple) -> tuple:
        total, d_after, tallies = carry
        index = num_chunks - 1 - done
        gradient_fn = jax.grad(linked, (0, 1), has_aux=True, allow_int=True)
        (gradient, d_before), tally = gradient_fn(params, start_of(memories, index), index, d_after)
        return optax.tree.add(total, gradient), _floats(d_before), tallies + tally

    memories = jax.tree.map(lambda x: jnp.broadcast_to(x, (most_chunks, *x.shape)), memory)
    memories = jax.lax.fori_loop(0, num_chunks - 1, forward, memories)
    zeros = optax.tree.zeros_like((params, _floats(memory), 0.0))
    gradient, _, tallies = jax.lax.fori_loop(0, num_chunks, backward, zeros)
    return gradient, tallies


def _floats(tree: Any) -> list[jax.Array]:
    return [x for x in jax.tree.leaves(tree) if jnp.issubdtype(x.dtype, jnp.floating)]


def _word_weights(bag: Bag, met: jax.Array, num_words: jax.Array, size: int) -> fitting.WordWeights:
    counts = bag.counts * met[:, None]
    tallies = (jnp.zeros(size).at[bag.words].add(x) for x in (counts > 0, counts))
    return fitting.word_weights(*tallies, met.sum(), jnp.arange(size) < num_words)  # type: ignore[call-arg]


def _sample(bag: Bag, met: jax.Array, key: jax.Array) -> Bag:
    """Returns the texts met, or an even sample of them from a random offset."""
    if len(met) <= fitting.MOST_TEXTS:
        return bag.take(jnp.where(met, jnp.arange(len(met)), -1))
    stride = jnp.maximum(met.sum() / fitting.MOST_TEXTS, 1)
    ranks = (stride * (jnp.arange(fitting.MOST_TEXTS) + 0.999 * luck_of(key))).astype(int)
    return bag.take(
        jnp.where(ranks < met.sum(), jnp.searchsorted(jnp.cumsum(met), ranks, "right"), -1)
    )
