"""Paths in object stores. They have the methods of `pathlib.Path`, but `os` cannot open them."""

import concurrent.futures
import contextlib
import functools
import pathlib
import re
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

from qlda_jax._util.errors import QldaError, at, require_extra

# Each scheme's client, and the extra that installs it.
_CLIENTS = {"gs": ("gcsfs", "gcs"), "gcs": ("gcsfs", "gcs"), "s3": ("s3fs", "s3")}
# One slash is what `pathlib` leaves of two. A single letter is a Windows drive.
_URL = re.compile(r"([a-z][a-z0-9+.:-]+):/+(.*)", re.IGNORECASE | re.DOTALL)
_CLIENT_PACKAGES = ("aiohttp", "botocore", "gcsfs", "google", "s3fs")
_ANSWER_SECONDS = 20


def path_of(name: Any) -> pathlib.Path:
    """Returns the path for a user's name: a local one, or one in a bucket that answers."""
    if not (url := _URL.fullmatch(str(name))):
        path = pathlib.Path(name).expanduser()
        return path.absolute() if _URL.fullmatch(str(path)) else path  # It has lost its `./`.
    scheme, rest = url[1].lower(), url[2]
    if scheme == "file":
        return pathlib.Path("/", rest)
    with at(name):
        if scheme not in _CLIENTS:
            raise QldaError(f"{scheme}:// is not supported; use a local path, gs:// or s3://")
        if not rest:
            raise QldaError("it names no bucket")
        require_extra(*_CLIENTS[scheme])
        require_extra("upath", _CLIENTS[scheme][1])
        return _bucket(scheme, rest.partition("/")[0]).joinpath(*filter(None, rest.split("/")[1:]))


def is_remote(path: Any) -> bool:
    """Whether this is a path in an object store."""
    return type(path).__module__.startswith("upath.")


def is_store_error(error: BaseException) -> bool:
    """Whether a store's client raised this. Their errors share no base class."""
    return type(error).__module__.partition(".")[0] in _CLIENT_PACKAGES


def cause_of(error: BaseException) -> str:
    """Returns an error of a file system or a store in a line."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def read_at_once(path: Any) -> bytes:
    """Reads a file that may be replaced meanwhile. `read_bytes` would ask a store twice."""
    return path.fs.cat_file(path.path) if is_remote(path) else path.read_bytes()


def names_under(folder: Any) -> list[str]:
    """Returns the objects below a remote folder. Unlike `glob`, it raises if the listing fails."""
    return [name.removeprefix(f"{folder.path}/") for name in folder.fs.find(f"{folder.path}/")]


@contextlib.contextmanager
def local_copy(path: pathlib.Path) -> Iterator[pathlib.Path]:
    """Yields a file or folder where any library can read it. A local one is not copied."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = pathlib.Path(scratch, path.name)
        for name in names_under(path) if path.is_dir() else [""]:
            # An object's name may hold anything, and some tools mark folders with empty objects.
            if ".." not in name.split("/") and "/" not in (name[:1], name[-1:]):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_bytes((path / name if name else path).read_bytes())
        yield copy


@functools.cache
def _bucket(scheme: str, name: str) -> Any:
    """Asks once, in a thread: a client may retry for minutes."""
    import upath

    # Other processes write here too, so no listing stays true.
    bucket = upath.UPath(f"{scheme}://{name}/", use_listings_cache=False)
    answer: concurrent.futures.Future[bool] = concurrent.futures.Future()

    def ask() -> None:
        try:
            # Of a bucket itself, `exists` takes a refusal for a no.
            (bucket / ".lock").exists()
            answer.set_result(bucket.exists())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        exists = answer.result(_ANSWER_SECONDS)
    except TimeoutError:
        raise QldaError(f"the store gave no answer in {_ANSWER_SECONDS} s") from None
    except Exception as error:
        raise QldaError(f"the store cannot be used: {cause_of(error)}") from None
    if not exists:
        raise QldaError("there is no such bucket")
    return bucket
