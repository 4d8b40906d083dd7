"""Times functions in turn, and whole commands."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from experiments import harness


class Cost(NamedTuple):
    """What a command took."""

    seconds: float
    megabytes: float
    lines: list[tuple[float, str]]  # What it printed, and after how many seconds.


def in_turn(
    functions: Mapping[str, Callable[[], object]], rounds: int = 7
) -> dict[str, list[float]]:
    """Returns each function's seconds in each round, after a round to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds + 1):
        for name, function in functions.items():
            started = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - started)
    return {name: own[1:] for name, own in seconds.items()}


def ratio(slow: Sequence[float], fast: Sequence[float]) -> str:
    """Formats the median and the range of the rounds' ratios."""
    ratios = [one / other for one, other in zip(slow, fast, strict=True)]
    return f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"


def command(cache: str, *arguments: object) -> Cost:
    """Runs `qlda` with its compilation cache in a given folder."""
    started, environment = time.perf_counter(), {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache}
    line, output = [*harness.QLDA, *map(str, arguments)], subprocess.PIPE
    process = subprocess.Popen(
        line, env=environment, stdout=output, stderr=subprocess.STDOUT, text=True
    )
    with process.stdout:
        lines = [(time.perf_counter() - started, text) for text in process.stdout]
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError("".join(text for _, text in lines))
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024, lines)
