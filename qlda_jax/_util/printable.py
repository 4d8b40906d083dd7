"""Makes users' text fit to show, and keeps it from controlling a terminal or a page."""

import math
import re

# Control characters, lone surrogates, non-characters, and the marks that reorder what follows.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)


def printable(text: str) -> str:
    """Returns `text` with escapes in place of such characters."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def number(value: float, sign: str = "", unit: float = 0.0) -> str:
    """Returns three digits. What is a ten-thousandth of `unit` or less reads as 0."""
    if unit:
        value = round(value, 3 - math.floor(math.log10(unit)))
    return f"{value:{sign}z.3g}" if abs(value) < 999.5 else f"{value:{sign},.0f}"


def shorten(text: str, length: int) -> str:
    """Returns text on one line, with an ellipsis where it was cut."""
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"
