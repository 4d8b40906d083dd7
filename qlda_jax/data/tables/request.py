"""What a caller asks of a table, and the batches in which every kind of source answers."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError
from qlda_jax.data.tables.cells import as_text, key_of

BATCH_ROWS = 1024
MOST_TITLE_LINES = 20
MAX_TAG = 100  # Characters in a cell that may name someone.
_MOST_LISTED = 20

Data = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Header = Mapping[str, str]  # The columns' names, by their keys. A nested one is `outer.inner`.


class Request(NamedTuple):
    """What to read. Columns are given by their keys.

    Attributes:
      known: Columns by which the header is told from a title.
      needed: Columns that a line of CSV may not stop short of.
      check: Raises if a table with this header is of no use.
      choose: Returns the columns to read. JSON shows its header bit by bit, so this is asked again
        as the header grows, and must not then return a column that it passed over.
      compact: Functions that shrink a column's cells as they arrive.
      tags: Given another column's name and first cell, whether to keep it as a `Tag`.
      encoding: Of a text file without a byte-order mark. None if the user cannot set it.
      sheet: Of a workbook, if the user named one.
      verbatim: Whether batches must hold every column, and the spaces that begin a cell.
    """

    known: Collection[str]
    needed: Collection[str]
    check: Callable[[Header], object]
    choose: Callable[[Header], Collection[str]]
    compact: Mapping[str, Callable[[Any], Any]] = {}
    tags: Callable[[str, str], bool] = lambda name, cell: False
    encoding: str | None = None
    sheet: str = ""
    verbatim: bool = False

    def score(self, cells: Iterable[Any]) -> int:
        """Returns how many known columns a row names."""
        return len({key_of(cell) for cell in cells if isinstance(cell, str)} & {*self.known})


class Batch(NamedTuple):
    """Some rows, as columns, with each row's number in its file."""

    columns: Sequence[tuple[str, Sequence[Any]]]
    lines: Sequence[int]
    unit: str


def name_of(data: Data) -> str:
    """Returns the name of data in messages and records."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the rows given"


def header_of(names: Iterable[Any]) -> dict[str, str]:
    """Returns names by their keys."""
    return {key_of(name): str(name).strip("\ufeff \t\xa0") for name in names if key_of(name)}


def list_names(names: Iterable[Any]) -> str:
    """Returns some names for a message."""
    shown = [str(name)[:40] for name in names]
    return (", ".join(shown[:_MOST_LISTED]) or "none") + ", …" * (len(shown) > _MOST_LISTED)


def find_header(rows: Sequence[Sequence[Any]], request: Request, unit: str) -> int:
    """Returns which of a table's first rows names the columns."""
    filled = [sum(bool(as_text(cell).strip()) for cell in row) for row in rows]
    scores = list(map(request.score, rows))
    ranks = scores if any(scores) else filled
    if not any(ranks):
        raise QldaError("there are no rows")
    best = ranks.index(max(ranks))
    request.check(header_of(rows[best]))
    for number, count in enumerate(filled[:best], 1):
        if count >= max(filled[best], 3):
            raise QldaError(f"{unit} {number}: a row stands above the header")
    return best
