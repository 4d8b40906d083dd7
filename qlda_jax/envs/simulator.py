"""Many copies of an outside game, in this process or in a child that cannot take it down."""

import abc
import contextlib
import json
import os
import pathlib
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError, at
from qlda_jax.envs.child import serve
from qlda_jax.envs.protocol import CompiledGame, Game, Turn, check_attributes, checked_turn

CHILD_FOLDER = pathlib.Path(serve.__file__).parent
_DEFAULT_MAX_STEPS = 100
_LEAST_START_SECONDS = 60


class Command(NamedTuple):
    """A call of `step` or of one of `RESETS` on one copy."""

    copy: int
    method: str
    argument: int


class Launch(NamedTuple):
    """How a child process makes a game: `module.factory(*arguments)`, imported from `path`.

    `extras` holds each library that it needs, and the extra that installs it.
    """

    python: str
    path: list[str]
    module: str
    factory: str
    arguments: list[Any]
    extras: Mapping[str, str] = {}


def bridge(module: str, arguments: list[Any], extras: Mapping[str, str]) -> Launch:
    """Returns the launch of one of our own bridges to a library."""
    return Launch(sys.executable, [str(CHILD_FOLDER)], module, "Bridge", arguments, extras)


class Simulator(abc.ABC):
    """Runs commands on copies of a game, and holds the results to the protocol."""

    def __init__(self, name: str, identity: str, attributes: dict[str, Any]) -> None:
        self.name = name
        self.max_steps = attributes["max_steps"] or _DEFAULT_MAX_STEPS
        self.optimal_return = attributes["optimal_return"]
        self.fingerprint = f"{identity} version={attributes['version']} steps={self.max_steps}"
        self.is_array_game = bool(attributes["is_array_game"])
        self.has_folds = attributes["has_folds"]
        with at(name):
            check_attributes(self.max_steps, self.optimal_return)

    def run(self, commands: Sequence[Command]) -> list[Turn]:
        """Returns the turn that each command leads to."""
        turns = []
        for command, result in zip(commands, self._run(commands) if commands else [], strict=True):
            try:
                turns.append(checked_turn(result, first=command.method != "step"))
            except QldaError as error:
                call = f"{command.method}({command.argument})"
                raise QldaError(f"{self.name}: {call} returned {error}") from None
        return turns

    @abc.abstractmethod
    def close(self) -> None:
        """Ends every copy."""

    @abc.abstractmethod
    def _run(self, commands: Sequence[Command]) -> list[Any]: ...


class LocalSimulator(Simulator):
    """Copies in this process. Their exceptions reach the caller as they are."""

    def __init__(self, name: str, factory: Callable[[], Game]) -> None:
        self._copies = serve.Copies(factory, seed_globals=False)
        super().__init__(name, name, self._copies.describe())

    def close(self) -> None:
        self._copies.close()

    def _run(self, commands: Sequence[Command]) -> list[Any]:
        return self._copies.run(list(commands))


def simulator_of(name: str, game: CompiledGame | Simulator) -> Simulator:
    """Returns any game in the form that the host plays."""
    if isinstance(game, Simulator):
        return game
    simulator = LocalSimulator(name, game.copy)
    simulator.max_steps, simulator.optimal_return = game.max_steps, game.bounds()[1]
    simulator.fingerprint, simulator.has_folds = game.fingerprint, bool(game.folds)
    return simulator


class ChildSimulator(Simulator):
    """Copies in a child process. What the game prints goes to standard error."""

    def __init__(self, name: str, identity: str, launch: Launch, timeout: float) -> None:
        self.name = name
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        # -B leaves the game's folder untouched, and -u keeps its last words.
        command = [
            launch.python,
            "-B",
            "-u",
            serve.__file__,
            str(theirs.fileno()),
            str(os.getpid()),
        ]
        try:
            with theirs:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=2,
                    pass_fds=[theirs.fileno()],
                    env={**os.environ, "PYTHONHASHSEED": "0"},
                    start_new_session=True,
                )
        except OSError as error:
            self._hang_up()
            raise QldaError(
                f"{name}: cannot start {launch.python}: {error.strerror}; set --game_python"
            ) from None
        try:
            self._socket.settimeout(max(timeout, _LEAST_START_SECONDS))
            super().__init__(name, identity, self._ask(launch._asdict()))
            self._socket.settimeout(timeout)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._hang_up()
        try:
            self._exit_status()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _run(self, commands: Sequence[Command]) -> list[Any]:
        return self._ask(commands)

    def _ask(self, request: Any) -> Any:
        with at(self.name):
            try:
                self._socket.sendall(json.dumps(request).encode() + b"\n")
                reply = json.loads(self._replies.readline())
            except TimeoutError:
                seconds = self._socket.gettimeout()
                raise QldaError(f"no answer in {seconds:g} s (see --game_timeout)") from None
            except OSError, ValueError:
                raise QldaError(f"the game's process died (status {self._exit_status()})") from None
            if "error" in reply:
                raise QldaError(reply["error"])
        return reply["result"]

    def _exit_status(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        return self._process.returncode

    def _hang_up(self) -> None:
        self._replies.close()
        self._socket.close()
