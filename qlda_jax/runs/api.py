"""Training, scoring and loading a run on a game: the Python API, which the commands also use."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

from qlda_jax._util import plugins, stores
from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Agent
from qlda_jax.data import export as exporting
from qlda_jax.envs.catalog import DEFAULT_TIMEOUT, GameSource, is_data, name_of, open_game
from qlda_jax.envs.protocol import CompiledGame, check_fold
from qlda_jax.learners.algorithm import Algorithm
from qlda_jax.runs.config import Config, refuse_unused
from qlda_jax.runs.directory import Record, RunDirectory
from qlda_jax.runs.games import scoring
from qlda_jax.runs.games.arrays import build_algorithm
from qlda_jax.runs.games.source import Playing
from qlda_jax.runs.kinds import make_config
from qlda_jax.runs.loop import Row, Workdir, catch_up, conduct
from qlda_jax.runs.parts import make_agent, make_learning
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.runs.snapshot import load_snapshot
from qlda_jax.text.vectors import nearest_known, open_vectors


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
      game: A name, a file, an `ArrayGame`, or a function that makes either kind of game.
      workdir: The run directory.
      game_python: The interpreter of an outside game's process.
      game_timeout: The seconds that process may take to answer.
      tensorboard: Whether to log the metrics for TensorBoard too.
      on_replay: Called with each new row of metrics.jsonl.
      started: The `time.perf_counter()` from which `wall_seconds` counts, if not now.
      **settings: Fields of `Config`. `agent` and `learner` may be objects.

    Returns:
      The content of summary.json.
    """
    source = Playing(game, game_python, game_timeout)
    return conduct(source, workdir, settings, tensorboard, on_replay, started)


def make_algorithm(game: GameSource, **settings: Any) -> Algorithm:
    """Returns pure `init`, `step` and `evaluate` functions for a game made of arrays.

    `game` and `settings` are as for `train`, which calls the same `step`.
    """
    config, name = Config(**settings), name_of(game)
    hosted = dict.fromkeys(("warm_start", "probe_share", "curve_share"), "make_algorithm")
    refuse_unused([(config, settings, config.unused() | hosted)])
    with open_game(game, max_steps=config.max_steps) as opened:
        if not isinstance(opened, CompiledGame):
            raise QldaError(
                f"{name} runs on the host; only train can play it, or make it an ArrayGame"
            )
        return build_algorithm(opened, config, make_learning(config, opened.max_steps))[0]


def evaluate(
    workdir: Workdir,
    game: GameSource | None = None,
    *,
    eval_episodes: int | None = None,
    seed: int | None = None,
    max_steps: int | None = None,
    repeat_penalty: float | None = None,
    fold: str | None = None,
    export: Workdir | None = None,
    random: bool = False,
    game_python: str | None = None,
    game_timeout: float = DEFAULT_TIMEOUT,
    **opening: Any,
) -> Row:
    """Scores a run's greedy policy, on its own game or another. The run is not changed.

    A game that is code must be named here, even if it is the run's own. Settings left at None
    are the run's. `export` names a new file for the episodes, as logs that `fit` reads, and
    `random` plays at random instead. `fold` is `test`, or `train` for an export, unless it is
    given. Other keywords are those of `load`.
    """
    check_fold(fold := fold or ("train" if export else "test"))
    if export and fold == "test":
        raise QldaError("an export is for learning from, so it cannot hold the test fold")
    policy = load(workdir, **opening)
    changes: dict[str, Any] = {
        "eval_episodes": eval_episodes,
        "seed": seed,
        "max_steps": max_steps,
        "repeat_penalty": repeat_penalty,
    }
    changes = {name: value for name, value in changes.items() if value is not None}
    make_config(changes)
    config = dataclasses.replace(policy.config, **changes)
    write = exporting.writer_for(stores.path_of(export)) if export else None
    with open_game(
        game or own_game(workdir), game_python, game_timeout, config.max_steps
    ) as opened:
        player = scoring.make_player(opened, config, policy.agent, policy.state)
        score = scoring.score(player, fold, random, write)
    score.pop("exhibits", None)
    return score


def load(
    workdir: Workdir,
    *,
    agent: str | Agent | None = None,
    tokenizer: str | None = None,
    vectors: str | None = None,
) -> Policy:
    """Returns a run's policy.

    Args:
      workdir: The run directory.
      agent: Required if the run's agent is a `python:MODULE:FACTORY` or an object: that again.
      tokenizer: The same for its tokeniser.
      vectors: A GloVe-format file or `hf:MODEL`, by which unknown words are read as known ones.
    """
    directory = RunDirectory(workdir)
    record = directory.read_record()
    if record.kind == "label":
        raise QldaError(f"{directory.path} labels text, and has no agent; see qlda label --apply")
    if record.kind == "multirank":
        raise QldaError(f"{directory.path} ranks items, and has no agent; see qlda explain")
    config = trusted_config(directory, record, agent=agent, tokenizer=tokenizer)
    q_function = make_agent(config)
    catch_up(directory)
    if not (state := load_snapshot(directory, config, q_function)):
        raise QldaError(f"{directory.path}: the run has no checkpoint yet")
    if vectors:
        table = open_vectors(os.fspath(vectors))
        for side in state.corpora:
            side.stand_in = nearest_known(table, side.vocabulary)
    return Policy(q_function, config, state)


def trusted_config(directory: RunDirectory, record: Record, **given: Any) -> Any:
    """Returns a run's settings. Those among `given` that name code must come from the user."""
    for name, value in given.items():
        if value is None and (recorded := getattr(record.config, name)).startswith(plugins.PREFIX):
            raise QldaError(
                f"{directory.path} was trained with {recorded}. A run directory never starts "
                f"code: pass the {name} with --{name} if you trust it"
            )
    chosen = {name: value for name, value in given.items() if value}
    return make_config(vars(record.config) | chosen, record.kind)


def own_game(workdir: Workdir) -> str:
    """Returns the game that a run was trained on, unless opening it would run its author's code."""
    directory = RunDirectory(workdir)
    record = directory.read_record()
    if record.kind != "game":
        raise QldaError(f"{directory.path} did not learn from a game; name one with --game")
    if directory.story.is_file():
        return str(directory.story.absolute())
    if is_data(record.game):
        return record.game
    raise QldaError(
        f"{directory.path} was trained on {record.game}. A run directory never starts code: "
        "pass the game with --game if you trust it"
    )
