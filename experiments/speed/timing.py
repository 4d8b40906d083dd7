"""Times functions in turn, and whole commands."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from experiments import harness

# A child's peak memory starts at its parent's, so a small process goes between.
_WITH_PEAK = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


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


def command(cache: str, *arguments: object, qlda: Sequence[str] = harness.QLDA) -> Cost:
    """Runs `qlda` with its compilation cache in a given folder."""
    started, environment = time.perf_counter(), {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache}
    line = [sys.executable, "-S", "-c", _WITH_PEAK, *qlda, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(line, env=environment, **pipes) as process:
        *lines, (seconds, peak) = [(time.perf_counter() - started, x) for x in process.stdout]
    if process.returncode:
        raise RuntimeError("".join(text for _, text in lines))
    return Cost(seconds, int(peak) / 1024, lines)
