"""Sets a blind reader a quiz on topic labels: which of four texts is the topic's own?

python -m experiments.label_quiz RUN... >quiz.txt
python -m experiments.label_quiz RUN... --answers=answers.txt     # a letter per line
"""

import pathlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from absl import app, flags

import qlda_jax
from experiments import harness
from qlda_jax.explain.names import Names
from qlda_jax.text.bags import Sides

ANSWERS = flags.DEFINE_string("answers", None, "The reader's letters, to be scored.")
CLEAR = flags.DEFINE_bool(
    "clear", False, "Draw a topic's own text from the tenth that it leads most."
)
QUIZ_SEED = flags.DEFINE_integer("quiz_seed", 0, "Picks the topics and the texts.")
_LETTERS, _EACH = "ABCD", 20


class Question(NamedTuple):
    """A label, four texts, and the letter of the one that the topic leads."""

    label: str
    texts: list[str]
    answer: str


def questions(run: pathlib.Path, side: int, rng: np.random.Generator) -> Iterator[Question]:
    """Takes the topics that the page shows in turn, each with a text that it leads."""
    names = Names(qlda_jax.load(run), run)
    (ids, theta), labels = names.evidence.usage[side], names.labels[side]
    leading = np.array(labels.original)[theta.argmax(1)]
    topics = [topic for topic in np.unique(leading) if np.sum(leading != topic) >= 3]
    for topic in np.resize(rng.permutation(topics), _EACH):
        drawn = list(rng.choice(ids[leading != topic], 3, replace=False))
        own = ids[leading == topic][np.argsort(-theta.max(1)[leading == topic])]
        own = own[: max(3, len(own) // 10)] if CLEAR.value else own
        drawn.insert(place := rng.integers(4), rng.choice(own))
        texts = [" ".join(names.evidence.texts[side][text].split()) for text in drawn]
        yield Question(labels.texts[topic], texts, _LETTERS[place])


def main(argv: list[str]) -> None:
    rng = np.random.default_rng(QUIZ_SEED.value)
    parts = {
        (run, side): list(questions(pathlib.Path(run), number, rng))
        for run in argv[1:]
        for number, side in enumerate(Sides._fields)
    }
    quiz = [(part, question) for part, own in parts.items() for question in own]
    quiz = [quiz[index] for index in rng.permutation(len(quiz))]
    if not ANSWERS.value:
        for number, (_, question) in enumerate(quiz, 1):
            options = map("{}. {}".format, _LETTERS, question.texts)
            print(f"{number}. Label: {question.label}", *options, "", sep="\n")
        return
    right = dict.fromkeys(parts, 0)
    letters = [line.strip()[-1] for line in pathlib.Path(ANSWERS.value).read_text().splitlines()]
    for (part, question), letter in zip(quiz, letters, strict=True):
        right[part] += letter == question.answer
    rows = [(*part, f"{count} of {_EACH}") for part, count in right.items()]
    total = ("All", "", f"{sum(right.values())} of {len(quiz)}")
    harness.print_table(["Run", "Side", "Right"], [*rows, total])


if __name__ == "__main__":
    app.run(main)
