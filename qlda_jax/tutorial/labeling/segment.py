"""Labels a dialogue's topics from a few keywords (Takanobu et al. 2018).

A hierarchical LSTM learns from keyword labels. The policy then relabels the utterances, rewarded
for continuity and for segments that are alike inside and unlike their neighbours, and the LSTM
learns from those labels in turn. Known topics serve only to score.

Axes: T utterances, A topics.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.agents.base import Params
from qlda_jax.data.splits import TEST
from qlda_jax.data.tables.report import report_table
from qlda_jax.tutorial.labeling.rows import Rows
from qlda_jax.tutorial.labeling.sequences import Batches, Example, Item, Items
from qlda_jax.tutorial.labeling.task import Labelled, Labeller, Play, Rival, Row, Task, by_sequence
from qlda_jax.tutorial.layers import choose, dense, new_dense, new_lstm, run_lstm

_NUM_SHOWN = 3
_LOYALTY = 4.0  # The reward for agreeing with every keyword.
_ANCHOR = 0.2  # What keyword labels keep of the teaching, or a small topic merges with a large.


class Segment(Task):
    """A sequence is a dialogue, and an item is an utterance. Its target is its keywords' topic."""

    group = "dialogue"
    supervised = False
    added = ("topic", "segment")

    @property
    def num_labels(self) -> int:
        return self.num_classes

    def init(self, key: jax.Array) -> Params:
        keys, units, topics = jax.random.split(key, 5), self.num_units, self.num_classes
        model = {
            "words": new_lstm(keys[0], self.embedding_size, units),
            "onward": new_lstm(keys[1], units, units),
            "back": new_lstm(keys[2], units, units),
            "classes": new_dense(keys[3], 3 * units, topics),
        }
        return {"model": model, "policy": new_dense(keys[4], 3 * units + topics, topics, 0.0)}

    def encode(self, model: Params, x: jax.Array, example: Example) -> tuple[jax.Array, jax.Array]:
        said = jax.vmap(run_lstm, (None, 0, 0))(model["words"], x, example.words > 0)[:, -1]
        real = jnp.asarray(example.real)
        onward = run_lstm(model["onward"], said, real)
        back = run_lstm(model["back"], said[::-1], real[::-1])
        h = jnp.hstack([said, onward, back[::-1]])
        return h, jax.nn.log_softmax(dense(model["classes"], h))

    def play(
        self, params: Params, encoded: Any, example: Example, push: jax.Array, weight: jax.Array
    ) -> Play:
        h, log_probs = encoded

        def step(last: Any, inputs: Any) -> Any:
            own, prior, push = inputs
            logits, topic = choose(params["policy"], [own / len(own) ** 0.5, last], push, prior)
            return jax.nn.one_hot(topic, self.num_classes), (logits, topic)

        _, (logits, topics) = jax.lax.scan(step, jnp.zeros(self.num_classes), (h, log_probs, push))
        real = jnp.asarray(example.real, float)
        continuity, structure = rewards(jax.lax.stop_gradient(h), topics, real)
        # Keywords keep their say, or the model and its policy would agree on one topic for all.
        matched = example.anchors[:, 0] * real
        loyalty = _LOYALTY * matched * (topics == example.target) / matched.sum().clip(1)
        returns = jnp.cumsum((weight * continuity + loyalty)[::-1])[::-1] + structure
        taught = jnp.where(matched > 0, example.target, topics)
        fits = (log_probs[jnp.arange(len(h)), jnp.stack([taught, example.warm])] * real).sum(1)
        loss = -((1 - _ANCHOR) * fits[0] + _ANCHOR * fits[1]) / real.sum().clip(1)
        return Play(logits, topics, returns, loss, log_probs)

    def arrange(self, rows: Rows, members: Sequence[int]) -> list[Items]:
        sequences: list[Items] = []
        for own in rows.grouped(members, rows.groups or []):
            texts = [rows.words(row) or [""] for row in own]
            matched = [_match(words, rows.keywords) for words in texts]
            # An utterance without keywords takes the topic before it, or else the first.
            topic, items = next((topic for topic in matched if topic >= 0), 0), []
            for row, words, found in zip(own, texts, matched, strict=True):
                topic = found if found >= 0 else topic
                items.append(Item(row, words, found, topic, (int(found >= 0), 0)))
            sequences.append(items)
        return sequences

    def score(self, batches: Batches, labelled: Labelled) -> float:
        """Agreement with the keyword labels, which is all that is known."""
        return float(np.mean(labelled.choices == batches.column("warm")))

    def rivals(self) -> dict[str, Rival]:
        return {"baseline": Rival(self)}

    def conclude(self, rows: Rows, parts: dict[str, Batches], label: Labeller) -> Row:
        scores: Row = {}
        test, table = parts[TEST], []
        truth, ours = np.array(rows.targets)[test.column("row")], label("ours", test, None).choices
        labellings = {
            ("", "The policy"): ours,
            ("baseline_", "The same LSTM without RL"): label("baseline", test, None).choices,
            ("keyword_", "Keywords alone"): test.column("warm"),
        }
        for (prefix, title), topics in labellings.items() if (truth >= 0).all() else ():
            pairs = zip(*(by_sequence(test, x) for x in (truth, topics)), strict=True)
            own = (
                float(np.mean(topics == truth)),
                float(np.mean([window_diff(*pair) for pair in pairs])),
            )
            scores |= {f"{prefix}accuracy": own[0], f"{prefix}window_diff": own[1]}
            table.append([title, *(f"{score:.3f}" for score in own)])
        verdict = (
            f"The policy changes {np.mean(ours != test.column('warm')):.0%} of the keyword labels."
        )
        exhibits = []
        if scores:
            scores["keyword_match_accuracy"] = float(np.mean(test.column("target") == truth))
            verdict += (
                " Its test accuracy is {accuracy:.1%}, and theirs {keyword_accuracy:.1%}.".format(
                    **scores
                )
            )
            columns = ["Labels", "Accuracy", "WindowDiff"]
            exhibits.append(
                report_table(
                    "Scores on the test dialogues",
                    "A lower WindowDiff is better.",
                    columns,
                    table,
                    True,
                )
            )
        for items, topics in list(zip(test.sequences, by_sequence(test, ours), strict=True))[
            :_NUM_SHOWN
        ]:
            lines = [
                [rows.texts[item.row], [(rows.classes[topic], int(topic))], rows.classes[item.warm]]
                for item, topic in zip(items, topics, strict=True)
            ]
            exhibits.append(
                report_table("A test dialogue", "", ["Utterance", "Topic", "By keywords"], lines)
            )
        labelled: dict[int, Row] = {}
        for batches in parts.values():
            labelled |= self.describe(rows, batches, label("ours", batches, None))
        listed = [
            {rows.table.unit: rows.table.lines[row], "text": rows.texts[row]}
            | {"dialogue": (rows.groups or [])[row], **labelled[row]}
            for row in sorted(labelled)
        ]
        return scores | {
            "verdict": verdict,
            "exhibits": exhibits,
            "tables": {"segments.csv": listed},
        }

    def describe(self, rows: Rows, batches: Batches, labelled: Labelled) -> dict[int, Row]:
        return {
            item.row: {
                "topic": rows.classes[topic],
                "segment": int(segment),
            }
            for own, topics in zip(
                batches.sequences, by_sequence(batches, labelled.choices), strict=True
            )
            for item, topic, segment in zip(
                own, topics, np.cumsum(np.diff(topics, prepend=-1) != 0), strict=True
            )
        }


def rewards(h: jax.Array, topics: jax.Array, real: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the slides' r_int of each utterance `[T]`, and r_delayed of the dialogue."""

    def cosine(one: jax.Array, other: jax.Array) -> jax.Array:
        norms = jnp.linalg.norm(one, axis=-1) * jnp.linalg.norm(other, axis=-1)
        return jnp.sum(one * other, -1) / norms.clip(1e-9)

    same = topics[1:] == topics[:-1]
    continuity = (2 * same - 1) * cosine(h[1:], h[:-1]) * real[1:] / (real.sum() - 1).clip(1)
    members = jax.nn.one_hot(jnp.append(0, jnp.cumsum(~same)), len(h)) * real[:, None]
    sizes, centres = members.sum(0), members.T @ h
    count = jnp.sum(sizes > 0)
    inside = jnp.sum(cosine(h, members @ centres) @ members / sizes.clip(1)) / count.clip(1)
    between = jnp.sum(cosine(centres[1:], centres[:-1])) / (count - 1).clip(1)
    return jnp.append(0.0, continuity), inside - between


def window_diff(truth: np.ndarray, found: np.ndarray) -> float:
    """Returns the share of windows, half a true segment wide, that miscount the boundaries."""
    ours, theirs = (np.append(0, np.cumsum(np.diff(topics) != 0)) for topics in (found, truth))
    width = max(1, round(len(truth) / (theirs[-1] + 1) / 2))
    wrong = (ours[width:] - ours[:-width]) != (theirs[width:] - theirs[:-width])
    return float(wrong.mean()) if len(wrong) else 0.0


def _match(words: list[str], keywords: list[list[list[str]]]) -> int:
    """Returns the one topic with the most keywords in an utterance, or -1."""
    text = f" {' '.join(words)} "
    hits = [sum(text.count(f" {' '.join(phrase)} ") for phrase in phrases) for phrases in keywords]
    return hits.index(max(hits)) if hits.count(max(hits)) == 1 else -1
