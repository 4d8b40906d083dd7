"""Takes out of an outcome, or of the use of a phrase, all that was known before the reply.

Axes: N steps, C cues, M targets.
"""

from collections.abc import Callable, Mapping

import numpy as np
import scipy.sparse

from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.talks import PLACES, STEP, STEPS, Talks
from qlda_jax.logs.stored import COVARIATES
from qlda_jax.text.grams import indicators, mixed

_LEAST_USES, _MOST_GRAMS = 10, 3000  # Of a side's grams.
_NUM_COMMON = 120  # Grams of each place that are always allowed for.
_TELLING, _MOST_TELLING = 4.0, 60  # Standard errors; and cues that are picked at a time.
_MOST_TIMINGS = 3
_WEIGHT = 10.0  # On a feature that a ridge should hardly shrink.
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
        cues, episode, groups = self._cues[steps], self.talks.episode[steps], self.groups[steps]
        timings = _timings(cues[:, : len(STEPS)], targets[:, 1:])
        spread = targets.var(0)
        sure = [self._covariates[episode] / _WEIGHT, *([] if known is None else [known])]
        chosen = np.arange(len(STEPS))

        def features(common: np.ndarray) -> np.ndarray:
            own = cues[:, chosen].toarray()
            timed = (own[:, len(STEPS) :] * timing[:, None] for timing in timings)
            heavy = _WEIGHT * np.hstack([own, *timed, *sure], dtype=np.float32)
            return np.hstack([heavy, cues[:, common].toarray()])

        def fitted(common: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            ridges = estimation.Foreteller(self._within_owners(features(common), steps), groups)

            def remove(columns: np.ndarray) -> np.ndarray:
                centred = (columns - columns.mean(0)).astype(np.float32, copy=False)
                return ridges.residuals(self._within_owners(centred, steps))

            return remove

        # An outcome is the same all through an episode, so its steps count as one.
        repeated = ((indicators(groups, self.num_groups).T.tocsr() @ cues) ** 2).sum(0)
        sizes = np.c_[repeated, np.tile(cues.sum(0)[:, None], targets.shape[1] - 1)].clip(1)
        for _ in range(2):
            rest = fitted(chosen[:0])(targets)
            scores = (cues.T @ rest) ** 2 / sizes / (rest.var(0) + 1e-6 * spread + 1e-30)
            best = np.argsort(-scores, 0)[: _MOST_TELLING // min(targets.shape[1], 10)]
            telling = best[np.take_along_axis(scores, best, 0) > _TELLING**2]
            if not len(np.setdiff1d(telling, chosen)):
                break
            chosen = np.union1d(chosen, telling)
        return fitted(self._common)

    def _within_owners(self, columns: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Centres in place. One agent may both say a thing more, and do better."""
        for owner in (own[steps] for own in self._owners):
            flags: scipy.sparse.csr_array = indicators(owner, owner.max() + 1)
            columns -= (flags.T @ columns / flags.sum(0).clip(1)[:, None])[owner]
        return columns


def _timings(steps: scipy.sparse.csr_array, said: np.ndarray) -> list[np.ndarray]:
    """Returns how usual each step is for the first few things that are said only at some steps.

    A cue bears on such a thing at those steps alone, so it needs a weight of its own there.
    """
    rates = steps @ (steps.T @ said / steps.sum(0).clip(1)[:, None])
    bound = [own / own.max() for own in rates.T if own.max() > 1.5 * own.mean()]
    return bound[:_MOST_TIMINGS]
