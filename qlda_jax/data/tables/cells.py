"""Reads single cells. A ValueError's message says what the cell should have been."""

import ast
import collections
import contextlib
import functools
import itertools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

_BOTH_MARKS = re.compile(r"[-+]?\d{1,3}([,. \xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)[,.]\d+")
MISSING = frozenset({"nan", "NaN", "null", "NULL", "n/a", "N/A", "#N/A", "<NA>", "\\N"})
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


def is_blank(cell: Any) -> bool:
    """Whether a cell is empty."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def as_text(cell: Any) -> str:
    """Returns a cell as text. Data frames and Parquet store an empty text as nothing."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if cell is None:
        return ""
    if isinstance(cell, float) and cell % 1 == 0:
        return str(int(cell))
    if not isinstance(cell, int) and isinstance(cell, Mapping | list | bytes | np.ndarray):
        raise ValueError("text")
    return str(cell)


def as_name(cell: Any) -> str:
    """Returns a cell that names something, so that 7, 7.0 and " 7" agree."""
    if not (name := as_text(cell).strip()):
        raise ValueError("a name or a number")
    return name


def as_id(cell: Any) -> str:
    """Returns a name by which rows belong together. A word for "missing" would join strangers."""
    if (name := as_name(cell)) in MISSING:
        raise ValueError("an id")
    return name if name.isascii() else unicodedata.normalize("NFKC", name)


def as_nested(cell: Any) -> Any:
    """Returns the list or object that a cell holds or spells; any other cell as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):  # pandas writes CSV in Python's spelling.
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return parse(cell.strip())
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def as_list(cell: Any) -> list[Any]:
    """Returns a cell that holds a list. In CSV it is written as JSON."""
    if not isinstance(cell := as_nested(cell), list | tuple):
        raise ValueError('a list, which in CSV is JSON: ["a", "b"]')
    return list(cell)


def number_reader(texts: Iterable[str]) -> Callable[[Any], float]:
    """Returns a reader of finite numbers, NaN for a blank. `texts` show the decimal mark in use."""
    cells = [text.strip() for text in texts]
    marks = {mark for cell in cells for mark in ",." if mark in cell}
    sure = {
        m
        for c in (cells if "," in marks else ())
        for m in marks
        if m in c and not _GROUPED.fullmatch(c) and c.rfind(m) == max(map(c.rfind, marks))
    }

    @functools.lru_cache(maxsize=4096)
    def spelled(cell: str) -> float:
        cell = cell.strip().replace("\u2212", "-")
        cell = {"true": "1", "false": "0"}.get(cell.lower(), cell)
        if grouped := _BOTH_MARKS.fullmatch(cell):
            return float(cell.replace(grouped[1], "").replace(",", "."))
        if "," in marks and _GROUPED.fullmatch(cell) and cell[-4] not in sure:
            raise ValueError("a number without a mark that may stand for thousands")
        return _finite(cell.replace(",", ".").replace("_", " ")) if cell else math.nan

    def number(cell: Any) -> float:
        if isinstance(cell, str):
            return spelled(cell)
        return math.nan if cell is None else _finite(cell)

    return number


@functools.lru_cache(maxsize=4096)
def key_of(name: Any) -> str:
    """Returns the form in which names are compared: Chat ID, chat_id and chatId agree."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def numbered[T: Hashable](values: Iterable[T]) -> tuple[np.ndarray, list[T]]:
    """Returns each value's place among the distinct values, and those in order of arrival."""
    known: dict[T, int] = collections.defaultdict(itertools.count().__next__)
    return np.fromiter(map(known.__getitem__, values), np.int32), list(known)


def _finite(cell: Any) -> float:
    try:
        if math.isfinite(value := float(cell)):
            return value
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError("a finite number")
