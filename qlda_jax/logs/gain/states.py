"""Weighs a step by how often the advice leads to its state: marginalised importance sampling.

Where the same texts recur, episodes that came by different ways can so be pieced together. A state
is a situation, and those earlier events which the training episodes show to matter from there on.

Axes: N steps, S states, V events.
"""

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
import scipy.special
from scipy.sparse import csr_array

from qlda_jax.logs.effects.talks import earlier, so_far
from qlda_jax.logs.gain.decisions import Correction, Decisions
from qlda_jax.text.grams import indicators, mixed

_LEAST_RECURRENCE = 10  # Steps per situation, on average.
_MOST_EVENTS, _MOST_KEPT = 400, 24
_RISK = 1e-5  # Of keeping an event that does not matter, in one test.
_CLEAR = 2.5  # Standard errors.
_LEAST_EFFECTIVE = 10
_MOST_UNKNOWN = 0.1  # The chance of coming to a state without evidence.


def correction(decisions: Decisions) -> Correction | None:
    """Follows the advice to the end, unless that leads where the logs have not been."""
    episodes, follows, trains = decisions.episodes, decisions.follows, decisions.trains
    situations = _numbered(decisions.situations)
    if len(situations) < _LEAST_RECURRENCE * (situations.max() + 1):
        return None
    if (states := _states(decisions, situations)) is None:
        return None
    flags, goes_on = indicators(states, states.max() + 1), decisions.next_of(states + 1) > 0
    learned, tested = (flags.T @ (follows & own) for own in (trains, decisions.tests))
    means = (flags * (follows & trains)[:, None] / learned.clip(1)).T.tocsr()  # [S, N]
    moves = means @ (flags[np.roll(np.arange(len(states)), -1)] * goes_on[:, None])
    system = (scipy.sparse.eye_array(len(learned)) - (1 - 1e-6) * moves.astype(float)).tocsc()
    returns = episodes.returns_to_go(1.0)
    # A state that training never followed the advice in has the logged return, and is unknown.
    guess = flags.T @ returns / flags.sum(0) * (learned == 0)
    values = scipy.sparse.linalg.spsolve(system, means @ episodes.reward + guess)[states]
    starts = flags[episodes.start[decisions.held_out]].mean(0).astype(float)
    visits = scipy.sparse.linalg.spsolve(system.T.tocsc(), starts)
    unknown = visits @ ((learned == 0) | (tested == 0))
    if unknown > _MOST_UNKNOWN or visits.sum() > 1.01 * episodes.length.max():
        return None
    count = decisions.held_out.sum()
    weights = (count * visits / tested.clip(1))[states] * (follows & decisions.tests)
    misses = episodes.reward + decisions.next_of(values) - values
    effective = visits.sum() / np.sum(visits**2 / tested.clip(1))
    shares = (visits / learned.clip(1))[states] * (follows & trains)
    if effective < _LEAST_EFFECTIVE or _strays_matter(decisions, flags, shares, misses):
        return None
    variances = means @ misses**2 * learned / (learned - 1).clip(1)
    least_error = np.sqrt(np.sum(visits**2 * variances / tested.clip(1)))
    return Correction(values, weights, None, effective, least_error, unknown * np.ptp(returns) / 2)


def _strays_matter(
    decisions: Decisions, flags: csr_array, shares: np.ndarray, misses: np.ndarray
) -> bool:
    """Whether a state goes on otherwise for episodes that had often left the advice."""
    episodes = decisions.episodes
    strays = so_far(episodes, 1.0 * ~decisions.follows)
    usual = flags.T @ (shares * strays) / (flags.T @ shares).clip(1e-30)
    sums = np.add.reduceat(shares * (strays - flags @ usual) * misses, episodes.start)
    return bool(abs(sums.sum()) > _CLEAR * np.linalg.norm(sums) + 1e-4 * np.ptp(episodes.returns))


def _states(decisions: Decisions, situations: np.ndarray) -> np.ndarray | None:
    """Parts situations by earlier events, until none tells any more about the next step."""
    episodes, rows, heard = decisions.episodes, np.flatnonzero(decisions.trains), decisions.heard
    strays = ~decisions.follows[:, None]
    kinds = [_flags(own) for own in (heard, mixed(heard, decisions.said), episodes.time)]
    now = scipy.sparse.hstack([*kinds, kinds[0] * strays, kinds[2] * strays], "csr")
    events = earlier(episodes, now[:, np.argsort(-now.sum(0), kind="stable")[:_MOST_EVENTS]])
    following, size = decisions.next_of(situations + 1), situations.max() + 2
    backwards = csr_array((np.ones(len(following)), (following, situations + 1)), (size, size))
    states, before = situations, events[rows]
    for _ in range(_MOST_KEPT):
        choices, reward = _numbered(mixed(states, decisions.said)[rows]), episodes.reward[rows]
        usual = (np.bincount(choices, reward) / np.bincount(choices))[choices]
        outcomes = mixed(following[rows], reward > usual + 1e-9)
        if not (found := _dependence(situations[rows], choices, outcomes, before)):
            return states
        # The event must be remembered wherever the step that it bears on may yet come.
        leads = scipy.sparse.csgraph.breadth_first_order(backwards, found[0] + 1)[0]
        matters = np.isin(situations + 1, leads) & (events[:, [found[1]]].toarray()[:, 0] > 0)
        states = _numbered(mixed(states, matters))
    return None


def _dependence(
    situations: np.ndarray, choices: np.ndarray, outcomes: np.ndarray, events: csr_array
) -> tuple[int, int] | None:
    """Returns the situation and event that most clearly bear on what follows a choice (G-test)."""
    cells, own = _flags(mixed(choices, outcomes)).T.tocsr(), _flags(choices)
    owners = (cells @ own).sign().T
    pools = (indicators(situations, situations.max() + 1).T @ own).sign()
    having, total = (cells @ events).toarray().astype(float), cells.sum(1)[:, None].astype(float)

    def likelihood(counts: np.ndarray) -> np.ndarray:
        sums = owners @ counts
        return owners @ scipy.special.xlogy(counts, counts) - scipy.special.xlogy(sums, sums)

    gains = 2 * pools @ (likelihood(having) + likelihood(total - having) - likelihood(total))
    varies = (owners @ having > 0) & (owners @ (total - having) > 0)
    freedom = pools @ (varies * (owners.sum(1) - 1)[:, None])
    excess = (
        gains
        / scipy.special.chdtri(np.arange(freedom.max() + 1).clip(1), _RISK)[freedom.astype(int)]
    )
    situation, event = np.unravel_index(excess.argmax(), excess.shape)
    return (int(situation), int(event)) if excess.max() > 1 else None


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def _flags(keys: np.ndarray) -> csr_array:
    return indicators(own := _numbered(keys), own.max() + 1)
