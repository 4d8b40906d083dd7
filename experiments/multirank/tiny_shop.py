"""A shop so small that the GMV of any weights can be summed exactly, and the best found by search.

Customers are alike, and see one item in main search. Whoever clicks it enters its shop, and sees
one more there. Each search draws one of 64 fixed lists of 6 items.
"""

import dataclasses
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.tutorial.multirank.simulator import Page, Response

# By scenario, list, item and feature.
LISTS = np.random.default_rng(0).normal(size=(2, 64, 6, 2)).astype(np.float32)
_BUYING_IN_MAIN = 0.3


def _price(item: Any) -> Any:
    return 30 * np.e ** (0.5 * item[..., 0])


def _chance(scenario: Any, item: Any, entered_by: Any) -> Any:
    """Returns the chance of a click in main search, or of a purchase in a shop."""
    price, quality = item[..., 0], item[..., 1]
    logit = 0.5 * quality - 0.8 * price + scenario * (entered_by[..., 1] + 0.5 * price - 1)
    return 1 / (1 + np.e**-logit)


@dataclasses.dataclass(frozen=True)
class TinyShop:
    """The simulator. Its state is the scenario, its list, and the item shown before."""

    features: ClassVar = ("price", "quality")
    observed: ClassVar = ()
    empirical_weights: ClassVar = {
        "main": {"price": 0.0, "quality": 1.0},
        "in_shop": {"price": 0.0, "quality": 1.0},
    }
    num_pages: ClassVar = 2
    num_shown: ClassVar = 1

    def reset(self, key: jax.Array) -> tuple[Any, Page]:
        items = jax.random.choice(key, LISTS[0])
        return (jnp.int32(0), items, jnp.zeros(2)), Page(jnp.int32(0), jnp.zeros(0), items)

    def step(self, state: Any, shown: jax.Array, key: jax.Array) -> tuple[Any, Page, Response]:
        (scenario, items, before), (chances, search) = state, jax.random.split(key)
        item, (click, buy) = items[shown], jax.random.uniform(chances, (2,))
        clicked = click < _chance(scenario, item, before)
        paid = clicked * ((scenario == 1) | (buy < _BUYING_IN_MAIN)) * _price(item)
        items, onward = jax.random.choice(search, LISTS[1]), jnp.where(clicked[0], 1, -1)
        page = Page(onward, jnp.zeros(0), items)
        return (onward, items, item[0]), page, Response(clicked, paid, ~clicked[0])


def make(coupling: float) -> TinyShop:
    """The factory. This shop is always coupled."""
    return TinyShop()


def exact_gmv(main: np.ndarray, in_shop: np.ndarray) -> np.ndarray:
    """Returns the expected GMV `[M, N]` of each pair of weights, from `[M, 2]` and `[N, 2]`."""
    shares = []  # How often each item is the one shown.
    for lists, weights in zip(LISTS, (main, in_shop), strict=True):
        top = np.einsum("lif,wf->wli", lists, weights).argmax(2)
        shares.append(np.eye(lists.shape[1])[top].reshape(len(weights), -1) / len(lists))
    first, second = LISTS[0].reshape(-1, 1, 2), LISTS[1].reshape(1, -1, 2)
    after_click = _BUYING_IN_MAIN * _price(first) + _chance(1, second, first) * _price(second)
    return shares[0] @ (_chance(0, first, first) * after_click) @ shares[1].T


def gap_closed(weights: dict[str, dict[str, float]]) -> float:
    """Returns the share of the way from the empirical weights to the best, for a summary's."""
    angles = np.radians(np.arange(0, 360, 0.25))
    every = np.stack([np.sin(angles), np.cos(angles)], 1)  # The first is the empirical one.
    searched = exact_gmv(every, every)
    ours = exact_gmv(*(np.array([list(own.values())]) for own in weights.values())).item()
    return (ours - searched[0, 0]) / (searched.max() - searched[0, 0])
