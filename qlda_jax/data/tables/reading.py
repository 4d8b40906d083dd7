"""Gathers a source's batches into the columns that were asked for."""

import array
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from qlda_jax._util.errors import QldaError
from qlda_jax.data.tables import sources
from qlda_jax.data.tables.cells import as_nested, as_text, is_blank, key_of
from qlda_jax.data.tables.request import (
    MAX_TAG,
    Batch,
    Data,
    Header,
    Request,
    header_of,
    list_names,
)
from qlda_jax.data.tables.table import Table
from qlda_jax.data.tables.tags import Tag

MAX_ROWS = 5_000_000
MAX_DEPTH = 4  # Of a nested key.


def read_table(data: Data, names: Iterable[str], shapes: Sequence[Sequence[str]]) -> Table:
    """Reads the columns `names`, whatever their case and spacing.

    Args:
      data: A file, gzipped or not, or rows, or a data frame.
      names: The columns to read, if the table has them.
      shapes: Lists of columns. The table must have all of one.
    """
    names = list(names)
    return read_columns(data, request_for(names, shapes)).only(names)


def request_for(names: Iterable[str], shapes: Sequence[Sequence[str]]) -> Request:
    """Returns the request that `read_table` makes."""

    def check(header: Header) -> None:
        if absent := min(([n for n in s if key_of(n) not in header] for s in shapes), key=len):
            found = list_names(header.values())
            raise QldaError(f"there is no column {' or '.join(sorted(absent))} (found: {found})")

    keys, needed = set(map(key_of, filter(None, names))), {key_of(n) for s in shapes for n in s}
    return Request(keys, needed, check, lambda _: keys)


def read_columns(data: Data, request: Request) -> Table:
    """Reads what `request` chooses from a file, a folder, rows or a data frame."""
    gathered = Gatherer(request)
    for batch in sources.batches_of(data, request):
        gathered.add(_without_blank_rows(batch))
    return gathered.finish()


class Gatherer:
    """Keeps columns by their keys. Rows of JSON may bring new ones at any time."""

    def __init__(self, request: Request) -> None:
        self._request, self._lines = request, array.array("q")
        self._units: list[tuple[int, str]] = []
        self._header: dict[str, str] = {}
        self._chosen: Collection[str] = ()
        self._columns: dict[str, list[Any]] = {}
        self._tags: dict[str, Tag] = {}
        self._untagged: set[str] = set()
        self._twins: dict[str, int] = {}
        self._outer = {key.partition(".")[0] for key in request.known if "." in key}

    def add(self, batch: Batch) -> None:
        """Appends some rows."""
        if not batch.lines:
            return
        start, cells_by_key = len(self._lines), dict[str, Sequence[Any]]()
        if start + len(batch.lines) > MAX_ROWS:
            raise QldaError(f"over {MAX_ROWS:,} rows, which is the limit; use a sample")
        if not self._units or self._units[-1][1] != batch.unit:
            self._units.append((start, batch.unit))
        columns = [own for own in self._flattened(batch.columns, MAX_DEPTH) if key_of(own[0])]
        if new := [name for name, _ in columns if key_of(name) not in self._header]:
            self._header |= header_of(new)
            self._chosen = self._request.choose(self._header)
        for name, cells in columns:
            if (key := key_of(name)) in cells_by_key:
                cells = self._merged(key, cells_by_key[key], cells)
            cells_by_key[key] = cells
        for key, cells in cells_by_key.items():
            if key in self._chosen or key in self._columns:
                self._keep(key, _without_nan(cells))
            elif key not in self._untagged:
                self._tag(key, _without_nan(cells))
        self._lines.extend(batch.lines)

    def finish(self) -> Table:
        """Returns all rows, if they are of use."""
        count, name = len(self._lines), self._header
        if not count:
            raise QldaError("there are no rows")
        self._request.check(name)
        for cells in self._columns.values():
            cells.extend(itertools.repeat(None, count - len(cells)))
        return Table(
            {name[key]: cells for key, cells in self._columns.items()},
            self._lines,
            self._units,
            name,
            {name[key]: own.add((), count) for key, own in self._tags.items()},
            {name[key]: row for key, row in self._twins.items()},
        )

    def _flattened(
        self, columns: Iterable[tuple[str, Sequence[Any]]], depth: int
    ) -> Iterator[tuple[str, Sequence[Any]]]:
        """Yields each column, and one for each key of the objects in it."""
        for name, cells in columns:
            yield name, cells
            if key_of(name) in self._outer:  # CSV holds an object as JSON.
                cells = list(map(as_nested, cells))
            if depth > 1 and any(issubclass(kind, Mapping) for kind in set(map(type, cells))):
                objects = [cell if isinstance(cell, Mapping) else {} for cell in cells]
                inner = sources.columns_of(objects, self._request)
                yield from self._flattened(((f"{name}.{n}", own) for n, own in inner), depth - 1)

    def _merged(self, key: str, ones: Sequence[Any], others: Sequence[Any]) -> list[Any]:
        """Rows of JSON may spell one key in two ways."""
        pairs = list(zip(ones, others, strict=True))
        for row, (one, other) in enumerate(pairs, len(self._lines)):
            if one is not None and other is not None:
                self._twins.setdefault(key, row)
        return [other if one is None else one for one, other in pairs]

    def _keep(self, key: str, cells: Sequence[Any]) -> None:
        column = self._columns.setdefault(key, [])
        column.extend(itertools.repeat(None, len(self._lines) - len(column)))
        compact = self._request.compact.get(key)
        column.extend(map(compact, cells) if compact else cells)

    def _tag(self, key: str, cells: Sequence[Any]) -> None:
        try:
            texts = list(map(str.strip, map(as_text, cells)))
        except ValueError:
            texts = None
        if texts is None or (key not in self._tags and not self._wants(key, texts)):
            self._untagged.add(key)
            self._tags.pop(key, None)
        elif any(texts):
            self._tags.setdefault(key, Tag()).add(texts, len(self._lines))

    def _wants(self, key: str, texts: list[str]) -> bool:
        first = next(filter(None, texts), "")
        return not first or (len(first) <= MAX_TAG and self._request.tags(self._header[key], first))


def _without_nan(cells: Sequence[Any]) -> Sequence[Any]:
    if not any(issubclass(kind, float) for kind in set(map(type, cells))):
        return cells
    return [None if isinstance(cell, float) and cell != cell else cell for cell in cells]


def _without_blank_rows(batch: Batch) -> Batch:
    blank: Collection[int] = range(len(batch.lines))
    for _, cells in batch.columns:
        if not (blank := [row for row in blank if is_blank(cells[row])]):
            return batch
    kept = sorted(set(range(len(batch.lines))).difference(blank))
    columns = [(name, [cells[row] for row in kept]) for name, cells in batch.columns]
    return Batch(columns, [batch.lines[row] for row in kept], batch.unit)
