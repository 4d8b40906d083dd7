"""Takes out of an outcome, or of the use of a phrase, all that was known before the reply.

Axes: N steps, C cues, M targets.
"""

import itertools
import math
from collections.abc import Callable, Mapping

import numpy as np
import scipy.sparse

from qlda_jax._util import signals
from qlda_jax.logs import ridge
from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.talks import PLACES, STEP, STEPS, Talks
from qlda_jax.logs.stored import COVARIATES
from qlda_jax.text.grams import indicators, mixed

_LEAST_USES, _MOST_GRAMS = 10, 3000  # Of a side's grams.
_NUM_COMMON = 120  # Grams of each place that are always allowed for.
_TELLING, _MOST_TELLING = 4.0, 60  # Standard errors; and cues that are picked at a time.
_MOST_TIMINGS = 3
_WEIGHT = 10.0  # On a feature that a ridge should hardly shrink.
_SPARSE = 0.035  # The share of entries below which sparse arithmetic is the faster.
_LEAST_OWNED = 5  # Distinct episodes, on average, for a comparison within each owner.


class Adjuster:
    """What preceded the replies of some episodes.

    Attributes:
      groups: `[N]`, the independent units.
      returns: `[N]`, from each step on.
    """

    def __init__(
        self, talks: Talks, owners: Mapping[str, np.ndarray], discount: float = 1.0
    ) -> None:
        """`owners` are as `stored.read_owners` describes."""
        self.talks, self.returns = talks, talks.episodes.returns_to_go(discount)
        self._covariates = owners.get(COVARIATES, np.zeros((len(talks.episodes.length), 0)))
        numbered = {
            name: np.unique(own, return_inverse=True)[1]
            for name, own in owners.items()
            if name != COVARIATES
        }
        self.groups = numbered["groups"][talks.episode]
        self.num_groups = int(self.groups.max()) + 1
        wording = np.add.reduceat(mixed(*talks.ids), talks.episodes.start)
        self._owners = [
            own[talks.episode]
            for own in numbered.values()
            if len(np.unique(mixed(own, wording))) >= _LEAST_OWNED * (own.max() + 1)
        ]
        keys = talks.cues(_LEAST_USES, [_MOST_GRAMS] * STEP)
        self._cues, places = talks.before(keys), keys % len(PLACES)
        common = [np.flatnonzero(places == place)[:_NUM_COMMON] for place in range(STEP)]
        self._common = np.concatenate(common)

    def residuals(
        self, steps: np.ndarray, targets: np.ndarray, known: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns what was not foretold of `targets`; see `remover`."""
        return self.remover(steps, targets, known)(targets)

    def remover(
        self, steps: np.ndarray, targets: np.ndarray, known: np.ndarray | None = None
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Returns what takes out of any columns all that was foretold, at steps of whole episodes.

        The first of `targets` `[len(steps), M]` is an outcome. Beside the common cues, those count
        that tell most about any target (double selection), and the columns of `known`.
        """
        # Each fold's steps are put together, so that the large arrays are not copied to part them.
        members = [np.flatnonzero(rows) for rows in ridge.folds_of(self.groups[steps])]
        edges = itertools.accumulate(map(len, members), initial=0)
        folds = list(itertools.starmap(slice, itertools.pairwise(edges)))
        order = np.concatenate(members)
        steps, targets, back = steps[order], targets[order], np.argsort(order)
        cues, episode, groups = self._cues[steps], self.talks.episode[steps], self.groups[steps]
        timings = _timings(cues[:, : len(STEPS)], targets[:, 1:])
        spread = targets.var(0)
        known = np.zeros((len(steps), 0)) if known is None else known[order]
        sure = scipy.sparse.csr_array(np.c_[self._covariates[episode], _WEIGHT * known])
        chosen = np.arange(len(STEPS))

        def fitted(common: np.ndarray) -> estimation.Foreteller:
            signals.check_stop()
            own = cues[:, np.append(chosen, common)]
            heavy, light = _WEIGHT * own[:, : len(chosen)], own[:, len(chosen) :]
            timed = [heavy[:, len(STEPS) :] * timing[:, None] for timing in timings]
            features = self.talks.beside([heavy, *timed, light, sure]).astype(np.float32)
            if self._owners or features.nnz > _SPARSE * math.prod(features.shape):
                features = self._centred(features.toarray(), steps)
            return estimation.Foreteller(features, folds)

        def left(ridges: estimation.Foreteller, columns: np.ndarray) -> np.ndarray:
            if columns.dtype != np.float32:  # An outcome may be too far from 0 for that.
                columns = (columns - columns.mean(0)).astype(np.float32)
            return ridges.residuals(self._centred(columns, steps))

        # An outcome is the same all through an episode, so its steps count as one.
        by_group = indicators(groups, self.num_groups).T.tocsr() @ cues
        repeated = np.bincount(by_group.indices, by_group.data**2, cues.shape[1])
        sizes = np.c_[repeated, np.tile(cues.sum(0)[:, None], targets.shape[1] - 1)].clip(1)
        for _ in range(2):
            rest = left(fitted(chosen[:0]), targets.copy())
            scores = (cues.T @ rest) ** 2 / sizes / (rest.var(0) + 1e-6 * spread + 1e-30)
            best = np.argsort(-scores, 0)[: _MOST_TELLING // min(targets.shape[1], 10)]
            telling = best[np.take_along_axis(scores, best, 0) > _TELLING**2]
            if not len(np.setdiff1d(telling, chosen)):
                break
            chosen = np.union1d(chosen, telling)
        ridges = fitted(self._common)
        return lambda columns: left(ridges, columns[order])[back]

    def _centred(self, columns: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Centres in place, and by owner: one agent may both say a thing more, and do better."""
        for owner in (own[steps] for own in self._owners):
            flags: scipy.sparse.csr_array = indicators(owner, owner.max() + 1)
            columns -= (flags.T @ columns / flags.sum(0).clip(1)[:, None])[owner]
        columns -= columns.mean(0, float).astype(np.float32)
        return columns


def _timings(steps: scipy.sparse.csr_array, said: np.ndarray) -> list[np.ndarray]:
    """Returns how usual each step is for the first few things that are said only at some steps.

    A cue bears on such a thing at those steps alone, so it needs a weight of its own there.
    """
    rates = steps @ (steps.T @ said / steps.sum(0).clip(1)[:, None])
    bound = [own / own.max() for own in rates.T if own.max() > 1.5 * own.mean()]
    return bound[:_MOST_TIMINGS]
