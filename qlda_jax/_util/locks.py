"""Keeps two processes out of one directory, and tells a live process from a dead one.

An object store has no lock that ends with its holder, nor has every shared file system. There a
process keeps rewriting a file, its lease. Others watch it change, so no clocks need agree.
"""

import contextlib
import itertools
import json
import logging
import pathlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import filelock

from qlda_jax._util import files, signals, stores
from qlda_jax._util.errors import QldaError

LEASE_SECONDS = 20.0  # A lease that stands still for this long is a dead process's.
_BEATS = 8  # In that time.
_log = logging.getLogger(__name__)


@contextlib.contextmanager
def locked(folder: pathlib.Path) -> Iterator[Callable[[], None]]:
    """Creates `folder` if need be, and holds its lock. Yields a check that it still does."""
    busy, path = QldaError(f"{folder}: another process is training here"), folder / ".lock"
    if stores.is_remote(folder):
        with files.writing(folder):
            if path.exists():
                _log.warning("%s is locked; waiting to see if its process still runs", folder)
                if is_renewed(path):
                    raise busy
                path.unlink(missing_ok=True)
        with leased(path, exclusive=True) as check:
            yield check
        return
    lock = filelock.FileLock(path, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise busy from None
    except OSError as error:
        raise QldaError(f"{folder}: cannot be a run directory: {error.strerror}") from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextlib.contextmanager
def leased(
    path: pathlib.Path, note: Any = None, exclusive: bool = False
) -> Iterator[Callable[[], None]]:
    """Renews a lease until the block ends. Yields a check that no other process has taken it."""
    owner, beats, over = uuid.uuid4().hex, itertools.count(), threading.Event()

    def content() -> str:
        return json.dumps({"owner": owner, "beat": next(beats), "note": note})

    def check() -> None:
        with files.writing(path):
            if read_lease(path).get("owner") != owner:
                raise QldaError(f"{path.parent}: another process has taken over here")

    def renew() -> None:
        while not over.wait(LEASE_SECONDS / _BEATS):
            with contextlib.suppress(QldaError):  # The next try may work.
                check()
                files.write(path, content())

    if exclusive:
        with files.writing(path.parent), path.open("xb") as file:
            file.write(content().encode())
    else:
        files.write(path, content())
    (thread := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield check
    finally:
        over.set()
        thread.join()
        with contextlib.suppress(QldaError), files.writing(path):
            check()
            path.unlink()


def read_lease(path: pathlib.Path) -> dict[str, Any]:
    """Returns a lease's `owner`, `beat` and `note`; nothing if there is none."""
    try:
        return json.loads(stores.read_at_once(path))
    except FileNotFoundError, ValueError:  # A copied local run has an empty lock file.
        return {}


def is_renewed(path: pathlib.Path) -> bool:
    """Waits until a lease is renewed, or else until it is given up or has run out."""
    first, end = read_lease(path), time.monotonic() + LEASE_SECONDS
    while first and time.monotonic() < end:
        signals.check_stop()
        time.sleep(LEASE_SECONDS / _BEATS / 5)
        if (now := read_lease(path)) != first:
            return bool(now)
    return False
