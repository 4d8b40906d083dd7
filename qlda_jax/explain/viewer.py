"""Episodes step by step, as the report's viewer shows them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util import figures
from qlda_jax._util.printable import shorten
from qlda_jax.data import export
from qlda_jax.data.episodes import Played
from qlda_jax.explain.evidence import Evidence
from qlda_jax.explain.names import Names
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.policy.reasons import Reasons
from qlda_jax.text.bags import Sides
from qlda_jax.text.words import locate

_NUM_EACH = 3
_MOST_STEPS = 40  # Of a longer episode, the first and the last half of this many are shown.
_MOST_CHOICES = 12
_MOST_CHARACTERS = 2000
NUM_COLORS = len(figures.COLORS) - 1  # Other topics are grey.

Row = dict[str, Any]
Span = tuple[str, int | None]  # Text, and the topic that explains it.


class Shown(NamedTuple):
    """An episode.

    Attributes:
      title: Such as `Play 1`.
      total: Its return.
      steps: What the template needs of each step shown.
      source: The episode as it was stored.
      colors: For each side, the largest topics of this episode, by their colour.
      theta: For each side `[steps, colours]`, their proportions.
    """

    title: str
    total: float
    steps: list[Row]
    source: Row
    colors: Sides[list[int]]
    theta: Sides[np.ndarray] | None


def extremes(evidence: Evidence, ids: Sequence[str] = ()) -> Iterator[Row]:
    """Yields some of the best and of the worst recorded episodes, all different."""
    episodes, returns = evidence.episodes, evidence.episodes.returns
    short = episodes.length <= max(_MOST_STEPS, np.median(episodes.length))
    # Later episodes are the more typical of the final agent.
    candidates, seen, start = np.flatnonzero(short)[::-1], set(), episodes.start
    for title, sign in (("High", -1), ("Low", 1)):
        count = 0
        for episode in candidates[np.argsort(sign * returns[candidates], kind="stable")]:
            steps = start[episode] + np.arange(episodes.length[episode])
            if (key := tuple(own[steps].tobytes() for own in evidence.ids)) in seen:
                continue
            if count == _NUM_EACH or (count and sign * (returns[episode] - returns.mean()) >= 0):
                break
            seen.add(key)
            count += 1
            own = episodes.select(np.array([episode]))
            yield {
                "title": f"{title} {count}",
                "steps": list(export.decisions(Played(own, evidence.texts))),
                "id": ids[episode] if ids else None,
                "cut_off": bool(own.cut_off[0]),
            }


def show_episodes(
    policy: Policy, names: Names, episodes: Sequence[Row], findings: Sequence[Row]
) -> list[Shown]:
    """Takes the episodes' choices apart. Each step lists the numbers of the findings about it."""
    shown, explained = [], {}  # Episodes that begin alike share those steps.
    for episode in episodes:
        rows, steps, history = episode["steps"], [], 0
        unmet, read = dict(enumerate(findings)), set[str]()
        policy.reset()
        for time, row in enumerate(rows):
            text, actions = row["observation"], row["candidates"]
            choice = actions.index(row["action"])
            history = hash((history, text, *actions, choice))
            here = [n for n, finding in unmet.items() if _is_about(finding, row, read)]
            unmet = {n: finding for n, finding in unmet.items() if n not in here}
            slip = time == episode.get("slip")
            if here or slip or min(time, len(rows) - 1 - time) < _MOST_STEPS // 2:
                if history not in explained:
                    reasons = policy.explain(text, actions, choice)
                    explained[history] = _step(policy, names, reasons, text, actions)
                own = {"number": time + 1, "reward": row["reward"], "findings": here, "slip": slip}
                steps.append(own | explained[history])
            read.add(text)
            policy.act(text, actions, choice)
        total = sum(row["reward"] for row in rows)
        shown.append(Shown(episode["title"], total, steps, episode, *_largest_topics(steps)))
    return shown


def _is_about(finding: Row, row: Row, read: set[str]) -> bool:
    return (
        finding["situation"] == row["observation"]
        and sorted(finding["choices"]) == sorted(row["candidates"])
        and (finding["earlier"] is None or finding["earlier"] in read)
    )


def _largest_topics(steps: list[Row]) -> tuple[Sides[list[int]], Sides[np.ndarray] | None]:
    if steps[0]["theta"] is None:
        return Sides([], []), None
    theta = [np.array(side) for side in zip(*(step["theta"] for step in steps), strict=True)]
    colors = Sides(*(np.argsort(-side.sum(0))[:NUM_COLORS].tolist() for side in theta))
    return colors, Sides(theta[0][:, colors[0]], theta[1][:, colors[1]])


def _step(
    policy: Policy, names: Names, reasons: Reasons, observation: str, actions: list[str]
) -> Row:
    theta = reasons.theta
    order = sorted(range(len(actions)), key=lambda index: -reasons.values[index])
    choices = []
    for index in (i for rank, i in enumerate(order) if rank < _MOST_CHOICES or i == reasons.choice):
        why = ""
        if theta and index == reasons.choice:
            why = f"Mostly [{names.label(1, int(theta.action[index].argmax()), 40)}]"
        for situation, action, amount in reasons.pairs(index, most=1):
            why = f"{names.number(-amount, '+')} from {names.pair(situation, action)}"
            if abs(cues := reasons.cue_margin(index)) > abs(amount):
                why = f"{names.number(-cues, '+')} from matches, word order and what it has done"
        spans = _spans(
            policy, 1, shorten(actions[index], _MOST_CHARACTERS // 4), theta and theta.action[index]
        )
        choices.append(
            {
                "spans": spans,
                "value": reasons.values[index],
                "taken": index == reasons.choice,
                "why": why,
            }
        )
    if len(observation) > _MOST_CHARACTERS:
        observation = shorten(observation, _MOST_CHARACTERS)
    return {
        "spans": _spans(policy, 0, observation, theta and theta.observation),
        "choices": choices,
        "num_hidden": len(actions) - len(choices),
        "reasons": names.describe(reasons, actions),
        "theta": theta and (theta.observation, theta.action[reasons.choice]),
    }


def _spans(policy: Policy, side: int, text: str, theta: Any) -> list[Span]:
    """Cuts text into pieces. A word gets the topic that more likely than not produced it."""
    if theta is None:
        return [(text, None)]
    corpus, topics = policy.state.corpora[side], np.asarray(policy.params["topics"][side])
    spans: list[Span] = []
    done = 0
    for word, start, end in locate(corpus.tokenizer, text):
        if (row := corpus.word_id(word)) is not None and 2 * (
            joint := topics[row] * theta
        ).max() > joint.sum():
            gap, topic = text[done:start], int(joint.argmax())
            if spans and spans[-1][1] == topic and gap.isspace():
                spans[-1] = (spans[-1][0] + text[done:end], topic)
            else:
                spans += [(gap, None), (text[start:end], topic)]
            done = end
    return [*spans, (text[done:], None)]
