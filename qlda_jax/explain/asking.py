"""Gets the findings of a run on a game, without running any game's code."""

from typing import Any

from qlda_jax import files
from qlda_jax.games.catalog import open_game
from qlda_jax.training import trainer
from qlda_jax.training.game_course import make_player
from qlda_jax.training.policy import Policy
from qlda_jax.training.run_directory import Record, RunDirectory

_LATER = "Repeat the run's train command{}, which {}then asks the game, and make the report again."


def game_findings(policy: Policy, directory: RunDirectory, record: Record) -> dict[str, Any]:
    """Returns `findings`, with `route` and `episodes` if the game was asked, or else `missing`."""
    config, found = policy.config, None
    if record.game.startswith("kg:"):
        return {"findings": []}
    if not config.probe_share:
        missing = "This run was told to gather no evidence. " + _LATER.format(
            " with --probe_share=0.2", "trains no further and "
        )
    elif directory.story.is_file():
        with open_game(directory.story.absolute()) as story:
            player = make_player(story, config)
            found = trainer.gather_evidence(policy.state, policy.agent, config, player)
    elif directory.probe.exists():
        found = files.read_json(directory.probe)
    else:
        missing = "This run holds no evidence yet, and a report runs no game's code. "
        missing += _LATER.format("", "finishes any training that is left and ")
    if found and found.get("unrepeatable"):
        found = None
        missing = (
            "One seed and the same choices gave different passages, so no choice could be tried "
            "twice. qlda check --game=… shows where the game breaks that rule."
        )
    return found or {"findings": [], "missing": missing}
