"""The instance selector (Feng et al. 2018): it keeps the rightly labelled sentences of each bag.

Label 1 keeps a sentence for a CNN relation classifier. The reward is the mean log-probability of
the kept sentences' labels, plus γ ln(classes) times the share kept, without which
one sentence would be best.
"""

import re
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax.agents.base import Params
from qlda_jax.data.splits import TEST, TRAIN, VALIDATION
from qlda_jax.data.tables.report import report_table
from qlda_jax.tutorial.labeling.rows import Rows
from qlda_jax.tutorial.labeling.sequences import Batches, Example, Item, Items
from qlda_jax.tutorial.labeling.task import NUM_EXAMPLES, Labelled, Labeller, Play, Rival, Row, Task
from qlda_jax.tutorial.layers import choose, dense, new_dense

_BAG_SIZE = 8  # Where the table names no bags.
_REACH = 20  # Distances to an entity count up to this.
_PLACE_SIZE = 16
_ENTITY = re.compile("<(/?)e([12])>", re.IGNORECASE)


class Denoise(Task):
    """A sequence is a bag, and an item is a sentence whose entities stand in <e1> and <e2>."""

    group = "bag"
    added = ("predicted", "probability", "kept")

    def init(self, key: jax.Array) -> Params:
        keys, units = jax.random.split(key, 4), self.num_units
        model = {
            "places": 0.2 * jax.random.normal(keys[0], (2, 2 * _REACH + 1, _PLACE_SIZE)),
            "filters": new_dense(keys[1], 3 * (self.embedding_size + 2 * _PLACE_SIZE), units),
            "classes": new_dense(keys[2], units + 2 * self.embedding_size, self.num_classes, 0.1),
        }
        return {
            "model": model,
            "policy": new_dense(keys[3], 2 * units + 2 * self.embedding_size + 2, 2, 0.0),
        }

    def encode(self, model: Params, x: jax.Array, example: Example) -> tuple[jax.Array, jax.Array]:
        def sentence(x: jax.Array, words: jax.Array, anchors: jax.Array) -> jax.Array:
            distance = (jnp.arange(len(x)) - anchors[:, None]).clip(-_REACH, _REACH) + _REACH
            real = (words > 0)[:, None]
            placed = jnp.hstack(
                [x, model["places"][0, distance[0]], model["places"][1, distance[1]]]
            )
            padded = jnp.pad(placed * real, ((1, 1), (0, 0)))
            found = dense(model["filters"], jnp.hstack([padded[:-2], padded[1:-1], padded[2:]]))
            return jnp.concatenate([jnp.tanh(jnp.where(real, found, -9).max(0)), *x[anchors]])

        features = jax.vmap(sentence)(x, example.words, example.anchors)
        return features, jax.nn.log_softmax(dense(model["classes"], features))

    def play(
        self, params: Params, encoded: Any, example: Example, push: jax.Array, weight: jax.Array
    ) -> Play:
        features, log_probs = encoded
        fit, units = log_probs[jnp.arange(len(push)), example.target], self.num_units
        # The slides' state has no label, so a linear policy could not see that one is wrong.
        agreement = jnp.stack([fit + np.log(self.num_classes), fit - log_probs.max(1) + 1], 1)

        def step(kept: Any, inputs: Any) -> Any:
            (total, count), (own, agreement, push) = kept, inputs
            texts = [x / len(x) ** 0.5 for x in (own, total / count.clip(1))]
            # A new policy keeps the labels that are likelier than chance.
            prior = jnp.array([0.0, 1.0]) * agreement[0]
            logits, keep = choose(params["policy"], [*texts, agreement], push, prior)
            return (total + keep * own[:units], count + keep), (logits, keep)

        _, (logits, keep) = jax.lax.scan(
            step, (jnp.zeros(units), jnp.zeros(())), (features, agreement, push)
        )
        kept, size = keep * example.real, example.real.sum().clip(1)
        judged = jnp.where(kept.any(), kept, example.real)  # An empty bag scores as the whole one.
        reward = (
            fit @ judged / judged.sum().clip(1)
            + weight * np.log(self.num_classes) * kept.sum() / size
        )
        return Play(logits, keep, jnp.full(len(keep), reward), -fit @ kept / _BAG_SIZE, log_probs)

    def arrange(self, rows: Rows, members: Sequence[int]) -> list[Items]:
        if rows.groups:
            bags = rows.grouped(members, rows.groups)
        else:
            ordered = sorted(members, key=rows.targets.__getitem__)
            keys = {
                row: (rows.targets[row], index // _BAG_SIZE) for index, row in enumerate(ordered)
            }
            bags = rows.grouped(ordered, keys)
        return [[_item(rows, row) for row in bag] for bag in bags]

    def score(self, batches: Batches, labelled: Labelled) -> float:
        return float(np.mean(labelled.log_probs.argmax(1) == batches.column("target")))

    def rivals(self) -> dict[str, Rival]:
        def lowest_losses(label: Labeller, train: Batches) -> np.ndarray:
            log_probs = label("loss_filter", train, None).log_probs
            fit = log_probs[np.arange(len(log_probs)), train.column("target")]
            return (fit >= np.quantile(fit, 1 - label("ours", train, None).choices.mean())).astype(
                int
            )

        return {"baseline": Rival(self), "loss_filter": Rival(self, lowest_losses)}

    def conclude(self, rows: Rows, parts: dict[str, Batches], label: Labeller) -> Row:
        scores: Row = {}
        test, table = parts[TEST], []
        titles = {
            "ours": "With the selector",
            "baseline": "On all the data",
            "loss_filter": "Without the highest losses",
        }
        for name, title in titles.items():
            labelled, prefix = label(name, test, None), f"{name}_" * (name != "ours")
            own = (
                self.score(test, labelled),
                macro_f1(test.column("target"), labelled.log_probs.argmax(1)),
            )
            scores |= {f"{prefix}accuracy": own[0], f"{prefix}macro_f1": own[1]}
            table.append([title, *(f"{score:.3f}" for score in own)])
        judged: dict[int, Row] = {}
        for batches in (parts[TRAIN], parts[VALIDATION]):
            judged |= self.describe(rows, batches, label("ours", batches, None))
        rejected = [
            {
                rows.table.unit: rows.table.lines[row],
                "text": rows.texts[row],
                "label": rows.classes[rows.targets[row]],
                "predicted": own["predicted"],
            }
            for row, own in sorted(judged.items())
            if not own["kept"]
        ]
        examples = [
            list(own.values()) for own in rejected[:: -(-len(rejected) // NUM_EXAMPLES) or 1]
        ]
        share = len(rejected) / len(judged)
        columns = [rows.table.unit.capitalize(), "Text", "Label", "Predicted"]
        return scores | {
            "rejected_share": share,
            "verdict": f"The selector rejects {share:.0%} of the sentences. Test macro-F1 is then "
            f"{scores['macro_f1']:.3f}, and {scores['baseline_macro_f1']:.3f} on all the data.",
            "exhibits": [
                report_table(
                    "Scores on the test rows",
                    "The same CNN, trained three ways.",
                    ["Training", "Accuracy", "Macro-F1"],
                    table,
                    True,
                ),
                report_table(
                    "Rejected sentences",
                    "An even sample. All are in rejected.csv.",
                    columns,
                    examples,
                ),
            ],
            "tables": {"rejected.csv": rejected},
        }

    def describe(self, rows: Rows, batches: Batches, labelled: Labelled) -> dict[int, Row]:
        return {
            item.row: {
                "predicted": rows.classes[log_probs.argmax()],
                "probability": float(np.exp(log_probs.max())),
            }
            | {"kept": bool(keep) if item.target >= 0 else None}
            for item, keep, log_probs in zip(batches.items, *labelled, strict=True)
        }


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Returns the mean F1 of the classes that are true or predicted somewhere."""
    present = np.union1d(truth, predicted)[:, None]
    true, said = truth == present, predicted == present
    return float(np.mean(2 * (true & said).sum(1) / (true.sum(1) + said.sum(1))))


def _item(rows: Rows, row: int) -> Item:
    """An entity is anchored at its last word. Without marks, the sentence's ends stand in."""
    first, *rest = _ENTITY.split(rows.texts[row])
    words, anchors = rows.words(row, first), {}
    for closes, entity, text in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        if closes:
            anchors[entity] = max(len(words) - 1, 0)
        words += rows.words(row, text)
    words = words or [""]
    return Item(
        row, words, rows.targets[row], 1, (anchors.get("1", 0), anchors.get("2", len(words) - 1))
    )
