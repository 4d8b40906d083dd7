"""Results as a table for people: in a terminal, in Markdown and in LaTeX."""

import math
import re
from collections.abc import Callable
from typing import Any

from qlda_jax._util.printable import printable
from qlda_jax.sweeps.results import DIFFERENCE, Results, columns_of

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*-`'"},  # They would start an option, or a ligature.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}


def cells(
    results: Results, text_fn: Callable[[str], str] = str, number_fn: Callable[[str], str] = str
) -> list[list[str]]:
    """Returns the header and the rows. The functions write a user's text, and numbers."""
    table = results.table
    settings = list(table[0])[: list(table[0]).index("seeds")]
    keys = [key for key in results.keys.shown if any(row[key] is not None for row in table)]
    keys = keys or [results.keys.shown[0]]
    size = max(abs(row[key] or 0) for row in table for key in keys) or 1
    digits = max(3 - math.floor(math.log10(size)), 0)

    def score(row: dict[str, Any], key: str) -> str:
        mean, low, high = (row[name] for name in columns_of(key))
        if mean is None:
            return ""
        interval = "" if low is None else f" [{low:z.{digits}f}, {high:z.{digits}f}]"
        return number_fn(f"{mean:z.{digits}f}{interval}")

    def text(value: Any) -> str:
        return "" if value is None else text_fn(" ".join(printable(str(value)).split()))

    rows = [list(map(text, [*settings, "seeds", *keys, DIFFERENCE]))]
    for row in table:
        seeds = f"{row['seeds']}" + f" ({row['failed']} failed)" * bool(row["failed"])
        difference = score(row, DIFFERENCE) + " worse" * row["worse"]
        scores = [*(score(row, key) for key in keys), "reference" * row["reference"] or difference]
        rows.append([*(text(row[name]) for name in settings), seeds, *scores])
    return [row[:-1] for row in rows] if all(row["reference"] for row in table) else rows


def legend(results: Results) -> str:
    """Returns how to read the table."""
    note = "Means over seeds, with Student's 95% intervals."
    if all(row["reference"] for row in results.table):
        return note
    return f"{note} Differences are in {results.keys.reported}, paired by seed, and hold together."


def markdown(results: Results) -> str:
    """Returns a table in GitHub's Markdown, and its legend."""

    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$@:]|(?<!\w)_+|_+(?!\w)", _backslashed, text)

    header, *rows = cells(results, escaped)
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([*lines, "", legend(results), ""])


def latex(results: Results) -> str:
    """Returns a `tabular` that needs no package."""
    escapes = str.maketrans(_LATEX)
    header, *rows = cells(
        results, lambda text: text.translate(escapes), lambda x: "$" + x.replace(" [", r"\ [") + "$"
    )
    head, *body = (" & ".join(row) + r" \\" for row in (header, *rows))
    start, end = rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\end{tabular}"
    lines = [f"% {legend(results)}", start, r"\hline", head, r"\hline", *body, r"\hline", end]
    return "\n".join([*lines, ""])


def _backslashed(match: re.Match[str]) -> str:
    return "".join(f"\\{sign}" for sign in match[0])
