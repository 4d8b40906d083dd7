"""Compiles pure functions for the host's loop, and times them."""

import collections
import contextlib
import contextvars
import functools
import pathlib
import threading
import time
from collections.abc import Callable, Hashable
from typing import Any

import jax

from qlda_jax._util import signals
from qlda_jax._util.platforms import is_serial

_CALLS_BETWEEN_DRY_RUNS = 64
# On a CPU, one training step maps some 3,000 regions of memory. At Linux's 65,530, XLA aborts.
_MOST_REGIONS = 40_000

_executables: dict[Hashable, Any] = {}  # The least recently used first.
# The starts and ends of this thread's compiling, since its newest `Stopwatch` began.
_SPANS: contextvars.ContextVar[list[tuple[float, float]] | None] = contextvars.ContextVar("spans")
_COMPILING = "/jax/core/compile/"


class Compiled:
    """`jax.jit` of a function whose first `num_static` arguments are static, for the host alone.

    One that is `brief` runs for less time than optimising it would take.
    """

    def __init__(
        self, function: Callable[..., Any], num_static: int = 0, brief: bool = False
    ) -> None:
        self._function, self._num_static, self._brief = function, num_static, brief
        self._locks: dict[Hashable, threading.Lock] = {}

    @functools.cached_property  # Not at import: asking for the backend starts it.
    def _jitted(self) -> Any:
        # Programs of many small loops compile in a third of the time at level 1, and run as fast.
        options = {"xla_backend_optimization_level": int(not self._brief)} if is_serial() else {}
        static = range(self._num_static)
        return jax.jit(self._function, static_argnums=static, compiler_options=options)

    def __call__(self, *arguments: Any) -> Any:
        signals.check_stop()
        return self._jitted(*arguments)

    def ready(self, *arguments: Any) -> Callable[..., Any]:
        """Returns the executable for these arguments. Threads compile it once between them."""
        leaves, tree = jax.tree.flatten(arguments[self._num_static :])
        device = jax.config.jax_default_device  # type: ignore[attr-defined]
        key = (self, arguments[: self._num_static], tree, tuple(map(jax.typeof, leaves)), device)
        started = time.time()
        with self._locks.setdefault(key, threading.Lock()):
            if not (executable := _executables.pop(key, None)):
                make_room()
                executable = self._jitted.lower(*arguments).compile()
            _executables[key] = executable
        _note_span(_COMPILING, started, time.time())  # It may have waited for another thread.
        return executable

    def timed(self, *arguments: Any) -> tuple[Any, float]:
        """Returns the result, and the seconds that it took without compiling."""
        signals.check_stop()
        executable, started = self.ready(*arguments), time.perf_counter()
        result = jax.block_until_ready(executable(*arguments[self._num_static :]))
        return result, time.perf_counter() - started


def make_room() -> None:
    """Forgets the older half of the compiled code, if the process holds too much of it."""
    with contextlib.suppress(OSError):  # Only Linux has the file, and the limit.
        if pathlib.Path("/proc/self/maps").read_bytes().count(b"\n") > _MOST_REGIONS:
            for key in list(_executables)[: len(_executables) // 2]:
                _executables.pop(key, None)
            jax.clear_caches()


def compiled(num_static: int, brief: bool = False) -> Callable[[Callable[..., Any]], Compiled]:
    """`Compiled` as a decorator."""
    return functools.partial(Compiled, num_static=num_static, brief=brief)


class Stopwatch:
    """Times a replay, and how much of it this thread spent on compiling."""

    def __init__(self) -> None:
        self._started = time.perf_counter()
        self._spans: list[tuple[float, float]] = []
        _SPANS.set(self._spans)

    def stop(self) -> dict[str, float]:
        """Returns both, as metrics."""
        _SPANS.set(None)
        compiling = sum(end - start for start, end in self._spans)
        return {"replay_seconds": time.perf_counter() - self._started, "compile_seconds": compiling}


def _note_span(event: str, start_time: float, end_time: float, **_: Any) -> None:
    if event.startswith(_COMPILING) and (spans := _SPANS.get(None)) is not None:
        while spans and spans[-1][0] >= start_time:  # One that lies within this.
            spans.pop()
        spans.append((start_time, end_time))


jax.monitoring.register_event_time_span_listener(_note_span)


class UpdateTimer:
    """Tells the seconds of gradient steps from those of the playing and targets fused with them.

    Now and then it repeats a call as a dry run, in which the same program skips its updates.
    """

    def __init__(self) -> None:
        self._calls: collections.Counter[Any] = collections.Counter()
        self._seconds_per_step: dict[Any, float] = {}

    @functools.cached_property
    def _flags(self) -> tuple[jax.Array, jax.Array]:
        return jax.device_put((False, True))

    def __call__(self, function: Compiled, *arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Calls `function(*arguments, dry)`, and adds `update_seconds` to its metrics."""
        wet, dry = self._flags
        (result, metrics), seconds = function.timed(*arguments, wet)
        metrics, program = jax.device_get(metrics), function.ready(*arguments, wet)
        num_steps = max(metrics["trained_steps"].sum().item(), 1)
        if not self._calls[program] % _CALLS_BETWEEN_DRY_RUNS:
            saved = seconds - function.timed(*arguments, dry)[1]
            self._seconds_per_step[program] = (saved if saved > 0 else seconds) / num_steps
        self._calls[program] += 1
        own = min(seconds, self._seconds_per_step[program] * num_steps)
        return result, metrics | {"update_seconds": own}
