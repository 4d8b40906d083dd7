"""A run on a game."""

import concurrent.futures
import contextlib
from collections.abc import Iterator

import jax

from qlda_jax._util import files
from qlda_jax.agents.catalog import make_agent
from qlda_jax.runs.config import Config
from qlda_jax._util.errors import QldaError
from qlda_jax._util.errors import at
from qlda_jax.envs.catalog import DEFAULT_TIMEOUT
from qlda_jax.envs.catalog import GameSource
from qlda_jax.envs.catalog import name_of
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.graphs.game import KnowledgeGame
from qlda_jax.envs.simulator import Simulator
from qlda_jax.envs.stories.story import Story
from qlda_jax.envs.stories.script import script_data
from qlda_jax.learners import algorithm as trainer
from qlda_jax._util.compiling import in_cohort
from qlda_jax.runs.loop import Course
from qlda_jax.runs.loop import Row
from qlda_jax.runs.loop import Source
from qlda_jax.runs.graph_player import GraphPlayer
from qlda_jax.runs.games.outside import HostPlayer
from qlda_jax.runs.games.players import Player
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.snapshot import TrainState
from qlda_jax.runs.snapshot import initial_state
from qlda_jax.runs.stored_state import restore_state
from qlda_jax.runs.stored_state import save_state
from qlda_jax.learners.rollout import StoryPlayer


class Playing(Source):
    """A game, and how to run it."""

    kind = "game"

    def __init__(
        self, game: GameSource, python: str | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> None:
        self.name, self._opening = name_of(game), (game, python, timeout)
        self._fingerprints: dict[int, str] = {}

    @contextlib.contextmanager
    def open(self, config: Config) -> Iterator[Course]:
        if config.learner == "reinforce" and not config.temperature:
            raise QldaError("reinforce needs a temperature above 0")
        with open_game(*self._opening, config.max_steps) as game:
            yield _GameCourse(game, config)

    def fingerprint(self, config: Config) -> str:
        if config.max_steps not in self._fingerprints:
            with open_game(*self._opening, config.max_steps) as game:
                self._fingerprints[config.max_steps] = game.fingerprint
        return self._fingerprints[config.max_steps]


def make_player(game: Story | Simulator, config: Config) -> Player:
    """Returns the fastest player of a game."""
    if isinstance(game, Story):
        return StoryPlayer(game, config.num_copies)
    if isinstance(game, KnowledgeGame):
        return GraphPlayer(game, config.num_copies)
    return HostPlayer(game, config.num_copies)


class _GameCourse(Course):
    def __init__(self, game: Story | Simulator, config: Config) -> None:
        self.fingerprint = game.fingerprint
        self._game, self._config, self._agent = game, config, make_agent(config)
        self._player = make_player(game, config)
        # A story's shapes are known beforehand. In a sweep, other members keep the cores busy.
        self._cold = isinstance(game, Story) and config.learner != "reinforce" and not in_cohort()

    def begin(self, directory: RunDirectory) -> TrainState:
        if isinstance(self._game, Story) and not directory.story.exists():
            files.write_json(directory.story, script_data(self._game.script))
        if state := restore_state(directory, self._agent, self._config):
            return state
        if self._config.warm_start:
            with at("warm_start"):
                return self._borrowed(RunDirectory(self._config.warm_start))
        return initial_state(self._agent, self._config, self._player.reserved)

    def advance(self, state: TrainState, leg: range) -> TrainState:
        with concurrent.futures.ThreadPoolExecutor(1) as helper:
            if self._cold:
                helper.submit(trainer.rehearse, state, self._agent, self._config)
            self._cold = False
            return trainer.run_replay(state, self._agent, self._config, self._player, leg)

    def save(self, state: TrainState, directory: RunDirectory) -> None:
        save_state(directory, state)

    def conclude(self, state: TrainState, directory: RunDirectory) -> Row:
        return trainer.evaluate(state, self._agent, self._config, self._player) | {
            "behavior_return_mean": state.metrics[-1]["behavior_return_mean"],
            "train_episodes": state.metrics[-1]["episodes"],
        }

    def follow_up(self, state: TrainState, directory: RunDirectory) -> None:
        """Only a story is data, which `explain` may play for itself."""
        share = self._config.probe_share
        if isinstance(self._game, Story) or not share:
            return
        if directory.probe.exists() and files.read_json(directory.probe).get("share") == share:
            return
        if evidence := trainer.gather_evidence(state, self._agent, self._config, self._player):
            directory.discard_report()
            files.write_json(directory.probe, evidence | {"share": share})

    def still_holds(self, summary: Row) -> bool:
        return summary.get("eval_episodes") == self._config.eval_episodes

    def _borrowed(self, other: RunDirectory) -> TrainState:
        """Returns a first state with another run's parameters and texts."""
        theirs, ours = other.read_record().config, self._config
        for name in ("agent", "num_topics", "num_action_topics", "num_layers", "tokenizer"):
            if (value := getattr(theirs, name, None)) != getattr(ours, name):
                raise QldaError(f"{other.path} has {name}={value}, not {getattr(ours, name)}")
        if not (lent := restore_state(other, self._agent, theirs)):
            raise QldaError(f"{other.path}: the run has no checkpoint yet")
        fresh = initial_state(self._agent, ours, lent.sizes)
        return fresh._replace(params=jax.device_put(lent.policy_params), met=lent.met)
