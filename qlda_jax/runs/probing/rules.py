"""Rules that hold from game to game: an action with some match earns more than one without.

Where no passage recurs, no finding about one can be measured. The policy's own reasons suggest
these rules, and new episodes then test them.
"""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.data import export
from qlda_jax.data.episodes import Played
from qlda_jax.envs.protocol import Turn
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.probing import intervals
from qlda_jax.runs.probing.plays import Asker, Plays, Question
from qlda_jax.text.cues.matching import head_of, words_of
from qlda_jax.text.cues.reader import Link, Reader

_MOST_EXPLAINED = 200  # Steps.
_MOST_RULES, _LEAST_USES = 8, 4
_MOST_EPISODES = 300

Gist = tuple[str, str]  # An action and a sentence, around a blank for what they share.


class _Visit(NamedTuple):
    step: int
    rival: int  # Its place among the step's actions.
    turn: Turn
    link: Link


def find_rules(
    asker: Asker, policy: Policy, seen: Plays, reach: float, risk: float, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Returns the rules that are proved, with a chance of `risk` that any has the wrong sign."""
    if not (gists := _suggested(asker, policy, seen)):
        return []
    own = asker.fresh(_MOST_EPISODES, 0.2)
    visits = _visits(asker, policy, own, gists, rng)
    asked = [
        Question(steps, own.offered(steps)[0, visit.rival].item(), np.array([turn]))
        for found in visits.values()
        for turn, visit in enumerate(found)
        for steps in [np.array([visit.step])]
    ]
    answers, rules = iter(asker.ask(own, asked, 0.7).returns), []
    for (action, said), found in visits.items():
        pairs = [(own.returns[own.episode[visit.step]], next(answers)) for visit in found]
        gains = np.concatenate([ours - theirs for ours, theirs in pairs] or [[]])
        if len(gains) > 1 and intervals.lower_bound(gains, reach, risk / len(gists)) > 0:
            step, rival, turn, link = found[int(np.argmin(np.abs(gains - np.median(gains))))]
            example = {
                "situation": turn.text,
                "action": turn.actions[own.episodes.choice[step]],
                "rival": turn.actions[rival],
                "sentence": link.written,
                "steps_back": link.steps_back,
            }
            measured = {"effect": float(gains.mean()), "interval": intervals.interval(gains, reach)}
            counts = {"count": len(gains), "share": len(found) / len(own)}
            rules.append({"action": action, "said": said, **measured, **counts, "example": example})
    return sorted(rules, key=lambda rule: -rule["effect"] * rule["share"])


def _steps(asker: Asker, plays: Plays) -> Iterator[tuple[int, Turn, int]]:
    """Yields the number, the turn and the choice of each step that has one."""
    rows = export.decisions(Played(plays.episodes, asker.rollouts.texts))
    for step, row in zip(np.flatnonzero(plays.episodes.choice >= 0).tolist(), rows, strict=True):
        yield step, Turn(row["observation"], row["candidates"]), int(plays.episodes.choice[step])


def _others(reader: Reader, turn: Turn, choice: int) -> list[int]:
    """Returns the other actions of the choice's kind, or else all the others."""
    kinds = [head_of(words_of(reader.tokenizer, action)) for action in turn.actions]
    others = [i for i, action in enumerate(turn.actions) if action != turn.actions[choice]]
    return [i for i in others if kinds[i] == kinds[choice]] or others


def _suggested(asker: Asker, policy: Policy, plays: Plays) -> list[Gist]:
    """Returns the matches on which most of the policy's choices rest, for different words."""
    things, reader = collections.defaultdict(list), Reader(policy.state.corpora.action.tokenizer)
    for step, turn, choice in _steps(asker, plays):
        if step >= _MOST_EXPLAINED:
            break
        if not plays.time[step]:
            policy.reset()
        if others := _others(reader, turn, choice):
            values = policy.values(*turn[:2])
            for match, link in policy.deletions(
                turn, choice, max(others, key=values.__getitem__)
            ).matches():
                if match.decisive and match.place == "choice":
                    things[link.match.gist].append(match.words)
        policy.act(*turn[:2], choice)
    general = [g for g, own in things.items() if len(own) >= _LEAST_USES and len(set(own)) > 1]
    return sorted(general, key=lambda gist: -len(things[gist]))[:_MOST_RULES]


def _visits(
    asker: Asker, policy: Policy, plays: Plays, gists: list[Gist], rng: np.random.Generator
) -> dict[Gist, list[_Visit]]:
    """Returns the first step of each episode at which the choice has a match that a rival lacks."""
    visits: dict[Gist, list[_Visit]] = {gist: [] for gist in gists}
    for step, turn, choice in _steps(asker, plays):
        if not plays.time[step]:
            reader, wanted = Reader(policy.state.corpora.action.tokenizer), set(gists)
        reader.read(turn.text)
        for link in reader.links(turn.actions[choice]):
            if (gist := link.match.gist) in wanted and (
                rivals := [
                    index
                    for index in _others(reader, turn, choice)
                    if all(own.match.gist != gist for own in reader.links(turn.actions[index]))
                ]
            ):
                wanted.remove(gist)
                visits[gist].append(_Visit(step, int(rng.choice(rivals)), turn, link))
    return visits
