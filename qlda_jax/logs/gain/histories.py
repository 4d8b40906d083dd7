"""Weighs a step by the chance that its whole episode so far followed the advice.

This per-decision estimate assumes nothing of how one step leads to the next, but its weights
grow with each reply.

Axes: E episodes, N steps.
"""

import numpy as np
import scipy.sparse
import scipy.special
from scipy.sparse import csr_array

from qlda_jax.logs import ridge
from qlda_jax.logs.effects.talks import so_far
from qlda_jax.logs.gain.decisions import Correction, Decisions
from qlda_jax.text.grams import indicators, mixed

LEAST_EFFECTIVE = 20
_LEAST_CHANCE, _MOST_UNTRIED = 0.02, 0.03  # Of following; and the share of episodes below that.
_MOST_REPLIES = 100
_CUE_WEIGHT = 0.3  # Beside a feature that names a whole situation.


def correction(decisions: Decisions) -> Correction | None:
    """Follows the advice for as many replies as there is overlap for."""
    episodes, follows, trains = decisions.episodes, decisions.follows, decisions.trains
    features, free = _features(decisions), episodes.num_actions > 1
    prior = -np.log((episodes.num_actions - 1).clip(1))
    fitted = ridge.logistic(
        features[trains & free], 1.0 * follows[trains & free], prior[trains & free]
    )
    chances = np.where(free, scipy.special.expit(features @ fitted + prior), 1)
    weights, carried = np.zeros(len(follows)), np.ones(len(episodes.length))
    horizon, effective, untried, time, episode = 0, 0.0, 0.0, episodes.time, episodes.episode
    while horizon < min(episodes.length.max(), _MOST_REPLIES):
        steps = np.flatnonzero((time == horizon) & decisions.tests)
        untried += carried[episode[steps]] @ (chances[steps] < _LEAST_CHANCE)
        carried[episode[steps]] *= follows[steps] / chances[steps].clip(_LEAST_CHANCE / 2)
        own = carried[decisions.held_out]
        size = own.sum() ** 2 / max(own @ own, 1e-30)
        # Weights that do not average 1 show that the chances are wrong.
        sound = abs(own.mean() - 1) < 0.1 + 3 * own.std() / np.sqrt(len(own))
        if size < LEAST_EFFECTIVE or untried > _MOST_UNTRIED * len(own) or not sound:
            break
        weights[steps] = carried[episode[steps]] / own.mean()
        horizon, effective = horizon + 1, size
    if not np.any(~follows & (time < horizon)):
        return None
    values = np.where(time >= horizon, episodes.returns_to_go(1.0), 0)
    for now in reversed(range(horizon)):
        targets, rows = (
            episodes.reward + decisions.next_of(values),
            (time == now) & trains & follows,
        )
        if rows.any():
            values[time == now] = ridge.fit(features[rows], targets[rows], 1.0)(
                features[time == now]
            )
    whole = horizon >= episodes.length[decisions.held_out].max()
    return Correction(values, weights, None if whole else horizon, effective)


def _features(decisions: Decisions) -> csr_array:
    """Names each step's history, its situation, and its advice with each cue."""
    episodes, situations = decisions.episodes, decisions.situations
    turns = mixed(decisions.heard, decisions.said, episodes.time)
    histories = mixed(so_far(episodes, turns), situations)
    blocks = []
    for keys in (histories, situations, decisions.advised, episodes.num_actions):
        _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
        blocks.append(indicators(which, len(counts))[:, counts > 2])
    steps, cues = decisions.cues.nonzero()
    _, which, counts = np.unique(
        mixed(cues, decisions.advised[steps]), return_inverse=True, return_counts=True
    )
    shape = len(situations), len(counts)
    crossed = csr_array((np.full(len(steps), _CUE_WEIGHT), (steps, which)), shape)[:, counts > 10]
    return scipy.sparse.hstack([*blocks, crossed], "csr")
