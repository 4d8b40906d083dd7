"""Opens a simulator, checks it, and serves its customers.

Axes: S scenarios, T steps of a visit, O observed values, F ranking features, K places on a page.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError, at
from qlda_jax.tutorial.multirank.settings import BUNDLED
from qlda_jax.tutorial.multirank.shop import Shop
from qlda_jax.tutorial.multirank.simulator import Page, Response, Simulator

_CLICK, _NOTHING, _LEAVING = 1.0, -1.0, -5.0
_MOST = {"scenarios": 64, "features": 1024, "num_pages": 1024}
_DECLARED = ("features", "observed", "empirical_weights", "num_pages", "num_shown")


class Visit(NamedTuple):
    """One customer's pages. A step without a page has the scenario -1, and no response."""

    scenario: jax.Array  # [T]
    observation: jax.Array  # [T, O]
    weights: jax.Array  # [T, F], by which the page was ranked
    shown: jax.Array  # [T, K, F]
    clicked: jax.Array  # [T, K]
    paid: jax.Array  # [T, K]
    left: jax.Array  # [T]

    @property
    def reward(self) -> jax.Array:
        """The slides' reward `[T]`."""
        paid = self.paid.sum(-1)
        cases = [self.scenario < 0, paid > 0, self.left, self.clicked.any(-1)]
        return jnp.select(cases, [0.0, paid, _LEAVING, _CLICK], _NOTHING)


@dataclasses.dataclass(frozen=True, eq=False)
class Market:
    """A simulator that has been checked. It is a static argument of compiled code.

    Attributes:
      simulator: The user's, or the shop.
      scenarios: Their names.
      empirical: The empirical weights `[S, F]`, each row of length 1.
      used: Whether a scenario ranks by a feature, `[S, F]`.
    """

    simulator: Simulator
    scenarios: tuple[str, ...]
    empirical: np.ndarray
    used: np.ndarray

    @property
    def fingerprint(self) -> str:
        """What identifies the simulator when a run is resumed."""
        own = self.simulator
        named = plugins.Named.of(own).removeprefix(f"{plugins.PREFIX}{type(own).__module__}")
        facts = [named, *(getattr(own, name, None) for name in (*_DECLARED, "version"))]
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def gmv(self, visit: Visit) -> jax.Array:
        """Returns what was paid in each scenario, `[S]`."""
        return visit.paid.sum(1) @ jax.nn.one_hot(visit.scenario, len(self.scenarios))

    def serve(self, ranker_fn: Callable, memory: Any, inputs: Any, key: jax.Array) -> Visit:
        """Plays one visit. The key alone decides who the customer is.

        Args:
          ranker_fn: From its memory, a page and that step's input to its new memory and weights.
          memory: The ranker's first.
          inputs: The ranker's, `[T, ...]`.
          key: Used up.
        """

        def step(carry: Any, given: Any) -> tuple[Any, Visit]:
            (state, page, memory), (own, key) = carry, given
            real = (page.scenario >= 0) & (page.scenario < len(self.scenarios))
            page = Page(
                jnp.where(real, page.scenario, -1),
                *(jnp.where(real, x, 0).astype(float) for x in page[1:]),
            )
            memory, weights = ranker_fn(memory, page, own)
            shown = jax.lax.top_k(page.items @ weights, self.simulator.num_shown)[1]
            state, onward, (clicked, paid, left) = self.simulator.step(state, shown, key)
            response = (real & (clicked != 0), jnp.where(real, paid, 0.0), real & (left != 0))
            played = Visit(*page[:2], weights, page.items[shown], *response)
            return (state, onward, memory), played

        keys = jax.random.split(key, self.simulator.num_pages + 1)
        return jax.lax.scan(step, (*self.simulator.reset(keys[0]), memory), (inputs, keys[1:]))[1]


def name_of(simulator: str | Simulator) -> str:
    """Returns a simulator's name in messages and records."""
    return simulator if isinstance(simulator, str) else type(simulator).__name__


def open_market(simulator: str | Simulator, coupling: float) -> Market:
    """Opens `shop`, an object, or a trusted `python:MODULE:FACTORY`, which takes the coupling."""
    name = name_of(simulator)
    if isinstance(simulator, str):
        if name == BUNDLED:
            return _shop(coupling)
        if not name.startswith(plugins.PREFIX):
            raise QldaError(f"simulator must be {BUNDLED} or python:MODULE:FACTORY, not {name!r}")
        simulator = plugins.call_factory(name, coupling)
    with at(name):
        return _checked(simulator)


@functools.cache  # So that runs share their compiled code.
def _shop(coupling: float) -> Market:
    return _checked(Shop(coupling))


def _checked(simulator: Any) -> Market:
    if absent := [name for name in (*_DECLARED, "reset", "step") if not hasattr(simulator, name)]:
        raise QldaError(f"the simulator has no {', '.join(absent)}")
    try:
        market = _declared(simulator)
        jax.eval_shape(functools.partial(_try, market))
    except QldaError:
        raise
    except Exception as error:  # A user's code may raise anything, and JAX's errors run to pages.
        raise QldaError(f"{type(error).__name__}: {str(error).partition('\n')[0]}") from error
    return market


def _declared(simulator: Simulator) -> Market:
    features, weights = list(simulator.features), simulator.empirical_weights
    if not isinstance(weights, Mapping) or not all(
        isinstance(x, Mapping) for x in weights.values()
    ):
        raise QldaError("empirical_weights must map each scenario to weights by feature")
    for names in (features, list(simulator.observed), list(weights)):
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise QldaError(f"names must be distinct texts, unlike {names}")
    sizes = (len(weights), len(features), simulator.num_pages)
    for (name, most), size in zip(_MOST.items(), sizes, strict=True):
        if size not in range(1, most + 1):
            raise QldaError(f"{name}: there must be 1 to {most:,}, not {size!r}")
    if "total" in weights:
        raise QldaError("no scenario may be named total, which stands for their sum")
    table = np.array([[own.get(name, 0) for name in features] for own in weights.values()], float)
    lengths = np.linalg.norm(table, axis=1, keepdims=True)
    for (scenario, own), length in zip(weights.items(), lengths, strict=True):
        if unknown := [name for name in own if name not in features]:
            raise QldaError(f"{scenario} has a weight for {unknown[0]!r}, which is no feature")
        if not 0 < length < np.inf:
            raise QldaError(f"the weights of {scenario} must be finite, and not all 0")
    used = np.array([[name in own for name in features] for own in weights.values()])
    return Market(simulator, tuple(weights), (table / lengths).astype(np.float32), used)


def _try(market: Market) -> None:
    """Traces a visit, first call by call, so that a wrong shape is named."""
    simulator, key = market.simulator, jax.random.key(0)
    size, weights = simulator.num_shown, jnp.asarray(market.empirical[0])
    state, page = simulator.reset(key)
    count = max((*jnp.shape(page.items), 0)[0], size)  # Enough to fill a page.
    of_page = Page((), (len(simulator.observed),), (count, len(weights)))
    _check_shapes(page, of_page)
    if size < 1 or not jnp.issubdtype(jnp.result_type(page.scenario), jnp.signedinteger):
        raise QldaError("num_shown must be at least 1, and Page.scenario an integer")
    _, page, response = simulator.step(state, jnp.arange(size), key)
    _check_shapes(page, of_page)
    _check_shapes(response, Response((size,), (size,), ()))
    market.serve(lambda *_: (None, weights), None, None, key)


def _check_shapes(found: Any, shapes: Page | Response) -> None:
    if not isinstance(found, type(shapes)):
        raise QldaError("reset must return (state, Page), and step (state, Page, Response)")
    for name, value, shape in zip(shapes._fields, found, shapes, strict=True):
        if (own := jnp.shape(value)) != shape:
            raise QldaError(f"{type(shapes).__name__}.{name} has the shape {own}, not {shape}")
