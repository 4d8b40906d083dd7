"""Runs jobs side by side in threads, spread over the devices."""

import collections
import concurrent.futures
import os
import threading
from collections.abc import Callable, Iterable

import jax

from qlda_jax._util import signals


def run_all(jobs: Iterable[Callable[[], None]], workers: int = 0) -> None:
    """Runs `workers` jobs at a time: by default one per core or device. Ctrl-C reaches them all."""
    devices, stop = jax.local_devices(), threading.Event()
    workers = workers or max(_num_cores(), len(devices))
    # A worker keeps to one device, so that none is left idle while another is shared.
    free = collections.deque(devices[index % len(devices)] for index in range(workers))

    def run(job: Callable[[], None]) -> None:
        signals.STOP.set(stop)
        signals.check_stop()
        own = free.popleft()
        try:
            with jax.default_device(own):
                job()
        finally:
            free.append(own)

    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        for future in [pool.submit(run, job) for job in jobs]:
            # A signal that another thread receives does not wake this one, which must handle it.
            while not future.done():
                concurrent.futures.wait([future], timeout=0.1)
            future.result()
    finally:
        with signals.deferred():  # Members are saving.
            stop.set()
            pool.shutdown(cancel_futures=True)


def _num_cores() -> int:
    # A scheduler grants some of a machine's cores; macOS cannot say which.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
