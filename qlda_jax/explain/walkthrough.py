"""Shortens a policy's route to lines that a player can follow."""

from collections.abc import Sequence
from typing import Any

from qlda_jax.text.tokens import tokenize
from qlda_jax.text.words import excerpt

_LENGTH = 105
_RARE = 0.85  # A stop that fewer of the games meet than this share of the last one's says so.

Row = dict[str, Any]


def _cue(one: Row, others: Sequence[Row]) -> str:
    """Returns the part of a case's earlier passage that the other cases' passages lack."""
    rivals = {o["earlier"] for o in others if o["situation"] == one["situation"]} - {one["earlier"]}
    shared = {word for text in rivals for word in tokenize(text or "")}
    return excerpt(one["earlier"], set(tokenize(one["earlier"])) - shared, _LENGTH)


def lines_of(route: Sequence[Row], findings: Sequence[Row]) -> list[Row]:
    """Returns a line per stop. A run of one action with nothing at stake is one line."""
    lines: list[Row] = []
    for stop in route:
        own = [(number, findings[number]) for number in stop["findings"]]
        if (
            not own
            and lines
            and not stop["branch"]
            and lines[-1]["action"] == stop["action"]
            and not lines[-1]["findings"]
        ):
            lines[-1]["times"] += 1
            continue
        about = [word for text in (stop["action"], *stop["choices"]) for word in tokenize(text)]
        before = lines[-1]["share"] if lines else 1
        lines.append(
            stop
            | {
                "times": 1,
                "gist": excerpt(stop["situation"], about, _LENGTH),
                "cue": stop["earlier"] is not None and _cue(stop, route),
                "shows_share": stop["share"] < _RARE
                and not _RARE < stop["share"] / before < 1 / _RARE,
                "stake": next((n for n, one in own if one["action"] == stop["action"]), None),
                "better": next((n for n, one in own if one["rival"] == stop["action"]), None),
            }
        )
    return lines
