"""Finds what choices are worth: a survey picks claims, and new episodes then test them."""

import collections
import itertools
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.data.episodes import Episodes
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.probing import intervals, telling
from qlda_jax.runs.probing.claims import Claim, Site, Survey, cases, claims_at, survey
from qlda_jax.runs.probing.plays import Asker, Plays, Question, Unrepeatable
from qlda_jax.runs.probing.rollouts import Rollouts
from qlda_jax.runs.probing.rules import find_rules
from qlda_jax.text.tokens import tokenize

_SURVEYED = 512  # Episodes.
_MOST_CLAIMS, _MOST_AFTER_SLIPS = 40, 12
_USUAL_COUNT, _MOST_COUNT = 500, 4000  # Visits at which a claim is tested.
_MOST_EPISODES = 10_000
_RISK = 0.01  # That any finding of a report has the wrong sign.
_ALIKE = 0.7  # The share of their words that two versions of one passage have in common.


class _Tested(NamedTuple):
    claim: Claim  # With the gains and the share of the new episodes.
    plays: Plays
    steps: np.ndarray


def probe(
    rollouts: Rollouts,
    replay: Episodes,
    budget: float,
    rng: np.random.Generator,
    policy: Policy | None = None,
) -> dict[str, Any]:
    """Returns the findings, the policy's usual route and some episodes (docs/explain.md).

    Args:
      rollouts: The final policy at its game.
      replay: Training episodes, whose rewards tell how far off an unseen outcome may be.
      budget: The effort to spend.
      rng: For the seeds.
      policy: The same, if it reads cues. Its rules are then tested too.
    """
    asker = Asker(rollouts, max(budget, rollouts.least_budget), rng)
    try:
        own, risk = asker.fresh(_SURVEYED, 0.06), _RISK / (2 if policy else 1)
        found = {}
        if policy:
            reach = float(
                max(np.ptp(replay.reward), np.ptp(np.append(replay.returns, own.returns)))
            )
            found["rules"] = find_rules(asker, policy, own, reach, risk, rng)
        found |= _probe(asker, own, float(np.ptp(replay.reward)), risk, rng)
        return found | {"played": asker.num_episodes}
    except Unrepeatable:
        return {"unrepeatable": True}


def _probe(
    asker: Asker, own: Plays, reach: float, risk: float, rng: np.random.Generator
) -> dict[str, Any]:
    texts = asker.rollouts.texts
    shares = {key: len(steps) / len(own) for key, steps in own.visits.items()}
    usual = survey(asker, own, shares, 0.4, rng)
    reach = max(reach, np.ptp(np.append(own.returns, usual.answers.plays.returns)))
    claims, sites = [], {key: [Site(key)] for key in shares}
    for key, table in usual.tables.items():
        parts = dict(cases(own, table))
        sites[key] = [Site(key, earlier) for earlier in parts]
        for site, part in zip(sites[key], parts.values(), strict=True):
            share = shares[key] * len(part.steps) / len(table.steps)
            claims += claims_at(own, part, site, share, share, reach)
    claims += _claims_after_slips(asker, shares, usual, reach, rng)
    wanted = {c.site.situation for c in claims} | {c.site.slip[0] for c in claims if c.site.slip}
    places = {
        key: telling.place(plays, plays.visits[key], texts)
        for plays in (usual.answers.plays, own)
        for key in wanted & plays.visits.keys()
    }
    claims = _worth_testing(claims, places, reach, min(_MOST_COUNT, asker.affordable / 3))
    tested = _test(asker, claims, shares, reach)
    sure = [
        one
        for one in tested
        if intervals.lower_bound(one.claim.gains, reach, risk / len(claims)) > 0
    ]
    sure.sort(key=lambda one: -_consequence(one.claim))
    proved = [one.claim for one in sure]
    return {
        "findings": [telling.finding(*one, reach, places, texts) for one in sure],
        "route": telling.route(own, sites, proved, texts),
        "episodes": telling.episodes(own, usual, proved, texts),
    }


def _claims_after_slips(
    asker: Asker, shares: dict[int, float], usual: Survey, reach: float, rng: np.random.Generator
) -> list[Claim]:
    """Looks at the situations off the policy's path, each by the slip that most leads there."""
    _, plays, question = usual.answers
    tries = np.bincount(question, minlength=len(usual.slips))
    odds = np.array([shares[key] for key, _ in usual.slips]) * (tries > 0)
    # How likely each replay is, if the policy makes one slip of those that it can.
    chance = (odds / (odds.sum() or 1) / tries.clip(1))[question]
    weights = {
        key: chance[plays.episode[steps]].sum()
        for key, steps in plays.visits.items()
        if key not in shares
    }
    claims = []
    for key, table in survey(asker, plays, weights, 0.15, rng).tables.items():
        episodes = plays.episode[plays.visits[key]]
        main = np.bincount(question[episodes], chance[episodes]).argmax()
        site, share = Site(key, None, usual.slips[main]), np.sum(question[episodes] == main)
        way = question[plays.episode[table.steps]]
        claims += [
            claim
            for claim in claims_at(plays, table, site, share / tries[main], weights[key], reach)
            # The advice must hold however the player came there.
            if np.all(np.bincount(way, claim.gains)[np.bincount(way) > 1] >= 0)
        ]
    return claims


def _worth_testing(
    claims: list[Claim], places: dict[int, Any], reach: float, most_count: float
) -> list[Claim]:
    """Keeps the most consequential that can be proved, and one of those that say the same."""
    kept: list[Claim] = []
    told: dict[tuple[Any, ...], list[set[str]]] = collections.defaultdict(list)
    for claim in sorted(claims, key=lambda claim: -_consequence(claim)):
        words = set(tokenize(places[claim.site.situation]["situation"]))
        same = told[claim.action, claim.rival, claim.site.earlier]
        if (
            intervals.samples_needed(claim.gains, reach) <= most_count
            and not any(len(words & other) >= _ALIKE * len(words | other) for other in same)
            and (not claim.site.slip or sum(bool(c.site.slip) for c in kept) < _MOST_AFTER_SLIPS)
        ):
            kept.append(claim)
            same.append(words)
    return kept[:_MOST_CLAIMS]


def _test(
    asker: Asker, claims: list[Claim], shares: dict[int, float], reach: float
) -> list[_Tested]:
    """Measures the claims again, on episodes that had no part in picking them."""
    if not claims:
        return []
    needed = [intervals.samples_needed(claim.gains, reach) for claim in claims]
    # With a small budget, those that tell most for their cost are proved first.
    turn = np.argsort(
        np.argsort([n / _consequence(c) for n, c in zip(needed, claims, strict=True)])
    )

    def questions(index: int, steps: np.ndarray, share: float, *actions: int) -> list[Question]:
        """`share` is that of the `steps` which will come to the claim's site."""
        count = np.arange(len(steps)) * share
        count = count[count < max(needed[index], _USUAL_COUNT * claims[index].weight ** 0.5)]
        priority = np.where(count < needed[index], turn[index], len(claims) + count)
        return [Question(steps[: len(count)], action, priority) for action in actions]

    def measure(plays: Plays, visits: dict[int, np.ndarray], share: float) -> list[_Tested]:
        asked = [
            question
            for i, steps in visits.items()
            for question in questions(i, steps, 1, claims[i].action, claims[i].rival)
        ]
        returns, found = asker.ask(plays, asked, share).returns, []
        for (i, steps), ours, theirs in zip(
            visits.items(), returns[::2], returns[1::2], strict=True
        ):
            if count := min(len(ours), len(theirs)):
                claim = claims[i]._replace(gains=ours[:count] - theirs[:count])
                if not claim.site.slip:
                    claim = claim._replace(share=(met := len(steps) / len(plays)), weight=met)
                found.append(_Tested(claim, plays, steps))
        return found

    slips = {i: slip for i, claim in enumerate(claims) if (slip := claim.site.slip)}
    rates = [c.share * (shares[c.site.slip[0]] if c.site.slip else 1) for c in claims]
    own = asker.fresh(
        int(np.clip(max(np.divide(needed, rates)), _USUAL_COUNT, _MOST_EPISODES)), 0.2
    )
    on_path = {i: own.visits_of(*c.site[:2]) for i, c in enumerate(claims) if i not in slips}
    tested = measure(own, on_path, 0.8 if slips else 1)
    asked = (questions(i, own.visits_of(at), claims[i].share, a) for i, (at, a) in slips.items())
    _, slipped, question = asker.ask(own, list(itertools.chain(*asked)), 0.5)
    off_path = {}
    for number, i in enumerate(slips):
        steps = slipped.visits_of(claims[i].site.situation)
        off_path[i] = steps[question[slipped.episode[steps]] == number]
    return tested + measure(slipped, off_path, 1)


def _consequence(claim: Claim) -> float:
    return float(claim.gains.mean()) * claim.weight
