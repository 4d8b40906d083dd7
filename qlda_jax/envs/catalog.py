"""Opens the game that a name or a path stands for."""

import contextlib
import dataclasses
import os
import pathlib
import shutil
import sys
from collections.abc import Callable, Iterator

from qlda_jax._util import plugins, stores
from qlda_jax._util.errors import QldaError, at, require_extra
from qlda_jax.envs import gym, z_machine
from qlda_jax.envs.child.text_games_bridge import GAMES as TEXT_GAMES
from qlda_jax.envs.protocol import ArrayGame, CompiledGame, Game
from qlda_jax.envs.simulator import (
    CHILD_FOLDER,
    ChildSimulator,
    Launch,
    LocalSimulator,
    Simulator,
    bridge,
)
from qlda_jax.envs.stories.script import read_script
from qlda_jax.envs.stories.story import Story, build_story

BUNDLED = {path.stem: path for path in (pathlib.Path(__file__).parent / "stories").glob("*.yaml")}
DEFAULT_TIMEOUT = 30.0
_GRAPH = "kg:"
GameSource = str | os.PathLike[str] | ArrayGame | Callable[[], Game | ArrayGame]


def name_of(game: GameSource) -> str:
    """Returns the name under which a game is recorded."""
    if callable(game) or isinstance(game, ArrayGame):
        named = getattr(game, "func", game)  # Looks through functools.partial.
        named = named if hasattr(named, "__qualname__") else type(named)
        return f"{plugins.PREFIX}{named.__module__}:{named.__qualname__}"
    return str(game) if stores.is_remote(game) else os.fspath(game)


def is_data(name: str) -> bool:
    """Whether opening this game runs no code of its author's. A story is copied instead."""
    kind, _, rest = name.partition(":")
    return gym.is_plain(rest) if kind == "gym" else name.startswith(("twx:", _GRAPH))


def has_findings(name: str) -> bool:
    """Whether to ask this game what choices are worth. A graph's report has its rules instead."""
    return not name.startswith(_GRAPH)


@contextlib.contextmanager
def open_game(
    game: GameSource,
    python: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_steps: int = 0,
) -> Iterator[CompiledGame | Simulator]:
    """Opens a game, and closes it afterwards.

    Args:
      game: A name, a file, an `ArrayGame`, or a function that makes either kind of game.
      python: The interpreter of an outside game's process.
      timeout: The seconds that process may take to answer.
      max_steps: If not 0, replaces the game's own time limit.
    """
    name = name_of(game)
    if not 0 < timeout < 1e9:
        raise QldaError(f"game_timeout must be a positive number of seconds, not {timeout}")
    if simulator := _simulator(game, name, python, timeout):
        with contextlib.closing(simulator):
            if not simulator.is_array_game:
                simulator.max_steps = max_steps or simulator.max_steps
                yield simulator
                return
        game = game() if callable(game) else plugins.call_factory(name)  # type: ignore[assignment]
    yield _compiled_game(game, name, max_steps)


def _simulator(game: GameSource, name: str, python: str | None, timeout: float) -> Simulator | None:
    if isinstance(game, ArrayGame):
        return None
    if callable(game):
        return LocalSimulator(name, game)  # type: ignore[arg-type]
    if name.startswith(_GRAPH) or not (found := _outside_game(name)):
        return None
    identity, launch = found
    with at(name):
        for module, extra in () if python else launch.extras.items():
            require_extra(module, extra)
    return ChildSimulator(name, identity, launch._replace(python=python or launch.python), timeout)


def _compiled_game(game: GameSource, name: str, max_steps: int) -> CompiledGame:
    # Imported here, so that a story is checked and played without JAX.
    if isinstance(game, ArrayGame):
        from qlda_jax.envs.arrays import OwnGame

        with at(name):
            return OwnGame(game, max_steps)
    if name.startswith(_GRAPH):
        from qlda_jax.envs.graphs.game import open_graph

        with at(name):
            return open_graph(name.removeprefix(_GRAPH), max_steps)
    return _story(name, max_steps)


def _story(name: str, max_steps: int) -> Story:
    path = BUNDLED.get(name) or stores.path_of(name)
    if not path.is_file():
        raise QldaError(f"{name}: no such story file; bundled stories: {', '.join(BUNDLED)}")
    script = read_script(path)
    with at(path):
        return build_story(dataclasses.replace(script, max_steps=max_steps or script.max_steps))


def _outside_game(name: str) -> tuple[str, Launch] | None:
    """Returns what identifies the game wherever its files lie, and how to launch it."""
    kind, _, rest = name.partition(":")
    if name.startswith(plugins.PREFIX):
        plugin = plugins.parse_plugin(name)
        # The script's folder is on our path alone; the child finds the rest by itself.
        launch = Launch(sys.executable, [plugin.folder, sys.path[0]], *plugin[1:], [])
        return f"{plugins.PREFIX}{plugin.module}:{plugin.factory}", launch
    with at(name):
        if kind == "text-games":
            return _text_games(rest)
        if kind == "twx":
            return name, _express(rest)
        if kind == "gym":
            return name, gym.launch(rest)
        if kind == "textworld":
            return z_machine.textworld(_local(rest))
        if name and name not in BUNDLED and os.path.isdir(_local(name)):
            return z_machine.textworld(_local(name))
        if z_machine.is_named_like_one(name):
            return z_machine.single_game(_local(name))
    return None


def _local(name: str) -> pathlib.Path:
    return pathlib.Path(os.path.expanduser(name))


def _text_games(rest: str) -> tuple[str, Launch]:
    checkout, _, game = rest.rpartition(":")
    if not checkout or game.lower() not in TEXT_GAMES:
        raise QldaError(f"expected text-games:CHECKOUT:NAME, NAME being {' or '.join(TEXT_GAMES)}")
    folder = pathlib.Path(checkout).expanduser().resolve() / "simulators"
    if not (folder / "MySimulator.py").is_file():
        raise QldaError(f"{checkout} has no simulators/MySimulator.py")
    path = [str(CHILD_FOLDER), str(folder)]
    return game.lower(), Launch("python2.7", path, "text_games_bridge", "Bridge", [game.lower()])


def _express(rest: str) -> Launch:
    if not shutil.which("java"):
        raise QldaError("TextWorldExpress needs Java, and `java` is not on the PATH")
    game, _, options = rest.partition(":")
    parameters = [option for option in options.split(",") if option != "fold=dev"]
    arguments = [game, ",".join(parameters), "dev" if "fold=dev" in options else "test"]
    return bridge("express_bridge", arguments, {"textworld_express": "twx"})
