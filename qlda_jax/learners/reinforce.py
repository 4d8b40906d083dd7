"""REINFORCE (Williams 1992). Labelling policies share its loss and its baseline.

Axes: E episodes, T time, B lanes, A actions of one choice.
"""

import dataclasses
from typing import Any

import chex
import jax
import jax.numpy as jnp

from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Agent, Memory, Params, initial_state, unroll
from qlda_jax.data.episodes import NO_CHOICE, Steps
from qlda_jax.learners.acting import Exploration
from qlda_jax.learners.base import Experience, Learned, is_off, unless_dry
from qlda_jax.learners.descent import GradientLearner, gradient_through_time
from qlda_jax.learners.replay import locate
from qlda_jax.learners.settings import ReinforceDefaults, ReinforceSettings

_CHUNK_STEPS = 16
_LEAST_CHANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Reinforce(ReinforceDefaults, ReinforceSettings, GradientLearner):
    """One gradient step on each round of fresh episodes. The logits are Q over the temperature."""

    name = "reinforce"
    on_policy = True

    def __post_init__(self) -> None:
        if is_off(self.temperature):
            raise QldaError("reinforce needs a temperature above 0")

    @property
    def num_rounds(self) -> int:
        return self.passes_per_replay

    def exploration(self, share_left: jax.Array) -> Exploration:
        return Exploration(self.temperature)

    def step(
        self, agent: Agent, params: Params, state: Any, experience: Experience, key: jax.Array
    ) -> Learned:
        factor = self.decay(experience.share_left)
        params = self.word_pull(agent, params, experience)(params, factor, key)
        steps = experience.episodes.padded(experience.max_steps)
        real, count = steps.choice != NO_CHOICE, jnp.sum(experience.episodes.length > 0)
        gains = self.advantages(experience)
        spread = jnp.std(gains, where=real)  # The step then depends on no unit of reward.
        gains /= jnp.where(spread > 0, spread, 1) * count
        entropy_bonus = self.entropy_bonus * self.fade(experience.share_left) / count

        def update(params: Params, state: Any) -> tuple:
            gradient, loss = self.gradient(agent, params, experience, gains, entropy_bonus)
            return *self.descend(params, state, gradient, factor), loss

        params, state, loss = unless_dry(experience.dry, update, params, state)
        return params, state, {"loss": loss, "trained_steps": real.sum()}

    def advantages(self, experience: Experience) -> jax.Array:
        """Returns each step's return less its baseline, `[E, T + 1]`.

        The baseline is the mean return of the other episodes at the same time, most of all of those
        that began at the same text. No choice affects its own baseline, so there is no bias.

        Where the game marks `answers`, the last choice is paid the policy's chance of one. It then
        has no baseline, and returns are relative to their start's mean, so that a start that rarely
        succeeds counts in full.
        """
        episodes = experience.episodes
        steps, success = episodes.padded(experience.max_steps), getattr(episodes, "success", None)
        live = jnp.arange(experience.max_steps + 1) < episodes.length[:, None]
        returns = _returns_to_go(steps.reward if success is None else success * live, self.discount)
        opening = experience.texts.hashes_of(steps.observation[:, 0], steps.actions[:, 0])
        _, start = jnp.unique(opening.observation, return_inverse=True, size=len(live))
        total, count = (
            jax.ops.segment_sum(x, start, len(live))[start] for x in (returns, 1.0 * live)
        )
        overall = mean_of_others(returns, returns.sum(0), live.sum(0))
        baseline = mean_of_others(returns, total, count, overall, weight=1)
        if success is None:
            return jnp.where(live, returns - baseline, 0)
        gains = (returns - baseline * ~steps.ended) / (total / count + _LEAST_CHANCE)
        return jnp.where(live, gains, 0)

    def gradient(
        self,
        agent: Agent,
        params: Params,
        experience: Experience,
        gains: jax.Array,
        entropy_bonus: Any,
    ) -> tuple[Params, jax.Array]:
        """Returns the surrogate loss's gradient and value, through whole episodes in lanes."""
        episodes, num_lanes = experience.episodes, self.batch_size
        size = min(_CHUNK_STEPS, experience.max_steps)
        edges = jnp.cumulative_sum(episodes.length, include_initial=True)
        even = (edges[-1] * jnp.arange(num_lanes) / num_lanes).astype(int)
        edges = jnp.append(edges[jnp.searchsorted(edges, even)], edges[-1])

        def loss(params: Params, memory: Memory, index: jax.Array) -> Any:
            places = edges[:-1] + index * size + jnp.arange(size)[:, None]
            episode, time = locate(
                episodes.length, jnp.where(places < edges[1:], places, edges[-1])
            )
            steps: Steps = episodes.take(episode, time)
            views = experience.texts.view(steps.observation, steps.actions)
            stream = (steps.first, views, steps.choice)
            memory, (q, *_) = unroll(agent, params, memory, *stream, table=experience.texts.cues)
            guided = getattr(episodes, "success", None) is not None
            answers = episodes.turns.answers[episode, time] if guided else None
            choices = (steps.choice, gains[episode, time], steps.choice != NO_CHOICE)
            value = surrogate_loss(q / self.temperature, *choices, entropy_bonus, answers)
            value += (index == 0) * agent.penalty(params)
            return value, (memory, value)

        longest = (-(-len(gains) // num_lanes) + 2) * gains.shape[1]
        chunks = (-(-jnp.diff(edges).max() // size), -(-longest // size))
        return gradient_through_time(loss, params, initial_state(agent, num_lanes), *chunks)


def surrogate_loss(
    logits: jax.Array,
    choice: chex.Array,
    advantage: chex.Array,
    real: chex.Array,
    entropy_bonus: chex.Numeric,
    answers: jax.Array | None = None,
) -> jax.Array:
    """Returns a sum whose gradient is minus the policy gradient, and minus the entropy bonus's.

    Args:
      logits: `[..., A]`, -inf where an action is not offered.
      choice: `[...]`, drawn from the softmax of `logits`.
      advantage: `[...]`, the return from here on, less a baseline that the choice did not affect.
      real: `[...]`, False for padding.
      entropy_bonus: The weight of each choice's entropy.
      answers: `[..., A]`. Where it marks any actions, they count together in place of the choice.
    """
    log_probs = jax.nn.log_softmax(jnp.maximum(logits, -1e9))
    chosen = jnp.take_along_axis(log_probs, jnp.maximum(choice, 0)[..., None], -1)[..., 0]
    probs = jnp.exp(log_probs)
    if answers is not None:
        chosen = jnp.where(answers.any(-1), jnp.log(jnp.sum(probs * answers, -1) + 1e-18), chosen)
    entropy = -jnp.sum(probs * log_probs, -1)
    gain = jax.lax.stop_gradient(advantage) * chosen + entropy_bonus * entropy
    return -jnp.sum(jnp.where(real, gain, 0))


def mean_of_others(own: Any, total: Any, count: Any, fallback: Any = 0.0, weight: float = 0) -> Any:
    """Returns the baseline of a return `own`: the mean of the others in its group.

    The group has `count` returns that add up to `total`. `fallback` joins it as `weight` more.
    """
    others = count - 1 + weight
    return (total - own + weight * fallback) / (others + (others == 0))


def _returns_to_go(rewards: jax.Array, discount: Any) -> jax.Array:
    def back(later: jax.Array, reward: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (reward + discount * later,) * 2

    return jax.lax.scan(back, jnp.zeros(len(rewards)), rewards.T, reverse=True)[1].T
