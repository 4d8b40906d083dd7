"""Two policies that shape a sentence for its classifier (Zhang, Huang and Zhao 2018).

`Distill` is ID-LSTM, which deletes words. `Phrases` is HS-LSTM, which finds where phrases end.
"""

import abc
import dataclasses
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
from qlda_jax.tutorial.labeling.task import (
    NUM_EXAMPLES,
    Labelled,
    Labeller,
    Play,
    Rival,
    Row,
    Task,
    by_sequence,
)
from qlda_jax.tutorial.layers import (
    Cell,
    advance,
    blank,
    choose,
    dense,
    either,
    new_dense,
    new_lstm,
)

_EFFECT_SCALE = 10.0  # Two telling features must learn faster than hundreds of vague ones.
_WANTED_SHARE = 0.36
_WARM_PHRASE = 3


class _Classifying(Task):
    """A sequence is a sentence, an item is a word, and the model classifies the whole."""

    def encode(self, model: Params, x: jax.Array, example: Example) -> jax.Array:
        return x[:, 0]

    def arrange(self, rows: Rows, members: Sequence[int]) -> list[Items]:
        return [
            [
                Item(row, [word], rows.targets[row], self._warm(time))
                for time, word in enumerate(rows.words(row) or [""])
            ]
            for row in members
        ]

    def score(self, batches: Batches, labelled: Labelled) -> float:
        right = labelled.log_probs.argmax(1) == batches.column("target")
        return float(np.mean([own[0] for own in by_sequence(batches, right)]))

    def rivals(self) -> dict[str, Rival]:
        plain = Distill(*dataclasses.astuple(self))
        return {"baseline": Rival(plain, lambda _, train: np.ones(len(train.items), int))}

    def conclude(self, rows: Rows, parts: dict[str, Batches], label: Labeller) -> Row:
        test = parts[TEST]
        ours = label("ours", test, None)
        plain = label("baseline", test, np.ones(len(test.items), int))
        scores = {"accuracy": self.score(test, ours), "baseline_accuracy": self.score(test, plain)}
        scores |= self._more_scores(test, ours, label)
        shown = zip(test.sequences, *(by_sequence(test, x) for x in ours), strict=True)
        examples = [
            [
                self._marked(own, choices),
                rows.classes[own[0].target],
                rows.classes[log_probs[0].argmax()],
            ]
            for own, choices, log_probs in list(shown)[:: -(-len(test.sequences) // NUM_EXAMPLES)]
        ]
        verdict = (
            "Accuracy on {:,} test texts: {accuracy:.1%}; plain LSTM: {baseline_accuracy:.1%}."
        )
        table = report_table(
            "Examples",
            "An even sample of the test texts.",
            ["Text", "Label", "Predicted"],
            examples,
        )
        return scores | {
            "verdict": verdict.format(len(test.sequences), **scores),
            "exhibits": [table],
        }

    def describe(self, rows: Rows, batches: Batches, labelled: Labelled) -> dict[int, Row]:
        return {
            own[0].row: {
                "predicted": rows.classes[log_probs[0].argmax()],
                "probability": float(np.exp(log_probs[0].max())),
                **self._structure(own, choices),
            }
            for own, choices, log_probs in zip(
                batches.sequences, *(by_sequence(batches, x) for x in labelled), strict=True
            )
        }

    def _judged(
        self, model: Params, h: jax.Array, example: Example, decided: tuple, shape: jax.Array
    ) -> Play:
        """Returns the play whose reward is the class's log-probability plus `shape`."""
        log_probs = jax.nn.log_softmax(dense(model["classes"], h))
        spread = jnp.ones(len(example.real))
        fit = log_probs[example.target[0]]
        return Play(
            decided[0], decided[1], spread * (fit + shape), -fit, spread[:, None] * log_probs
        )

    @abc.abstractmethod
    def _warm(self, time: int) -> int: ...

    @abc.abstractmethod
    def _more_scores(self, test: Batches, ours: Labelled, label: Labeller) -> Row: ...

    @abc.abstractmethod
    def _marked(self, items: Items, choices: np.ndarray) -> list[tuple[str, Any]]: ...

    @abc.abstractmethod
    def _structure(self, items: Items, choices: np.ndarray) -> Row: ...


class Distill(_Classifying):
    """Label 1 keeps a word, and 0 deletes it. The reward is best at `_WANTED_SHARE` deleted."""

    added = ("predicted", "probability", "kept")

    def init(self, key: jax.Array) -> Params:
        keys, units = jax.random.split(key, 3), self.num_units
        model = {
            "words": new_lstm(keys[0], self.embedding_size, units),
            "classes": new_dense(keys[1], units, self.num_classes),
        }
        num_features = 2 * units + self.embedding_size + 2
        return {"model": model, "policy": new_dense(keys[2], num_features, 2, 0.0)}

    def play(
        self, params: Params, encoded: Any, example: Example, push: jax.Array, weight: jax.Array
    ) -> Play:
        lstm, classes = params["model"]["words"], params["model"]["classes"]["kernel"]

        def step(cell: Cell, inputs: tuple) -> tuple[Cell, tuple[jax.Array, jax.Array]]:
            x, real, push = inputs
            read = advance(lstm, cell, x)
            # How far the word would move the verdict and the cell, which is not linear in x.
            moved = jnp.stack([((read[1] - cell[1]) @ classes).std(), (read[0] - cell[0]).std()])
            effect = _EFFECT_SCALE * (jnp.log(moved + 0.01) + 2)
            logits, keep = choose(params["policy"], [*cell, x, effect], push, jnp.array([0.0, 1.0]))
            return either(real & (keep == 1), read, cell), (logits, keep)

        (_, h), decided = jax.lax.scan(step, blank(lstm), (encoded, example.real, push))
        deleted = jnp.sum(example.real * (1 - decided[1])) / example.real.sum().clip(1)
        shape = -weight * jnp.abs(deleted - _WANTED_SHARE)
        return self._judged(params["model"], h, example, decided, shape)

    def _warm(self, time: int) -> int:
        return 1

    def _more_scores(self, test: Batches, ours: Labelled, label: Labeller) -> Row:
        """Random deletion gets whichever of the two models bears it better."""
        shuffled = [np.random.default_rng(draw).permutation(ours.choices) for draw in range(3)]
        chance = (
            np.mean([self.score(test, label(n, test, x)) for x in shuffled])
            for n in ("ours", "baseline")
        )
        return {
            "deleted_share": float(1 - ours.choices.mean()),
            "random_deletion_accuracy": float(max(chance)),
        }

    def _marked(self, items: Items, choices: np.ndarray) -> list[tuple[str, Any]]:
        return [
            (item.words[0], 0 if keep else "struck")
            for item, keep in zip(items, choices, strict=True)
        ]

    def _structure(self, items: Items, choices: np.ndarray) -> Row:
        return {"kept": " ".join(word for word, mark in self._marked(items, choices) if mark == 0)}


class Phrases(_Classifying):
    """Label 1 ends a phrase. With r phrases per word, the reward takes off γ (r + 0.1 / r)."""

    added = ("predicted", "probability", "phrases")

    def init(self, key: jax.Array) -> Params:
        keys, units = jax.random.split(key, 4), self.num_units
        model = {
            "words": new_lstm(keys[0], self.embedding_size, units),
            "phrases": new_lstm(keys[1], units, units),
            "classes": new_dense(keys[2], units, self.num_classes),
        }
        return {"model": model, "policy": new_dense(keys[3], 4 * units, 2, 0.0)}

    def play(
        self, params: Params, encoded: Any, example: Example, push: jax.Array, weight: jax.Array
    ) -> Play:
        inner, outer = params["model"]["words"], params["model"]["phrases"]
        length = example.real.sum().clip(1)

        def step(carry: Any, inputs: Any) -> Any:
            (word, phrase, size), (time, x, push) = carry, inputs
            word = advance(inner, word, x)
            # A new policy cuts as the warm start did.
            prior = jnp.array([0.0, 1.0]) * (size + 1.5 - _WARM_PHRASE)
            logits, choice = choose(params["policy"], [*phrase, *word], push, prior)
            ends = (time == length - 1) | ((choice == 1) & (time < length))
            phrase = either(ends, advance(outer, phrase, word[1]), phrase)
            word = either(ends, blank(inner), word)
            return (word, phrase, (size + 1) * ~ends), (logits, choice)

        time, start = jnp.arange(len(push)), (blank(inner), blank(outer), 0)
        (_, (_, h), _), decided = jax.lax.scan(step, start, (time, encoded, push))
        rate = (1 + jnp.sum(decided[1] * (time < length - 1))) / length
        return self._judged(params["model"], h, example, decided, -weight * (rate + 0.1 / rate))

    def _warm(self, time: int) -> int:
        return int(time % _WARM_PHRASE == _WARM_PHRASE - 1)

    def _more_scores(self, test: Batches, ours: Labelled, label: Labeller) -> Row:
        count = sum(1 + own[:-1].sum() for own in by_sequence(test, ours.choices))
        return {"words_per_phrase": float(len(test.items) / count)}

    def _marked(self, items: Items, choices: np.ndarray) -> list[tuple[str, Any]]:
        phrases = np.split([item.words[0] for item in items], np.flatnonzero(choices[:-1]) + 1)
        return [(" ".join(words), index % 2) for index, words in enumerate(phrases)]

    def _structure(self, items: Items, choices: np.ndarray) -> Row:
        return {"phrases": " | ".join(phrase for phrase, _ in self._marked(items, choices))}
