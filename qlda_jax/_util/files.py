"""Writes files whole or not at all, on a disk or in an object store."""

import contextlib
import csv
import io
import json
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from qlda_jax._util import stores
from qlda_jax._util.errors import QldaError

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-]([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]+)?")


def write(path: pathlib.Path, content: str | bytes) -> None:
    """Replaces a file atomically."""
    draft = path.with_name(f".{path.name}.part")
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with writing(path):
        if stores.is_remote(path):  # An object appears whole.
            path.write_bytes(data)
            return
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def make_folder(path: pathlib.Path) -> None:
    """Creates a folder if need be. A store has none, and its client would create the bucket."""
    if not stores.is_remote(path):
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)


def write_json(path: pathlib.Path, data: Any) -> None:
    """Writes indented JSON."""
    write(path, json.dumps(data, indent=2) + "\n")


def write_csv(path: pathlib.Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes a table that is safe to open in a spreadsheet. A row may leave columns out."""
    rows, text = list(rows), io.StringIO()
    columns = list({name: None for row in rows for name in row})
    table: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in table)
    write(path, text.getvalue())


def read_json(path: pathlib.Path) -> dict[str, Any]:
    """Reads a JSON object."""
    try:
        data = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise QldaError(f"{path}: cannot be read: {error}") from None
    if not isinstance(data, dict):
        raise QldaError(f"{path}: expected a JSON object")
    return data


@contextlib.contextmanager
def writing(path: pathlib.Path) -> Iterator[None]:
    """Names `path` in any error of the file system."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and not stores.is_store_error(error):
            raise
        raise QldaError(f"{path}: cannot be written: {stores.cause_of(error)}") from None


def _inert(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if risky and not _NUMBER.fullmatch(cell) else cell
