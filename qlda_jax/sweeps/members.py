"""Trains a sweep's members: alone, or in vmapped batches of one shape."""

import collections
import contextlib
import dataclasses
import functools
import os
import pathlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax

from qlda_jax._util import files, locks
from qlda_jax._util.errors import QldaError
from qlda_jax._util.settings import fields_of
from qlda_jax.learners.settings import LEARNERS
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Row, Run, Source, open_run
from qlda_jax.sweeps import pool
from qlda_jax.sweeps.grid import Member
from qlda_jax.sweeps.vmapped import train_together

_MOST_PER_DEVICE = 64
_MOST_SHAPES = 4  # That share an accelerator. One program's small kernels leave most of it idle.


@dataclasses.dataclass
class Training:
    """Trains members. One that fails stops no other.

    Attributes:
      scores_dev: Whether to add the scores by which settings are chosen.
      failures: Why each member failed, by its directory, which gets a note of it too.
    """

    source_of: Callable[[Member], Source]
    tensorboard: bool = False
    on_replay: Callable[[Member, Row], None] = lambda member, row: None
    scores_dev: bool = False
    failures: dict[pathlib.Path, str] = dataclasses.field(default_factory=dict)

    def run_all(
        self,
        members: Sequence[Member],
        members_per_device: int = 0,
        workers: int = 0,
        devices: Sequence[Any] = (),
    ) -> None:
        """By default a CPU, on which vmap gains nothing, trains members alone."""
        devices, groups = devices or jax.local_devices(), collections.defaultdict(list)
        wanted = members_per_device or int(devices[0].platform == "cpu")
        for member in sorted(members, key=lambda member: -member.size):
            groups[self._shape(member)].append(member)
        jobs = []
        for group in groups.values():
            per_device = wanted or min(-(-len(group) // len(devices)), _MOST_PER_DEVICE)
            if not self.source_of(group[0]).is_compiled(group[0].config):
                workers = max(workers, members_per_device * len(devices) * (members_per_device > 1))
                per_device = 1
            size = per_device * len(devices) if per_device > 1 else 1
            for start in range(0, len(group), size):
                batch = group[start : start + size]
                spread = -(-len(batch) // per_device) if wanted else min(len(batch), len(devices))
                job = pool.Job(functools.partial(self._train, batch, per_device), spread)
                jobs.append((start > 0, job))
        workers = workers or _usual_workers(devices, len(groups))
        # Each shape starts early, so that workers compile different programs and none waits. Then
        # the largest go first, so that the workers finish together.
        pool.run_all([job for _, job in sorted(jobs, key=lambda job: job[0])], devices, workers)

    def _train(self, members: Sequence[Member], per_device: int, devices: list[Any]) -> None:
        runs: list[Run] = []
        try:
            with contextlib.ExitStack() as held:
                for member in members:
                    # The inner guard is for the start, and the outer for the last save.
                    held.enter_context(self._guard(member.workdir))
                    with self._guard(member.workdir):
                        options = (self.tensorboard, functools.partial(self.on_replay, member))
                        config = RunDirectory(member.workdir).configure(
                            member.settings, member.kind
                        )
                        runs.append(
                            held.enter_context(
                                open_run(self.source_of(member), member.workdir, config, *options)
                            )
                        )
                if per_device > 1 and runs:
                    with self._guard(*(run.directory.path for run in runs)):
                        train_together(
                            runs, per_device, devices, lambda run: self._guard(run.directory.path)
                        )
                for run in (run for run in runs if run.directory.path not in self.failures):
                    with self._guard(run.directory.path):
                        run.finish(self.scores_dev)
        finally:
            for workdir in self.failures.keys() & {member.workdir for member in members}:
                # The lock keeps this out of a directory in which another process is training.
                with contextlib.suppress(QldaError), locks.locked(workdir):
                    files.write(RunDirectory(workdir).failure, self.failures[workdir] + "\n")

    @contextlib.contextmanager
    def _guard(self, *workdirs: pathlib.Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A user's own game or agent may raise anything.
            kind = "" if isinstance(error, QldaError) else f"{type(error).__name__}: "
            for workdir in workdirs:
                self.failures.setdefault(workdir, kind + str(error).removeprefix(f"{workdir}: "))

    def _shape(self, member: Member) -> Hashable:
        """Members of one shape differ only in their seed and in their learner's rates."""
        config = RunDirectory(member.workdir).configure(member.settings, member.kind)
        rates = fields_of(*LEARNERS.values())
        static = {
            n: bool(x) if n in rates and isinstance(x, float) else x
            for n, x in vars(config).items()
        }
        return self.source_of(member), *(static | {"seed": 0}).values()


def _usual_workers(devices: Sequence[Any], num_shapes: int) -> int:
    if devices[0].platform == "cpu":  # A scheduler grants only some of a machine's cores.
        return max(os.process_cpu_count() or 1, len(devices))
    return len(devices) * min(max(num_shapes, 1), _MOST_SHAPES)
