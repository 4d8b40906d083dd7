"""Reads a table that is to be given back: every row and column, as it was written."""

import itertools
import json
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from qlda_jax.data.tables import sources
from qlda_jax.data.tables.cells import as_text
from qlda_jax.data.tables.reading import Gatherer, request_for
from qlda_jax.data.tables.request import Data
from qlda_jax.data.tables.table import Table


def read_whole(
    data: Data, names: Sequence[str], shapes: Sequence[Sequence[str]]
) -> tuple[Table, list[dict[str, Any]]]:
    """Returns what `read_table` does, but with blank rows; and each row with all its cells."""
    request, rows = request_for(names, shapes), []
    gathered = Gatherer(request)
    for batch in sources.batches_of(data, request._replace(verbatim=True)):
        gathered.add(batch)
        header = distinct([name for name, _ in batch.columns])
        columns = list(zip(header, (cells for _, cells in batch.columns), strict=True))
        rows += [{name: own[row] for name, own in columns} for row in range(len(batch.lines))]
    blank = dict.fromkeys(itertools.chain.from_iterable(rows))  # JSON may bring keys at any time.
    return gathered.finish().only(names), [blank | row for row in rows]


def distinct(names: Sequence[str], taken: Container[str] = ()) -> list[str]:
    """Returns the names, with _2, _3 and so on after those that are taken or came before."""
    found: dict[str, None] = {}
    for name in names:
        numbered = (own for count in itertools.count(2) if (own := f"{name}_{count}") not in names)
        tried = itertools.chain([name], numbered)
        found[next(own for own in tried if own not in found and own not in taken)] = None
    return list(found)


def flat(rows: Iterable[Mapping[str, Any]]) -> Iterable[dict[str, Any]]:
    """Yields rows as CSV holds them, with lists and objects in JSON."""
    for row in rows:
        yield {name: _flat(cell) for name, cell in row.items()}


def _flat(cell: Any) -> Any:
    if isinstance(cell, Mapping | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    # A workbook's 7 is read as 7.0.
    return as_text(cell) if isinstance(cell, float) and abs(cell) < 1e15 else cell
