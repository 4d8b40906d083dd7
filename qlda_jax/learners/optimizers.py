"""The loss of equation 7, the optimisers, and gradient steps over windows of a stream.

Axes: T time, B lanes.
"""

import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from qlda_jax._util.compiling import program
from qlda_jax.agents.base import Agent, Memory, Params
from qlda_jax.data.episodes import NO_CHOICE, Steps
from qlda_jax.learners.acting import taken, unroll, view_of
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.topics.simplex import exponentiated_gradient, log_gradient


class Rates(NamedTuple):
    """Learning rates by top-level parameter name. `network` serves every other name."""

    topics: float
    values: float
    chain: float
    network: float


class Objective(NamedTuple):
    """Weights of the loss.

    Attributes:
      reward_variance: σ_r².
      prior_share: The share of the prior that each step carries: 1 / steps in the replay.
    """

    reward_variance: float
    prior_share: float


class Batch(NamedTuple):
    """What a gradient step learns from."""

    steps: Steps  # [T, B]
    targets: chex.Array  # [T, B]
    weights: chex.Array  # [T, B] of the squared errors
    kept: chex.Array  # [T, B, W]; False hides that word of the actions


def make_optimizer(kind: str, rates: Rates) -> optax.GradientTransformation:
    """Returns `rmsprop` as in Appendix E.3, or `adam`. The state does not depend on the rates."""
    if kind == "rmsprop":
        base = functools.partial(optax.rmsprop, decay=0.999)
        before = {"topics": optax.clip(1e4), "chain": optax.clip(100.0)}
    else:
        base = optax.adam
        before = {
            "topics": optax.chain(log_gradient(), optax.clip_by_global_norm(10.0)),
            "chain": optax.clip_by_global_norm(10.0),
        }
    after = {"topics": exponentiated_gradient()}
    groups = {
        name: optax.chain(
            before.get(name, optax.identity()), base(rate), after.get(name, optax.identity())
        )
        for name, rate in rates._asdict().items()
    }
    return optax.partition(
        groups, lambda params: {name: name if name in groups else "network" for name in params}
    )


def chosen_q(
    agent: Agent, params: Params, banks: Sides[Bag], memory: Memory, batch: Batch
) -> tuple[Memory, jax.Array]:
    """Returns the last memory and Q `[T, B]` of the choices."""
    steps = batch.steps
    actions, choice = jnp.asarray(steps.actions), jnp.asarray(steps.choice)
    if agent.independent_actions:
        actions, choice = taken(actions, choice)[..., None], jnp.zeros_like(choice)
    views = view_of(banks, steps.observation, actions)
    kept = Bag(views.actions.words, views.actions.counts * batch.kept[:, :, None])
    memory, (q, _) = unroll(
        agent, params, memory, steps.first, views._replace(actions=kept), choice
    )
    return memory, taken(q, choice)


def loss(
    params: Params,
    agent: Agent,
    objective: Objective,
    banks: Sides[Bag],
    memory: Memory,
    batch: Batch,
) -> tuple[jax.Array, tuple[Memory, jax.Array]]:
    """Returns the loss of steps `[T, B]`, with the last memory and the sum of squared errors."""
    memory, q = chosen_q(agent, params, banks, memory, batch)
    real = batch.steps.choice != NO_CHOICE
    squared_error = jnp.sum(batch.weights * jnp.where(real, batch.targets - q, 0) ** 2)
    prior = objective.prior_share * real.sum() * agent.penalty(params)
    return squared_error / (2 * objective.reward_variance) + prior, (memory, squared_error)


@program(num_static=3)
def update(
    agent: Agent,
    optimizer_kind: str,
    window: int,
    params: Params,
    optimizer_state: optax.OptState,
    rates: Rates,
    objective: Objective,
    banks: Sides[Bag],
    memory: Memory,
    batch: Batch,
) -> tuple[Params, optax.OptState, jax.Array]:
    """Takes one gradient step per `window` steps of the targets `[T, B]`.

    Memory crosses from one window to the next; gradients do not.

    Returns:
      The new parameters and optimiser state, and the sum of squared errors.
    """
    optimizer = make_optimizer(optimizer_kind, rates)

    def descend(carry: tuple, batch: Batch) -> tuple[tuple, jax.Array]:
        params, optimizer_state, memory = carry
        gradient, (memory, squared_error) = jax.grad(loss, has_aux=True)(
            params, agent, objective, banks, memory, batch
        )
        updates, optimizer_state = optimizer.update(gradient, optimizer_state, params)
        return (optax.apply_updates(params, updates), optimizer_state, memory), squared_error

    windows = jax.tree.map(lambda x: x.reshape(-1, window, *x.shape[1:]), batch)
    (params, optimizer_state, _), squared_errors = jax.lax.scan(
        descend, (params, optimizer_state, memory), windows
    )
    return params, optimizer_state, squared_errors.sum()
