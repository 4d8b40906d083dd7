"""MAP topic proportions of one text by mirror descent (Algorithms 2 and 3 of the paper).

Axes: L iterations, K topics, V words in the vocabulary, W word slots of a text.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp

from qlda_jax._util import platforms
from qlda_jax.text.bags import Bag
from qlda_jax.topics.blocks import Block, Blocks, Evidence, Whole, evidence_of, row, with_row

_SHRINK = 0.5  # The line search's η.
_STEP_RANGE = (1e-12, 1e6)  # Ends a search that rounding would never satisfy, or never stop.
_MAX_EXPONENT = 3.0
_MOST_UNROLLED = 5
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
    return descend(topics, evidence_of(topics, text), alpha, how)


def descend(topics: chex.Array, evidence: Evidence, alpha: chex.Array, how: Inference) -> jax.Array:
    """`infer`, on a text that is already looked up in `topics`."""
    chex.assert_rank([evidence.rows, alpha], [1, 1])
    return _descend(how, jnp.asarray(topics), evidence, jnp.asarray(alpha))


def descend_with_autodiff(
    emission: jax.Array, counts: jax.Array, alpha: jax.Array, how: Inference
) -> jax.Array:
    """`descend` on `emission` `[K, W]`, with derivatives of any mode and order.

    Its gradient is slower. It also follows a searched step's dependence on the counts and α,
    which `descend` holds constant as the paper does.
    """
    return _iterate(how, Whole(emission, counts), counts.sum(), alpha)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _descend(how: Inference, topics: jax.Array, evidence: Evidence, alpha: jax.Array) -> jax.Array:
    each = platforms.one_by_one(lambda *arguments: _forward_one(how, *arguments)[0])
    return each(topics, (evidence.replace(rows=None), alpha))


def _forward(how: Inference, topics: jax.Array, evidence: Evidence, alpha: jax.Array) -> tuple:
    own = (evidence.replace(rows=None), alpha)
    theta, iterates = platforms.one_by_one(functools.partial(_forward_one, how))(topics, own)
    return theta, (topics, own, iterates)


@functools.partial(jax.jit, static_argnums=0)
def _forward_one(how: Inference, topics: jax.Array, own: tuple) -> tuple[jax.Array, list]:
    text, alpha = own
    return _if_wanted(text, lambda: _iterate(how, Blocks.of(topics, text), text.length, alpha))


def _if_wanted(text: Evidence, function: Callable[[], Any]) -> Any:
    """Returns `function()`, or zeros where that saves time."""
    if not platforms.is_serial():
        return function()
    function = jax.jit(function)  # So that it is traced once.
    shapes = jax.eval_shape(function)
    return jax.lax.cond(
        text.num_blocks >= 0, function, lambda: jax.tree.map(jnp.zeros_like, shapes)
    )


def _iterate(
    how: Inference, text: Blocks | Whole, length: jax.Array, alpha: jax.Array
) -> tuple[jax.Array, list]:
    """Returns θ, and end to end each iteration's θ, its ascent and any step that a search chose."""
    pseudocounts = alpha - 1

    def iterate(index: Any, carry: tuple) -> tuple:
        theta, logits, step, thetas, ascents, steps = carry

        def add(_: Any, block: Block, ascent: jax.Array) -> jax.Array:
            return ascent + block.pool(block.counts / (block.mix(theta) + _TINY))

        ascent = text.fold(add, pseudocounts / (theta + how.smoothing))
        # Centring leaves the next θ as it is, and gives the limit on a move its zero.
        ascent -= jnp.sum(theta * ascent)
        if how.rule == "line_search":
            step = _search(step, logits, ascent, text, pseudocounts, how.smoothing)
            steps = with_row(steps, index, step)
        if how.rule == "scaled":
            theta *= jnp.exp(jnp.clip(step * ascent, -_MAX_EXPONENT, _MAX_EXPONENT))
            theta *= 1 / theta.sum()
        else:  # An unlimited move can round a topic to 0, from which only its logit can return.
            logits += step * ascent
            theta = jax.nn.softmax(logits)
        thetas, ascents = with_row(thetas, index + 1, theta), with_row(ascents, index, ascent)
        return theta, logits, step, thetas, ascents, steps

    zeros = jnp.zeros((how.num_steps, len(alpha)), text.emission.dtype)
    thetas = jnp.full((how.num_steps + 1, len(alpha)), 1 / len(alpha), zeros.dtype)
    steps = zeros[:, 0] if how.rule == "line_search" else None
    start = (thetas[0], zeros[0], _first_step(how, length, alpha), thetas, zeros, steps)
    theta, _, _, *iterates = _repeat(how, iterate, start)
    return theta, jax.tree.map(jnp.ravel, iterates)


def _backward(how: Inference, kept: tuple, d_theta: jax.Array) -> tuple[None, Evidence, jax.Array]:
    """Back-propagates by hand: autodiff stores a dozen arrays per iteration, and compiles long."""
    topics, *rest = kept
    back = platforms.one_by_one(functools.partial(_backward_one, how))
    d_evidence, d_alpha = back(topics, (*rest, d_theta))
    return None, d_evidence, d_alpha


@functools.partial(jax.jit, static_argnums=0)
def _backward_one(how: Inference, topics: jax.Array, own: tuple) -> tuple:
    (evidence, alpha), iterates, d_theta = own
    return _if_wanted(evidence, lambda: _pull_back(how, topics, evidence, alpha, iterates, d_theta))


def _pull_back(
    how: Inference,
    topics: jax.Array,
    evidence: Evidence,
    alpha: jax.Array,
    iterates: list,
    d_theta: jax.Array,
) -> tuple[Evidence, jax.Array]:
    thetas, ascents, steps = iterates
    thetas, ascents = (x.reshape(-1, len(alpha)) for x in (thetas, ascents))
    first_step, pull_back = jax.vjp(functools.partial(_first_step, how), evidence.length, alpha)
    text = Blocks.of(topics, evidence)
    barrier = jax.lax.optimization_barrier  # Or each user of a value would compute it again.

    def back(done: Any, carry: tuple) -> tuple:
        d_logits, factors, d_ascents, d_counts, d_alpha, d_step = carry
        number = how.num_steps - 1 - done
        theta, ascent = row(thetas, number), row(ascents, number)
        step, d_move = first_step if steps is None else row(steps, number), d_logits
        if how.rule == "scaled":
            d_move = barrier(jnp.where(jnp.abs(step * ascent) < _MAX_EXPONENT, d_move, 0))
            d_step += d_move * ascent
        d_centre = step * d_move.sum()
        d_ascent, inverse = step * d_move - d_centre * theta, barrier(1 / (theta + how.smoothing))

        def add(index: Any, block: Block, totals: tuple) -> tuple:
            d_theta, factors, d_counts = totals
            inverse = 1 / (block.mix(theta) + _TINY)
            ratios, d_terms = block.counts * inverse, block.mix(d_ascent) * inverse
            own = barrier((-d_terms * ratios, ratios))
            place = index * how.num_steps + number
            return (
                d_theta + block.pool(own[0]),
                tuple(with_row(x, place, new) for x, new in zip(factors, own, strict=True)),
                with_row(d_counts, index, row(d_counts, index) + d_terms),
            )

        d_theta = -d_ascent * (alpha - 1) * inverse**2 - d_centre * ascent
        d_theta, factors, d_counts = text.fold(add, (d_theta, factors, d_counts))
        d_logits += _through_softmax(theta, d_theta)
        d_ascents = with_row(d_ascents, number, d_ascent)
        return d_logits, factors, d_ascents, d_counts, d_alpha + d_ascent * inverse, d_step

    num_blocks, slots = text.counts.shape
    blank = platforms.zeros((num_blocks * how.num_steps, slots), alpha.dtype)
    zeros = map(jnp.zeros_like, (ascents, text.counts, alpha, alpha))
    start = (_through_softmax(thetas[-1], d_theta), (blank, blank), *zeros)
    _, factors, d_ascents, d_counts, d_alpha, d_step = _repeat(how, back, start)

    def write(index: Any, _: Block, d_rows: jax.Array) -> jax.Array:
        # With so few terms, a matrix routine is slower than one loop.
        def add(number: Any, total: jax.Array) -> jax.Array:
            left = (row(x, index * how.num_steps + number) for x in factors)
            return sum(map(jnp.outer, left, (row(thetas, number), row(d_ascents, number))), total)

        zeros = jnp.zeros_like(d_rows[0])
        total = jax.lax.fori_loop(0, how.num_steps, add, zeros, unroll=_MOST_UNROLLED)
        return with_row(d_rows, index, total)

    d_rows = text.fold(write, platforms.zeros(text.emission.mT.shape, alpha.dtype))
    d_length, d_more = pull_back(d_step.sum())
    return Evidence(None, d_counts.ravel(), d_length, None, d_rows.ravel(), slots), d_alpha + d_more


_descend.defvjp(_forward, _backward)


def _repeat(how: Inference, iterate: Any, start: Any) -> Any:
    # An accelerator pays for each turn of a loop.
    unroll = how.num_steps <= _MOST_UNROLLED and not platforms.is_serial()
    return jax.lax.fori_loop(0, how.num_steps, iterate, start, unroll=unroll)


def _first_step(how: Inference, length: jax.Array, alpha: jax.Array) -> jax.Array:
    weight = length + jnp.abs(alpha - 1).sum() + 1
    return how.step_size / (jnp.ones_like(weight) if how.rule == "fixed" else weight)


def _through_softmax(theta: jax.Array, d_theta: jax.Array) -> jax.Array:
    return theta * (d_theta - jnp.sum(theta * d_theta))


def _search(
    step: jax.Array,
    logits: jax.Array,
    ascent: jax.Array,
    text: Blocks | Whole,
    pseudocounts: jax.Array,
    smoothing: float,
) -> jax.Array:
    """Returns the step that lines 9 to 17 of Algorithm 3 accept, with Ψ = ½‖·‖₁²."""
    theta, longest = jax.nn.softmax(logits), jnp.minimum(step / _SHRINK, _STEP_RANGE[1])

    def curvature(weights: jax.Array, relative_change: jax.Array) -> jax.Array:
        # f(new) − f(old) − ∇f·(new − old), in a form that float32 does not cancel away.
        change = jnp.maximum(relative_change, -1 + jnp.finfo(theta.dtype).eps)
        return jnp.sum(weights * (change - jnp.log1p(change)))

    def too_long(step: jax.Array) -> jax.Array:
        change = jax.nn.softmax(logits + step * ascent) - theta

        def add(_: Any, block: Block, excess: jax.Array) -> jax.Array:
            return excess + curvature(block.counts, block.mix(change) / (block.mix(theta) + _TINY))

        excess = text.fold(add, curvature(pseudocounts, change / (theta + smoothing)))
        return (excess * step > 0.5 * jnp.abs(change).sum() ** 2) & (step > _STEP_RANGE[0])

    def trial(share: jax.Array) -> tuple[jax.Array, jax.Array]:
        return share, too_long(share * longest)

    # The verdict is carried, because under vmap a loop's condition runs twice per turn. The step
    # is not, because reverse mode cannot pass through the loop.
    first = trial(jnp.ones_like(longest))
    return longest * jax.lax.while_loop(lambda x: x[1], lambda x: trial(x[0] * _SHRINK), first)[0]
