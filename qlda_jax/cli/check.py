"""Check a game for faults and give its random and best return, or show how logs are read.

A story is solved exactly. Any other game is played at random and held to the Game protocol.
Logs are read and split as `fit` would, and nothing is trained or written.
"""

import math
import statistics
from collections.abc import Iterable
from typing import Any

from absl import flags

from qlda_jax.cli import options
from qlda_jax.cli.terminal import say
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.contract import check_contract, story_warnings
from qlda_jax.envs.simulator import Simulator, simulator_of
from qlda_jax.envs.stories.solver import solve
from qlda_jax.envs.stories.story import Story
from qlda_jax.logs.settings import READING_SETTINGS
from qlda_jax.text.tokens import tokenize

_NUM_EPISODES = 200


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define_game(values)
    options.define_settings(values, ["max_steps"])
    options.define(values, "logs", str, "In place of --game: logs, as for fit.")
    options.define_settings(values, READING_SETTINGS, "logs")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    if not given.get("game") and not given.get("logs"):
        raise flags.Error("--game is required, or --logs; --help lists the flags")
    for_logs, kind = {"logs", *READING_SETTINGS}, "logs" if "logs" in given else "game"
    if strays := [name for name in given if (name in for_logs) != (kind == "logs")]:
        raise flags.Error(f"--{strays[0]} does not go with --{kind}")
    if kind == "logs":
        from qlda_jax.cli.logs.check import check_logs

        check_logs(given, options.config_of(given, "logs"))
        return
    options.config_of(given)
    with open_game(given["game"], *options.game_arguments(given)) as game:
        if isinstance(game, Story):
            _check_story(game)
        else:
            _check_simulator(simulator_of(given["game"], game))


def _check_story(story: Story) -> None:
    solution, warnings = solve(story.graph, story.max_steps), story_warnings(story)
    num_endings = len(story.graph.num_choices) - story.graph.num_choices.astype(bool).sum()
    say(f"{story.script.title}: no faults")
    say(f"Passages       {len(story.script.passages):,}")
    say(f"States         {len(story.passage_names):,}, of which {num_endings:,} end the story")
    _say_size(story.observations, story.actions, story.max_steps)
    say(f"Best possible  {solution.optimal_return:.6g}")
    say(f"Random play    {solution.random_return:.6g}")
    for warning in warnings:
        say(f"Warning: {warning}")


def _check_simulator(simulator: Simulator) -> None:
    episodes = check_contract(simulator, _NUM_EPISODES)
    turns = [turn for episode in episodes for turn in episode.turns]
    returns, best = [episode.total_reward for episode in episodes], simulator.optimal_return
    stderr = statistics.stdev(returns) / math.sqrt(len(returns))
    say(f"{simulator.name}: no faults in {len(episodes)} random episodes")
    _say_size((t.text for t in turns), (a for t in turns for a in t.actions), simulator.max_steps)
    say(f"Best possible  {'unknown' if best is None else f'{best:.6g}, by its own account'}")
    say(f"Random play    {statistics.fmean(returns):.4g} +/- {stderr:.2g}")


def _say_size(observations: Iterable[str], actions: Iterable[str], max_steps: int) -> None:
    for label, texts in (("Texts", set(observations)), ("Actions", set(actions))):
        words = {word for text in texts for word in tokenize(text)}
        say(f"{label:14} {len(texts):,} distinct, with {len(words):,} words")
    say(f"Time limit     {max_steps:,} choices")
