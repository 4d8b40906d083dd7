"""Reads users' tables as they save them: CSV, TSV, JSON Lines, Parquet, rows or a data frame."""

import contextlib
import csv
import gzip
import io
import itertools
import json
import math
import os
import pathlib
import re
import reprlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qlda_jax.errors import QldaError, require_extra

MAX_ROWS = 20_000_000
MAX_LINE = 2**24  # Characters.
_MOST_TITLE_LINES = 20
_BOTH_MARKS = re.compile(r"[-+]?\d{1,3}([,. \xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)[,.]\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")

Data = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
_Rows = Iterator[tuple[int, Mapping[str, Any]]]


class Table(NamedTuple):
    """Some columns of a table. An empty cell is None, or "" in a text file.

    Attributes:
      columns: By the names asked for; only those that the table has.
      lines: Each row's line in the file, or its number.
      unit: "line" or "row".
    """

    columns: dict[str, list[Any]]
    lines: list[int]
    unit: str

    def error(self, row: int, cause: str) -> QldaError:
        """Returns an error that names a row's place."""
        return QldaError(f"{self.unit} {self.lines[row]}: {cause}")

    def convert(self, name: str, function: Callable[[Any], Any]) -> list[Any]:
        """Maps a column. A ValueError's message says what the cell should have been."""
        values = []
        try:
            for cell in self.columns[name]:
                values.append(function(cell))
        except ValueError as error:
            shown = "missing" if cell is None else reprlib.repr(cell)
            raise self.error(len(values), f"{name} is {shown}; expected {error}") from None
        return values

    def numbers(self, name: str) -> list[float]:
        """Returns a column of finite numbers, with NaN for blanks. Decimal commas are read."""
        cells = [cell.strip() for cell in self.columns[name] if isinstance(cell, str)]
        marks = {mark for cell in cells for mark in ",." if mark in cell}
        sure = {
            m
            for c in cells
            for m in marks
            if m in c and not _GROUPED.fullmatch(c) and c.rfind(m) == max(map(c.rfind, marks))
        }

        def number(cell: Any) -> float:
            if is_blank(cell):
                return math.nan
            if isinstance(cell, str):
                cell = cell.strip().replace("\u2212", "-")
                cell = {"true": "1", "false": "0"}.get(cell.lower(), cell)
                if grouped := _BOTH_MARKS.fullmatch(cell):
                    return float(cell.replace(grouped[1], "").replace(",", "."))
                if "," in marks and _GROUPED.fullmatch(cell) and cell[-4] not in sure:
                    raise ValueError("a number without a mark that may stand for thousands")
                cell = cell.replace(",", ".").replace("_", " ")
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if math.isfinite(value := float(cell)):
                    return value
            raise ValueError("a finite number")

        return self.convert(name, number)


def is_blank(cell: Any) -> bool:
    """Whether a cell is empty."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def as_text(cell: Any) -> str:
    """Returns a cell as text. Data frames and Parquet store an empty text as nothing."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if isinstance(cell, Mapping | list | bytes):
        raise ValueError("text")
    return (
        ""
        if cell is None
        else str(int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell)
    )


def as_name(cell: Any) -> str:
    """Returns a cell that names something, so that 7, 7.0 and " 7" agree."""
    if is_blank(cell):
        raise ValueError("a name or a number")
    return as_text(cell).strip()


def name_of(data: Data) -> str:
    """Returns the name of data in messages and records."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the rows given"


def read_table(data: Data, names: Iterable[str], shapes: Sequence[Sequence[str]]) -> Table:
    """Reads the columns `names`, whatever their case and spacing.

    Args:
      data: A file, gzipped or not, or rows, or a data frame.
      names: The columns to read, if the table has them.
      shapes: Lists of columns. The table must have all of one.
    """
    wanted = {_key(name): name for name in names if name}
    unit, rows = _open_rows(data, [{_key(name) for name in shape} for shape in shapes])
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    layouts: dict[tuple[Any, ...], list[tuple[Any, str]]] = {}
    for line, row in rows:
        if not isinstance(row, Mapping):
            raise QldaError(f"{unit} {line}: expected an object with named fields")
        if (layout := layouts.get(header := tuple(row))) is None:
            layout = layouts[header] = [(h, wanted[_key(h)]) for h in header if _key(h) in wanted]
            _refuse_twins([own for own, _ in layout], f"{unit} {line}")
        if all(map(is_blank, row.values())):
            continue
        for own, name in layout:
            if name not in columns:
                columns[name] = [None] * len(lines)
            cell = row[own]
            columns[name].append(None if isinstance(cell, float) and math.isnan(cell) else cell)
        lines.append(line)
        for column in columns.values():
            if len(column) < len(lines):
                column.append(None)
        if len(lines) > MAX_ROWS:
            raise QldaError(f"over {MAX_ROWS:,} rows, which is the limit")
    if not lines:
        raise QldaError("there are no rows")
    if all(set(shape) - set(columns) for shape in shapes):
        raise _missing([{_key(name) for name in shape} for shape in shapes], next(iter(layouts)))
    return Table(columns, lines, unit)


def read_lines(path: pathlib.Path) -> Iterator[str]:
    """Yields the lines of a file in UTF-8 or UTF-16, gzipped if its name says so."""
    number = 0
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            text = io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE:
                    raise QldaError(
                        f"line {number}: over {MAX_LINE:,} characters, which is the limit"
                    )
                if not line.isascii() and re.search("[\udc80-\udcff]", line):
                    raise QldaError(f"line {number}: not UTF-8; save the file in that encoding")
                yield line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise QldaError(
            f"cannot be read{f' after line {number}' * bool(number)}: {cause}"
        ) from None


def _open_rows(data: Any, shapes: list[set[str]]) -> tuple[str, _Rows]:
    if hasattr(data, "notna"):  # pandas, whose missing values are of several types.
        data = data.astype(object).where(data.notna(), None).to_dict("records")
    elif hasattr(data, "to_dicts"):  # polars
        data = data.to_dicts()
    if not isinstance(data, str | os.PathLike):
        return "row", enumerate(data, 1)
    path = pathlib.Path(data).expanduser()
    suffix = pathlib.Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".parquet":
        return "row", enumerate(_parquet_rows(path), 1)
    if suffix in (".xls", ".xlsx", ".ods"):
        raise QldaError("this is a workbook; save the sheet as CSV")
    return "line", (
        json_rows(read_lines(path))
        if suffix in (".jsonl", ".ndjson", ".json")
        else _csv_rows(read_lines(path), shapes)
    )


def _parquet_rows(path: pathlib.Path) -> Iterator[dict[str, Any]]:
    require_extra("pyarrow", "parquet")
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(path).iter_batches():
            yield from batch.to_pylist()
    except (OSError, pyarrow.ArrowException) as error:
        raise QldaError(f"cannot be read: {error}") from None


def json_rows(lines: Iterable[str]) -> _Rows:
    """Yields each line's number and object. A list gives its items, and may span the file."""
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        # Files joined end to end have a byte-order mark at each joint.
        if not (line := line.removeprefix("\ufeff").rstrip("\r\n")).strip():
            continue
        if line.lstrip().startswith("[") and not line.rstrip().endswith("]"):
            line += "\n" + "".join(rest for _, rest in numbered)
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            place, cause = (
                number + getattr(error, "lineno", 1) - 1,
                getattr(error, "msg", "too large or deep"),
            )
            raise QldaError(f"line {place}: expected a whole JSON object ({cause})") from None
        yield from ((number, one) for one in (row if isinstance(row, list) else [row]))


def _csv_rows(lines: Iterator[str], shapes: list[set[str]]) -> _Rows:
    csv.field_size_limit(MAX_LINE)
    number, separator, header = _find_header(lines, shapes)
    _refuse_twins([h for h in header if any(_key(h) in s for s in shapes)], f"line {number}")
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    start = number + 1
    # Savers drop empty cells at the end of a row, but a row without these is broken.
    least = 1 + max(i for i, name in enumerate(header) if any(_key(name) in s for s in shapes))
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])) or (
                len(cells) < least - (len(header) > 2) and any(map(str.strip, cells))
            ):
                cause = f"{len(cells)} cells, but the header has {len(header)}"
                raise QldaError(
                    f"line {start}: {cause}; quote any text with {separator!r} or a line break"
                )
            yield start, dict(zip(header, cells, strict=False))
            start = number + reader.line_num + 1
    except csv.Error as error:
        raise QldaError(
            f"line {start}: a quote is not closed where it should be ({error})"
        ) from None


def _find_header(lines: Iterator[str], shapes: list[set[str]]) -> tuple[int, str, list[str]]:
    """Returns the line, the separator and the cells of the first line that names the columns."""
    above: list[str] = []

    def cells(line: str, separator: str) -> list[str]:
        return next(
            csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True), []
        )

    for line in itertools.islice(lines, _MOST_TITLE_LINES):
        for separator in ",;\t|":
            header = cells(line, separator)
            if any(shape <= set(map(_key, header)) for shape in shapes):
                filled = len(list(filter(None, header)))
                for number, title in enumerate(above, 1):
                    if len(list(filter(None, cells(title, separator)))) >= max(filled, 3):
                        raise QldaError(f"line {number}: a row stands above the header")
                return len(above) + 1, separator, header
        above.append(line)
    splits = [cells(line, separator) for line in above for separator in ",;\t|"]
    known = set.union(*shapes)
    raise _missing(shapes, max(splits, key=lambda x: len(known & set(map(_key, x))), default=[]))


def _missing(shapes: list[set[str]], header: Iterable[Any]) -> QldaError:
    names = [str(name).strip()[:30] for name in header]
    absent = min((shape - set(map(_key, names)) for shape in shapes), key=len)
    found = ", ".join(names[:12]) or "none"
    return QldaError(f"there is no column {' or '.join(sorted(absent))} (found: {found})")


def _refuse_twins(names: list[Any], place: str) -> None:
    keys = list(map(_key, names))
    if twins := [key for key in keys if keys.count(key) > 1]:
        raise QldaError(f"{place}: two columns are named {twins[0]}")


def _key(name: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip("\ufeff \t\xa0").casefold())
