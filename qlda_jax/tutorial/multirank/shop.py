"""A simulated marketplace with main search and in-shop search.

docs/multirank.md states these assumptions in words. They were fixed before any agent was tuned.

Axes: S scenarios, C candidate items, F ranking features, K places on a page.
"""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri

from qlda_jax.tutorial.multirank.simulator import NO_PAGE, Page, Response

MAIN, IN_SHOP = 0, 1
_NUM_CANDIDATES = 12
# Drawing new items would take most of a run's time. NumPy never changes this stream.
_CATALOG = np.random.RandomState(0).normal(size=(2**14, 6)).astype(np.float32)
_ATTENTION = np.array([1.0, 0.7, 0.5, 0.35], np.float32)  # The position bias.
_LEAVING = 0.35  # After a page without a click.
_ENTERING, _ENTERING_AFTER_CLICK, _RETURNING = 0.3, 0.5, 0.4
_GOODS = np.array([0, 0.5, 0.5, 0, 0, 0], np.float32)  # What a shop's rating adds to its items.
_RATING = np.array([0, 0, 0, 0, 0, 1], np.float32)


class Customer(NamedTuple):
    """A customer in mid-visit. Rankers see only what `Shop.observed` names."""

    profile: jax.Array  # [3]: purchasing power, age, gender
    taste: jax.Array  # []
    budget: jax.Array  # [], on the scale of the feature price
    time: jax.Array  # []
    scenario: jax.Array  # []
    shop_rating: jax.Array  # [], of the shop last entered
    has_left: jax.Array  # [S]
    purchases: jax.Array  # [S], those that lessen the wish to buy there
    num_clicks: jax.Array  # []
    clicked_sum: jax.Array  # [F]
    last: jax.Array  # [2]: whether the last page got a click, and a purchase
    is_exact: jax.Array  # [], of this page's query
    items: jax.Array  # [C, F], this page's candidates


@dataclasses.dataclass(frozen=True)
class Shop:
    """The bundled simulator.

    Attributes:
      coupling: The chance that what happens on a page carries over to the other scenario.
    """

    coupling: float = 1.0

    features: ClassVar = ("relevance", "appeal", "conversion", "price", "style", "shop_rating")
    observed: ClassVar = (
        *("purchasing_power", "age", "gender", "exact_query", "time", "this_shop_rating"),
        *("just_clicked", "just_bought", *(f"clicked_{name}" for name in features)),
    )
    empirical_weights: ClassVar[Mapping[str, Mapping[str, float]]] = {
        "main": dict(zip(features, (1.0, 1.0, 1.0, 0.3, 0.0, 0.3), strict=True)),
        "in_shop": dict(zip(features[:-1], (1.0, 1.0, 1.0, 0.3, 0.0), strict=True)),
    }
    num_pages: ClassVar = 8
    num_shown: ClassVar = len(_ATTENTION)

    def reset(self, key: jax.Array) -> tuple[Customer, Page]:
        """Returns a new customer, in main search."""
        own, search = _draws(key, 5)
        power, age, gender, taste, budget = ndtri(own)
        gender, zero = jnp.sign(gender), jnp.zeros(())
        customer = Customer(
            profile=jnp.stack([power, age, gender]),
            taste=0.4 * age + 0.4 * gender + 0.8 * taste,
            budget=0.8 * power + 0.6 * budget,
            time=zero,
            scenario=jnp.int32(MAIN),
            shop_rating=zero,
            has_left=jnp.zeros(2, bool),
            purchases=jnp.zeros(2),
            num_clicks=zero,
            clicked_sum=jnp.zeros(len(self.features)),
            last=jnp.zeros(2),
            is_exact=zero,
            items=zero,
        )
        return self._search(customer, search)

    def step(
        self, state: Customer, shown: jax.Array, key: jax.Array
    ) -> tuple[Customer, Page, Response]:
        """The customer clicks at most one item, may buy it or leave, and searches again."""
        (click, buy, leave, carry, move, other_shop), search = _draws(key, 6)
        items, is_here = state.items[shown], ~state.has_left[state.scenario]
        clicking, buying, prices = _chances(state, items)
        place = jnp.sum(click >= jnp.cumsum(clicking))
        clicked = is_here & (jnp.arange(len(shown)) == place)
        bought = clicked & (buy < buying)
        left = is_here & ~clicked.any() & (leave < _LEAVING)

        # All that one scenario does to the other goes through `carries`.
        carries, item = carry < self.coupling, clicked @ items
        reached = carries | (jnp.arange(2) == state.scenario)
        entering = jnp.where(carries, _ENTERING_AFTER_CLICK * clicked.any(), _ENTERING)
        entered = jnp.where(carries, item @ _RATING, ndtri(other_shop))
        in_main = state.scenario == MAIN
        state = state._replace(
            time=state.time + 1,
            scenario=state.scenario ^ (move < jnp.where(in_main, entering, _RETURNING)),
            shop_rating=jnp.where(in_main, entered, state.shop_rating),
            has_left=state.has_left | (left & reached),
            purchases=state.purchases + (bought.any() & reached),
            num_clicks=state.num_clicks + clicked.any(),
            clicked_sum=state.clicked_sum + item,
            last=jnp.where(is_here, jnp.stack([clicked.any(), bought.any()]), state.last),
        )
        return *self._search(state, search), Response(clicked, bought * prices, left)

    def _search(self, state: Customer, draws: jax.Array) -> tuple[Customer, Page]:
        items = jnp.asarray(_CATALOG)[(draws[1:] * len(_CATALOG)).astype(int)]
        in_shop, is_exact = state.scenario == IN_SHOP, (draws[0] < 0.5).astype(float)
        rating = in_shop * state.shop_rating
        items = items * (1 - in_shop * _RATING) + rating * (_GOODS + _RATING)
        observation = jnp.hstack(
            [
                *(state.profile, is_exact, state.time / self.num_pages, rating, state.last),
                state.clicked_sum / state.num_clicks.clip(1),
            ]
        )
        scenario = jnp.where(state.has_left[state.scenario], NO_PAGE, state.scenario)
        return state._replace(is_exact=is_exact, items=items), Page(scenario, observation, items)


def _draws(key: jax.Array, count: int) -> list[jax.Array]:
    """Returns `count` uniform numbers, and those for a search. One draw compiles fastest."""
    return jnp.split(jax.random.uniform(key, (count + 1 + _NUM_CANDIDATES,), minval=1e-7), [count])


def _chances(state: Customer, items: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns, for each place `[K]`, the chance of a click, of a purchase then, and the price."""
    relevance, appeal, conversion, price, style, rating = items.T
    liking, excess = state.taste * style, jax.nn.relu(price - state.budget)
    draw = (0.4 + 0.6 * state.is_exact) * relevance + 0.6 * appeal + 0.5 * liking - 0.3 * excess
    odds = _ATTENTION * jnp.exp(draw - 1.5)
    wish = 0.7 * conversion + 0.3 * relevance + 0.3 * liking + 0.15 * rating - 0.8 * excess
    buying = jax.nn.sigmoid(wish - 1.5 - state.purchases[state.scenario])
    return odds / (1 + odds.sum()), buying, 30 * jnp.exp(0.5 * price)
