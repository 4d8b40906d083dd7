"""Findings about the replies of a topic.

Topics are learned from the training episodes' outcomes, so only test episodes can confirm them.

Axes: N steps, K topics.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.claims import Choices, Trial
from qlda_jax.logs.effects.search import RISK, Entry, Finding, evidence_for, keys_and_codes
from qlda_jax.logs.effects.talks import ALWAYS
from qlda_jax.text.bags import Sides
from qlda_jax.text.grams import indicators


def find_topics(
    adjusters: Sequence[Adjuster],
    thetas: Sequence[Sides[np.ndarray]],
    phrases: Sequence[Finding],
    quotes: bool,
) -> list[Entry]:
    """Returns what the leading topic of a reply changes, beyond the `phrases` found.

    `adjusters` and `thetas` `[N, K]` are for training episodes, and for test episodes.
    """
    (train, said), (test, known) = map(_choices, adjusters, thetas, [phrases] * 2)
    if not (claims := list(train.pick(np.arange(len(said)), said))):
        return []
    trial = Trial(test, np.arange(len(known)), claims, known)
    trial.testable = {claim: trial.testable[claim] for claim in trial.confirm(RISK)}
    return [
        evidence_for(test.adjuster, estimate, trial.steps_of(claim), quotes)
        | {"situation_topic": claim.cue - 1 if claim.cue else None, "action_topic": claim.said}
        for claim, estimate in trial.prune(RISK).items()
    ]


def _choices(
    adjuster: Adjuster, theta: Sides[np.ndarray], phrases: Sequence[Finding]
) -> tuple[Choices, np.ndarray]:
    talks = adjuster.talks
    heard, said = (indicators(side.argmax(1), side.shape[1]) for side in theta)
    cues = scipy.sparse.hstack([talks.before(np.array([ALWAYS])), heard], "csr")
    found = talks.said_after(*keys_and_codes(phrases))[talks.episodes.taken]
    return Choices(adjuster, cues, said), found.toarray()
