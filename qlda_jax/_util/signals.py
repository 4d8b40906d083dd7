"""Brings Ctrl-C and SIGTERM to other threads, and keeps them from cutting a save short."""

import concurrent.futures
import contextlib
import contextvars
import os
import signal
import threading
from collections.abc import Iterator

# Only the main thread gets signals. It sets this event for the threads that train.
STOP: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("stop", default=None)


def check_stop() -> None:
    """Interrupts this thread if it has been told to stop."""
    if (stop := STOP.get()) and stop.is_set():
        raise KeyboardInterrupt


def has_spare_core() -> bool:
    """Whether a `helper` can have a core of its own."""
    return (os.process_cpu_count() or 1) > 1


@contextlib.contextmanager
def helper() -> Iterator[concurrent.futures.Executor]:
    """Yields a thread for work on the side. After the block, that ends at its next `check_stop`."""
    stop = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(1, "", STOP.set, (stop,)) as thread:
        try:
            yield thread
        finally:
            stop.set()


def result_of[T](future: concurrent.futures.Future[T]) -> T:
    """Waits for another thread. A signal that that one receives would not wake this."""
    while not concurrent.futures.wait([future], timeout=0.1).done:
        check_stop()
    return future.result()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Holds both signals back until the block is over."""
    main = threading.current_thread() is threading.main_thread()
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM) * main
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for pending in received[:1]:
        signal.raise_signal(pending)
