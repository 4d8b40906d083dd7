"""MAP topic proportions of one text by mirror descent (Algorithms 2 and 3 of the paper).

Axes: K topics, V words in the vocabulary, W word slots of a text.
"""

import dataclasses
import functools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from qlda_jax.text.bags import Bag

_SHRINK = 0.5  # The line search's η.
_STEP_RANGE = (1e-12, 1e6)  # Ends a search that rounding would never satisfy, or never stop.
_MAX_EXPONENT = 3.0
_TINY = 1e-18  # Its square is still a normal float32, as the backward pass needs.


@dataclasses.dataclass(frozen=True)
class Inference:
    """How mirror descent runs.

    Attributes:
      rule: `fixed` steps by `step_size` (Algorithm 2). `scaled` divides that by the weight of
        the text and its prior and limits each move, so one value suits texts of any length.
        `line_search` starts from the scaled step and adapts it (Algorithm 3).
      num_steps: The number of iterations, L.
      step_size: δ.
      smoothing: Added to θ inside the prior's logarithm, which is unbounded when α < 1.
    """

    rule: str = "scaled"
    num_steps: int = 5
    step_size: float = 1.0
    smoothing: float = 1e-3


class Evidence(NamedTuple):
    """All that inference reads of a text and of Φ."""

    emission: jax.Array  # [K, W], each word's probability in each topic: words last is fastest.
    counts: chex.Array  # [W]


def evidence_of(topics: chex.Array, text: Bag) -> Evidence:
    """Looks up the words of bags `[..., W]` in Φ `[V, K]`."""
    return Evidence(jnp.asarray(topics)[text.words].mT, text.counts)


def infer(topics: chex.Array, text: Bag, alpha: chex.Array, how: Inference) -> jax.Array:
    """Maximises ln p(text | θ, Φ) + ln p(θ | α) over the simplex, from uniform θ.

    Args:
      topics: Φ `[V, K]`, whose columns sum to 1.
      text: A bag `[W]`.
      alpha: Dirichlet parameters `[K]`.
      how: The step rule.

    Returns:
      θ `[K]`.
    """
    return descend(evidence_of(topics, text), alpha, how)


def descend(evidence: Evidence, alpha: chex.Array, how: Inference) -> jax.Array:
    """`infer`, on a text that is already looked up."""
    chex.assert_rank([*evidence, alpha], [2, 1, 1])
    return _descend(how, *map(jnp.asarray, (*evidence, alpha)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _descend(how: Inference, emission: jax.Array, counts: jax.Array, alpha: jax.Array) -> jax.Array:
    return _iterate(how, emission, counts, alpha, _no_nudges(how, emission))[0]


def _forward(how: Inference, emission: jax.Array, counts: jax.Array, alpha: jax.Array) -> tuple:
    iterate = functools.partial(_iterate, how, emission)
    theta, *kept = jax.vjp(iterate, counts, alpha, _no_nudges(how, emission), has_aux=True)
    return theta, kept


def _backward(how: Inference, kept: list, d_theta: jax.Array) -> tuple[jax.Array, ...]:
    """Gives the emissions' gradient as one product, where autodiff adds up 2L outer products."""
    pull_back, (thetas, ratios) = kept
    d_counts, d_alpha, (d_ascents, d_word_probs) = pull_back(d_theta)
    d_emission = _dot(jnp.vstack([thetas, d_ascents]).T, jnp.vstack([d_word_probs, ratios]))
    return d_emission, d_counts, d_alpha


_descend.defvjp(_forward, _backward)


def _no_nudges(how: Inference, emission: jax.Array) -> list[jax.Array]:
    return [jnp.zeros((how.num_steps, size), emission.dtype) for size in emission.shape]


def _iterate(
    how: Inference,
    emission: jax.Array,
    counts: jax.Array,
    alpha: jax.Array,
    nudges: list[jax.Array],
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Returns θ, and the vectors `[L, K]` and `[L, W]` that were multiplied with the emissions.

    `nudges` are zeros that are added to those products, to learn their gradients.
    """
    pseudocounts = alpha - 1
    step = jnp.asarray(how.step_size, emission.dtype)
    if how.rule != "fixed":
        step /= counts.sum() + jnp.abs(pseudocounts).sum() + 1

    def iterate(carry: tuple[jax.Array, jax.Array], nudge: list[jax.Array]) -> tuple[tuple, tuple]:
        logits, step = carry
        theta = jax.nn.softmax(logits)
        word_probs = _dot(theta, emission) + nudge[1] + _TINY
        ratios, smoothed = counts / word_probs, theta + how.smoothing
        ascent = _dot(emission, ratios) + nudge[0] + pseudocounts / smoothed
        # Centring leaves the next θ as it is, and keeps the logits small.
        ascent -= jnp.sum(theta * ascent)
        if how.rule == "line_search":
            fixed = (step, logits, ascent, emission, counts, word_probs, pseudocounts, smoothed)
            step = _search(*jax.lax.stop_gradient(fixed))
        move = step * ascent
        if how.rule == "scaled":
            move = jnp.clip(move, -_MAX_EXPONENT, _MAX_EXPONENT)
        return (logits + move, step), (theta, ratios)

    (logits, _), used = jax.lax.scan(
        iterate, (jnp.zeros(len(emission), emission.dtype), step), nudges
    )
    return jax.nn.softmax(logits), used


def _search(
    step: jax.Array,
    logits: jax.Array,
    ascent: jax.Array,
    emission: jax.Array,
    counts: jax.Array,
    word_probs: jax.Array,
    pseudocounts: jax.Array,
    smoothed: jax.Array,
) -> jax.Array:
    """Returns the step that lines 9 to 17 of Algorithm 3 accept, with Ψ = ½‖·‖₁²."""
    theta = jax.nn.softmax(logits)

    def curvature(weights: jax.Array, relative_change: jax.Array) -> jax.Array:
        # f(new) − f(old) − ∇f·(new − old), in a form that float32 does not cancel away.
        change = jnp.maximum(relative_change, -1 + jnp.finfo(theta.dtype).eps)
        return jnp.sum(weights * (change - jnp.log1p(change)))

    def too_long(step: jax.Array) -> jax.Array:
        change = jax.nn.softmax(logits + step * ascent) - theta
        excess = curvature(counts, _dot(change, emission) / word_probs)
        excess += curvature(pseudocounts, change / smoothed)
        return (excess * step > 0.5 * jnp.abs(change).sum() ** 2) & (step > _STEP_RANGE[0])

    def trial(step: jax.Array) -> tuple[jax.Array, jax.Array]:
        return step, too_long(step)

    # The verdict is carried, because under vmap a loop's condition runs twice per turn.
    longer = trial(jnp.minimum(step / _SHRINK, _STEP_RANGE[1]))
    return jax.lax.while_loop(lambda x: x[1], lambda x: trial(x[0] * _SHRINK), longer)[0]


def _dot(left: jax.Array, right: jax.Array) -> jax.Array:
    # Accelerators would otherwise round float32 products to fewer bits.
    return jnp.dot(left, right, precision="highest")
