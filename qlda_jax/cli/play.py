"""Play a game yourself.

With --workdir, the agent's advice and its reasons stand beside each choice.
"""

import secrets
import shutil
import textwrap
from typing import TYPE_CHECKING, Any

from absl import flags

from qlda_jax._util import stores
from qlda_jax.cli import options
from qlda_jax.cli.terminal import say
from qlda_jax.envs.catalog import open_game
from qlda_jax.envs.lockstep import Transcript, play_episodes
from qlda_jax.envs.protocol import Turn
from qlda_jax.envs.simulator import simulator_of
from qlda_jax.envs.stories.story import Story

if TYPE_CHECKING:
    from qlda_jax.explain.names import Names
    from qlda_jax.runs.policy.policy import Policy


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define_game(values)
    options.define(values, "workdir", str, "A run whose agent advises you.")
    options.define_policy(values)
    options.define(values, "seed", int, "Seed of the game's chance. [a new one each time]")


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.config_of(given)
    policy = names = None
    if "workdir" in given:
        from qlda_jax.explain.names import Names
        from qlda_jax.runs import api as runs

        policy = runs.load(given["workdir"], **options.opening(given))
        names = Names(policy, stores.path_of(given["workdir"]))
        given["game"] = given.get("game") or runs.own_game(given["workdir"])
    options.require(given, "game")

    def choose(playing: dict[int, Transcript]) -> list[int]:
        return [_ask(playing[0].turns[-1], policy, names)]

    with open_game(given["game"], *options.game_arguments(given)) as game:
        if isinstance(game, Story):
            say(game.script.title)
        if policy:
            say(f"In brackets: {policy.meaning}. * is its pick")
        try:
            seed = given.get("seed", secrets.randbits(30))
            [episode] = play_episodes(
                simulator_of(given["game"], game), [seed], choose, num_copies=1
            )
        except EOFError:
            say("\nYou leave the game.")
            return
    _show(episode.turns[-1])
    ending = "Time is up." if episode.turns[-1].actions else "The game is over."
    say(f"\n{ending} Return: {episode.total_reward:g}")


def _show(turn: Turn) -> None:
    say()
    width = min(shutil.get_terminal_size().columns, 100)
    for line in turn.text.strip().splitlines():
        say(textwrap.fill(line, width))
    if turn.reward:
        say(f"({turn.reward:+g})")


def _ask(turn: Turn, policy: Policy | None, names: Names | None) -> int:
    _show(turn)
    say()
    reasons = policy.explain(turn.text, turn.actions) if policy else None
    values, best = (reasons.values, reasons.choice) if reasons else ([], None)
    answers = {str(index + 1): index for index in range(len(turn.actions))}
    for number, index in answers.items():
        advice = f"  [{values[index]:+.3g}]{' *' * (index == best)}" if values else ""
        say(f"  {number}. {' '.join(turn.actions[index].split())}{advice}")
    for index, line in enumerate(
        names.describe(reasons, turn.actions) if names and reasons else ()
    ):
        say(f"{'' if index else 'Why *:':>8} {line}")
    if best is not None:
        answers[""] = best
    while True:
        say(f"Choose 1-{len(turn.actions)}{', Enter for *' * bool(values)}, or q to quit: ", end="")
        answer = input().strip().lower()
        if answer in ("q", "quit"):
            raise EOFError
        if answer in answers:
            return (
                policy.act(turn.text, turn.actions, answers[answer]) if policy else answers[answer]
            )
