"""Reads a column of times in the spellings that exports use."""

import contextlib
import datetime
import functools
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.data.tables.cells import as_text
from qlda_jax.data.tables.table import Table

_NO_DATE = datetime.datetime(1972, 1, 1)  # A leap year, for dates that name none.
_UNCLEAR_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d\d(?:\d\d)?)(?!\d)")
_EAST_ASIAN_DATE = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day_first", "month_first", "year_first"
_CLOCK = re.compile(r"(?<=\d):([0-5]\d)(?::([0-6]\d(?:[.,]\d+)?))?")
# dateutil reads GMT+2 as POSIX does, two hours behind, and stumbles on a zone's name in brackets.
_ZONE_WORDS = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|\s*[(\[][^()\[\]]*[)\]]$")
# The zones whose clocks change, in hours from UTC. Any other name must be the column's only one.
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONES |= {"AEST": 10, "AEDT": 11}
_EXPECTED = "a number or a time, such as 2026-01-31 14:05"


class _Time(NamedTuple):
    seconds: float
    zone: str  # "UTC" if its offset is known, else the zone's name or "".


def read_times(table: Table, name: str, dates: str) -> list[np.ndarray]:
    """Returns a column as seconds, NaN for blanks, once for each way to read its dates.

    `dates` is DAY_FIRST, MONTH_FIRST, YEAR_FIRST or "auto".
    """
    readings = []
    for order in _date_orders(table, name, dates):
        times = table.convert(name, functools.partial(_time, order=order))
        zones = {time.zone: row for row, time in enumerate(times) if time.seconds == time.seconds}
        if len(zones) > 1:
            one, other = sorted(zones.values())[:2]
            raise table.error(
                other,
                f"{name} cannot be compared with that of {table.place(one)}; "
                "give all times an offset from UTC, or none",
            )
        readings.append(np.array([time.seconds for time in times]))
    return readings


def fall(cells: Sequence[Any]) -> bool:
    """Whether these are all numbers or times, with the newest first."""
    for order in (DAY_FIRST, MONTH_FIRST):
        with contextlib.suppress(ValueError):
            times = [c if isinstance(c, int | float) else _time(c, order).seconds for c in cells]
            return times[0] > times[-1] and all(a >= b for a, b in itertools.pairwise(times))
    return False


def _date_orders(table: Table, name: str, dates: str) -> list[str]:
    if dates != "auto":
        return [dates]
    found = {own.group(1, 3, 4) for own in map(_UNCLEAR_DATE.search, table.texts(name)) if own}
    orders = [
        order
        for order in (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
        if found and all(_date_of(fields, order) for fields in found)
    ]
    return orders or [DAY_FIRST]


def _date_of(fields: tuple[str, ...], order: str) -> datetime.date | None:
    """dateutil would swap the fields where they do not fit."""
    form = {DAY_FIRST: "%d %m %y", MONTH_FIRST: "%m %d %y", YEAR_FIRST: "%y %m %d"}[order]
    try:
        form = form.replace("y", "Y") if len(fields[-1]) == 4 else form
        return datetime.datetime.strptime(" ".join(fields), form).date()
    except ValueError:
        return None


def _time(cell: Any, order: str) -> _Time:
    if not (text := as_text(cell).strip()):
        return _Time(math.nan, "")
    if text[4:5] == "-":
        try:
            return _of(datetime.datetime.fromisoformat(text), "")
        except ValueError:
            pass
    # Parsing is slow, and a log has few distinct hours.
    seconds = 0.0
    if clock := _CLOCK.search(text):
        seconds = 60 * int(clock[1]) + float((clock[2] or "0").replace(",", "."))
        text = f"{text[: clock.start()]}:00{text[clock.end() :]}"
    hour = _parsed(text, order)
    return _Time(hour.seconds + seconds, hour.zone)


@functools.lru_cache(maxsize=2**16)
def _parsed(text: str, order: str) -> _Time:
    import dateutil.parser

    unknown = []

    def offset_of(zone: str | None, offset: int | None) -> int | None:
        if offset is None and zone in _ZONES:
            return 3600 * _ZONES[zone]
        unknown.append(zone or "")
        return offset

    if unclear := _UNCLEAR_DATE.search(text):
        if not (date := _date_of(unclear.group(1, 3, 4), order)):
            raise ValueError(f"a date with the {order.replace('_', ' ')}")
        text = text.replace(unclear[0], date.isoformat())
    if len(text) > 80 or re.fullmatch(r"[\d.,]+", text):  # dateutil takes a number for a day.
        raise ValueError(_EXPECTED)
    try:
        text = _EAST_ASIAN_DATE.sub(r"\1-\2-\3 ", _ZONE_WORDS.sub("", text))
        time = dateutil.parser.parse(text, default=_NO_DATE, tzinfos=offset_of)
        return _of(time, "".join(unknown))
    except ValueError, OverflowError:
        raise ValueError(_EXPECTED) from None


def _of(time: datetime.datetime, zone: str) -> _Time:
    if time.tzinfo:
        return _Time(time.timestamp(), "UTC")
    return _Time((time - _NO_DATE).total_seconds(), zone)
