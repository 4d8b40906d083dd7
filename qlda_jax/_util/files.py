"""Writes files whole or not at all, and keeps two processes out of one directory."""

import contextlib
import csv
import io
import json
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import filelock

from qlda_jax._util.errors import QldaError

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def write(path: pathlib.Path, content: str | bytes) -> None:
    """Replaces a file atomically."""
    draft = path.with_name(f".{path.name}.part")
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with writing(path):
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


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
    except OSError as error:
        raise QldaError(f"{path}: cannot be written: {error.strerror}") from None


@contextlib.contextmanager
def locked(folder: pathlib.Path) -> Iterator[None]:
    """Creates `folder` if need be, and holds its lock."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise QldaError(f"{folder}: another process is training here") from None
    except OSError as error:
        raise QldaError(f"{folder}: cannot be a run directory: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def _inert(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if risky and not _NUMBER.fullmatch(cell) else cell
