"""Findings about phrases: each is picked on one half of the groups, and confirmed on the other."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from qlda_jax._util.printable import shorten
from qlda_jax.logs.effects import phrases
from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.claims import LEAST_GROUPS, Choices, Claim, Trial
from qlda_jax.logs.effects.estimation import Estimate
from qlda_jax.logs.effects.talks import (
    ALWAYS,
    HEARD,
    HEARD_EARLIER,
    PLACES,
    STEP,
    STEPS,
    keys_of,
)
from qlda_jax.text.bags import Sides
from qlda_jax.text.grams import mixed, words_in
from qlda_jax.text.words import is_telling

RISK = 0.01  # That one search confirms anything in noise. A report makes three.
_MOST_PHRASES, _MOST_CUES, _MOST_EARLIER = 3000, 500, 150
_VISIBLE_ERRORS, _LEAST_FOR_POWER = 6.0, 200  # Standard errors of one half; and groups.
_NUM_EXAMPLES, _EXAMPLE_LENGTH, _MOST_SPELLINGS = 2, 300, 200

Entry = dict[str, Any]


class Finding(NamedTuple):
    """A confirmed claim: the key of its cue, the code of its phrase, and the steps with both."""

    cue: int
    phrase: int
    estimate: Estimate
    steps: np.ndarray


def keys_and_codes(findings: Sequence[Finding]) -> np.ndarray:
    """Returns their cues and their phrases, `[2, findings]`."""
    return np.array([own[:2] for own in findings], np.int64).reshape(-1, 2).T


class Effects:
    """What the phrases of some logged episodes change (docs/explain.md)."""

    def __init__(self, adjuster: Adjuster) -> None:
        self._adjuster, self._talks = adjuster, adjuster.talks
        self._words = Sides(*(list(side.vocabulary) for side in adjuster.talks.corpora))
        self._steps = np.arange(len(self._talks))

    def find(self, allowed: Sides[Collection[int]] | None = None) -> list[Finding]:
        """Returns findings, the most consequential first, in the words `allowed` if not in any."""
        adjuster, talks = self._adjuster, self._talks
        heard, said = map(self._telling, (0, 1), allowed or (None, None))
        if adjuster.num_groups <= 4 * LEAST_GROUPS or not len(said):
            return []
        # The grams of a stock text come together, and would crowd out all other cues.
        texts = np.unique(talks.ids.observation)
        digests = talks.has(0, heard)[texts].astype(np.uint64).T @ mixed(texts)
        heard = heard[np.sort(np.unique(digests, return_index=True)[1])]
        now, earlier = keys_of(HEARD, heard), keys_of(HEARD_EARLIER, heard)
        keys = np.concatenate([[ALWAYS], now[:_MOST_CUES], earlier[:_MOST_EARLIER], STEPS[:-1]])
        choices = Choices(adjuster, talks.before(keys), talks.has(1, said)[talks.ids.action])
        lots = np.random.default_rng(0).permutation(adjuster.num_groups)[adjuster.groups] % 2
        confirmed = [
            Trial(choices, self._steps[lots != lot], claims).confirm(RISK)
            for lot in (0, 1)
            if (claims := list(choices.pick(self._steps[lots == lot])))
        ]
        if not (claims := [c for own in itertools.zip_longest(*confirmed) for c in own if c]):
            return []
        trial = Trial(choices, self._steps, list(dict.fromkeys(claims)))
        found = [
            Finding(int(keys[claim.cue]), int(said[claim.said]), own, trial.steps_of(claim))
            for claim, own in trial.prune(RISK / 10).items()
        ]
        return sorted(found, key=lambda one: -abs(one.estimate.effect) * len(one.steps))

    def describe(self, finding: Finding, quotes: bool = True) -> Entry:
        """Returns an entry of findings.json. Without `quotes`, it has only the claim's words."""
        code, place = divmod(finding.cue, len(PLACES))
        cue = None if place == STEP else self._spelled(0, code, quotes)
        return evidence_for(self._adjuster, finding.estimate, finding.steps, quotes) | {
            "situation": cue if place == HEARD else None,
            "earlier": cue if place == HEARD_EARLIER else None,
            "step": code if place == STEP and code >= 0 else None,
            "action": self._spelled(1, finding.phrase, quotes),
        }

    def test(self, phrase: str) -> Entry:
        """Measures a phrase on all episodes. Without enough to compare, there is no `effect`."""
        talks, split = self._talks, self._talks.corpora.action.tokenizer
        words = split(phrase)
        has = np.array([phrases.position(words, split(t)) is not None for t in talks.texts.action])
        said = csr_array(has[talks.ids.action, None], dtype=np.float32)
        choices = Choices(self._adjuster, talks.before(np.array([ALWAYS])), said)
        trial = Trial(choices, self._steps, [Claim(0, 0)])
        for claim, estimate in trial.measure().items():
            found = evidence_for(self._adjuster, estimate, trial.steps_of(claim), quotes=False)
            return found | {"action": phrase}
        return {"action": phrase, "effect": None}

    def least_visible(self) -> float | None:
        """Returns an effect that `find` would mostly show, of a phrase in one episode in five."""
        adjuster, first = self._adjuster, self._talks.episodes.start
        if adjuster.num_groups < _LEAST_FOR_POWER:
            return None
        sizes = np.bincount(adjuster.groups[first])
        half = sizes.sum() ** 2 / np.sum(sizes**2) / 2  # Unequal groups count for fewer.
        spread = adjuster.returns[first].std()
        return float(_VISIBLE_ERRORS * spread / np.sqrt(half * 0.2 * 0.8)) or None

    def _telling(self, side: int, allowed: Collection[int] | None) -> np.ndarray:
        """Returns the codes of the recurring grams that say something."""
        known, codes = (
            self._words[side],
            self._talks.commonest(side, 2 * LEAST_GROUPS, _MOST_PHRASES),
        )

        def serves(ids: list[int]) -> bool:
            shown = allowed is None or all(own in allowed for own in ids)
            return shown and any(is_telling(known[own]) for own in ids)

        return codes[[at for at, code in enumerate(codes) if serves(words_in(code, len(known)))]]

    def _spelled(self, side: int, code: int, quotes: bool) -> str:
        talks, known = self._talks, self._words[side]
        words = [known[own] for own in words_in(code, len(known))]
        if not quotes:
            return " ".join(words)
        ids = np.intersect1d(talks.has(side, np.array([code])).nonzero()[0], talks.ids[side])
        texts = (talks.texts[side][own] for own in ids[:: -(-len(ids) // _MOST_SPELLINGS)])
        return phrases.written(words, texts, talks.corpora[side].tokenizer)


def evidence_for(adjuster: Adjuster, estimate: Estimate, steps: np.ndarray, quotes: bool) -> Entry:
    """Returns what all entries of findings.json have."""
    talks = adjuster.talks
    pairs = dict.fromkeys(zip(*(ids[steps].tolist() for ids in talks.ids), strict=True))
    return dict.fromkeys(("situation", "earlier", "action", "rival")) | {
        "effect": estimate.effect,
        "interval": estimate.interval,
        "count": len(steps),
        "groups": len(np.unique(adjuster.groups[steps])),
        "examples": [
            {
                side: shorten(texts[own], _EXAMPLE_LENGTH)
                for side, texts, own in zip(Sides._fields, talks.texts, pair, strict=True)
            }
            for pair in list(pairs)[: _NUM_EXAMPLES * quotes]
        ],
    }
