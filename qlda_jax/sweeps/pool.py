"""Runs jobs side by side in threads, spread over the devices."""

import concurrent.futures
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax

from qlda_jax._util import signals


class Job(NamedTuple):
    """A function of the devices that it is given, and how many it needs."""

    run_fn: Callable[[list[Any]], None]
    num_devices: int = 1


def run_all(jobs: Iterable[Job], devices: Sequence[Any], workers: int) -> None:
    """Runs `workers` jobs at a time. Ctrl-C reaches all."""
    stop, freed = threading.Event(), threading.Condition()
    load, most = dict.fromkeys(devices, 0), -(-workers // len(devices))

    def run(job: Job) -> None:
        signals.STOP.set(stop)
        with freed:
            freed.wait_for(lambda: sum(own < most for own in load.values()) >= job.num_devices)
            idlest = sorted(devices, key=load.__getitem__)[: job.num_devices]
            # In one order, since a program is compiled for its devices.
            taken = [device for device in devices if device in idlest]
            load.update({device: load[device] + 1 for device in taken})
        try:
            signals.check_stop()
            with jax.default_device(taken[0]):
                job.run_fn(taken)
        finally:
            with freed:
                load.update({device: load[device] - 1 for device in taken})
                freed.notify_all()

    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        for future in [pool.submit(run, job) for job in jobs]:
            signals.result_of(future)
    finally:
        with signals.deferred():  # Members are saving.
            stop.set()
            pool.shutdown(cancel_futures=True)
