"""Good and bad episodes, step by step, as the report's viewer shows them."""

from typing import Any, NamedTuple

import numpy as np

from qlda_jax import figures
from qlda_jax.explain.evidence import Evidence
from qlda_jax.explain.names import Names
from qlda_jax.printable import shorten
from qlda_jax.text.bags import Sides
from qlda_jax.text.tokens import fold
from qlda_jax.training.episodes import NO_CHOICE
from qlda_jax.training.policy import Policy
from qlda_jax.training.reasons import Reasons

_NUM_EACH = 3
_MOST_STEPS = 40  # Of a longer episode, the first and the last half of this many are shown.
_MOST_CHOICES = 12
_MOST_CHARACTERS = 2000
NUM_COLORS = len(figures.COLORS) - 1  # Other topics are grey.

Span = tuple[str, int | None]  # Text, and the topic that explains it.


class Shown(NamedTuple):
    """An episode.

    Attributes:
      title: Such as `Good 1`.
      total: Its return.
      steps: What the template needs of each step shown.
      colors: For each side, the largest topics of this episode, by their colour.
      theta: For each side `[steps, colours]`, their proportions.
    """

    title: str
    total: float
    steps: list[dict[str, Any]]
    colors: Sides[list[int]]
    theta: Sides[np.ndarray] | None


def show_episodes(policy: Policy, names: Names, evidence: Evidence) -> list[Shown]:
    """Returns some of the best and of the worst episodes, all different."""
    episodes = evidence.episodes
    returns = episodes.returns
    short = episodes.length <= max(_MOST_STEPS, np.median(episodes.length))
    # Later episodes are the more typical of the final agent.
    candidates, shown, seen = np.flatnonzero(short)[::-1], [], set()
    for title, sign in (("Good", -1), ("Bad", 1)):
        count = 0
        for episode in candidates[np.argsort(sign * returns[candidates], kind="stable")]:
            steps = episodes.start[episode] + np.arange(episodes.length[episode])
            steps = steps[episodes.choice[steps] != NO_CHOICE]
            if (key := tuple(ids[steps].tobytes() for ids in evidence.ids)) in seen:
                continue
            if count == _NUM_EACH or (count and sign * (returns[episode] - returns.mean()) >= 0):
                break
            seen.add(key)
            count += 1
            shown.append(_show(policy, names, evidence, steps, f"{title} {count}"))
    return shown


def _show(
    policy: Policy, names: Names, evidence: Evidence, numbers: np.ndarray, title: str
) -> Shown:
    episodes, texts = evidence.episodes, evidence.texts
    steps, kept = [], []
    policy.reset()
    for time, (number, offered) in enumerate(zip(numbers, episodes.offered(numbers), strict=True)):
        observation = texts.observation[episodes.observation[number]]
        choice = int(episodes.choice[number])
        actions = [texts.action[action] for action in offered]
        if min(time, len(numbers) - 1 - time) < _MOST_STEPS // 2:
            reasons = policy.explain(observation, actions, choice)
            own = {"number": time + 1, "reward": episodes.reward[number]}
            steps.append(own | _step(policy, names, reasons, observation, actions))
            kept.append(number)
        policy.act(observation, actions, choice)
    total = float(episodes.reward[numbers].sum())
    if not evidence.theta:
        return Shown(title, total, steps, Sides([], []), None)
    theta = [side[kept] for side in evidence.theta]
    colors = Sides(*(np.argsort(-side.sum(0))[:NUM_COLORS].tolist() for side in theta))
    return Shown(title, total, steps, colors, Sides(theta[0][:, colors[0]], theta[1][:, colors[1]]))


def _step(
    policy: Policy, names: Names, reasons: Reasons, observation: str, actions: list[str]
) -> dict[str, Any]:
    theta = reasons.theta
    order = sorted(range(len(actions)), key=lambda index: -reasons.values[index])
    choices = []
    for index in (i for rank, i in enumerate(order) if rank < _MOST_CHOICES or i == reasons.choice):
        why = ""
        if theta and index == reasons.choice:
            why = f"Mostly [{names.label(1, int(theta.action[index].argmax()))}]"
        for situation, action, amount in reasons.pairs(index, most=1):
            why = (
                f"{-amount:+.3g} from [{names.label(0, situation)}] with [{names.label(1, action)}]"
            )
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
    }


def _spans(policy: Policy, side: int, text: str, theta: Any) -> list[Span]:
    """Cuts text into pieces. A word gets the topic that more likely than not produced it."""
    if theta is None:
        return [(text, None)]
    corpus, topics = policy.state.met[side], np.asarray(policy.params["topics"][side])
    folded = "".join(own if len(own := fold(letter)) == 1 else letter for letter in text)
    spans: list[Span] = []
    done = searched = 0
    for word in corpus.tokenizer(text):
        if (start := folded.find(word, searched)) < 0:
            continue
        searched = start + len(word)
        if (row := corpus.word_id(word)) is not None and 2 * (
            joint := topics[row] * theta
        ).max() > joint.sum():
            gap, topic = text[done:start], int(joint.argmax())
            if spans and spans[-1][1] == topic and gap.isspace():
                spans[-1] = (spans[-1][0] + text[done:searched], topic)
            else:
                spans += [(gap, None), (text[start:searched], topic)]
            done = searched
    return [*spans, (text[done:], None)]
