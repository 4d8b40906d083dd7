"""Ridge regression, and the baseline that uses it on the tf-idf of all said so far."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from qlda_jax.text.bags import ranges
from qlda_jax.text.corpus import counts_of
from qlda_jax.text.tf_idf import idf, unit_tf_idf

if TYPE_CHECKING:
    from qlda_jax.logs.dataset import Dataset, Part

MOST_EPISODES = 50_000
_PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1e4)


class _Cases(NamedTuple):
    counts: scipy.sparse.csr_array
    returns: np.ndarray


def solve(gram: Any, moment: np.ndarray, penalty: float) -> np.ndarray:
    """Returns the w that minimises ‖Xw − y‖² + penalty ‖w‖².

    Args:
      gram: XᵀX `[F, F]`: an array, or a SciPy `LinearOperator` where that would be too large.
      moment: Xᵀy `[F]`; with an array, also `[F, M]` for M targets.
      penalty: Above 0.
    """
    ridge = penalty * scipy.sparse.eye_array(len(moment))
    if isinstance(gram, np.ndarray):
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram + ridge), moment)
    system = gram + scipy.sparse.linalg.aslinearoperator(ridge)
    return scipy.sparse.linalg.cg(system, moment, rtol=1e-4)[0]


def predict(dataset: Dataset, discount: float, steps: list[int]) -> list[np.ndarray]:
    """Predicts the return of the test episodes from each of `steps` on; -1 is their last step.

    Each step has a model of its own, whose penalty is the best on the validation episodes.
    """
    makers = map(_case_maker, dataset[:3], [discount] * 3, (MOST_EPISODES, MOST_EPISODES, None))
    train, validation, test = makers
    return [_fit(train(step), validation(step), test(step)) for step in steps]


def steps_at(part: Part, step: int) -> np.ndarray:
    """Returns the number of that step in each episode that has it."""
    start, length = part.episodes.start, part.episodes.length
    return start + length - 1 if step < 0 else (start + step)[length > step]


def _case_maker(part: Part, discount: float, most: int | None) -> Callable[[int], _Cases]:
    episodes, returns = part.episodes, part.episodes.returns_to_go(discount)
    sides = list(
        zip((episodes.observation, episodes.chosen), map(counts_of, part.corpora), strict=True)
    )

    def cases(step: int) -> _Cases:
        ends = steps_at(part, step)
        ends = ends[:: -(-len(ends) // most) or 1] if most else ends
        sizes = episodes.time[ends] + 1
        case = np.repeat(np.arange(len(ends)), sizes)
        said, ones = ranges(ends + 1 - sizes, sizes), np.ones(len(case))
        totals = [
            scipy.sparse.csr_array((ones, (case, ids[said])), (len(ends), texts.shape[0])) @ texts
            for ids, texts in sides
        ]
        return _Cases(scipy.sparse.hstack(totals, "csr"), returns[ends])

    return cases


def _fit(train: _Cases, validation: _Cases, test: _Cases) -> np.ndarray:
    if not len(train.returns) or not train.counts.shape[1]:
        return np.full(len(test.returns), train.returns.mean() if len(train.returns) else 0.0)
    rarity = 1 + idf((train.counts > 0).sum(0), len(train.returns), smooth=True)
    x, held_out, unseen = (unit_tf_idf(c.counts, rarity) for c in (train, validation, test))
    centre, mean = x.mean(0), train.returns.mean()
    centred = scipy.sparse.linalg.LinearOperator(
        x.shape, lambda w: x @ w - centre @ w, lambda y: x.T @ y - centre * y.sum()
    )
    gram, moment = centred.H @ centred, centred.H @ (train.returns - mean)
    best, least = np.zeros(x.shape[1]), np.inf
    for penalty in reversed(_PENALTIES):
        weights = solve(gram, moment, penalty)
        error = np.sum((held_out @ weights - centre @ weights + mean - validation.returns) ** 2)
        if error >= least:
            break
        best, least = weights, error
    return unseen @ best - centre @ best + mean
