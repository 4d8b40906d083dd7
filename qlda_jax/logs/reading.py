"""Reads logs, a row per decision or per chat, into episodes.

Axes: E episodes, N decisions.
"""

import collections
import itertools
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qlda_jax import splits, tables
from qlda_jax.config import LogsConfig
from qlda_jax.errors import QldaError
from qlda_jax.games.protocol import MAX_ACTIONS, MAX_CHARACTERS, MAX_REWARD
from qlda_jax.logs.chats import as_list, as_messages, turns_of
from qlda_jax.tables import Table
from qlda_jax.text.bags import Sides
from qlda_jax.training.episodes import Episodes
from qlda_jax.training.players import Played

_ROLES = ("episode", "observation", "action", "reward", "step", "split", "candidates", "messages")
_OUTCOME = "outcome"
_PEOPLE = ("customer", "agent")
_log = logging.getLogger(__name__)


class Logs(NamedTuple):
    """Episodes in the order of their ids, whatever the order of the rows."""

    played: Played
    ids: list[str]  # [E]
    marks: list[str]  # [E] the split that the rows name, or ""
    groups: list[str] | None  # [E] from the group column
    names: list[str]  # [E] as the user knows them
    steps: list[str] | None  # [N] the cells of the step column
    people: dict[str, list[str]]  # [E] by kind of person

    def steps_of(self, episodes: np.ndarray) -> list[str | int]:
        """Returns the step cells of some episodes' decisions, or else their positions."""
        steps = self.played.episodes.steps_of(episodes)
        if self.steps is None:
            return self.played.episodes.time[steps].tolist()
        return [self.steps[step] for step in steps]


def read_logs(data: tables.Data, config: LogsConfig, shown_step: str = "") -> Logs:
    """Reads decisions or chats."""
    column = {role: getattr(config, f"{role}_column") for role in _ROLES}
    decision, chat = [column[role] for role in _ROLES[:4]], [column["messages"]]
    table = tables.read_table(
        data,
        [*column.values(), _OUTCOME, config.group_column, shown_step, *_PEOPLE],
        [decision, chat],
    )
    column["group"] = config.group_column
    for role, name in column.items():
        if name and name != role and name not in table.columns:
            raise QldaError(f"there is no column {name}")
    if config.group_column and config.group_column not in table.columns:
        raise QldaError(f"there is no column {config.group_column}")
    if set(decision) - set(table.columns):
        table = _chat_decisions(table, column, config.role)
    return _episodes(table, column | {"shown": shown_step or column["step"]}, config.rewards)


def _chat_decisions(table: Table, column: dict[str, str], role: str) -> Table:
    """Returns a row per reply. What others say after the last one precedes no decision."""
    outcome = column["reward"] if column["reward"] in table.columns else _OUTCOME
    if outcome not in table.columns:
        raise QldaError(f"chats need a column {column['reward']} or {_OUTCOME}")
    chats, outcomes = table.convert(column["messages"], as_messages), table.numbers(outcome)
    named = column["episode"] in table.columns
    ids = table.convert(column["episode"], tables.as_name) if named else splits.content_ids(chats)
    rows: list[tuple[Any, ...]] = []
    silent, seen = [], set()
    for row, messages in enumerate(chats):
        if ids[row] in seen:
            raise table.error(row, f"another chat has the id {ids[row]!r}")
        seen.add(ids[row])
        turns = turns_of(messages, role)
        rewards = [None] * (len(turns) // 2 - 1) + [outcomes[row]]
        rows += zip(itertools.repeat(row), turns[:-1:2], turns[1::2], rewards, strict=False)
        silent += [row] * (len(turns) == 1)
    if not rows:
        roles = sorted({speaker for messages in chats for speaker, _ in messages})
        raise QldaError(f"no message has the role {role!r}; set role to one of {roles[:10]}")
    if silent:
        first = table.error(silent[0], f"it has no message from {role!r}")
        _log.warning(
            "chats left out for lack of a decision: %d. The first is on %s", len(silent), first
        )
    source, *own = map(list, zip(*rows, strict=True))
    columns = dict(
        zip((column[role] for role in _ROLES[:4]), [[ids[r] for r in source], *own], strict=True)
    )
    columns[column["reward"]] = [None if r != r else r for r in columns[column["reward"]]]
    for name in {column["split"], column["group"], *_PEOPLE} & set(table.columns):
        columns[name] = [table.columns[name][row] for row in source]
    return Table(columns, [table.lines[row] for row in source], table.unit)


def _episodes(table: Table, column: dict[str, str], meaning: str) -> Logs:
    names = table.convert(column["episode"], tables.as_name)
    ids = sorted(set(names))
    number = {name: index for index, name in enumerate(ids)}
    episode = np.array([number[name] for name in names])
    order = _order(table, column["step"], episode)
    length = np.bincount(episode)
    last = np.cumsum(length) - 1

    def per_episode(name: str, read: Callable[[Any], str]) -> list[str] | None:
        if name not in table.columns:
            return None
        values = [""] * len(ids)
        for row, (own, value) in enumerate(
            zip(episode.tolist(), table.convert(name, read), strict=True)
        ):
            if value and values[own] not in ("", value):
                raise table.error(row, f"episode {ids[own]!r} has {name} {values[own]!r} elsewhere")
            values[own] = value or values[own]
        return values

    known: Sides[dict[str, int]] = Sides({}, {})
    observations, actions = (table.convert(column[role], _as_passage) for role in _ROLES[1:3])
    for row in order[last[length == 1]].tolist():
        if not observations[row] and not actions[row]:
            raise table.error(row, f"episode {names[row]!r} has no text; remove any row of totals")
    listed = column["candidates"] in table.columns
    candidates = table.convert(column["candidates"], _as_candidates) if listed else None
    observation, num_actions, offered, choice = [], [], [], []
    for row in order.tolist():
        observation.append(known.observation.setdefault(observations[row], len(known.observation)))
        own = list(dict.fromkeys([*(candidates[row] if candidates else ()), actions[row]]))
        offered += [known.action.setdefault(text, len(known.action)) for text in own]
        num_actions.append(len(own))
        choice.append(own.index(actions[row]))
    reward = _rewards(table, column["reward"], order, last, meaning)
    arrays = [np.array(x, np.int32) for x in (length, observation, num_actions, offered, choice)]
    return Logs(
        Played(Episodes._make([*arrays, reward]), Sides(*map(list, known))),
        ids,
        per_episode(column["split"], splits.as_mark) or [""] * len(ids),
        per_episode(column["group"], lambda cell: tables.as_text(cell).strip()),
        ids,
        [tables.as_text(table.columns[column["shown"]][row]) for row in order]
        if column["shown"] in table.columns
        else None,
        {
            f"{name}_1": [tables.as_text(table.columns[name][row]) for row in order[last]]
            for name in _PEOPLE
            if name in table.columns
        },
    )


def _order(table: Table, name: str, episode: np.ndarray) -> np.ndarray:
    """Returns the rows by episode, then by step or else as they stand."""
    if name not in table.columns:
        return np.argsort(episode, kind="stable")
    step = np.array(table.numbers(name))
    if np.isnan(step).any():
        raise table.error(int(np.isnan(step).argmax()), f"{name} is blank")
    order = np.lexsort((step, episode))
    twice = (np.diff(episode[order]) == 0) & (np.diff(step[order]) == 0)
    if twice.any():
        one, other = order[twice.argmax() :][:2]
        raise table.error(other, f"{table.unit} {table.lines[one]} has the same episode and {name}")
    return order


def _rewards(
    table: Table, name: str, order: np.ndarray, last: np.ndarray, meaning: str
) -> np.ndarray:
    reward = np.array(table.numbers(name))[order]
    for faulty, cause in (
        (
            last[np.isnan(reward[last])],
            "is blank on an episode's last row; write 0 if that is meant",
        ),
        (np.flatnonzero(np.abs(reward) > MAX_REWARD), f"is beyond ±{MAX_REWARD:g}"),
    ):
        if len(faulty):
            raise table.error(order[faulty[0]], f"{name} {cause}")
    early = np.setdiff1d(np.arange(len(reward)), last, assume_unique=True)
    outcome = reward[last[np.searchsorted(last, early)]]
    differs = reward[early] != outcome
    if meaning == "outcome":
        if (differs := differs & ~np.isnan(reward[early])).any():
            raise table.error(order[early[differs][0]], f"{name} is not its episode's outcome")
        reward[early] = 0
    elif meaning == "auto" and not differs.any() and len(collections.Counter(outcome)) > 1:
        raise table.error(
            order[early[0]],
            f"every episode has one {name} on all its rows. Set rewards=outcome to count it "
            "once, or rewards=steps to add the rows up",
        )
    return np.nan_to_num(reward)


def _as_passage(cell: Any) -> str:
    if len(text := tables.as_text(cell).strip()) > MAX_CHARACTERS:
        raise ValueError(f"at most {MAX_CHARACTERS:,} characters")
    return text


def _as_candidates(cell: Any) -> list[str]:
    if len(texts := [] if tables.is_blank(cell) else as_list(cell)) > MAX_ACTIONS:
        raise ValueError(f"at most {MAX_ACTIONS:,} of them")
    return list(map(_as_passage, texts))
