"""The content of topics.json."""

from typing import Any

import numpy as np

from qlda_jax.explain.evidence import Evidence
from qlda_jax.explain.names import NUM_WORDS, Names
from qlda_jax.printable import shorten
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import counts_of
from qlda_jax.topics.fitting import word_weights

_NUM_EXAMPLES = 3
_EXAMPLE_LENGTH = 300

Topic = dict[str, Any]


def list_topics(
    names: Names, evidence: Evidence, allowed: Sides[np.ndarray] | None
) -> dict[str, list[Topic]]:
    """Returns each side's topics by id. With `allowed` word ids, no text is quoted."""
    listed: dict[str, list[Topic]] = {side: [] for side in Sides._fields}
    for side, (usage, key) in enumerate(zip(evidence.usage, listed, strict=False)):
        corpus, shares, leading = evidence.met[side], usage.shares, usage.theta.argmax(1)
        words = list(corpus.vocabulary)
        weights = word_weights(corpus, len(words))
        used = (counts_of(corpus)[usage.ids].T @ usage.theta) * (weights.rarity * weights.voice)[
            :, None
        ]
        ids = allowed[side] if allowed else np.arange(len(words))
        for topic, share in enumerate(shares.tolist()):
            own = np.flatnonzero(leading == topic)
            best = usage.ids[own[np.argsort(-usage.theta[own, topic], kind="stable")]]
            listed[key].append(
                {
                    "id": topic,
                    "name": names.given[side].get(topic),
                    "share": share,
                    "active": bool(len(own)),
                    "words": names.words[side][topic],
                    "usage_words": [
                        words[i] for i in ids[np.argsort(-used[ids, topic])[:NUM_WORDS]]
                    ],
                    "examples": [
                        shorten(evidence.texts[side][text], _EXAMPLE_LENGTH)
                        for text in best[: 0 if allowed else _NUM_EXAMPLES]
                    ],
                }
            )
    return listed


def most_active(topics: list[Topic], most: int | None = None) -> list[int]:
    """Returns the ids of the topics that lead some text, largest share first."""
    return [t["id"] for t in sorted(topics, key=lambda t: -t["share"]) if t["active"]][:most]
