"""Trains many runs in one process: side by side in threads, and in cohorts that vmap."""

import collections
import concurrent.futures
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax

from qlda_jax._util import signals
from qlda_jax._util.compiling import Cohort
from qlda_jax.agents.catalog import make_agent
from qlda_jax.envs.catalog import name_of
from qlda_jax.sweeps.grid import Member

_MOST_PER_DEVICE = 64
# With the game and the agent, these fix the shapes and the order of a run's compiled calls.
_SHAPE_SETTINGS = (
    "learner",
    "max_steps",
    "num_copies",
    "optimizer",
    "batch_size",
    "window",
    "updates_per_pass",
    "passes_per_replay",
)


def run_all(
    members: Sequence[Member],
    train: Callable[[Member], None],
    members_per_device: int = 0,
    workers: int = 0,
) -> None:
    """Calls `train` on each member, in a thread of its own. Ctrl-C reaches them all.

    Args:
      members: The runs.
      train: Trains one of them.
      members_per_device: How many are vmapped on each device. By default 1 on a CPU, where
        vmap gains nothing, and elsewhere as many as share their shapes.
      workers: How many cohorts train at a time. By default, one per core or device.
    """
    devices, stop = jax.local_devices(), threading.Event()
    workers = workers or max(_num_cores(), len(devices))
    if devices[0].platform == "cpu":
        members_per_device = members_per_device or 1
    # A worker keeps to one device, so that none is left idle while another is shared.
    free = collections.deque(devices[index % len(devices)] for index in range(workers))

    def run_cohort(cohort_members: list[Member], per_device: int) -> None:
        def run_member(member: Member) -> None:
            with cohort.seat():
                if not stop.is_set():
                    train(member)

        own = free.popleft()
        size = len(cohort_members)
        used = [own] if per_device == 1 else devices[: -(-size // per_device)]
        cohort = Cohort(size, used, per_device, stop)
        try:
            with concurrent.futures.ThreadPoolExecutor(size) as threads:
                list(threads.map(run_member, cohort_members))
        finally:
            free.append(own)

    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        cohorts = _cohorts(members, members_per_device, len(devices))
        for job in [pool.submit(run_cohort, *cohort) for cohort in cohorts]:
            # A signal that another thread receives does not wake this one, which must handle it.
            while not job.done():
                concurrent.futures.wait([job], timeout=0.1)
            job.result()
    finally:
        with signals.deferred():  # Members are saving.
            stop.set()
            pool.shutdown(cancel_futures=True)


def _cohorts(
    members: Sequence[Member], members_per_device: int, num_devices: int
) -> list[tuple[list[Member], int]]:
    """Returns each cohort with its members per device, in the order in which to start them."""
    groups = collections.defaultdict(list)
    for member in sorted(members, key=lambda member: -member.size):
        groups[_shape(member)].append(member)
    firsts: list[Any] = []
    rest: list[Any] = []
    for group in groups.values():
        per_device = members_per_device or min(-(-len(group) // num_devices), _MOST_PER_DEVICE)
        size = per_device * num_devices if per_device > 1 else 1
        first, *later = ((group[i : i + size], per_device) for i in range(0, len(group), size))
        firsts.append(first)
        rest += later
    # Each shape starts early, so that workers compile different programs and none waits. Then
    # the largest go first, so that the workers finish together.
    return firsts + rest


def _shape(member: Member) -> Hashable:
    config = member.config
    if member.kind == "label":
        return config.task, config.embedding_size, config.num_units, config.batch_size
    settings = (getattr(config, name) for name in _SHAPE_SETTINGS)
    return member.kind == "game" and name_of(member.game), make_agent(config), *settings


def _num_cores() -> int:
    # A scheduler grants some of a machine's cores; macOS cannot say which.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
