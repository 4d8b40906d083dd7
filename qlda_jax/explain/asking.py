"""Gets a run's findings from what it has stored, without running any game's code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qlda_jax._util import files
from qlda_jax.data.episodes import Episodes, Played
from qlda_jax.envs.catalog import has_findings, open_game
from qlda_jax.explain.evidence import Evidence
from qlda_jax.logs.effects.adjusting import Adjuster
from qlda_jax.logs.effects.search import Effects
from qlda_jax.logs.effects.talks import Talks
from qlda_jax.logs.effects.topics import find_topics
from qlda_jax.logs.stored import COVARIATES, Owners
from qlda_jax.runs.directory import Record, RunDirectory
from qlda_jax.runs.games.scoring import gather_evidence, make_player
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.text.bags import Sides

_LATER = "Repeat the run's train command{}, which {}then asks the game, and make the report again."


def log_findings(
    evidence: Sequence[Evidence],
    owners: Sequence[Owners | None],
    allowed: Sides[np.ndarray] | None,
    phrases: Sequence[str],
) -> dict[str, Any]:
    """Returns `findings`, in the words with the ids `allowed` if those are given, and the rest.

    `evidence` and `owners` are those of the training episodes, and of the test episodes.
    """
    if not (owners[0] and owners[1]):
        missing = (
            "This run has no record of which episodes belong together. Repeat its fit command, "
            "which trains no further and adds one, and make the report again."
        )
        return {"findings": [], "missing": missing}

    def adjuster(own: Evidence, people: Any, episodes: Episodes, numbers: Any) -> Adjuster:
        talks = Talks(Played(episodes, own.texts), own.corpora)
        return Adjuster(talks, {name: each[numbers] for name, each in people.items()})

    whole = adjuster(evidence[0], owners[0], evidence[0].policy.state.replay, slice(None))
    effects, by_topic = Effects(whole), []
    found = effects.find(allowed and Sides(*(set(own.tolist()) for own in allowed)))
    if thetas := [own.trace.theta for own in evidence if own.trace.theta]:
        both = [
            adjuster(e, o, e.episodes, e.numbers) for e, o in zip(evidence, owners, strict=True)
        ]
        by_topic = find_topics(both, thetas, found, quotes=not allowed)
    return {
        "findings": [effects.describe(own, quotes=not allowed) for own in found],
        "topic_findings": by_topic,
        "tested": list(map(effects.test, phrases)),
        "least_visible": effects.least_visible(),
        "adjusted": COVARIATES in owners[0],
    }


def game_findings(
    policy: Policy, directory: RunDirectory, record: Record, verbatim: bool
) -> dict[str, Any]:
    """Returns `findings`, with `route` and `episodes` if the game was asked, or else `missing`."""
    config, found = policy.config, None
    if not has_findings(record.game):
        return {"findings": []}
    if not verbatim:
        missing = "A game's findings quote whole passages, so they are left out."
    elif not config.probe_share:
        missing = "This run was told to gather no evidence. " + _LATER.format(
            " with --probe_share=0.2", "trains no further and "
        )
    elif directory.story.is_file():
        with open_game(directory.story.absolute()) as story:
            found = gather_evidence(make_player(story, config, policy.agent, policy.state))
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
