"""The columns that were read, and errors that name a row's place."""

import bisect
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.data.tables.cells import is_blank, key_of, number_reader
from qlda_jax.data.tables.request import Header
from qlda_jax.data.tables.tags import Tag


class Table(NamedTuple):
    """Some columns of a table. An empty cell is None, or "" in a text file.

    Attributes:
      columns: By name.
      lines: Each row's line in its file, or its number.
      units: What those numbers count, such as "line", each with the row from which it holds.
      header: All columns, read or not.
      tags: What was kept of some other columns.
      twins: For a name that two columns bear, the first row that shows it.
    """

    columns: dict[str, list[Any]]
    lines: Sequence[int]
    units: list[tuple[int, str]]
    header: Header
    tags: dict[str, Tag]
    twins: dict[str, int]

    @property
    def unit(self) -> str:
        """What `lines` count: "line", "row" or "item"."""
        return self.units[0][1].split()[-1]

    def find(self, name: str) -> str | None:
        """Returns the table's own spelling of a column that was read."""
        if (own := self.header.get(key_of(name))) not in self.columns:
            return None
        if own in self.twins:
            raise self.error(self.twins[own], f"two columns are named {name}")
        return own

    def only(self, names: Iterable[str]) -> Table:
        """Returns those of the columns `names` that were read, under these names."""
        return self._replace(columns={n: self.columns[own] for n in names if (own := self.find(n))})

    def take(self, rows: Sequence[int]) -> Table:
        """Returns some rows, given in rising order, of the columns that were read."""
        return self._replace(
            columns={name: [cells[row] for row in rows] for name, cells in self.columns.items()},
            lines=[self.lines[row] for row in rows],
            units=[(bisect.bisect_left(rows, start), unit) for start, unit in self.units],
            tags={},
            twins={},
        )

    def others(
        self, used: Collection[str], wanted: Callable[[str, str], bool]
    ) -> Iterator[tuple[str, Tag]]:
        """Yields the plain columns besides `used` that are `wanted`, by name and first cell."""
        yield from ((name, tag) for name, tag in self.tags.items() if wanted(name, tag.first))
        for name, cells in self.columns.items():
            first = next((cell for cell in cells if not is_blank(cell)), None)
            plain = name not in used and isinstance(first, str | int | float)
            if plain and wanted(name, str(first)):
                yield name, Tag().add(["" if cell is None else str(cell).strip() for cell in cells])

    def place(self, row: int) -> str:
        """Returns where a row stands, such as "line 7"."""
        unit = next(unit for start, unit in reversed(self.units) if start <= row)
        return f"{unit} {self.lines[row]}"

    def error(self, row: int, cause: str) -> QldaError:
        """Returns an error that names a row's place."""
        return QldaError(f"{self.place(row)}: {cause}")

    def convert(self, name: str, function: Callable[[Any], Any]) -> list[Any]:
        """Maps a column. A ValueError's message says what the cell should have been."""
        values: list[Any] = []
        try:
            values.extend(map(function, self.columns[name]))
        except ValueError as error:
            cell = self.columns[name][len(values)]
            shown = "missing" if cell is None else reprlib.repr(cell)
            raise self.error(len(values), f"{name} is {shown}; expected {error}") from None
        return values

    def texts(self, name: str) -> set[str]:
        """Returns the distinct cells of a column that are strings."""
        return {cell for cell in self.columns[name] if isinstance(cell, str)}

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column of finite numbers, with NaN for blanks. Decimal commas are read."""
        return np.array(self.convert(name, number_reader(self.texts(name))))
