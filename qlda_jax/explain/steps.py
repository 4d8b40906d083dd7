"""The rows of steps.csv."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qlda_jax.data.episodes import NO_CHOICE
from qlda_jax.explain.evidence import Evidence
from qlda_jax.explain.names import LETTERS
from qlda_jax.logs.stored import HeldOut


def step_rows(evidence: Evidence, own: HeldOut | None, verbatim: bool) -> Iterator[dict[str, Any]]:
    """Yields a row for each choice, with the ids of the user's `own` logs if it is of those."""
    episodes, q, sides = evidence.episodes, evidence.q, evidence.trace.theta
    time, episode = episodes.time, evidence.numbers[episodes.episode]
    theta = np.hstack(sides or [np.zeros((len(time), 0))]).astype(float).round(5) + 0.0
    topics = [
        f"{LETTERS[i]}{k}" for i, side in enumerate(sides or ()) for k in range(side.shape[1])
    ]
    for step in np.flatnonzero(episodes.choice != NO_CHOICE):
        row = {
            "episode": own.ids[episode[step]] if own and verbatim else episode[step],
            "step": own.steps[step] if own and verbatim else time[step],
            "reward": episodes.reward[step],
            "q": np.float32(q[step]),
            **dict(zip(topics, theta[step].tolist(), strict=True)),
        }
        if verbatim:
            row["observation"] = evidence.texts.observation[evidence.ids.observation[step]]
            row["action"] = evidence.texts.action[evidence.ids.action[step]]
        yield row
