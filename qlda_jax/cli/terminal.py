"""Writes to the terminal, where users' text must stay text."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from qlda_jax._util.printable import printable
from qlda_jax.runs.kinds import KINDS

Show = Callable[..., None]
_PLAIN_SCORES = ("return", "episode", "cut_off", "second", "trained", "beats_random", "met_reward")


def say(text: str = "", *, error: bool = False, end: str = "\n") -> None:
    """Prints `text`, with escapes in place of what could control the terminal."""
    stream = sys.stderr if error else sys.stdout
    shown = printable(text)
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
    random_spread = f" +/- {own:.2g}" if (own := score.get("random_return_stderr")) else ""
    mean, count = score["return_mean"], score["eval_episodes"]
    say(f"Return         {mean:.4g}{spread} over {count:,} episodes")
    say(f"Best possible  {'unknown' if best is None else f'{best:.4g}'}")
    say(f"Random play    {score['random_return']:.4g}{random_spread}")
    for name, value in score.items():  # The game's own.
        if not any(part in name for part in _PLAIN_SCORES):
            say(f"{name:18} {value:.3f}")
    if not score.get("met_reward", True):
        say("Training met no reward, so there was nothing to learn from.")
    if not score.get("beats_random", True):
        say("It plays no better than random, as far as these episodes can tell.")


def describe_replay(row: dict[str, Any], kind: str, num_replays: int) -> str:
    """Returns a row of metrics as a line."""
    return (
        f"replay {row['replay']}/{num_replays}  episodes {row['episodes']:,}  "
        f"{KINDS[kind].label} {row[KINDS[kind].curve]:.4g}"
    )


def replay_listener(show: Show, kind: str, num_replays: int) -> Callable[[dict[str, Any]], None]:
    """Returns an `on_replay` that moves a progress bar."""
    return lambda row: show(row["replay"], describe_replay(row, kind, num_replays))


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """Prints rows in columns."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


@contextlib.contextmanager
def progress(total: int, first: str = "compiling") -> Iterator[Show]:
    """Yields a function of the work done and, optionally, a line about it.

    On a terminal they make a bar. Elsewhere, the lines are printed.
    """
    if not sys.stderr.isatty():
        # One write per line, so that threads do not mix theirs.
        yield lambda done, line=None: say(f"{line}\n", error=True, end="") if line else None
        return
    from rich import console
    from rich import progress as bars

    text = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.BarColumn(), bars.TimeElapsedColumn(), text)
    with bars.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(first, total=total)
        yield lambda done, line=None: bar.update(task, completed=done, description=line)
