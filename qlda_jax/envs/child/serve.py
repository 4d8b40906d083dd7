"""Hosts copies of a game and answers the trainer, a line of JSON at a time.

Python 2.7 must be able to run this file, so its types are in comments.
"""

import functools
import importlib
import json
import os
import random
import signal
import sys
import threading
import time
import traceback

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401


class Copies(object):
    """Copies of one game, each made when it is first used."""

    def __init__(self, factory, seed_globals):
        # type: (Callable[[], Any], bool) -> None
        self._factory, self._seed_globals = factory, seed_globals
        self._games = [factory()]
        self._clock = {}  # type: dict[int, int]

    def describe(self):
        # type: () -> dict[str, Any]
        """Returns the game's optional attributes."""
        names = ("max_steps", "optimal_return", "version", "is_array_game")
        found = {name: getattr(self._games[0], name, None) for name in names}
        found["has_folds"] = any(hasattr(self._games[0], n) for n in ("reset_dev", "reset_test"))
        return found

    def run(self, commands):
        # type: (list[Any]) -> list[Any]
        """Carries out (copy, method, argument) commands, and returns their results."""
        return [self._run(*command) for command in commands]

    def close(self):
        # type: () -> None
        """Closes the copies that can be closed."""
        for game in self._games:
            if hasattr(game, "close"):
                game.close()

    def _run(self, copy, method, argument):
        # type: (int, str, int) -> Any
        while len(self._games) <= copy:
            game = self._factory()
            if game is self._games[0]:
                raise TypeError("the factory must return a new game each time")
            self._games.append(game)
        if self._seed_globals:
            # Copies share the global generators. Reseeding ties each draw to its episode alone.
            now = (self._clock[copy] * 69069 + 1) % 2**32 if method == "step" else argument
            self._clock[copy] = now
            random.seed(now)
            if "numpy.random" in sys.modules:
                sys.modules["numpy.random"].seed(random.getrandbits(32))
        if method != "step" and not hasattr(self._games[copy], method):
            method = "reset"
        return getattr(self._games[copy], method)(argument)


def describe_error():
    # type: () -> str
    """Returns the exception being handled, and where the game raised it."""
    kind, error, trace = sys.exc_info()
    notes = "".join(note + "\n" for note in getattr(error, "__notes__", ()))
    lines = traceback.format_exception_only(kind, error)
    text = lines[-1 - notes.count("\n")].strip()
    here = os.path.dirname(os.path.abspath(__file__))
    frames = [f for f in traceback.extract_tb(trace) if not f[0].startswith((here, "<"))]
    if not frames or "importlib" in frames[-1][0]:
        return text
    return "{} ({}, line {})".format(text, frames[-1][0], frames[-1][1])


def _plain(value):
    # type: (Any) -> Any
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError("returned a {}, which is not text, a number or a list".format(type(value)))


def _die_with_parent(parent):
    # type: (int) -> None
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)


def _outlast(host, number, frame):
    # type: (int, int, Any) -> None
    """A scheduler signals every process of a job. This one waits for the trainer to end it."""
    if os.getpid() != host:  # A fork of the game's, which has inherited the handler.
        os._exit(128 + number)


def _exchange(reply, requests, replies):
    # type: (str, Any, Any) -> bytes
    """Sends a reply, and returns the next request: none if the trainer has hung up."""
    try:
        replies.write(reply.encode("ascii") + b"\n")
        replies.flush()
        return requests.readline()
    except EnvironmentError:
        return b""


def main(descriptor, parent):
    # type: (int, int) -> None
    """Answers requests on a socket: first which game to open, then lists of commands."""
    signal.signal(signal.SIGTERM, functools.partial(_outlast, os.getpid()))
    signal.siginterrupt(signal.SIGTERM, False)
    watchdog = threading.Thread(target=_die_with_parent, args=(parent,))
    watchdog.daemon = True
    watchdog.start()
    requests, replies = os.fdopen(descriptor, "rb"), os.fdopen(os.dup(descriptor), "wb")
    copies, line = None, requests.readline()
    while line.endswith(b"\n"):
        request = json.loads(line)
        try:
            if copies is None:
                sys.path[:1] = request["path"]
                factory = getattr(importlib.import_module(request["module"]), request["factory"])
                copies = Copies(functools.partial(factory, *request["arguments"]), True)
                result = copies.describe()  # type: Any
            else:
                result = copies.run(request)
            reply = json.dumps({"result": result}, default=_plain)
        except Exception:
            reply = json.dumps({"error": describe_error()})
        line = _exchange(reply, requests, replies)
    try:
        if copies is not None:
            copies.close()
    finally:
        os.killpg(0, signal.SIGKILL)  # Takes along whatever the game started.


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
