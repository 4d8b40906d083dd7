"""The content of topics.json."""

from typing import Any

import numpy as np

from qlda_jax._util.printable import shorten
from qlda_jax.explain.names import Names
from qlda_jax.runs.policy.policy import Policy
from qlda_jax.text.bags import Sides
from qlda_jax.text.corpus import counts_of
from qlda_jax.topics.fitting import corpus_weights

_NUM_WORDS, _NUM_EXAMPLES = 20, 3
_EXAMPLE_LENGTH = 300

Topic = dict[str, Any]


def list_topics(policy: Policy, names: Names) -> dict[str, list[Topic]]:
    """Returns each side's topics by id. If only some words are allowed, no text is quoted."""
    evidence, allowed = names.evidence, names.allowed
    listed: dict[str, list[Topic]] = {side: [] for side in Sides._fields}
    for side, (usage, key) in enumerate(zip(evidence.usage, listed, strict=False)):
        corpus, leading, words = evidence.corpora[side], usage.theta.argmax(1), policy.words[side]
        weights, labels = corpus_weights(corpus, len(words)), names.labels[side]
        used = counts_of(corpus)[usage.ids].T @ usage.theta
        used *= (weights.rarity * weights.voice)[:, None]
        ids = allowed[side] if allowed else np.arange(len(words))
        # The order of a sentence's words could be read off their ranks.
        arranged: Any = sorted if allowed else list
        likeliest, most_used = (
            [arranged(words[i] for i in own) for own in ids[order[:_NUM_WORDS]].T]
            for scores in (np.asarray(policy.params["topics"][side]), used)
            for order in [np.argsort(-scores[ids], 0, "stable")]
        )
        for topic, share in enumerate(usage.shares.tolist()):
            own = np.flatnonzero(leading == topic)
            best = usage.ids[own[np.argsort(-usage.theta[own, topic], kind="stable")]]
            listed[key].append(
                {
                    "id": topic,
                    "name": names.given[side].get(topic),
                    "label": labels.texts[topic],
                    "share": share,
                    "active": bool(len(own)),
                    "copy_of": None if labels.original[topic] == topic else labels.original[topic],
                    "words": likeliest[topic],
                    "usage_words": most_used[topic],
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
