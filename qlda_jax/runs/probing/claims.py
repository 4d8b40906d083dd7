"""A first look at every action of the usual situations, which picks the claims worth testing.

Axes: V visits of one situation, A its actions, P earlier passages.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from qlda_jax.runs.probing.plays import Answers, Asker, Plays, Question

LEAST_VISITS = 4
_FIRST_LOOK, _MOST_VISITS = 2, 256
_MOST_SITUATIONS = 100
_MOST_ACTIONS = 32
_MOST_CASES = 8
_CLEAR, _LIKELY = 3.0, 1.5  # In standard errors.
_SLIGHT = 0.02  # Of the spread of returns: a smaller mistake is not worth other advice.
_ROUNDING = 1e-9  # Of the returns: sums in another order differ by this.

Slip = tuple[int, int]  # A situation, and an action that the policy does not take there.


class Site(NamedTuple):
    """A situation, perhaps only after an `earlier` passage or only after a `slip`."""

    situation: int
    earlier: int | None = None
    slip: Slip | None = None


class Claim(NamedTuple):
    """At `site`, `action` earns more than `rival`.

    Attributes:
      share: Of the episodes that come there; after a slip, of those that make the slip.
      weight: The same, of all episodes with no slip or with any one.
      gains: The differences seen so far.
    """

    site: Site
    action: int
    rival: int
    share: float
    weight: float
    gains: np.ndarray


class Table(NamedTuple):
    """What each of a situation's actions `[A]` earned at some visits `[V]`."""

    steps: np.ndarray
    actions: np.ndarray
    returns: np.ndarray  # [V, A]


class Survey(NamedTuple):
    """Tables by situation, the replays behind them, and the slip that each question made."""

    tables: dict[int, Table]
    answers: Answers
    slips: list[Slip]


def survey(
    asker: Asker,
    plays: Plays,
    weights: Mapping[int, float],
    share: float,
    rng: np.random.Generator,
) -> Survey:
    """Tries the actions of the situations with the largest `weights`."""
    met = [key for key in weights if len(plays.visits[key]) >= LEAST_VISITS]
    questions, slips, planned = [], [], {}
    for key in sorted(met, key=lambda key: -weights[key])[:_MOST_SITUATIONS]:
        steps = rng.permutation(plays.visits[key])[:_MOST_VISITS]
        taken = np.unique(plays.chosen[steps])
        others = rng.permutation(np.setdiff1d(plays.offered(steps[:1]), taken))
        planned[key] = steps, np.append(taken, others)[:_MOST_ACTIONS]
        priority = np.arange(1, len(steps) + 1).clip(_FIRST_LOOK) ** 2 / weights[key]
        for action in planned[key][1].tolist():
            questions.append(Question(steps, action, priority))
            slips.append((key, action))
    answers = asker.ask(plays, questions, share)
    columns, tables = iter(answers.returns), {}
    for key, (steps, actions) in planned.items():
        own = [next(columns) for _ in actions]
        if (count := min(map(len, own))) >= _FIRST_LOOK:
            tables[key] = Table(steps[:count], actions, np.stack([x[:count] for x in own], 1))
    return Survey(tables, answers, slips)


def claims_at(
    plays: Plays, table: Table, site: Site, share: float, weight: float, reach: float
) -> list[Claim]:
    """Sets the best action against the worst, and against the policy's own if that is worse."""
    returns, means = table.returns, table.returns.mean(0)
    own = np.argmax(np.sum(plays.chosen[table.steps, None] == table.actions, 0))
    mistaken = _gain(returns, means.argmax(), own) > _CLEAR
    best = means.argmax() if mistaken and means.max() - means[own] > _SLIGHT * reach else own
    return [
        Claim(
            site,
            table.actions[best].item(),
            table.actions[rival].item(),
            share,
            weight,
            returns[:, best] - returns[:, rival],
        )
        for rival in dict.fromkeys([own, means.argmin()])
        if _gain(returns, best, rival) > _LIKELY
    ]


def cases(plays: Plays, table: Table) -> Iterator[tuple[int | None, Table]]:
    """Parts a table by earlier passages, if the best action depends on them.

    Visits that no passage sets apart are covered by the whole table, under None.
    """
    visit, passage = plays.history(table.steps)
    passages, first, column = np.unique(passage, return_index=True, return_inverse=True)
    read = np.zeros((len(passages), len(table.steps)), bool)  # [P, V]
    read[column, visit] = True
    # Of passages that always come together, the first is the cue.
    order = np.argsort(first, kind="stable")
    order = order[np.minimum(read.sum(1), np.sum(~read, 1))[order] >= LEAST_VISITS]
    returns, usual = table.returns, table.returns.mean(0).argmax()
    regrets = {}
    for index in order:
        own = returns[read[index]]
        if _gain(own, best := own.mean(0).argmax(), usual) > _CLEAR:
            regrets[index] = np.sum(own[:, best] - own[:, usual])
    # First those that call for another action, then those that account for the other visits.
    rest = sorted(order, key=lambda index: -read[index].sum()) if regrets else []
    covered, found = np.zeros(len(table.steps), bool), 0
    for index in [*sorted(regrets, key=lambda index: -regrets[index]), *rest]:
        rows = read[index]
        if covered[rows].mean() < 0.1 and found < _MOST_CASES:
            covered, found = covered | rows, found + 1
            yield passages[index].item(), Table(table.steps[rows], table.actions, returns[rows])
    if covered.mean() < 0.9:
        yield None, table


def _gain(returns: np.ndarray, action: np.intp, rival: np.intp) -> float:
    """Returns the mean difference in standard errors."""
    gains = returns[:, action] - returns[:, rival]
    error = gains.std(ddof=1) / len(gains) ** 0.5 + _ROUNDING * np.abs(returns).max()
    return float(gains.mean() / error) if error else 0.0
