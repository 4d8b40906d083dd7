"""Turns each kind of source into batches of columns."""

import itertools
import os
import pathlib
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from qlda_jax._util import stores
from qlda_jax._util.errors import QldaError, require_extra
from qlda_jax.data.tables import text_files
from qlda_jax.data.tables.cells import as_text, key_of
from qlda_jax.data.tables.request import (
    BATCH_ROWS,
    MAX_TAG,
    MOST_TITLE_LINES,
    Batch,
    Request,
    find_header,
    header_of,
    list_names,
)

_MOST_KEYS = 1000  # An object with more is a look-up table, whose keys name no columns.


def batches_of(data: Any, request: Request) -> Iterator[Batch]:
    """Yields the rows of a file, a folder, a data frame or an iterable of mappings."""
    if stores.is_remote(data):
        return _stored_batches(data, request)
    if hasattr(data, "notna"):
        return _pandas_batches(data)
    if hasattr(data, "iter_rows"):  # polars
        data = data.iter_rows(named=True)
    elif hasattr(data, "to_batches"):  # Arrow
        data = (row for batch in data.to_batches(BATCH_ROWS) for row in batch.to_pylist())
    if not isinstance(data, str | os.PathLike):
        return _object_batches((("row", *row) for row in enumerate(data, 1)), request)
    path = pathlib.Path(data).expanduser()
    suffix = pathlib.Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".parquet" or path.is_dir():
        return _parquet_batches(path, request)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _workbook_batches(path, request)
    if suffix in (".jsonl", ".ndjson", ".json"):
        items = text_files.json_items(path, request.encoding)
        return _object_batches(_unwrapped(items, request), request)
    return text_files.csv_batches(path, request)


def _stored_batches(path: pathlib.Path, request: Request) -> Iterator[Batch]:
    with stores.local_copy(path) as copy:
        yield from batches_of(copy, request)


def columns_of(objects: Sequence[Mapping[Any, Any]], request: Request) -> list[tuple[str, Any]]:
    """Returns a column for each key of some objects."""
    names = list(dict.fromkeys(itertools.chain.from_iterable(objects)))
    if len(names) > _MOST_KEYS and not request.verbatim:
        inner = {key.rpartition(".")[2] for key in request.known}
        names = [name for name in names if key_of(name) in inner]
    return [(str(name), [own.get(name) for own in objects]) for name in names]


def _object_batches(items: Iterable[tuple[str, int, Any]], request: Request) -> Iterator[Batch]:
    for unit, run in itertools.groupby(items, lambda item: item[0]):
        while batch := list(itertools.islice(run, BATCH_ROWS)):
            _, lines, objects = zip(*batch, strict=True)
            for line, own in zip(lines, objects, strict=True):
                if not isinstance(own, dict) and not isinstance(own, Mapping):
                    raise QldaError(f"{unit} {line}: expected an object with named fields")
            yield Batch(columns_of(objects, request), lines, unit)


def _unwrapped(items: Iterator[Any], request: Request) -> Iterator[tuple[str, int, Any]]:
    """An API's answer is one object around the list of rows."""
    first = list(itertools.islice(items, 2))
    if len(first) == 1 and isinstance(whole := first[0][2], dict):
        lists = [
            own
            for own in whole.values()
            if isinstance(own, list) and own and isinstance(own[0], dict) and request.score(own[0])
        ]
        if len(lists) == 1 and request.score(whole) <= 1:
            first = [("item", *row) for row in enumerate(lists[0], 1)]
    yield from itertools.chain(first, items)


def _pandas_batches(frame: Any) -> Iterator[Batch]:
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    for start in range(0, len(frame), 16 * BATCH_ROWS):
        part = frame.iloc[start : start + 16 * BATCH_ROWS]
        part = part.astype(object).where(part.notna(), None)  # Its blanks are of several types.
        columns = [(str(name), cells.tolist()) for name, cells in part.items()]
        yield Batch(columns, range(start + 1, start + 1 + len(part)), "row")


def _workbook_batches(path: pathlib.Path, request: Request) -> Iterator[Batch]:
    name, rows = _sheet(path, request)
    unit = f"sheet {name}, row"
    above = find_header(rows[:MOST_TITLE_LINES], request, unit) + 1
    header = list(map(as_text, rows[above - 1]))
    for start in range(above, len(rows), BATCH_ROWS):
        part = rows[start : start + BATCH_ROWS]
        columns = list(zip(header, zip(*part, strict=True), strict=True))
        yield Batch(columns, range(start + 1, start + 1 + len(part)), unit)


def _sheet(path: pathlib.Path, request: Request) -> tuple[str, list[list[Any]]]:
    """Returns the sheet that was asked for, or else the one that has the columns."""
    import python_calamine

    try:
        with path.open("rb") as file:
            book = python_calamine.CalamineWorkbook.from_filelike(file)
        names = [n for n in book.sheet_names if key_of(request.sheet) in ("", key_of(n))]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except (OSError, python_calamine.CalamineError) as error:
        raise QldaError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if not sheets:
        raise QldaError(f"there is no sheet {request.sheet} ({list_names(book.sheet_names)})")
    fitting, faults = [], []
    for name, sheet in sheets.items():
        top = sheet.to_python(skip_empty_area=False, nrows=MOST_TITLE_LINES)
        try:
            find_header(top, request, f"sheet {name}, row")
            fitting.append(name)
        except QldaError as error:
            faults.append((max(map(request.score, top), default=-1), error))
    if not fitting:
        raise max(faults, key=lambda fault: fault[0])[1]
    if len(fitting) > 1:
        fix = "keep one" if request.encoding is None else "name one with --sheet"
        raise QldaError(f"several sheets have the columns ({list_names(fitting)}); {fix}")
    return fitting[0], sheets[fitting[0]].to_python(skip_empty_area=False)


def _parquet_batches(path: pathlib.Path, request: Request) -> Iterator[Batch]:
    files = [path]
    if path.is_dir():
        # Writers keep drafts and checksums under names that start with these.
        files = sorted(
            file
            for file in path.rglob("*")
            if file.suffix.lower() == ".parquet"
            and file.is_file()
            and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
        )
        if not files:
            raise QldaError("this folder has no .parquet files; name a file")
    require_extra("pyarrow", "parquet")
    import pyarrow

    for file in files:
        inner = file.relative_to(path)
        prefix = f"{inner}, " * (file != path)
        try:
            yield from _parquet_file(file, _partition(inner), f"{prefix}row", request)
        except (OSError, pyarrow.ArrowException) as error:
            raise QldaError(f"{prefix}cannot be read: {error}") from None


def _partition(path: pathlib.Path) -> dict[str, str | None]:
    """Returns the columns that folders such as split=test stand for."""
    pairs = (urllib.parse.unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    return {name: None if cell == "__HIVE_DEFAULT_PARTITION__" else cell for name, cell in pairs}


def _parquet_file(
    path: pathlib.Path, partition: dict[str, str | None], unit: str, request: Request
) -> Iterator[Batch]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        names = _flat(file.schema_arrow.empty_table()).column_names
        request.check(header := header_of([*names, *partition]))
        chosen, short, start = request.choose(header), _short_columns(file, request), 1
        read = [n for n in names if request.verbatim or key_of(n) in chosen or n in short]
        for batch in file.iter_batches(BATCH_ROWS, columns=read, use_threads=False):
            cells: dict[str, Any] = dict.fromkeys(names, [None] * len(batch))
            cells |= {name: [cell] * len(batch) for name, cell in partition.items()}
            cells |= _flat(pyarrow.Table.from_batches([batch])).to_pydict()
            yield Batch(list(cells.items()), range(start, start + len(batch)), unit)
            start += len(batch)


def _short_columns(file: Any, request: Request) -> set[str]:
    """Returns the columns to tag, judged by their size and first cells."""
    if not file.metadata.num_rows:
        return set()
    group = file.metadata.row_group(0)
    small = [
        column.path_in_schema
        for index, column in enumerate(map(group.column, range(group.num_columns)))
        if not file.schema.column(index).max_repetition_level
        and column.total_uncompressed_size <= MAX_TAG * group.num_rows + 1000
    ]
    import pyarrow

    first = pyarrow.Table.from_batches([next(file.iter_batches(64, columns=small))])
    examples = {
        name: next((str(cell) for cell in cells if cell is not None), "")
        for name, cells in _flat(first).to_pydict().items()
    }
    return {n for n, cell in examples.items() if len(cell) <= MAX_TAG and request.tags(n, cell)}


def _flat(table: Any) -> Any:
    while (flatter := table.flatten()).schema != table.schema:
        table = flatter
    return table
