"""Reads a column of times in the spellings that exports use."""

import datetime
import functools
import math
import re
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.tables.cells import as_text
from qlda_jax.tables.table import Table

_NO_DATE = datetime.datetime(1972, 1, 1)  # A leap year, for dates that name none.
_DAY_OR_MONTH_FIRST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?\d\d(?:\d\d)?(?!\d)")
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
    """Returns a column as seconds, NaN for blanks: twice if day and month could change places.

    `dates` is "day_first", "month_first" or "auto".
    """
    readings = []
    for day_first in _day_orders(table, name, dates):
        times = table.convert(name, functools.partial(_time, day_first=day_first))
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


def _day_orders(table: Table, name: str, dates: str) -> list[bool]:
    if dates != "auto":
        return [dates == "day_first"]
    found = map(_DAY_OR_MONTH_FIRST.search, table.texts(name))
    pairs = {(int(own[1]), int(own[3])) for own in found if own}
    if not pairs or any(first > 12 for first, _ in pairs):
        return [True]
    return [False] if any(second > 12 for _, second in pairs) else [True, False]


def _time(cell: Any, day_first: bool) -> _Time:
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
    hour = _parsed(text, day_first)
    return _Time(hour.seconds + seconds, hour.zone)


@functools.lru_cache(maxsize=2**16)
def _parsed(text: str, day_first: bool) -> _Time:
    import dateutil.parser

    unknown = []

    def offset_of(zone: str | None, offset: int | None) -> int | None:
        if offset is None and zone in _ZONES:
            return 3600 * _ZONES[zone]
        unknown.append(zone or "")
        return offset

    # dateutil would swap day and month where they do not fit, and take a bare number for a day.
    date = _DAY_OR_MONTH_FIRST.search(text)
    if date and int(date[3 if day_first else 1]) > 12:
        raise ValueError(f"a date with the {'day' if day_first else 'month'} first")
    if len(text) > 80 or (re.fullmatch(r"[\d.,]+", text) and not date):
        raise ValueError(_EXPECTED)
    try:
        time = dateutil.parser.parse(
            _ZONE_WORDS.sub("", text),
            default=_NO_DATE,
            dayfirst=day_first and bool(date),
            tzinfos=offset_of,
        )
        return _of(time, "".join(unknown))
    except (ValueError, OverflowError):
        raise ValueError(_EXPECTED) from None


def _of(time: datetime.datetime, zone: str) -> _Time:
    if time.tzinfo:
        return _Time(time.timestamp(), "UTC")
    return _Time((time - _NO_DATE).total_seconds(), zone)
