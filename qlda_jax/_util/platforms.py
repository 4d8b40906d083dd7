"""Where a CPU and an accelerator want the same numbers computed in different ways."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def is_serial() -> bool:
    """Whether loops are cheap and padding is dear, as on a CPU. Only speed may depend on it."""
    return jax.default_backend() == "cpu"


@jax.jit
def dot(left: Any, right: Any) -> jax.Array:
    """Multiplies in full precision. A CPU always does, but if asked to, it takes a slow routine."""
    exact = functools.partial(jnp.dot, precision="highest")
    return jax.lax.platform_dependent(left, right, cpu=jnp.dot, default=exact)


def one_by_one(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Returns `function(shared, own)`, which a CPU runs under `vmap` as one loop over the members.

    Each member's own loops then stop when it is done, and its arrays stay in the cache. The result
    cannot be differentiated.
    """
    if not is_serial():
        return function

    @jax.custom_batching.custom_vmap
    def each(shared: Any, own: Any) -> Any:
        return jax.lax.map(functools.partial(function, shared), own)

    @each.def_vmap
    def more(size: int, batched: list[Any], shared: Any, own: Any) -> tuple[Any, Any]:
        def spread(x: jax.Array, has_axis: bool) -> jax.Array:
            return x if has_axis else jnp.broadcast_to(x, (size, *x.shape))

        own = jax.tree.map(spread, own, batched[1])
        if any(jax.tree.leaves(batched[0])):
            found = jax.lax.map(lambda x: each(*x), (jax.tree.map(spread, shared, batched[0]), own))
        else:
            found = each(shared, jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), own))
            found = jax.tree.map(lambda x: x.reshape(size, len(x) // size, *x.shape[1:]), found)
        return found, jax.tree.map(lambda _: True, found)

    def alone(shared: Any, own: Any) -> Any:
        found = each(shared, jax.tree.map(lambda x: jnp.expand_dims(x, 0), own))
        return jax.tree.map(lambda x: x.squeeze(0), found)

    return alone


def zeros(shape: tuple[int, ...], dtype: Any) -> jax.Array:
    """On a CPU, XLA would fill a short last axis number by number."""
    return jax.lax.optimization_barrier(jnp.zeros(math.prod(shape), dtype)).reshape(shape)


def either(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Picks one of two like trees. A CPU only copies it, where a select compiles for each shape."""
    return jax.lax.cond(condition, lambda: if_true, lambda: if_false)
