"""Picks phrases on one half of the groups, and measures them on the other.

A cue is a phrase of the text that a reply answers.

Axes: N steps, C cues, P phrases of replies.
"""

import copy
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from qlda_jax._util.printable import shorten
from qlda_jax.data.episodes import Episodes
from qlda_jax.logs.effects import estimation
from qlda_jax.logs.effects.phrases import Phrases
from qlda_jax.logs.stored import COVARIATES
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import Corpus, texts_of

_LEAST_GROUPS = 10  # In each half, that say a phrase and that do not.
_MOST_CLAIMS, _MOST_CUES = 16, 500
_RISK = 0.02  # That a report on noise holds any finding.
_NUM_FEATURES = 300  # For each of four parts of the dialogue so far.
_MOST_STEPS, _MOST_OWNERS = 16, 100  # That get a feature each.
_LEAST_OVERLAP = 0.1  # The share of a phrase's use that the dialogue so far does not foretell.
_VISIBLE_ERRORS, _LEAST_FOR_POWER = 6.5, 200  # Standard errors of one half; and groups.
_NUM_EXAMPLES, _EXAMPLE_LENGTH = 2, 300


class _Claim(NamedTuple):
    cue: int | None
    phrase: int
    sign: float


class Effects:
    """What the phrases of some logged episodes change (docs/explain.md)."""

    def __init__(
        self, episodes: Episodes, corpora: Sides[Corpus], owners: Mapping[str, np.ndarray]
    ) -> None:
        """`owners` are as `stored.read_owners` describes."""
        self._logs = _Logs(episodes, corpora, owners)
        self.num_groups = int(self._logs.groups.max()) + 1

    def find(self, allowed: Sides[Collection[str]] | None = None) -> list[dict[str, Any]]:
        """Returns entries of findings.json, the most consequential first.

        With `allowed`, the only words that may be shown, nothing is quoted.
        """
        logs = self._logs
        lots = np.random.default_rng(0).permutation(self.num_groups)[logs.groups] % 2
        picking, testing = np.flatnonzero(lots), np.flatnonzero(1 - lots)
        if self.num_groups <= 4 * _LEAST_GROUPS or not logs.phrases.action.listed:
            return []
        claims = list(_pick(logs, picking, allowed))
        found = [
            (abs(estimate.effect) * len(steps), _finding(logs, claim, estimate, steps, not allowed))
            for claim, estimate, steps in _measure(logs, testing, claims)
            if claim.sign * estimate.effect > estimate.reach(_RISK / len(claims))
        ]
        return [finding for _, finding in sorted(found, key=lambda pair: -pair[0])]

    def test(self, phrase: str) -> dict[str, Any]:
        """Measures a phrase on all episodes. Without enough to compare, there is no `effect`."""
        logs = copy.copy(self._logs)
        logs.phrases = logs.phrases._replace(action=copy.copy(logs.phrases.action))
        claim, steps = _Claim(None, logs.phrases.action.add(phrase), 0), np.arange(len(logs.time))
        for _, estimate, own in _measure(logs, steps, [claim]):
            return _finding(logs, claim, estimate, own, quotes=False) | {"action": phrase}
        return {"action": phrase, "effect": None}

    def least_visible(self) -> float | None:
        """Returns an effect that `find` would mostly show, of a phrase in one episode in five."""
        if self.num_groups < _LEAST_FOR_POWER:
            return None
        spread = self._logs.returns[self._logs.time == 0].std()
        sizes = np.bincount(self._logs.groups[self._logs.time == 0])
        half = sizes.sum() ** 2 / np.sum(sizes**2) / 2  # Unequal groups count for fewer.
        return float(_VISIBLE_ERRORS * spread / np.sqrt(half * 0.2 * 0.8)) or None


class _Logs:
    def __init__(
        self, episodes: Episodes, corpora: Sides[Corpus], owners: Mapping[str, np.ndarray]
    ) -> None:
        self.ids, self.texts = Sides(episodes.observation, episodes.chosen), texts_of(corpora)
        self.phrases = Sides(*map(Phrases, corpora, self.ids, [2 * _LEAST_GROUPS] * 2))
        self.episode, self.time = episodes.episode, episodes.time
        self.returns = episodes.returns_to_go(1.0)
        owners = dict(owners)
        self.covariates = owners.pop(COVARIATES, np.zeros((len(episodes.length), 0)))
        self.owners = [
            np.unique(own, return_inverse=True)[1][self.episode] for own in owners.values()
        ]
        self.groups = self.owners[list(owners).index("groups")]

    def uses(self, claim: _Claim, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns whether these steps have the claim's cue, and whether its phrase."""
        cues, phrases = (side.used for side in self.phrases)
        here = np.ones(len(steps)) if claim.cue is None else cues[:, claim.cue].toarray()[steps]
        return here > 0, phrases[:, claim.phrase].toarray()[steps] > 0

    def support(self, steps: np.ndarray, said: np.ndarray) -> int:
        """Returns the number of groups on the smaller side of a comparison."""
        return min(len(np.unique(self.groups[steps[side]])) for side in (said, ~said))

    def before(self, steps: np.ndarray, claims: Collection[_Claim] = ()) -> np.ndarray:
        """Returns features `[N, F]` of all that preceded the replies of some whole episodes."""
        time, blocks = self.time[steps], []
        named = [c.cue for c in claims if c.cue is not None], [c.phrase for c in claims]
        for side, (phrases, own) in enumerate(zip(self.phrases, named, strict=True)):
            columns = sorted({*range(len(phrases.listed))[:_NUM_FEATURES], *own})
            now = phrases.used[steps][:, columns].toarray()
            earlier = np.cumsum(now, 0) - now
            last = np.roll(now, 1, 0) * (time > 0)[:, None] if side else now
            blocks += [last, earlier > earlier[np.arange(len(steps)) - time]]
        blocks.append(time.clip(max=_MOST_STEPS - 1)[:, None] == np.arange(_MOST_STEPS))
        blocks += [
            own[steps, None] == np.unique(own) for own in self.owners if own.max() < _MOST_OWNERS
        ]
        return np.hstack([*blocks, self.covariates[self.episode[steps]]], dtype=np.float32)


def _pick(
    logs: _Logs, steps: np.ndarray, allowed: Sides[Collection[str]] | None
) -> Iterator[_Claim]:
    """Yields the claim that explains most of what the earlier ones have left."""
    left = estimation.residuals(logs.before(steps), logs.returns[steps, None], logs.groups[steps])
    cues, phrases = map(Phrases.telling, logs.phrases, allowed or (None, None))
    cues, left = cues[:_MOST_CUES], left[:, 0]
    if not len(phrases) or left.std() <= 1e-3 * logs.returns[steps].std() or not np.ptp(left):
        return
    left = left.clip(*np.quantile(left, [0.005, 0.995]))
    always = np.ones((len(steps), 1), np.float32)
    heard = scipy.sparse.hstack([always, logs.phrases.observation.used[steps][:, cues]]).T.tocsr()
    said = logs.phrases.action.used[steps][:, phrases]
    count, total = (heard @ said).toarray(), heard.sum(1)[:, None]  # [C, P]
    free = np.minimum(count, total - count) >= _LEAST_GROUPS
    share, least = count / total.clip(1), 1e-3 * left.var()
    # Among more candidates, chance alone brings a better score.
    handicap = np.c_[[2 * np.log(1 + free[own].sum()) for own in (0, slice(None))]]
    handicap = handicap[np.arange(len(free)).clip(max=1)]
    num_found = 0
    for _ in range(4 * _MOST_CLAIMS):
        sums = (heard @ (said * left[:, None])).toarray() - share * (heard @ left)[:, None]
        scores = sums**2 / (count * (1 - share)).clip(1) / (left.var() + least) - handicap / 2
        row, column = np.unravel_index(np.argmax(scores * free), free.shape)
        if scores[row, column] <= 2 or not free[row, column] or num_found == _MOST_CLAIMS:
            return
        cue = cues[row - 1].item() if row else None
        claim = _Claim(cue, phrases[column].item(), np.sign(sums[row, column]))
        here, has = logs.uses(claim, steps)
        free[row, column] = False
        if logs.support(steps[here], has[here]) >= _LEAST_GROUPS:
            centred = here * (has - share[row, column])
            left, num_found = left - centred * (centred @ left) / (centred @ centred), num_found + 1
            yield claim


def _measure(
    logs: _Logs, steps: np.ndarray, claims: list[_Claim]
) -> Iterator[tuple[_Claim, estimation.Estimate, np.ndarray]]:
    """Yields the claims that these steps can test, each with the steps that say its phrase."""
    if not claims:
        return
    uses = [logs.uses(claim, steps) for claim in claims]
    targets = np.stack([logs.returns[steps], *(has for _, has in uses)], 1)
    outcome, *unforetold = estimation.residuals(
        logs.before(steps, claims), targets, logs.groups[steps]
    ).T
    for claim, (here, has), said in zip(claims, uses, unforetold, strict=True):
        own = steps[here]
        support = logs.support(own, has[here])
        if support >= _LEAST_GROUPS and said[here].var() >= _LEAST_OVERLAP * has[here].var():
            units = logs.episode[own], logs.groups[own]
            estimate = estimation.slope(
                said[here], outcome[here], *units, outcome.std(), support - 1
            )
            yield claim, estimate, own[has[here]]


def _finding(
    logs: _Logs, claim: _Claim, estimate: estimation.Estimate, steps: np.ndarray, quotes: bool
) -> dict[str, Any]:
    cue, phrase = (
        None if own is None else side.written(own) if quotes else " ".join(side.listed[own])
        for side, own in zip(logs.phrases, (claim.cue, claim.phrase), strict=True)
    )
    pairs = dict.fromkeys(zip(*(ids[steps].tolist() for ids in logs.ids), strict=True))
    reach = estimate.reach(0.025)
    return {
        "situation": cue,
        "earlier": None,
        "action": phrase,
        "rival": None,
        "effect": estimate.effect,
        "interval": [estimate.effect - reach, estimate.effect + reach],
        "count": len(steps),
        "groups": len(np.unique(logs.groups[steps])),
        "examples": [
            {
                side: shorten(texts[own], _EXAMPLE_LENGTH)
                for side, texts, own in zip(Sides._fields, logs.texts, pair, strict=True)
            }
            for pair in list(pairs)[: _NUM_EXAMPLES * quotes]
        ],
    }
