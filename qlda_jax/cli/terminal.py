"""Writes to the terminal, where users' text must stay text."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# Control characters, lone surrogates, and the marks that reorder what follows them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def say(text: str = "", *, error: bool = False, end: str = "\n") -> None:
    """Prints `text`, with escapes in place of what could control the terminal."""
    stream = sys.stderr if error else sys.stdout
    shown = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    encoding = stream.encoding or "utf-8"
    print(
        shown.encode(encoding, "backslashreplace").decode(encoding),
        file=stream,
        end=end,
        flush=True,
    )


def say_score(score: dict[str, Any]) -> None:
    """Prints a return beside those of random and of the best possible play."""
    best, stderr = score["optimal_return"], score["return_stderr"]
    spread = "" if stderr is None else f" +/- {stderr:.2g}"
    mean, count = score["return_mean"], score["eval_episodes"]
    say(f"Return         {mean:.4g}{spread} over {count:,} episodes")
    say(f"Best possible  {'unknown' if best is None else f'{best:.4g}'}")
    say(f"Random play    {score['random_return']:.4g}")


def describe_replay(row: dict[str, Any], num_replays: int) -> str:
    """Returns a row of metrics as a line."""
    return (
        f"replay {row['replay']}/{num_replays}  episodes {row['episodes']:,}  "
        f"exploring return {row['behavior_return_mean']:.4g}"
    )


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """Prints rows in columns."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


@contextlib.contextmanager
def progress(total: int) -> Iterator[Callable[[float, str], None]]:
    """Yields a function of the work done and a line about it.

    On a terminal they make a bar. Elsewhere, the lines are printed.
    """
    if not sys.stderr.isatty():
        yield lambda done, line: say(line + "\n", error=True, end="")  # One write per line.
        return
    from rich import console
    from rich import progress as bars

    text = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.BarColumn(), bars.TimeElapsedColumn(), text)
    with bars.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("compiling", total=total)
        yield lambda done, line: bar.update(task, completed=done, description=line)
