"""The methods that give ranking weights, and their losses, for one customer.

Axes: S scenarios, G teams, T steps, M message size, F ranking features, K places on a page.
"""

import abc
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.agents.base import Params
from qlda_jax.tutorial.layers import advance, blank, dense, either, new_dense, new_lstm, run_lstm
from qlda_jax.tutorial.multirank.market import Market, Visit

_MOST_LOG = 5.0  # 150 times a typical reward.


class Knobs(NamedTuple):
    """The settings that are traced, so that `vmap` can vary them. See `MultirankConfig`."""

    actor_rate: Any
    critic_rate: Any
    noise: Any
    discount: Any
    click_value: Any
    learns: Any  # [S]; False for a scenario that keeps its empirical weights


@dataclasses.dataclass(frozen=True)
class Rankers(abc.ABC):
    """A private actor for each scenario. A new one gives the empirical weights."""

    market: Market
    num_units: int

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Params:
        """Returns the parameters `actors`, and any `critics`."""

    @abc.abstractmethod
    def loss(self, params: Params, knobs: Knobs, visit: Visit, unit: jax.Array) -> tuple[Any, Any]:
        """Returns what to descend, and the part of it that measures a misfit.

        `unit` is the size of a typical reward.
        """

    def first_memory(self, params: Params) -> Any:
        """Returns what is remembered before a visit."""
        return None

    def remember(self, params: Params, memory: Any, scenario: Any, seen: Any, weights: Any) -> Any:
        """Returns the memory after a step, from its observation and weights."""
        return memory

    def act(self, params: Params, knobs: Knobs, memory: Any, scenario: Any, seen: Any) -> jax.Array:
        """Returns the weights `[F]` for a page, of length 1."""
        return self._action(params, knobs, scenario, seen)

    def _action(self, params: Params, knobs: Knobs, scenario: Any, inputs: jax.Array) -> jax.Array:
        change = _own(_networks(params["actors"], inputs), scenario)
        return unit_length(self._weights(change * jnp.asarray(knobs.learns)[scenario], scenario))

    def _weights(self, change: jax.Array, scenario: Any) -> jax.Array:
        empirical, used = (jnp.asarray(x) for x in (self.market.empirical, self.market.used))
        return empirical[scenario] + change[: used.shape[1]] * used[scenario]


class Pointwise(Rankers):
    """Learning to rank: a Poisson regression of what each shown item earned on that page.

    The log of its mean is the item's score, plus a level of the page and one of the place. So
    position bias is not taken for merit.
    """

    def init(self, key: jax.Array) -> Params:
        (count, size), simulator = self.market.used.shape, self.market.simulator
        actors = _new_networks(key, count, len(simulator.observed), self.num_units, size + 1)
        return {"actors": actors | {"places": jnp.zeros((count, simulator.num_shown))}}

    def loss(self, params: Params, knobs: Knobs, visit: Visit, unit: jax.Array) -> tuple[Any, Any]:
        def page(scenario: Any, seen: jax.Array, shown: jax.Array, earned: jax.Array) -> jax.Array:
            output = _own(_networks(params["actors"], seen), scenario)
            level = output[-1] + _own(params["actors"]["places"], scenario)
            # At first every item is expected to earn little, whatever its score.
            logs = shown @ self._weights(output, scenario) + level - 4
            return (scenario >= 0) * jnp.sum(_tame_exp(logs) - earned * logs)

        earned = (visit.paid + knobs.click_value * visit.clicked) / (unit + knobs.click_value)
        loss = jax.vmap(page)(visit.scenario, visit.observation, visit.shown, earned).sum()
        return loss, loss


@dataclasses.dataclass(frozen=True)
class ActorCritics(Rankers):
    """Deterministic policy gradient. A team has one critic, one LSTM and its scenarios' rewards.

    Attributes:
      cooperates: Whether all scenarios are one team, as in MA-RDPG, or each is its own. Every
        team's LSTM reads all pages.
      message_size: M; 0 for no messages.
    """

    cooperates: bool
    message_size: int

    @property
    def teams(self) -> np.ndarray:
        """Each scenario's team, `[S]`."""
        return np.arange(len(self.market.scenarios)) * (not self.cooperates)

    def init(self, key: jax.Array) -> Params:
        (count, size), keys = self.market.used.shape, jax.random.split(key, 3)
        num_teams, num_observed = self.teams.max() + 1, len(self.market.simulator.observed)
        inputs, units = self.message_size + num_observed, self.num_units
        critics = _new_networks(keys[0], num_teams, inputs + count, units, count * (1 + size))
        if self.message_size:
            critics["lstm"] = jax.vmap(
                lambda key: new_lstm(key, num_observed + count + size, self.message_size)
            )(jax.random.split(keys[1], num_teams))
        return {"actors": _new_networks(keys[2], count, inputs, units, size), "critics": critics}

    def first_memory(self, params: Params) -> Any:
        return blank(params["critics"]["lstm"]) if self.message_size else None

    def remember(self, params: Params, memory: Any, scenario: Any, seen: Any, weights: Any) -> Any:
        if not self.message_size:
            return None
        news = self._news(scenario, seen, weights)
        after = jax.vmap(advance, (0, 0, None))(params["critics"]["lstm"], memory, news)
        return either(scenario >= 0, after, memory)

    def act(self, params: Params, knobs: Knobs, memory: Any, scenario: Any, seen: Any) -> jax.Array:
        heard = [self._of_team(memory[1], scenario)] if self.message_size else []
        return self._action(params, knobs, scenario, jnp.concatenate([*heard, seen]))

    def loss(self, params: Params, knobs: Knobs, visit: Visit, unit: jax.Array) -> tuple[Any, Any]:
        real, count = visit.scenario >= 0, len(self.market.scenarios)

        def page(scenario: Any, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
            placed = jnp.concatenate([inputs, jax.nn.one_hot(scenario, count)])
            output = self._of_team(_networks(params["critics"], placed), scenario)
            action = self._action(params, knobs, scenario, inputs)
            return _own(output.reshape(count, -1), scenario), action

        output, action = jax.vmap(page)(visit.scenario, self.inputs(params, visit))
        # Q(h, o, a) = value + slope · (a − μ), so the value is that of the actor's own action.
        value, slope, fixed = output[:, 0], output[:, 1:], jax.lax.stop_gradient
        q = value + jnp.sum(slope * (visit.weights - fixed(action)), 1)
        team = jnp.where(real, jnp.asarray(self.teams)[visit.scenario], -1)
        target = visit.reward / unit + knobs.discount * next_values(fixed(value), team)
        misfit = jnp.sum(real * (q - target) ** 2)
        return misfit - jnp.sum(real[:, None] * fixed(slope) * action), misfit

    def inputs(self, params: Params, visit: Visit) -> jax.Array:
        """Returns the message before each page, beside its observation."""
        if not self.message_size:
            return visit.observation
        news = self._news(visit.scenario, visit.observation, visit.weights)
        lstms, real = params["critics"]["lstm"], visit.scenario >= 0
        after = jax.vmap(run_lstm, (0, None, None), 1)(lstms, news[:-1], real[:-1])
        before = jnp.pad(after, ((1, 0), (0, 0), (0, 0)))
        return jnp.hstack([jax.vmap(self._of_team)(before, visit.scenario), visit.observation])

    def _news(self, scenario: Any, seen: jax.Array, weights: jax.Array) -> jax.Array:
        where = jax.nn.one_hot(scenario, len(self.market.scenarios))
        return jnp.concatenate([seen, where, weights], -1)

    def _of_team(self, values: jax.Array, scenario: Any) -> jax.Array:
        return values[0] if self.cooperates else _own(values, scenario)


def next_values(values: jax.Array, team: jax.Array) -> jax.Array:
    """Returns for each step `[T]` the value of its team's next page; 0 if there is none."""
    later = jnp.triu(team[:, None] == team, 1)
    return (later & (later.cumsum(1) == 1)) @ values


def unit_length(weights: jax.Array) -> jax.Array:
    """Only the direction of the weights matters to a ranking."""
    return weights * jax.lax.rsqrt(jnp.sum(weights**2) + 1e-12)


def _tame_exp(x: jax.Array) -> jax.Array:
    """Goes on as a line from `_MOST_LOG`, so that an item with extreme features cannot overflow."""
    return jnp.exp(jnp.minimum(x, _MOST_LOG)) * (1 + jax.nn.relu(x - _MOST_LOG))


def _own(values: jax.Array, index: Any) -> jax.Array:
    """Picks a row. Unlike indexing, this has no scatter in its gradient."""
    return jnp.sum(values * (jnp.arange(len(values)) == index)[:, None], 0)


def _new_networks(key: jax.Array, count: int, inputs: int, units: int, outputs: int) -> Params:
    def one(key: jax.Array) -> Params:
        last = {"kernel": jnp.zeros((units, outputs)), "bias": jnp.zeros(outputs)}
        return {"hidden": new_dense(key, inputs, units), "output": last}

    return jax.vmap(one)(jax.random.split(key, int(count)))


def _networks(stacked: Params, x: jax.Array) -> jax.Array:
    """Returns the output of each network, `[count, outputs]`."""

    def one(hidden: Params, output: Params) -> jax.Array:
        return dense(output, jax.nn.relu(dense(hidden, x)))

    return jax.vmap(one)(stacked["hidden"], stacked["output"])
