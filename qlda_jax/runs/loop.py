"""The life of any run: claim its directory, resume, train replay by replay, save, and score."""

import abc
import contextlib
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from qlda_jax._util import files
from qlda_jax._util import signals
from qlda_jax._util.errors import at
from qlda_jax._util.errors import require_extra
from qlda_jax.runs.directory import Record
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.tensorboard import logging_to

Workdir = str | os.PathLike[str]
Row = dict[str, Any]
State = Any  # Immutable, with `metrics`: a row per finished replay.
_SECONDS_BETWEEN_CHECKPOINTS = 5.0


class Course(abc.ABC):
    """What one run does.

    Attributes:
      fingerprint: Identifies what it learns from, when the run is resumed.
    """

    fingerprint: str

    @abc.abstractmethod
    def begin(self, directory: RunDirectory) -> State:
        """Returns the state of the newest checkpoint, or the first state."""

    @abc.abstractmethod
    def advance(self, state: State, leg: range) -> State:
        """Runs the next replay. `leg` holds the replays over which the learning rates decay."""

    @abc.abstractmethod
    def save(self, state: State, directory: RunDirectory) -> None:
        """Writes a checkpoint."""

    @abc.abstractmethod
    def conclude(self, state: State, directory: RunDirectory) -> Row:
        """Returns the final scores. A list of `exhibit`s may be among them, as `exhibits`."""

    def follow_up(self, state: State, directory: RunDirectory) -> None:
        """Adds to a finished run whatever it lacks that only the report needs."""
        return None

    def is_over(self, state: State) -> bool:
        """Whether to stop before the last replay."""
        return False

    def still_holds(self, summary: Row) -> bool:
        """Whether a finished run's summary is the one that was asked for."""
        return True


class Source(abc.ABC):
    """What runs learn from. The members of a sweep share one."""

    kind: str
    name: str

    @abc.abstractmethod
    def open(self, config: Any) -> contextlib.AbstractContextManager[Course]:
        """Returns the course of a run with these settings. It writes nothing."""

    def fingerprint(self, config: Any) -> str:
        """Returns that course's fingerprint. It must not start JAX: a sweep has yet to join up."""
        with self.open(config) as course:
            return course.fingerprint


def exhibit(
    title: str, note: str, columns: list[str], rows: list[list[Any]], shareable: bool = False
) -> Row:
    """Returns a table for the report. A cell may be a list of (text, colour or "struck")."""
    return {"title": title, "note": note, "columns": columns, "rows": rows, "shareable": shareable}


def conduct(
    source: Source,
    workdir: Workdir,
    settings: Mapping[str, Any],
    tensorboard: bool = False,
    on_replay: Callable[[Row], None] = lambda row: None,
    started: float | None = None,
) -> Row:
    """Trains, resumes or extends the run in `workdir`, and returns its summary."""
    started, directory = started or time.perf_counter(), RunDirectory(workdir)
    config = directory.configure(settings, source.kind)
    if tensorboard:
        require_extra("tensorboardX", "tensorboard")
    with contextlib.ExitStack() as held:
        course = held.enter_context(source.open(config))
        wanted = Record(source.kind, config, source.name, course.fingerprint, [config.num_replays])
        record = held.enter_context(directory.claim(wanted))
        listeners: list[Callable[[Row], None]] = [directory.append_metrics]
        state = course.begin(directory)
        directory.write_metrics(state.metrics)
        directory.failure.unlink(missing_ok=True)
        if tensorboard:
            listeners.append(held.enter_context(logging_to(directory.tensorboard, state.metrics)))
        state = _run_replays(course, state, record, directory, [*listeners, on_replay])
        if not ((summary := directory.read_summary()) and course.still_holds(summary)):
            summary = _conclude(course, state, directory, started)
        course.follow_up(state, directory)
        return summary


def _conclude(course: Course, state: State, directory: RunDirectory, started: float) -> Row:
    summary = course.conclude(state, directory)
    if exhibits := summary.pop("exhibits", None):
        files.write_json(directory.exhibits, {"exhibits": exhibits})
    summary |= {
        "trained_steps": sum(row["trained_steps"] for row in state.metrics),
        "update_seconds": sum(row["update_seconds"] for row in state.metrics),
        "wall_seconds": time.perf_counter() - started,
    }
    directory.discard_report()
    files.write_json(directory.summary, summary)
    return summary


def _run_replays(
    course: Course,
    state: State,
    record: Record,
    directory: RunDirectory,
    listeners: list[Callable[[Row], None]],
) -> State:
    """Trains to the end. However it stops, the last sound state is saved."""
    saved, due = state, 0.0

    def save() -> None:
        nonlocal saved, due
        if saved is not state:
            with signals.deferred():
                saved = state
                course.save(state, directory)
            due = time.perf_counter() + _SECONDS_BETWEEN_CHECKPOINTS

    try:
        while len(state.metrics) < record.config.num_replays and not course.is_over(state):
            directory.outdate()
            with at(directory.path):
                state = course.advance(state, record.leg_of(len(state.metrics)))
            for listener in listeners:
                listener(state.metrics[-1])
            if time.perf_counter() >= due:
                save()
    finally:
        save()
    return state
