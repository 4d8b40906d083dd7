"""The life of any run: claim its directory, resume, train replay by replay, save, and score."""

import abc
import contextlib
import contextvars
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from qlda_jax._util import files, signals, stores
from qlda_jax._util.errors import QldaError, at
from qlda_jax.runs.config import refuse_unused
from qlda_jax.runs.directory import Record, RunDirectory
from qlda_jax.runs.tensorboard import check_can_log, logging_to

Workdir = str | os.PathLike[str]
Row = dict[str, Any]
State = Any  # Immutable, with `metrics`: a row per finished replay.
# The run whose listeners this thread is calling.
_LISTENED: contextvars.ContextVar[Run | None] = contextvars.ContextVar("listened", default=None)


class Trainer(abc.ABC):
    """What one run does.

    Attributes:
      fingerprint: Identifies what it learns from, when the run is resumed.
    """

    fingerprint: str

    @abc.abstractmethod
    def begin(self, directory: RunDirectory) -> State:
        """Returns the state of the newest checkpoint, or the first state."""

    @abc.abstractmethod
    def step(self, state: State, schedule: range) -> State:
        """Runs the next replay. `schedule` holds the replays over which the rates decay."""

    @abc.abstractmethod
    def save(self, state: State, directory: RunDirectory) -> None:
        """Writes a checkpoint."""

    @abc.abstractmethod
    def conclude(self, state: State, directory: RunDirectory) -> Row:
        """Returns the final scores. Tables for the report may be among them, as `exhibits`."""

    def dev_scores(self, state: State, summary: Row) -> Row:
        """Returns what `summary` lacks for a sweep to compare settings without the test fold."""
        return {}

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
    def open(self, config: Any) -> contextlib.AbstractContextManager[Trainer]:
        """Returns the trainer of a run with these settings. It writes nothing."""

    def fingerprint(self, config: Any) -> str:
        """Returns that trainer's fingerprint. It must not start JAX, whose options a sweep sets."""
        with self.open(config) as trainer:
            return trainer.fingerprint

    def is_compiled(self, config: Any) -> bool:
        """Whether a whole replay is one pure function, so that runs can be vmapped."""
        return False

    def unused(self, config: Any) -> dict[str, str]:
        """Returns the settings that a run on this would ignore, each with the reason."""
        return config.unused()


class Run:
    """A run in its claimed directory, from its newest checkpoint on. `open_run` makes one."""

    def __init__(
        self, trainer: Trainer, directory: RunDirectory, record: Record, started: float
    ) -> None:
        self.trainer = trainer
        self.directory = directory
        self.record = record
        self._started = started
        self.state = self._saved = trainer.begin(directory)
        self.listeners: list[Callable[[Row], None]] = []
        # An object cannot be appended to, so there the metrics are written with each checkpoint.
        self._is_remote = stores.is_remote(directory.path)
        if not self._is_remote:
            self.listeners.append(directory.append_metrics)
        self.seconds_between_checkpoints, self._due = 5.0, 0.0
        directory.write_metrics(self.state.metrics)
        directory.failure.unlink(missing_ok=True)
        self._is_outdated = False

    def next_schedule(self) -> range | None:
        """Returns the schedule of the next replay, if one is left, and outdates the results."""
        done = len(self.state.metrics)
        if done >= self.record.config.num_replays:
            return None
        schedule = self.record.schedule_of(done)
        if self.trainer.is_over(self.state) and not self._has_patience(done - schedule.start):
            return None
        if not self._is_outdated:
            self.directory.outdate()
            self._is_outdated = True
        return schedule

    def _has_patience(self, num_done: int) -> bool:
        """Each leg has its own, or a run that stopped early could never be extended."""
        has_ended = num_done and self.directory.summary.exists()
        return num_done < getattr(self.record.config, "patience", 0) and not has_ended

    def advance(self, state: State) -> None:
        """Takes the state after a replay."""
        self.state = state
        with _LISTENED.set(self):
            for listener in self.listeners:
                listener(state.metrics[-1])
        if time.perf_counter() >= self._due:
            self.save()

    def save(self) -> None:
        """Writes a checkpoint, unless this state has one."""
        if self._saved is not self.state:
            with signals.deferred():
                self._saved = self.state
                self.directory.check_claim()
                self.trainer.save(self.state, self.directory)
                if self._is_remote:
                    self.directory.write_metrics(self.state.metrics)
            self._due = time.perf_counter() + self.seconds_between_checkpoints

    def finish(self, scores_dev: bool = False) -> Row:
        """Trains through whatever replays are left, and returns the summary."""
        while schedule := self.next_schedule():
            with at(self.directory.path):
                state = self.trainer.step(self.state, schedule)
            self.advance(state)
        self.save()
        directory, rows = self.directory, self.state.metrics
        stored = directory.read_summary()
        summary = stored if stored and self.trainer.still_holds(stored) else {}
        dev = self.trainer.dev_scores(self.state, summary) if scores_dev else {}
        if not summary:
            summary = self.trainer.conclude(self.state, directory)
            if tables := summary.pop("exhibits", None):
                files.write_json(directory.exhibits, {"exhibits": tables})
            summary |= {n: sum(row[n] for row in rows) for n in ("trained_steps", "update_seconds")}
            summary["wall_seconds"] = time.perf_counter() - self._started
            directory.discard_report()
        if dev or summary is not stored:
            directory.check_claim()
            files.write_json(directory.summary, summary := summary | dev)
        self.trainer.follow_up(self.state, directory)
        return summary


@contextlib.contextmanager
def open_run(
    source: Source,
    workdir: Workdir,
    config: Any,
    tensorboard: bool = False,
    on_replay: Callable[[Row], None] = lambda row: None,
    started: float | None = None,
) -> Iterator[Run]:
    """Begins, resumes or extends the run in `workdir`. However it stops, its state is saved."""
    started, directory = started or time.perf_counter(), RunDirectory(workdir)
    if tensorboard:
        check_can_log(directory.path)
    with contextlib.ExitStack() as held:
        trainer = held.enter_context(source.open(config))
        wanted = Record(source.kind, config, source.name, trainer.fingerprint, [config.num_replays])
        run = Run(trainer, directory, held.enter_context(directory.claim(wanted)), started)
        if tensorboard:
            log = logging_to(directory.tensorboard, run.state.metrics)
            run.listeners.append(held.enter_context(log))
        run.listeners.append(on_replay)
        held.callback(run.save)
        yield run


def conduct(source: Source, workdir: Workdir, settings: Mapping[str, Any], *options: Any) -> Row:
    """Trains the run in `workdir` to its end, and returns its summary. Options are `open_run`'s."""
    directory = RunDirectory(workdir)
    config = directory.configure(settings, source.kind)
    if not directory.config.exists():  # One that has begun must repeat its settings.
        refuse_unused([(config, settings, source.unused(config))])
    with open_run(source, workdir, config, *options) as run:
        return run.finish()


def catch_up(directory: RunDirectory) -> None:
    """Inside a run's `on_replay`, saves that run, so that its newest checkpoint is that replay."""
    if (run := _LISTENED.get()) and run.directory.path.resolve() == directory.path.resolve():
        run.save()


def all_finite(*trees: Any) -> bool:
    """Whether these hold only finite numbers."""
    return all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(trees))


def check_finite(is_finite: Any, replay: int) -> None:
    """Raises unless a replay, counted from 0, has left only finite numbers."""
    if not is_finite:
        raise QldaError(
            f"training turned non-finite in replay {replay + 1}; "
            "lower the learning rates or step_size, in a new directory"
        )
