"""Finds what decides both the replies and the outcome, and takes it out of the outcome.

Axes: E episodes, F features, L levels of a column, M targets.
"""

import shlex
from typing import NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax._util.errors import QldaError
from qlda_jax.data.episodes import Episodes
from qlda_jax.logs import ridge
from qlda_jax.logs.importing.traits import BEFORE, Trait, timing
from qlda_jax.text.corpus import Corpus, counts_of

_MOST_LEVELS, _NUM_BINS = 100, 10
_LEAST_PER_LEVEL = 5  # Episodes, on average, for a column that the user did not name.
_MOST_EPISODES, _MOST_WORDS = 20_000, 300
_RISK, _LEAST_SHARE = 0.01, 0.003  # Of each test; and of the variance that a column explains.
_WEIGHT = 10.0  # On a covariate's features, so that a ridge hardly shrinks them.
_LEAST_WITH_GOODBYE = 4  # Replies.


class Evidence(NamedTuple):
    """Some training episodes, none a copy of another."""

    numbers: np.ndarray
    episodes: Episodes
    words: np.ndarray  # [E, F]: whether their replies have each of the most used words.

    @classmethod
    def of(cls, episodes: Episodes, replies: Corpus, numbers: np.ndarray) -> Evidence:
        """The last reply of a long chat is left out: it tells the outcome more than it sways it."""
        numbers = numbers[:: -(-len(numbers) // _MOST_EPISODES)]
        own = episodes.select(numbers)
        counts = (
            own.time + 1 != np.where(own.length < _LEAST_WITH_GOODBYE, 0, own.length)[own.episode]
        )
        shape = len(numbers), len(replies)
        said = scipy.sparse.csr_array((1.0 * counts, (own.episode, own.chosen)), shape)
        has = (said @ counts_of(replies) > 0).astype(np.float32)
        share = has.mean(0)
        most = min(_MOST_WORDS, max(len(numbers) // 10, 1), np.count_nonzero(share % 1))
        return cls(numbers, own, has[:, np.argsort(np.abs(share - 0.5))[:most]].toarray())

    def confounds(self, trait: Trait) -> bool:
        """Whether a column predicts both the outcome and some word of the replies."""
        whole = _levels(trait)
        levels = np.unique(whole[self.numbers], return_inverse=True)[1]
        if whole.max() >= _MOST_LEVELS or not 0 < levels.max() < len(levels) / _LEAST_PER_LEVEL:
            return False
        ranks, common = scipy.stats.rankdata(self.episodes.returns), self.words.var(0) > 0.04
        return _predicts(levels, ranks[:, None]) and _predicts(levels, self.words[:, common])


def crosses(trait: Trait, groups: np.ndarray) -> bool:
    """Whether a column has a value in several groups. If not, training meets no test's value."""
    levels = _levels(trait)
    return len(np.unique(groups * (levels.max() + 1) + levels)) > levels.max() + 1


def choose(traits: list[Trait], evidence: Evidence) -> list[Trait]:
    """Returns the columns to adjust for, or asks about those that may have come after a reply."""
    chosen = [trait for trait in traits if trait.named or evidence.confounds(trait)]
    for trait in chosen:
        if _levels(trait).max() >= _MOST_LEVELS:
            raise QldaError(
                f"{trait.column} has over {_MOST_LEVELS} values, and not all are amounts. That is "
                "too many for a covariate; --group_column keeps such episodes in one split"
            )
    if unclear := [t.column for t in chosen if not t.named and timing(t.column) != BEFORE]:
        known = ",".join([trait.column for trait in chosen if trait.named] + unclear)
        names = ",".join(unclear)
        raise QldaError(
            f"both the replies and the outcome differ by {names}, so replies could get its credit. "
            f"If it was set before the chat, adjust for it with --covariates={shlex.quote(known)}. "
            f"If during or after, leave it out with --ignore_columns={shlex.quote(names)}"
        )
    return chosen


def features(traits: list[Trait]) -> scipy.sparse.csr_array:
    """Returns `[E, F]`: a flag for each level, and for an amount its standard score too."""
    blocks = []
    for trait in traits:
        levels = _levels(trait)
        blocks.append(scipy.sparse.eye_array(levels.max() + 1, format="csr")[levels])
        if trait.amounts is not None and np.isfinite(trait.amounts).any():
            score = (trait.amounts - np.nanmean(trait.amounts)) / (np.nanstd(trait.amounts) or 1)
            blocks.append(scipy.sparse.csr_array(np.nan_to_num(score).clip(-5, 5)[:, None]))
    return _WEIGHT * scipy.sparse.hstack(blocks, "csr", np.float32)


def adjusted(episodes: Episodes, known: scipy.sparse.csr_array, evidence: Evidence) -> Episodes:
    """Returns the episodes with the rewards that average covariates `[E, F]` would have brought.

    The replies' words are fitted beside the covariates, so that what they change stays in.
    """
    own = evidence.episodes
    last = own.reward[own.last]
    targets = np.stack([(own.returns - last) / (own.length - 1).clip(1), last], 1)
    x = np.hstack([known[evidence.numbers].toarray(), evidence.words], dtype=float)
    x, centre = x - x.mean(0), x.mean(0)[: known.shape[1]]
    weights = ridge.solve(x.T @ x, x.T @ targets, 1.0)[: known.shape[1]]
    shifts, is_last = known @ weights - centre @ weights, np.zeros(len(episodes.reward), int)
    is_last[episodes.last] = 1
    return episodes._replace(reward=episodes.reward - shifts[episodes.episode, is_last])


def _levels(trait: Trait) -> np.ndarray:
    """Numbers a column's values by first use, or its amounts by their tenth. Blank is one more."""
    values = trait.codes
    if trait.amounts is not None:
        values = np.nan_to_num(trait.amounts, nan=-np.inf)
        if len(np.unique(values)) > 2 * _NUM_BINS:
            edges = np.nanquantile(trait.amounts, np.linspace(0, 1, _NUM_BINS + 1)[:-1])
            values = np.searchsorted(edges, values, "right")
    _, first, which = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[which]  # Codes differ from process to process.


def _predicts(levels: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the mean of any of `targets` `[E, M]` differs by level, by χ² after Bonferroni."""
    targets = targets[:, np.ptp(targets, 0) > 0]
    if not targets.size:
        return False
    sizes, scores = np.bincount(levels), scipy.stats.zscore(targets)
    sums = scipy.sparse.eye_array(len(sizes), format="csr")[levels].T @ scores
    largest, freedom = np.max((sums**2).T @ (1 / sizes)), len(sizes) - 1
    clear = scipy.stats.chi2.sf(largest, freedom) < _RISK / targets.shape[1]
    return bool(clear and largest - freedom > _LEAST_SHARE * len(levels))
