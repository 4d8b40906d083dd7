"""Predicts how whole chats end, and finds the turn at which each one's outlook fell most."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from qlda_jax._util import files, stores
from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import tables
from qlda_jax.logs.advice.advisor import Advisor
from qlda_jax.logs.advice.storing import read_advisor
from qlda_jax.logs.dataset import Part, located
from qlda_jax.logs.effects.talks import in_blocks
from qlda_jax.logs.importing.reading import Logs, read_logs
from qlda_jax.logs.notes import warn
from qlda_jax.logs.settings import SCORING_SETTINGS, LogsConfig
from qlda_jax.runs import api as runs
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Row, Workdir
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.policy.streams import trace

_LEAST_FALL = 0.15  # In standard deviations of the returns.
_log = logging.getLogger(__name__)


def score(
    workdir: Workdir, logs: tables.Data, out: Workdir | None = None, **settings: Any
) -> list[Row]:
    """Returns a row for each chat of some logs, which need no outcomes.

    Args:
      workdir: A finished run on logs.
      logs: A file, rows or a data frame.
      out: A new file for the rows, as CSV.
      **settings: How to read the logs, where that is not as for the run; and those of `load`.
    """
    directory, path = RunDirectory(workdir), stores.path_of(out) if out else None
    if path and path.exists():
        raise QldaError(f"{path} exists; choose another name")
    reading = {name: settings.pop(name) for name in SCORING_SETTINGS if name in settings}
    policy = runs.load(workdir, **settings)
    if not isinstance(policy.config, LogsConfig):
        raise QldaError(f"{directory.path}: only a run on logs can score chats")
    if not (advisor := read_advisor(directory)):
        raise QldaError(f"{directory.path}: repeat its fit command first, to finish its model")
    inherited = {name: getattr(policy.config, name) for name in SCORING_SETTINGS}
    with at(tables.name_of(logs)):
        read = read_logs(located(logs), LogsConfig(**inherited | reading), unrated=True)
    warn(read.notes)
    has_signal = (directory.read_summary() or {})["has_signal"]
    if not has_signal:
        _log.warning(
            "this run found no signal, so no turn is named and its predictions may be noise"
        )
    rows = list(_rows(read, policy, advisor, has_signal))
    if path:
        files.write_csv(path, rows)
    return rows


def _rows(logs: Logs, policy: Policy, advisor: Advisor, blames: bool) -> Iterator[Row]:
    names, steps = iter(logs.names), logs.steps_of(np.arange(len(logs.names)))
    corpora, (mean, spread), done = policy.state.corpora, advisor.usual, 0
    for talks in in_blocks(logs.played.chosen(), corpora):
        episodes, q = talks.episodes, np.zeros(len(talks))
        if advisor.advantage.share or advisor.shares[-1]:
            part = Part.of(talks.played, corpora)
            q = policy.in_units(trace(policy.agent, policy.params, *part).q)
        values = advisor.values(talks, q)
        expected = np.roll(values - np.nan_to_num(episodes.reward), 1)
        changes = np.where(talks.time, policy.config.discount * values - expected, values - mean)
        worst = np.lexsort((changes, talks.episode))[episodes.start]
        outcomes = episodes.reward[episodes.last].tolist()
        predicted = advisor.last_rewards(talks, values, q)[0].tolist()
        for step, outcome, own in zip(worst.tolist(), outcomes, predicted, strict=True):
            turn = {
                "fell_at_step": steps[done + step],
                "fell_by": round(-changes[step].item(), 6),
                "observation": talks.texts.observation[talks.ids.observation[step]],
                "action": talks.texts.action[talks.ids.action[step]],
            }
            yield {
                "episode": next(names),
                "outcome": None if np.isnan(outcome) else outcome,
                "predicted": round(own, 6),
                **(
                    turn
                    if blames and -changes[step] > _LEAST_FALL * spread
                    else dict.fromkeys(turn)
                ),
            }
        done += len(talks)
