"""A whole run as pure functions: serve customers with today's weights, learn, and repeat.

Axes: N customers, S scenarios, T steps of a visit, F ranking features.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Params
from qlda_jax.tutorial.multirank.market import Market, Visit, open_market
from qlda_jax.tutorial.multirank.rankers import ActorCritics, Knobs, Pointwise, Rankers, unit_length
from qlda_jax.tutorial.multirank.settings import BUNDLED, MultirankConfig
from qlda_jax.tutorial.multirank.simulator import Page, Simulator

_MOST_VALUES = 2**28  # In a replay's visits: 1 GiB.


class State(NamedTuple):
    """All that the next replay needs."""

    params: Params
    optimizer_state: optax.OptState
    key: Any  # It stays the same; each replay folds its number in.
    replay: Any  # [], how many are done
    schedule: Any  # [2], the replays between which the rates fall to 0
    unit: Any  # [], the root mean square of the first replay's rewards


class Multirank(struct.PyTreeNode):
    """Rankers with their simulator. The methods run under `jit`, `vmap` and `scan`."""

    knobs: Knobs
    num_replays: int
    rankers: Rankers = struct.field(pytree_node=False)
    num_customers: int = struct.field(pytree_node=False)  # In a replay.
    batch_size: int = struct.field(pytree_node=False)
    num_passes: int = struct.field(pytree_node=False)

    def init(self, key: jax.Array) -> State:
        """Returns the first state, whose weights are the empirical ones."""
        own, key = jax.random.split(key)
        params, schedule = self.rankers.init(own), jnp.array([0, self.num_replays], jnp.int32)
        first = self._optimizer(params, 0.0).init(params)
        return State(params, first, key, jnp.int32(0), schedule, jnp.float32(1))

    def step(self, state: State) -> tuple[State, dict[str, jax.Array]]:
        """Serves a replay's customers, and learns from them. Also returns the metrics."""
        return self.learn(state, self.serve(state.params, self.customers(state)))

    def evaluate(self, state: State, key: jax.Array, num_customers: int) -> jax.Array:
        """Returns the GMV `[N, S]` of new customers, without noise."""
        visits = self.greedy().serve(state.params, jax.random.split(key, num_customers))
        return jax.vmap(self.rankers.market.gmv)(visits)

    def greedy(self) -> Multirank:
        """Returns this without noise."""
        return self.replace(knobs=self.knobs._replace(noise=np.float32(0)))

    def empirical(self) -> Multirank:
        """Returns this with the empirical weights in every scenario."""
        return self.replace(knobs=self.knobs._replace(learns=self.knobs.learns & False))

    def customers(self, state: State) -> jax.Array:
        """Returns a key for each customer of the next replay."""
        return jax.random.split(jax.random.fold_in(state.key, state.replay), self.num_customers)

    def serve(self, params: Params, customers: jax.Array) -> Visit:
        """Returns a visit for each of the keys `[N]`."""
        rankers, market, knobs = self.rankers, self.rankers.market, self.knobs
        spread = knobs.noise * knobs.learns[:, None] * jnp.asarray(market.used)

        def rank(memory: Any, page: Page, noise: jax.Array) -> tuple[Any, jax.Array]:
            weights = rankers.act(params, knobs, memory, *page[:2])
            weights = unit_length(weights + spread[page.scenario] * noise)
            return rankers.remember(params, memory, *page[:2], weights), weights

        def visit(key: jax.Array) -> Visit:
            ours, theirs = jax.random.split(key)
            noise = jax.random.normal(ours, (market.simulator.num_pages, spread.shape[1]))
            return market.serve(rank, rankers.first_memory(params), noise, theirs)

        return jax.vmap(visit)(customers)

    def learn(self, state: State, visits: Visit) -> tuple[State, dict[str, jax.Array]]:
        """Takes gradient steps on a replay's visits."""
        count, num_pages = self.num_customers, jnp.sum(visits.scenario >= 0)
        typical = jnp.sqrt(jnp.sum(visits.reward**2) / num_pages.clip(1)).clip(1e-6)
        unit = jnp.where(state.replay == 0, typical, state.unit)
        start, stop = state.schedule
        optimizer = self._optimizer(state.params, ((stop - state.replay) / (stop - start)).clip(0))

        def update(carry: Any, rows: jax.Array) -> tuple[Any, jax.Array]:
            def loss(params: Params) -> tuple[jax.Array, jax.Array]:
                batch = jax.tree.map(lambda x: x[rows], visits)
                each = jax.vmap(self.rankers.loss, (None, None, 0, None))
                return jax.tree.map(jnp.mean, each(params, self.knobs, batch, unit))

            gradient, misfit = jax.grad(loss, has_aux=True)(carry[0])
            updates, optimizer_state = optimizer.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], updates), optimizer_state), misfit

        metrics = {
            "behavior_gmv": visits.paid.sum() / count,
            "behavior_reward": visits.reward.sum() / count,
            "trained_steps": num_pages * self.num_passes,
        }
        if self.num_passes:
            # Customers come in no order, so batches are taken in turn, around and around.
            num_batches = -(-count * self.num_passes // self.batch_size)
            rows = jnp.arange(num_batches * self.batch_size).reshape(num_batches, -1) % count
            (params, optimizer_state), misfits = jax.lax.scan(update, state[:2], rows)
            state = state._replace(params=params, optimizer_state=optimizer_state)
            metrics["loss"] = misfits.mean()
        return state._replace(replay=state.replay + 1, unit=unit), metrics

    def _optimizer(self, params: Params, share: Any) -> optax.GradientTransformation:
        rates = {"actors": self.knobs.actor_rate, "critics": self.knobs.critic_rate}
        groups = {name: optax.adam(share * rates[name]) for name in params}
        return optax.partition(groups, {name: name for name in params})


def make_multirank(simulator: str | Simulator = BUNDLED, **settings: Any) -> Multirank:
    """Returns a run as pure functions. The arguments are those of `multirank`."""
    config = MultirankConfig(**settings)
    return build(open_market(simulator, config.coupling), config)


def build(market: Market, config: MultirankConfig) -> Multirank:
    """Returns the algorithm that a config describes."""
    kept = [name.strip() for name in config.empirical.split(",") if name.strip()]
    if unknown := [name for name in kept if name not in market.scenarios]:
        known = ", ".join(market.scenarios)
        raise QldaError(f"empirical names {unknown[0]!r}, but the scenarios are {known}")
    own, count = market.simulator, config.episodes_per_replay
    per_visit = own.num_pages * (len(own.observed) + (own.num_shown + 1) * (len(own.features) + 2))
    if count * per_visit > _MOST_VALUES:
        most = _MOST_VALUES // per_visit
        raise QldaError(f"episodes_per_replay can be at most {most:,} with this simulator")
    rankers: Rankers = Pointwise(market, config.num_units)
    if config.method in ("ma_rdpg", "ddpg"):
        team = (config.method == "ma_rdpg", config.message_size * config.messages)
        rankers = ActorCritics(market, config.num_units, *team)
    learning = config.method != "ew"
    rates = (np.float32(getattr(config, name)) for name in Knobs._fields[:-1])
    learns = np.array([learning and name not in kept for name in market.scenarios])
    sizes = (count, min(config.batch_size, count), config.passes_per_replay * learning)
    return Multirank(Knobs._make([*rates, learns]), config.num_replays, rankers, *sizes)
