"""The error that users see."""

import contextlib
import importlib.util
from collections.abc import Iterator


class QldaError(Exception):
    """A fault in the user's input or run. The message names the place and the cause."""


@contextlib.contextmanager
def at(place: object) -> Iterator[None]:
    """Puts `place` in front of the message of any QldaError raised inside."""
    try:
        yield
    except QldaError as error:
        raise QldaError(f"{place}: {error}") from None


def require_extra(module: str, extra: str) -> None:
    """Raises unless `module`, which the named extra installs, can be imported."""
    if not importlib.util.find_spec(module):
        raise QldaError(f"this needs the extra '{extra}': pip install '.[{extra}]' in the checkout")
