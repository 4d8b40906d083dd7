"""What a simulator of customers must offer.

Axes: O observed values, C candidate items, F ranking features, K places on a page.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax

NO_PAGE = -1


class Page(NamedTuple):
    """A search whose results are to be ranked."""

    scenario: Any  # [], its place among the empirical weights; -1 if no page is asked for
    observation: Any  # [O], all that a ranker knows of the customer and the query
    items: Any  # [C, F], the candidates' features


class Response(NamedTuple):
    """What the customer did on a page."""

    clicked: Any  # [K], by place
    paid: Any  # [K], the price of each item that was bought, and 0 for the others
    left: Any  # []


class Simulator(Protocol):
    """One customer's visit, as pure functions of arrays.

    Attributes:
      features: The names of the ranking features.
      observed: The names of the observed values.
      empirical_weights: By scenario, the weight of each feature that it ranks by.
      num_pages: The steps of a visit. Those without a page count too.
      num_shown: K.
    """

    @property
    def features(self) -> Sequence[str]: ...
    @property
    def observed(self) -> Sequence[str]: ...
    @property
    def empirical_weights(self) -> Mapping[str, Mapping[str, float]]: ...
    @property
    def num_pages(self) -> int: ...
    @property
    def num_shown(self) -> int: ...

    def reset(self, key: jax.Array) -> tuple[Any, Page]:
        """Returns a new customer's state, which is any pytree, and the first page."""

    def step(self, state: Any, shown: jax.Array, key: jax.Array) -> tuple[Any, Page, Response]:
        """Shows the candidates `shown` `[K]`, top first. The page returned is the next one."""
