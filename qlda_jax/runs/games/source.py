"""A game as the source of runs."""

import contextlib
from collections.abc import Iterator

from qlda_jax.envs.catalog import DEFAULT_TIMEOUT, GameSource, has_findings, name_of, open_game
from qlda_jax.envs.protocol import CompiledGame
from qlda_jax.envs.simulator import simulator_of
from qlda_jax.runs.config import Config
from qlda_jax.runs.games.arrays import ArrayTrainer
from qlda_jax.runs.games.outside import OutsideTrainer
from qlda_jax.runs.loop import Source, Trainer
from qlda_jax.runs.parts import make_agent


class Playing(Source):
    """A game, and how to run it. One made of arrays is opened once for all runs."""

    kind = "game"

    def __init__(
        self, game: GameSource, python: str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self.name, self._opening = name_of(game), (game, python, timeout)
        self._compiled: dict[int, CompiledGame] = {}
        self._fingerprints: dict[int, str] = {}

    @contextlib.contextmanager
    def open(self, config: Config) -> Iterator[Trainer]:
        with contextlib.ExitStack() as held:
            game = self._compiled.get(config.max_steps) or held.enter_context(
                open_game(*self._opening, config.max_steps)
            )
            if isinstance(game, CompiledGame) and not _needs_host(game, config):
                yield ArrayTrainer(self.name, game, config)
            else:
                yield OutsideTrainer(self.name, simulator_of(self.name, game), config)

    def fingerprint(self, config: Config) -> str:
        if config.max_steps not in self._fingerprints:
            with open_game(*self._opening, config.max_steps) as game:
                self._fingerprints[config.max_steps] = game.fingerprint
                if isinstance(game, CompiledGame):
                    self._compiled[config.max_steps] = game
        return self._fingerprints[config.max_steps]

    def is_compiled(self, config: Config) -> bool:
        self.fingerprint(config)
        game = self._compiled.get(config.max_steps)
        return game is not None and not _needs_host(game, config)

    def unused(self, config: Config) -> dict[str, str]:
        return config.unused() | ({} if has_findings(self.name) else {"probe_share": self.name})


def _needs_host(game: CompiledGame, config: Config) -> bool:
    """A table of cues is made from all of a game's texts, so it would know a held-out fold's."""
    return bool(game.folds) and game.has_prose and make_agent(config).cues
