"""Lets runs in threads of one process share their compiled calls.

Every run is the ordinary trainer. Alone, it calls a `Program` directly. In a `Cohort` it waits
there for the others, and their calls are made as one: vmapped, and sharded over the devices.
"""

import collections
import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_MEMBERS = PartitionSpec("members")
# Programs of many small loops compile in a third of the time this way, and run as fast.
_CPU_OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):  # Later releases have only the slower-compiling emitters.
    _CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False
_executables: dict[Hashable, jax.stages.Compiled] = {}
_compiling: dict[Hashable, threading.Lock] = {}


class Program:
    """A pure function of `num_static` hashable arguments, then of arrays.

    The arrays must not be changed after a call. Results may be NumPy or JAX arrays.
    """

    def __init__(self, function: Callable[..., Any], num_static: int) -> None:
        self.function, self.num_static = function, num_static

    def __call__(self, *arguments: Any) -> Any:
        return self.timed(*arguments)[0]

    def timed(self, *arguments: Any) -> tuple[Any, float]:
        """Returns the result, and this run's share of the seconds it took, without compiling."""
        leaves, tree = jax.tree.flatten(arguments[self.num_static :])
        shapes = tuple((getattr(x, "shape", ()), getattr(x, "dtype", type(x))) for x in leaves)
        signature = _Signature(self, arguments[: self.num_static], tree, shapes)
        if _seat.cohort:
            return _seat.cohort.call(signature, leaves)
        return _execute(signature, None, leaves)


def program(num_static: int) -> Callable[[Callable[..., Any]], Program]:
    """Turns a function into a `Program`."""
    return functools.partial(Program, num_static=num_static)


def compiled(num_static: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `jax.jit`, with the compiler's options of a `Program`. Its calls are never shared."""

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.cache  # Not at import: asking for the backend starts it.
        def jitted() -> Callable[..., Any]:
            return jax.jit(function, static_argnums=range(num_static), compiler_options=_options())

        return functools.wraps(function)(lambda *arguments: jitted()(*arguments))

    return wrap


def in_cohort() -> bool:
    """Whether this thread is one of several runs."""
    return _seat.cohort is not None


def is_batched() -> bool:
    """Whether this thread's calls are vmapped with those of other runs."""
    return _seat.cohort is not None and _seat.cohort.width > 1


@dataclasses.dataclass(frozen=True)
class _Signature:
    program: Program
    static: tuple[Hashable, ...]
    tree: Any
    shapes: tuple[Any, ...]

    def apply(self, leaves: list[Any]) -> Any:
        return self.program.function(*self.static, *jax.tree.unflatten(self.tree, leaves))


@dataclasses.dataclass(eq=False)
class _Call:
    signature: _Signature
    leaves: list[Any]
    phase: int
    outcome: tuple[Any, float] | Exception | None = None
    done: threading.Event = dataclasses.field(default_factory=threading.Event)


class _Seat(threading.local):
    cohort: "Cohort | None" = None
    program: Program | None = None  # The one last called.
    device: Any = None
    phase = 0  # How often that has changed: the same for runs at the same point of a replay.


_seat = _Seat()


class Cohort:
    """`size` runs, each in a thread, that take their compiled calls together.

    A call is always padded to `per_device` runs on every device. So the program that a run's
    numbers go through is the same whoever else takes part, and however many devices there are.
    """

    def __init__(
        self, size: int, devices: Sequence[Any], per_device: int, stop: threading.Event
    ) -> None:
        self.width = per_device * len(devices)
        self._device, self._mesh = devices[0], Mesh(np.array(devices), "members")
        self._num_running, self._stop = size, stop
        self._waiting: list[_Call] = []
        self._lock = threading.Lock()
        # By program, the batches of its last call, under the identities of their rows.
        self._on_device: dict[Program, dict[tuple[int, ...], tuple[list[Any], jax.Array]]] = {}

    @contextlib.contextmanager
    def seat(self) -> Iterator[None]:
        """Makes this thread one of the runs. Once `stop` is set, its next call is interrupted."""
        _seat.cohort, _seat.program, _seat.phase = self, None, 0
        _seat.device = self._device
        try:
            with jax.default_device(self._device):
                yield
        finally:
            _seat.cohort = _seat.device = None
            with self._lock:
                self._num_running -= 1
                self._dispatch()

    def call(self, signature: _Signature, leaves: list[Any]) -> tuple[Any, float]:
        """Makes one run's call, as soon as all the others have come to theirs."""
        if self._stop.is_set():
            raise KeyboardInterrupt
        if self.width == 1:
            return _execute(signature, None, leaves)
        _seat.phase += signature.program is not _seat.program
        _seat.program = signature.program
        call = _Call(signature, leaves, _seat.phase)
        with self._lock:
            self._waiting.append(call)
            self._dispatch()
        call.done.wait()
        if isinstance(call.outcome, tuple):
            return call.outcome
        raise call.outcome or KeyboardInterrupt

    def _dispatch(self) -> None:
        if not self._waiting or len(self._waiting) < self._num_running:
            return
        # Only the runs furthest behind go on, so that they catch up with the rest.
        phase = min(call.phase for call in self._waiting)
        due = collections.defaultdict(list)
        for call in self._waiting:
            if call.phase == phase:
                due[call.signature].append(call)
        self._waiting = [call for call in self._waiting if call.phase != phase]
        for signature, calls in due.items():
            try:
                outcomes: list[Any] = self._run(signature, calls)
            except Exception as error:
                outcomes = [error] * len(calls)
            for call, outcome in zip(calls, outcomes, strict=False):
                call.outcome = outcome
                call.done.set()

    def _run(self, signature: _Signature, calls: list[_Call]) -> list[tuple[Any, float]]:
        known = collections.ChainMap(*self._on_device.values())
        self._on_device[signature.program] = kept = {}

        def stack(*rows: Any) -> jax.Array:
            key = tuple(map(id, rows))
            if key not in known:
                padded = np.stack([*rows, *[rows[0]] * (self.width - len(rows))])
                kept[key] = list(rows), jax.device_put(padded, NamedSharding(self._mesh, _MEMBERS))
            return kept.setdefault(key, kept.get(key) or known[key])[1]

        def unstack(batch: jax.Array) -> list[np.ndarray]:
            rows = list(np.asarray(batch))[: len(calls)]
            kept[tuple(map(id, rows))] = rows, batch
            return rows

        batches = list(map(stack, *(call.leaves for call in calls)))
        result, seconds = _execute(signature, self._mesh, batches)
        leaves, tree = jax.tree.flatten(result)
        members = zip(*map(unstack, leaves), strict=True)
        return [(jax.tree.unflatten(tree, own), seconds / len(calls)) for own in members]


def _execute(signature: _Signature, mesh: Mesh | None, leaves: list[Any]) -> tuple[Any, float]:
    key = (signature, mesh, len(leaves[0])) if mesh else (signature, _seat.device)
    if (executable := _executables.get(key)) is None:
        with _compiling.setdefault(key, threading.Lock()):
            if key not in _executables:
                _executables[key] = _compile(signature, mesh, leaves)
        executable = _executables[key]
    started = time.perf_counter()
    result = jax.block_until_ready(executable(leaves))
    return result, time.perf_counter() - started


def _compile(signature: _Signature, mesh: Mesh | None, leaves: list[Any]) -> jax.stages.Compiled:
    function: Any = signature.apply
    if mesh:
        function = jax.shard_map(
            jax.vmap(function), mesh=mesh, in_specs=_MEMBERS, out_specs=_MEMBERS, check_vma=False
        )
    return jax.jit(function).lower(leaves).compile(_options())


def _options() -> dict[str, Any]:
    return _CPU_OPTIONS if jax.default_backend() == "cpu" else {}
