"""Puts what a probe measured into whole texts: findings, the usual route, and episodes."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qlda_jax.data import export
from qlda_jax.data.episodes import Played
from qlda_jax.runs.probing import intervals
from qlda_jax.runs.probing.claims import LEAST_VISITS, Claim, Site, Survey
from qlda_jax.runs.probing.plays import Plays
from qlda_jax.text.bags import Sides

_LEAST_SHARE = 0.05  # Of the episodes, for a situation to be on the route.
_MOST_STOPS = 60
_NUM_OWN, _NUM_SLIPS = 4, 3

Texts = Sides[list[str]]
Row = dict[str, Any]


def finding(
    claim: Claim,
    plays: Plays,
    steps: np.ndarray,
    reach: float,
    places: Mapping[int, Row],
    texts: Texts,
) -> Row:
    """Returns an entry of findings.json, for a claim that was tested at these visits."""
    slip = claim.site.slip
    return places[claim.site.situation] | {
        "earlier": _earlier(claim.site, texts),
        "action": texts.action[claim.action],
        "rival": texts.action[claim.rival],
        "effect": float(claim.gains.mean()),
        "interval": intervals.interval(claim.gains, reach),
        "count": len(claim.gains),
        "share": float(claim.share),
        "followed": float(np.mean(plays.chosen[steps] == claim.action)),
        "rival_taken": float(np.mean(plays.chosen[steps] == claim.rival)),
        "slip": slip and places[slip[0]] | {"action": texts.action[slip[1]]},
    }


def route(
    plays: Plays, sites: Mapping[int, list[Site]], proved: Sequence[Claim], texts: Texts
) -> list[Row]:
    """Returns what the policy does in its usual situations, in the order of play.

    A stop begins a `branch` if no episode meets both it and the stop before.
    """
    least = max(LEAST_VISITS, _LEAST_SHARE * len(plays))
    usual = [key for key, steps in plays.visits.items() if len(steps) >= least][:_MOST_STOPS]

    def usual_action(site: Site) -> tuple[int, int]:
        steps = plays.visits_of(site.situation, site.earlier)
        return collections.Counter(plays.chosen[steps].tolist()).most_common(1)[0]

    def worth_telling(cases: list[Site]) -> list[Site]:
        differ = len({usual_action(site)[0] for site in cases}) > 1
        return (
            cases if differ or any(c.site in cases for c in proved) else [Site(cases[0].situation)]
        )

    stops, before = [], np.arange(len(plays))
    for site in (site for key in _in_order(plays, usual) for site in worth_telling(sites[key])):
        steps, (action, count) = plays.visits_of(site.situation, site.earlier), usual_action(site)
        stop = {
            "earlier": _earlier(site, texts),
            "action": texts.action[action],
            "share": len(steps) / len(plays),
            "followed": count / len(steps),
            "branch": not np.isin(plays.episode[steps], before).any(),
            "findings": [number for number, claim in enumerate(proved) if claim.site == site],
        }
        stops.append(place(plays, steps, texts) | stop)
        before = plays.episode[steps]
    return stops


def episodes(own: Plays, usual: Survey, proved: Sequence[Claim], texts: Texts) -> list[Row]:
    """Returns plays that pass the findings' situations, the worst play, and costly slips."""
    on_path = [claim for claim in proved if not claim.site.slip]
    shows = np.zeros((len(own), len(on_path)))
    for column, claim in zip(shows.T, on_path, strict=True):
        column[own.episode[own.visits_of(*claim.site[:2])]] = claim.gains.mean() * claim.weight
    chosen: list[int] = []
    while len(chosen) < _NUM_OWN and (shows.any() or not chosen):
        chosen.append(int(np.lexsort((own.episodes.length, -shows.sum(1)))[0]))
        shows = shows * (shows[chosen[-1]] == 0)
    if own.returns.min() < own.returns[chosen].min():
        chosen.append(int(own.returns.argmin()))
    shown = [_episode(own, e, f"Play {number}", texts) for number, e in enumerate(chosen, 1)]
    _, replays, question = usual.answers
    slips = dict.fromkeys((claim.site.situation, claim.rival) for claim in on_path)
    tried = [np.flatnonzero(question == usual.slips.index(slip)) for slip in slips]
    for number, found in enumerate([own for own in tried if len(own)][:_NUM_SLIPS], 1):
        typical = found[np.argsort(replays.returns[found])[len(found) // 2]]
        shown.append(_episode(replays, typical, f"Slip {number}", texts))
    return shown


def place(plays: Plays, steps: np.ndarray, texts: Texts) -> Row:
    """Returns the passage and the choices of the situation at which these are visits."""
    return {
        "situation": texts.observation[plays.episodes.observation[steps[0]]],
        "choices": [texts.action[action] for action in plays.offered(steps[:1])[0]],
    }


def _earlier(site: Site, texts: Texts) -> str | None:
    return None if site.earlier is None else texts.observation[site.earlier]


def _in_order(plays: Plays, situations: list[int]) -> list[int]:
    """Puts each situation after those that mostly precede it, and keeps a branch together."""
    time = np.full((len(plays), len(situations)), np.nan)
    for column, key in zip(time.T, situations, strict=True):
        column[plays.episode[plays.visits[key]]] = plays.time[plays.visits[key]]
    precedes = np.sum(time[:, :, None] < time[:, None], 0)
    together = precedes + precedes.T
    waits = (precedes - precedes.T).clip(0) / np.isfinite(time).sum(0)
    order, left = [], list(range(len(situations)))
    alike = np.zeros(len(left))
    while left:
        order.append(left.pop(np.lexsort((-alike[left], waits[left][:, left].sum(0)))[0]))
        alike = alike / 2 + together[order[-1]]
    return [situations[index] for index in order]


def _episode(plays: Plays, number: int, title: str, texts: Texts) -> Row:
    episode, slip = plays.episodes.select(np.array([number])), plays.trials.time[number].max()
    return {
        "title": title,
        "steps": list(export.decisions(Played(episode, texts))),
        "slip": int(slip) if slip >= 0 else None,
        "ending": texts.observation[plays.endings[number]],
        "cut_off": bool(episode.cut_off[0]),
    }
