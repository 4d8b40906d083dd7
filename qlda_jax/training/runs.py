"""Training, scoring and loading a run: the Python API, which the command line also uses."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from qlda_jax import files, plugins, signals
from qlda_jax.agents.base import Agent
from qlda_jax.agents.catalog import make_agent
from qlda_jax.config import Config, make_config
from qlda_jax.errors import QldaError, at, require_extra
from qlda_jax.games.catalog import DEFAULT_TIMEOUT, GameSource, name_of, open_game
from qlda_jax.games.simulator import Simulator
from qlda_jax.games.story import Story
from qlda_jax.games.story_file import script_data
from qlda_jax.text.vectors import nearest_known, open_vectors
from qlda_jax.training import checkpoints, trainer
from qlda_jax.training.host_player import HostPlayer
from qlda_jax.training.players import Player
from qlda_jax.training.policy import Policy
from qlda_jax.training.run_directory import Record, RunDirectory
from qlda_jax.training.state import TrainState, initial_state
from qlda_jax.training.story_player import StoryPlayer
from qlda_jax.training.tensorboard import logging_to

Workdir = str | os.PathLike[str]
Row = dict[str, Any]
_SECONDS_BETWEEN_CHECKPOINTS = 5.0


def train(
    game: GameSource,
    workdir: Workdir,
    *,
    game_python: str | None = None,
    game_timeout: float = DEFAULT_TIMEOUT,
    tensorboard: bool = False,
    on_replay: Callable[[Row], None] = lambda row: None,
    started: float | None = None,
    **settings: Any,
) -> Row:
    """Trains an agent, or resumes or extends the run in `workdir`.

    Args:
      game: A name, a file, or a function that makes a `Game`.
      workdir: The run directory.
      game_python: The interpreter of an outside game's process.
      game_timeout: The seconds that process may take to answer.
      tensorboard: Whether to log the metrics for TensorBoard too.
      on_replay: Called with each new row of metrics.jsonl.
      started: The `time.perf_counter()` from which `wall_seconds` counts, if not now.
      **settings: Fields of `Config`.

    Returns:
      The content of summary.json.
    """
    started = started or time.perf_counter()
    config, directory = make_config(settings), RunDirectory(workdir)
    agent = make_agent(config)
    if tensorboard:
        require_extra("tensorboardX", "tensorboard")
    with (
        open_game(game, game_python, game_timeout, config.max_steps) as opened,
        directory.claim(config, name_of(game), opened.fingerprint) as record,
    ):
        if isinstance(opened, Story) and not directory.story.exists():
            files.write_json(directory.story, script_data(opened.script))
        player = make_player(opened, config)
        state = checkpoints.restore(directory.checkpoints, agent, config)
        state = state or initial_state(agent, config, player.reserved)
        directory.write_metrics(state.metrics)
        directory.failure.unlink(missing_ok=True)
        with _listening(on_replay, tensorboard, directory, state) as listener:
            if len(state.metrics) < config.num_replays:
                state = _run_replays(state, agent, player, record, directory, listener)
        summary = directory.read_summary()
        if summary and summary.get("eval_episodes") == config.eval_episodes:
            return summary
        summary = trainer.evaluate(state, agent, config, player) | {
            "behavior_return_mean": state.metrics[-1]["behavior_return_mean"],
            "train_episodes": len(state.replay.length),
            "trained_steps": sum(row["trained_steps"] for row in state.metrics),
            "update_seconds": sum(row["update_seconds"] for row in state.metrics),
            "wall_seconds": time.perf_counter() - started,
        }
        files.write_json(directory.summary, summary)
        return summary


def evaluate(
    workdir: Workdir,
    game: GameSource | None = None,
    *,
    eval_episodes: int | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    repeat_penalty: float | None = None,
    agent: str | None = None,
    vectors: str | None = None,
    game_python: str | None = None,
    game_timeout: float = DEFAULT_TIMEOUT,
) -> Row:
    """Scores a run's greedy policy, on its own game or another. It writes nothing.

    A game or an agent that is code must be named here, even if it is the run's own.
    Settings left at None are the run's.
    """
    directory = RunDirectory(workdir)
    record, q_function, state = _open(directory, agent, vectors)
    changes = {
        "eval_episodes": eval_episodes,
        "seed": seed,
        "max_steps": max_steps,
        "repeat_penalty": repeat_penalty,
    }
    config = make_config(vars(record.config) | {k: v for k, v in changes.items() if v is not None})
    game = game or own_game(workdir)
    with open_game(game, game_python, game_timeout, config.max_steps) as opened:
        player = make_player(opened, config)
        return trainer.evaluate(state, q_function, config, player)


def load(workdir: Workdir, *, agent: str | None = None, vectors: str | None = None) -> Policy:
    """Returns a run's policy.

    Args:
      workdir: The run directory.
      agent: Required if the run's agent is a `python:MODULE:FACTORY`: that name.
      vectors: A GloVe-format file or `hf:MODEL`, by which unknown words are read as known ones.
    """
    record, q_function, state = _open(RunDirectory(workdir), agent, vectors)
    return Policy(q_function, record.config, state)


def own_game(workdir: Workdir) -> str:
    """Returns the game that a run was trained on, unless opening it would run its author's code."""
    directory = RunDirectory(workdir)
    game = directory.read_record().game
    if directory.story.is_file():
        return str(directory.story.absolute())
    if game.startswith("twx:"):
        return game
    raise QldaError(
        f"{directory.path} was trained on {game}. A run directory never starts code: "
        "pass the game with --game if you trust it"
    )


def make_player(game: Story | Simulator, config: Config) -> Player:
    """Returns the player for either kind of game."""
    if isinstance(game, Story):
        return StoryPlayer(game, config.num_copies)
    return HostPlayer(game, config.num_copies)


def _open(
    directory: RunDirectory, agent: str | None, vectors: str | None
) -> tuple[Record, Agent, TrainState]:
    record = directory.read_record()
    recorded = record.config.agent
    if agent is None and recorded.startswith(plugins.PREFIX):
        raise QldaError(
            f"{directory.path} was trained with {recorded}. A run directory never starts code: "
            "pass the agent with --agent if you trust it"
        )
    config = make_config(vars(record.config) | {"agent": agent or recorded})
    q_function = make_agent(config)
    state = checkpoints.restore(directory.checkpoints, q_function, config)
    if state is None:
        raise QldaError(f"{directory.path}: the run has no checkpoint yet")
    if vectors:
        table = open_vectors(os.fspath(vectors))
        for side in state.met:
            side.stand_in = nearest_known(table, side.vocabulary)
    return record, q_function, state


@contextlib.contextmanager
def _listening(
    on_replay: Callable[[Row], None], tensorboard: bool, directory: RunDirectory, state: TrainState
) -> Iterator[Callable[[Row], None]]:
    if not tensorboard:
        yield on_replay
        return
    with logging_to(directory.tensorboard, state.metrics) as log:

        def listener(row: Row) -> None:
            log(row)
            on_replay(row)

        yield listener


def _run_replays(
    state: TrainState,
    agent: Agent,
    player: Player,
    record: Record,
    directory: RunDirectory,
    on_replay: Callable[[Row], None],
) -> TrainState:
    """Trains to the end. However it stops, the last sound state is saved."""
    directory.summary.unlink(missing_ok=True)  # It would describe a shorter run.
    saved, due = state, 0.0

    def save() -> None:
        nonlocal saved, due
        if saved is not state:
            with signals.deferred():
                saved = state
                checkpoints.save(directory.checkpoints, state)
            due = time.perf_counter() + _SECONDS_BETWEEN_CHECKPOINTS

    try:
        for number in range(len(state.metrics), record.config.num_replays):
            with at(directory.path):
                state = trainer.run_replay(
                    state, agent, record.config, player, record.leg_of(number)
                )
            directory.append_metrics(state.metrics[-1])
            if time.perf_counter() >= due:
                save()
            on_replay(state.metrics[-1])
    finally:
        save()
    return state
