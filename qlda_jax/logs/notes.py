"""Plain sentences on how logs were read and split."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from qlda_jax._util.printable import number

LEFT_OUT = "Left out: "


class Notes(list[str]):
    """A report for outsiders may print these, so they name columns and quote no cell."""

    def left_out(self, count: int, noun: str, reason: str = "") -> None:
        """Counts what the model will not read, if anything."""
        if count:
            self.append(f"{LEFT_OUT}{counted(count, noun)} {reason}".rstrip() + ".")


def warn(notes: Iterable[str]) -> None:
    """Logs those that say what was left out."""
    for note in notes:
        if note.startswith(LEFT_OUT):
            logging.getLogger(__name__).warning("%s", note)


def counted(count: int, noun: str) -> str:
    """Returns "1 chat" or "2 chats"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def about_gain(summary: Mapping[str, Any]) -> str:
    """Returns what a summary says of the gain from following `rank`."""
    if summary["gain"] is None:
        return f"These logs cannot tell what following rank would gain: {summary['gain_declined']}."
    unit, replies = summary["gain_interval"][1] - summary["gain"], summary["gain_replies"]
    gain, low, high = (
        number(x, "+", 10 * unit) for x in (summary["gain"], *summary["gain_interval"])
    )
    span = (
        f"for an episode's first {counted(replies, 'decision')}"
        if replies
        else "wherever the logs had a choice"
    )
    return (
        f"Following rank {span} would change the return by {gain} (95% interval {low} to {high}), "
        f"from {number(summary['logged_return'])} as logged."
        + " For more than that, too few held-out episodes followed it."
        * bool(replies)
    )
