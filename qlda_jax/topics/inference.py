"""MAP topic proportions of one text by mirror descent (Algorithms 2 and 3 of the paper).

Axes: L iterations, K topics, V words in the vocabulary, W word slots of a text.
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
    """All that inference reads of a text and of Φ.

    Each word's probability in each topic stands twice. Inference is fastest on `emission`, and its
    gradient returns to Φ through `rows`, which saves transposing it.
    """

    emission: jax.Array  # [K, W]
    rows: jax.Array  # [W, K]
    counts: chex.Array  # [W]


class _Iterates(NamedTuple):
    """What the backward pass needs of each iteration."""

    theta: jax.Array  # [L, K] before the move
    ascent: jax.Array  # [L, K], centred
    word_probs: jax.Array  # [L, W]
    step: jax.Array | None  # [L], where a search chose it


def evidence_of(topics: chex.Array, text: Bag) -> Evidence:
    """Looks up the words of bags `[..., W]` in Φ `[V, K]`."""
    rows = jnp.asarray(topics)[text.words]
    return Evidence(jax.lax.stop_gradient(rows).mT, rows, text.counts)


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
    chex.assert_rank([*evidence, alpha], [2, 2, 1, 1])
    return _descend(how, *jax.tree.map(jnp.asarray, (evidence, alpha)))


def descend_with_autodiff(
    emission: jax.Array, counts: jax.Array, alpha: jax.Array, how: Inference
) -> jax.Array:
    """`descend` on `emission` `[K, W]`, with derivatives of any mode and order.

    Its gradient is slower. It also follows a searched step's dependence on the counts and α,
    which `descend` holds constant as the paper does.
    """
    return _forward(how, Evidence(emission, emission.T, counts), alpha, autodiff=True)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _descend(how: Inference, evidence: Evidence, alpha: jax.Array) -> jax.Array:
    return _forward(how, evidence, alpha)[0]


def _forward(how: Inference, evidence: Evidence, alpha: jax.Array, autodiff: bool = False) -> tuple:
    exp = jnp.exp if autodiff else _flat_exp  # Autodiff cannot pass through a custom_vmap.
    (emission, _, counts), pseudocounts = evidence, alpha - 1
    first_step = _first_step(how, counts, alpha)

    def iterate(carry: tuple[jax.Array, ...], _: None) -> tuple[tuple, _Iterates]:
        theta, logits, step = carry
        word_probs, smoothed = _dot(theta, emission) + _TINY, theta + how.smoothing
        ascent = _dot(emission, counts / word_probs) + pseudocounts / smoothed
        # Centring leaves the next θ as it is, and gives the limit on a move its zero.
        ascent -= jnp.sum(theta * ascent)
        if searches := how.rule == "line_search":
            step = _search(
                step, logits, ascent, emission, counts, word_probs, pseudocounts, smoothed
            )
        kept = _Iterates(theta, ascent, word_probs, step if searches else None)
        logits += step * ascent
        if how.rule == "scaled":
            theta *= exp(jnp.clip(step * ascent, -_MAX_EXPONENT, _MAX_EXPONENT))
            theta /= theta.sum()
        else:  # An unlimited move can round a topic to 0, from which only its logit can return.
            theta = jax.nn.softmax(logits)
        return (theta, logits, step), kept

    zeros = jnp.zeros(len(alpha), emission.dtype)
    start = (zeros + 1 / len(alpha), zeros, first_step)
    (theta, *_), iterates = jax.lax.scan(iterate, start, length=how.num_steps)
    return theta, (emission, counts, alpha, theta, iterates)


def _backward(how: Inference, kept: tuple, d_theta: jax.Array) -> tuple[Evidence, jax.Array]:
    """Back-propagates by hand: autodiff stores a dozen arrays per iteration, and compiles long."""
    emission, counts, alpha, last, iterates = kept
    first_step, pull_back_step = jax.vjp(functools.partial(_first_step, how), counts, alpha)

    def back(d_logits: jax.Array, iterate: _Iterates) -> tuple[jax.Array, tuple]:
        theta, ascent, word_probs, step = iterate
        step, d_move = first_step if step is None else step, d_logits
        if how.rule == "scaled":
            d_move = jnp.where(jnp.abs(step * ascent) < _MAX_EXPONENT, d_move, 0)
        d_centre = step * d_move.sum()
        d_ascent, smoothed = step * d_move - d_centre * theta, theta + how.smoothing
        d_ratios = _dot(d_ascent, emission)
        d_theta = _dot(emission, -d_ratios * (counts / word_probs) / word_probs)
        d_theta -= d_ascent * (alpha - 1) / smoothed**2 + d_centre * ascent
        return d_logits + _through_softmax(theta, d_theta), (d_move, d_ascent, d_ratios)

    _, (d_move, d_ascent, d_ratios) = jax.lax.scan(
        back, _through_softmax(last, d_theta), iterates, reverse=True
    )
    d_step = jnp.sum(d_move * iterates.ascent) * (how.rule == "scaled")
    d_counts, d_alpha = pull_back_step(d_step)
    ratios, d_terms = counts / iterates.word_probs, d_ratios / iterates.word_probs
    d_rows = _sum_outer(
        jnp.vstack([-d_terms * ratios, ratios]), jnp.vstack([iterates.theta, d_ascent])
    )
    d_alpha += jnp.sum(d_ascent / (iterates.theta + how.smoothing), 0)
    return Evidence(jnp.zeros_like(emission), d_rows, d_counts + d_terms.sum(0)), d_alpha


_descend.defvjp(_forward, _backward)


def _sum_outer(left: jax.Array, right: jax.Array) -> jax.Array:
    """Returns `left.T @ right`. With so few rows, a matrix routine is slower than one loop."""
    pairs = jax.lax.optimization_barrier((left, right))  # Or the loop would recompute them.
    zeros = jnp.zeros((left.shape[1], right.shape[1]), left.dtype)
    return jax.lax.scan(lambda total, x: (total + jnp.outer(*x), None), zeros, pairs, unroll=10)[0]


def _first_step(how: Inference, counts: jax.Array, alpha: jax.Array) -> jax.Array:
    weight = counts.sum() + jnp.abs(alpha - 1).sum() + 1
    return how.step_size / (jnp.ones_like(weight) if how.rule == "fixed" else weight)


@jax.custom_batching.custom_vmap
def _flat_exp(x: jax.Array) -> jax.Array:
    """exp over all vmapped axes as one. On a CPU, XLA leaves a short last axis unvectorised."""
    barrier = jax.lax.optimization_barrier
    return barrier(jnp.exp(barrier(x.ravel()))).reshape(x.shape)


_flat_exp.def_vmap(lambda size, batched, x: (_flat_exp(x), batched[0]))


def _through_softmax(theta: jax.Array, d_theta: jax.Array) -> jax.Array:
    return theta * (d_theta - jnp.sum(theta * d_theta))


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
    theta, longest = jax.nn.softmax(logits), jnp.minimum(step / _SHRINK, _STEP_RANGE[1])

    def curvature(weights: jax.Array, relative_change: jax.Array) -> jax.Array:
        # f(new) − f(old) − ∇f·(new − old), in a form that float32 does not cancel away.
        change = jnp.maximum(relative_change, -1 + jnp.finfo(theta.dtype).eps)
        return jnp.sum(weights * (change - jnp.log1p(change)))

    def too_long(step: jax.Array) -> jax.Array:
        change = jax.nn.softmax(logits + step * ascent) - theta
        excess = curvature(counts, _dot(change, emission) / word_probs)
        excess += curvature(pseudocounts, change / smoothed)
        return (excess * step > 0.5 * jnp.abs(change).sum() ** 2) & (step > _STEP_RANGE[0])

    def trial(share: jax.Array) -> tuple[jax.Array, jax.Array]:
        return share, too_long(share * longest)

    # The verdict is carried, because under vmap a loop's condition runs twice per turn. The step
    # is not, because reverse mode cannot pass through the loop.
    first = trial(jnp.ones_like(longest))
    return longest * jax.lax.while_loop(lambda x: x[1], lambda x: trial(x[0] * _SHRINK), first)[0]


def _dot(left: jax.Array, right: jax.Array) -> jax.Array:
    # Accelerators would otherwise round float32 products to fewer bits.
    return jnp.dot(left, right, precision="highest")
