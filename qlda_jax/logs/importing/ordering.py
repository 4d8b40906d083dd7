"""Puts an episode's rows in order, by a column of numbers or of times."""

import contextlib
import re

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.data import tables
from qlda_jax.data.tables import Table
from qlda_jax.data.tables.times import read_times
from qlda_jax.logs import people
from qlda_jax.logs.importing import columns
from qlda_jax.logs.notes import Notes, counted

_HALF_A_DAY, _NEARLY_A_YEAR = 12 * 3600, 300 * 24 * 3600


def find_column(table: Table, episode: np.ndarray) -> str | None:
    """Returns the likeliest column of times that changes within a chat, as a ticket's does not."""
    first = np.unique(episode, return_index=True)[1][episode].tolist()
    for name in filter(None, map(table.find, columns.time_columns(table.header))):
        cells = table.columns[name]
        if any(cell != cells[row] for cell, row in zip(cells, first, strict=True)):
            return name
    # Without times, ids that fall in every chat show that the newest message is first.
    standing = np.argsort(episode, kind="stable")
    within = np.diff(episode[standing]) == 0
    for name in filter(None, map(table.find, columns.SERIALS)):
        with contextlib.suppress(QldaError):
            if within.any() and np.all(np.diff(table.numbers(name)[standing])[within] < 0):
                return name
    return None


def check_direction(table: Table, episode: np.ndarray, acts: np.ndarray, dates: str) -> None:
    """Refuses messages that nothing orders, if the newest seem to be first."""
    first = np.unique(episode, return_index=True)[1]
    last = len(episode) - 1 - np.unique(episode[::-1], return_index=True)[1]
    if np.mean(acts[first] & ~acts[last]) <= 0.5:
        return
    for name in filter(None, map(table.find, columns.time_columns(table.header))):
        try:
            changes = np.diff(_readings(table, name, episode, dates)[0])
        except QldaError:
            continue
        if np.any(np.all(changes <= 0, 1) & np.any(changes < 0, 1)):
            raise QldaError(
                f"{name} falls through the file and most chats begin with a reply, so their rows "
                "may be backwards. Add a column step, or keep the file's order with --step_column="
            )


def in_order(
    table: Table, name: str | None, episode: np.ndarray, dates: str, notes: Notes, ties: bool
) -> np.ndarray:
    """Returns the rows by episode, then by the column or else as they stand.

    Rows may share a time. They may share a number only with `ties`.
    """
    standing = np.argsort(episode, kind="stable")
    if name is None:
        return standing
    readings, timed = _readings(table, name, episode, dates)
    if np.isnan(readings[0]).any():
        fix = "fill it in, or keep the file's order with --step_column="
        raise table.error(int(np.isnan(readings[0]).argmax()), f"{name} is blank; {fix}")
    within = np.diff(episode[standing]) == 0
    # 26-01-31 and 26-02-01 are a day apart, or else thirty years.
    brief = [
        own for own in readings if np.all(abs(np.diff(own[standing])[within]) < _NEARLY_A_YEAR)
    ]
    orders = []
    for step in brief or readings:
        change = np.diff(step[standing])[within]
        # An export that lists the newest first does so within a minute too.
        backwards = (change < 0).any() and not (change > 0).any()
        orders.append(np.lexsort((np.arange(len(step)) * (-1 if backwards else 1), step, episode)))
    order = orders[0]
    if (differs := np.any(order != orders, 0)).any():
        cell = table.columns[name][row := order[differs.argmax()]]
        fix = "--dates=day_first, month_first or year_first"
        raise table.error(row, f"{name} is {cell!r}, whose date is unclear; set {fix}")
    twice = within & (np.diff(step[order]) == 0)
    if twice.any() and not (ties or timed):
        one, other = order[twice.argmax() :][:2]
        raise table.error(other, f"{table.place(one)} has the same episode and {name}")
    if twice.any() and (change < 0).any() and not backwards:
        notes.append(
            f"The file is not in order of {name}, and in {counted(int(twice.sum()), 'place')} two "
            "rows of an episode agree in it. Those keep the file's order, which may be wrong."
        )
    return order


def _readings(
    table: Table, name: str, episode: np.ndarray, dates: str
) -> tuple[list[np.ndarray], bool]:
    """Returns the ways to read a column as numbers, and whether it holds times."""
    first = next((cell for cell in table.columns[name] if not tables.is_blank(cell)), "")
    try:
        steps = table.numbers(name)
        return [steps], bool(np.all(steps > 20_000))  # A spreadsheet's days, or Unix time.
    except QldaError:
        if re.fullmatch(r"[-+]?\d*[.,]?\d*", str(first).strip()):
            raise
    readings = read_times(table, name, dates)
    if not re.fullmatch(r"\d\d?:[\d:.,]+\s*([ap]\.?m\.?)?", str(first).strip().lower()):
        return readings, True
    for day in table.columns:
        if people.words_of(day)[-1] == "date" and day != name:
            return [days + readings[0] for days in read_times(table, day, dates)], True
    earliest = np.full(episode.max() + 1, np.inf)
    np.fmin.at(earliest, episode, readings[0])
    if (late := readings[0] - earliest[episode] > _HALF_A_DAY).any():
        raise table.error(
            int(late.argmax()),
            f"{name} has no date, and this episode may pass midnight; add a column date, "
            "or keep the file's order with --step_column=",
        )
    return readings, True
