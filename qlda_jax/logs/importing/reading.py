"""Reads logs, a row per decision, chat or message, into rated episodes.

Axes: E episodes, N decisions.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.data import splits, tables
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.data.tables import Table
from qlda_jax.data.tables.reading import MAX_ROWS
from qlda_jax.logs import people
from qlda_jax.logs.importing import columns, outcomes, traits, turns
from qlda_jax.logs.importing.turns import Turns
from qlda_jax.logs.notes import Notes, counted
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.text.bags import Sides

_SHAPES = {
    columns.DECISIONS: turns.of_decisions,
    columns.CHATS: turns.of_chats,
    columns.MESSAGES: turns.of_messages,
}


class Understood(NamedTuple):
    """What was made of a table, for the user to check."""

    layout: columns.Layout
    num_rows: int
    unread: list[str]  # The other columns.
    roles: dict[str, int]  # Messages by role.
    acting: frozenset[str]


class Logs(NamedTuple):
    """Episodes in the order of their ids, whatever the order of the rows."""

    played: Played
    ids: list[str]  # [E]
    marks: list[str]  # [E] the split that the rows name, or ""
    groups: list[str] | None  # [E] from the group column
    names: list[str]  # [E] as the user knows them
    steps: list[Any] | None  # [N] the cells of the step column
    people: list[people.Person]
    traits: list[traits.Trait]
    notes: Notes
    understood: Understood

    def steps_of(self, episodes: np.ndarray) -> list[str | int]:
        """Returns the step cells of some episodes' decisions, or else their positions."""
        steps = self.played.episodes.steps_of(episodes)
        time = self.played.episodes.time[steps].tolist()
        if self.steps is None:
            return time
        return [tables.as_text(self.steps[step]) for step in steps]


def read_logs(
    data: tables.Data, config: LogsConfig, shown_step: str = "", unrated: bool = False
) -> Logs:
    """Reads logs of any shape.

    `shown_step` is a column that names steps without ordering them. `unrated` keeps episodes
    without an outcome, whose last reward is then NaN.
    """
    (table, layout), notes = columns.read(data, config, shown_step, unrated), Notes()
    column = layout.column
    read = _SHAPES[layout.shape](table, column, config, notes)
    if len(read.actions) > MAX_ROWS:
        raise QldaError(f"over {MAX_ROWS:,} replies, which is the limit; use a sample")
    _note_guesses(layout, config, notes)
    names = _names(table, layout, read)
    used = [name for purpose, name in column.items() if purpose not in ("group", "role")]
    persons = people.people_in(table, used, read.episode, read.acts)
    if (reward := read.reward) is None and unrated:
        reward = outcomes.at_the_end(np.full(len(read.ids), np.nan), read.length)
    elif reward is None:
        if "episode" not in column:
            raise QldaError("--outcomes needs an id for each chat; name it with --episode_column")
        values, more = outcomes.joined(names, column["episode"], config, notes)
        reward, persons = outcomes.at_the_end(values, read.length), persons + more
    kept = _rated(table, read, np.nan_to_num(reward) if unrated else reward, notes)
    steps = np.repeat(kept, read.length)
    marks = _per_episode(table, column.get("split"), read, splits.as_mark)
    groups = _per_episode(table, column.get("group"), read, lambda c: tables.as_text(c).strip())
    shown = table.find(shown_step) if shown_step else column.get("step")
    cells = table.columns[shown] if shown and read.rows is not None else None
    unread = [name for name in columns.leaves(table.header).values() if name not in column.values()]
    return Logs(
        _played(read, reward, kept, steps),
        _select(read.ids, kept),
        _select(marks or [""] * len(kept), kept),
        groups and _select(groups, kept),
        _select(names if len(set(names)) == len(names) else _places(table, read), kept),
        None if cells is None else [cells[row] for row in read.rows[steps].tolist()],  # type: ignore[index]
        [person._replace(codes=person.codes[kept]) for person in persons],
        [own.select(kept) for own in traits.traits_in(table, used, read.episode, config)],
        notes,
        Understood(layout, len(table.lines), unread, read.roles, read.acting),
    )


def _note_guesses(layout: columns.Layout, config: LogsConfig, notes: Notes) -> None:
    column, guessed = layout.column, columns.guessed(layout, config)
    if "reward" in guessed and tables.key_of(column["reward"]) != "outcome":
        notes.insert(0, f"The outcome is {column['reward']}, and higher is taken as better.")
    if layout.shape == columns.MESSAGES:
        order = f"of {column['step']}" if "step" in column else "of the file"
        notes.insert(0, f"A chat is the rows of one {column['episode']}, in the order {order}.")
    elif layout.shape == columns.DECISIONS and "episode" in guessed:
        notes.insert(0, f"An episode is the rows of one {column['episode']}.")


def _names(table: Table, layout: columns.Layout, read: Turns) -> list[str]:
    if layout.shape != columns.CHATS:
        return read.ids
    if "episode" not in layout.column:
        return _places(table, read)
    cells = table.convert(layout.column["episode"], tables.as_id)
    return [cells[row] for row in _first_rows(read)]


def _places(table: Table, read: Turns) -> list[str]:
    places = list(map(table.place, _first_rows(read)))
    if len(set(places)) < len(places):  # Several objects on one line.
        return [f"row {row + 1}" for row in _first_rows(read)]
    return places


def _first_rows(read: Turns) -> list[int]:
    return np.unique(read.episode, return_index=True)[1].tolist()


def _rated(table: Table, read: Turns, reward: np.ndarray, notes: Notes) -> np.ndarray:
    """Returns which episodes can be learned from."""
    owner, count = np.repeat(np.arange(len(read.ids)), read.length), len(read.ids)
    silent, unrated = read.length == 0, np.bincount(owner, np.isnan(reward), count) > 0
    for step in (np.cumsum(read.length) - 1)[read.length == 1].tolist():
        silent[owner[step]] = not read.observations[step] and not read.actions[step]
    if silent.any():
        first = int(np.argmax(silent[read.episode]))
        where = f" (the first is on {table.unit} {table.lines[first]})" * (len(table.units) == 1)
        notes.left_out(int(silent.sum()), "chat", f"for lack of a decision{where}")
    if not (kept := ~silent & ~unrated).any():
        raise QldaError("no episode has both a reply and an outcome")
    rest = f"without an outcome, which leaves {counted(int(kept.sum()), 'rated episode')}"
    notes.left_out(int(np.sum(unrated & ~silent)), "episode", rest)
    return kept


def _played(read: Turns, reward: np.ndarray, kept: np.ndarray, steps: np.ndarray) -> Played:
    observation, heard = tables.numbered(_select(read.observations, steps))
    actions = _select(read.actions, steps)
    num_actions, choice = np.ones(len(actions), np.int32), np.zeros(len(actions), np.int32)
    if read.candidates is not None:
        pairs = zip(_select(read.candidates, steps), actions, strict=True)
        lists = [list(dict.fromkeys([*own, action])) for own, action in pairs]
        num_actions[:], choice[:] = list(map(len, lists)), list(map(list.index, lists, actions))
        actions = list(itertools.chain.from_iterable(lists))
    offered, said = tables.numbered(actions)
    length = read.length[kept].astype(np.int32)
    episodes = Episodes(length, observation, num_actions, offered, choice, reward[steps])
    return Played(episodes, Sides(heard, said))


def _per_episode(
    table: Table, name: str | None, read: Turns, convert: Callable[[Any], str]
) -> list[str] | None:
    if name is None:
        return None
    values = [""] * len(read.ids)
    cells = zip(read.episode.tolist(), table.convert(name, convert), strict=True)
    for row, (own, value) in enumerate(cells):
        if value and values[own] not in ("", value):
            cause = f"episode {read.ids[own]!r} has {name} {values[own]!r} elsewhere"
            raise table.error(row, cause)
        values[own] = value or values[own]
    return values


def _select[T](values: Sequence[T], kept: np.ndarray) -> list[T]:
    return list(itertools.compress(values, kept.tolist()))
