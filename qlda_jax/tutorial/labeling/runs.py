"""A labelling run: warm-start the model, then the policy, then train both. And applying one."""

import contextlib
import functools
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util import files
from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import splits, tables
from qlda_jax.data.splits import TEST, TRAIN, VALIDATION
from qlda_jax.runs import checkpoints
from qlda_jax.runs.api import trusted_config
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Row, Source, Trainer, Workdir, all_finite, check_finite, conduct
from qlda_jax.text.tokens import make_tokenizer
from qlda_jax.text.vectors import open_vectors
from qlda_jax.tutorial.labeling import loop
from qlda_jax.tutorial.labeling.denoise import Denoise
from qlda_jax.tutorial.labeling.rows import read_keywords, read_rows
from qlda_jax.tutorial.labeling.segment import Segment
from qlda_jax.tutorial.labeling.sentences import Distill, Phrases
from qlda_jax.tutorial.labeling.sequences import Batches, Items, Lexicon, frequent_words
from qlda_jax.tutorial.labeling.settings import LabelConfig
from qlda_jax.tutorial.labeling.task import Labelled, Labeller, Task

TASKS: dict[str, type[Task]] = {
    "distill": Distill,
    "phrases": Phrases,
    "denoise": Denoise,
    "segment": Segment,
}
_HELD_OUT = 0.1  # For each of validation and test, unless rows are marked so.


def label(
    data: tables.Data,
    workdir: Workdir,
    *,
    tensorboard: bool = False,
    on_replay: Callable[[Row], None] = lambda row: None,
    started: float | None = None,
    **settings: Any,
) -> Row:
    """Trains a labelling policy on a file, rows or a data frame, or resumes or extends the run.

    `settings` are the fields of `LabelConfig`. The rest is as for `train`.
    """
    return conduct(Labelling(data), workdir, settings, tensorboard, on_replay, started)


def apply_labels(
    workdir: Workdir, data: tables.Data, *, tokenizer: str | None = None, vectors: str | None = None
) -> list[Row]:
    """Returns every row and column of a table, with the labels of a trained run after them.

    `tokenizer` is required if the run's is a `python:` one, and `vectors` if its file has moved.
    """
    directory = RunDirectory(workdir)
    if (record := directory.read_record()).kind != "label":
        raise QldaError(f"{directory.path} was not made by qlda label")
    config = trusted_config(directory, record, tokenizer=tokenizer)
    checkpoint = checkpoints.newest(directory.checkpoints) if directory.read_summary() else None
    if not checkpoint:
        raise QldaError(f"{directory.path}: the run has not finished; repeat its command first")
    facts, kind, group = checkpoint.facts, TASKS[config.task], _group(config)
    task = kind(len(facts["classes"]), config.embedding_size, config.num_units)
    # Columns that this task does not read may hold anything.
    text, label = config.text_column, config.label_column
    needed = [text] if kind.supervised else [text, group]
    names = [*needed, group, label] if kind is Denoise else needed
    with at(tables.name_of(data)):
        table, given = tables.read_whole(data, names, [needed])
        filled = [row for row, own in enumerate(table.convert(text, tables.as_text)) if own.strip()]
        rows = read_rows(table.take(filled), config, group, facts["classes"])
        sequences = task.arrange(rows, range(len(filled)))
    found: dict[int, Row] = {}
    if sequences:
        batches, labelled = _run_best(task, checkpoint, sequences, config, vectors)
        found = {filled[row]: own for row, own in task.describe(rows, batches, labelled).items()}
    added = dict(zip(tables.distinct(kind.added, given[0]), kind.added, strict=True))
    return [
        own | {name: found.get(row, {}).get(key) for name, key in added.items()}
        for row, own in enumerate(given)
    ]


def _run_best(
    task: Task,
    checkpoint: checkpoints.Checkpoint,
    sequences: list[Items],
    config: LabelConfig,
    vectors: str | None,
) -> tuple[Batches, Labelled]:
    facts, source = checkpoint.facts, vectors or config.vectors
    lexicon = Lexicon.of(facts["words"], sequences, open_vectors(source) if source else None)
    if lexicon.pretrained.shape[1] != facts["pretrained_size"]:
        raise QldaError(
            f"the run's vectors had {facts['pretrained_size']} dimensions, and these do not"
        )
    blank = loop.new_learner(task, len(facts["words"]), facts["pretrained_size"], 0)
    best = checkpoint.fill(jax.eval_shape(lambda: {"ours": blank}))["ours"].best
    batches = Batches(sequences, lexicon, config.batch_size)
    return batches, loop.label_all(task, best, jax.device_put(lexicon.pretrained), batches, None)


class Labelling(Source):
    """Text to label."""

    kind = "label"

    def __init__(self, data: tables.Data) -> None:
        self.name = tables.name_of(data)
        self._data = list(data) if isinstance(data, Iterator) else data
        self._open_vectors, self._lock = functools.cache(open_vectors), threading.Lock()

    @contextlib.contextmanager
    def open(self, config: LabelConfig) -> Iterator[Trainer]:
        if config.num_replays <= config.model_epochs + config.policy_epochs:
            raise QldaError("num_replays must be above model_epochs + policy_epochs")
        with self._lock:
            vectors = self._open_vectors(config.vectors) if config.vectors else None
        yield _LabelTrainer(self._data, config, vectors)


class _State(NamedTuple):
    learners: dict[str, loop.Learner]  # Ours, and the rivals'.
    metrics: tuple[Row, ...]


class _LabelTrainer(Trainer):
    def __init__(self, data: tables.Data, config: LabelConfig, vectors: Any) -> None:
        kind, group, self._config = TASKS[config.task], _group(config), config
        classes = (
            None
            if kind.supervised
            else read_keywords(config.keywords, make_tokenizer(config.tokenizer))
        )
        with at(tables.name_of(data)):
            needed = [config.label_column] * kind.supervised + [group] * bool(
                classes or config.group_column
            )
            names = [config.text_column, config.label_column, config.split_column, group]
            table = tables.read_table(data, names, [[config.text_column, *needed]])
            self._rows = rows = read_rows(table, config, group, classes)
            self._task = kind(len(rows.classes), config.embedding_size, config.num_units)
            # Copies of a text stay together, unless the rows themselves part them.
            own = rows.groups or rows.originals
            keys = (
                [f"{mark} {key}" for mark, key in zip(rows.marks, own, strict=True)]
                if kind.supervised
                else own
            )
            dealt = np.array(splits.deal(keys, rows.marks, _HELD_OUT, _HELD_OUT))
            parts = {
                n: self._task.arrange(rows, np.flatnonzero(dealt == n).tolist())
                for n in (TRAIN, VALIDATION, TEST)
            }
            if all(item.target < 0 for own in parts[TRAIN] for item in own):
                raise QldaError("no keyword occurs in the training rows")
        self._words = frequent_words(parts[TRAIN])
        lexicon = Lexicon.of(self._words, [own for part in parts.values() for own in part], vectors)
        self._parts = {
            name: Batches(own, lexicon, config.batch_size) for name, own in parts.items()
        }
        self._pretrained: Any = lexicon.pretrained
        self._rivals = self._task.rivals()
        self._tasks = {"ours": self._task} | {
            name: rival.task for name, rival in self._rivals.items()
        }
        content = repr((parts, rows.classes)).encode(errors="surrogatepass")
        self.fingerprint = hashlib.sha256(content).hexdigest()

    def begin(self, directory: RunDirectory) -> _State:
        self._pretrained = jax.device_put(self._pretrained)
        sizes = (len(self._words), self._pretrained.shape[1], self._config.seed)
        learners = {name: loop.new_learner(task, *sizes) for name, task in self._tasks.items()}
        if checkpoint := checkpoints.newest(directory.checkpoints):
            stored = checkpoint.fill(jax.eval_shape(lambda: learners))
            return _State(stored, tuple(checkpoint.facts["metrics"]))
        return _State(learners, ())

    def step(self, state: _State, schedule: range) -> _State:
        started, number, config = time.perf_counter(), len(state.metrics), self._config
        train, validation = self._parts[TRAIN], self._parts[VALIDATION]
        warm = number < config.model_epochs
        joint = number >= config.model_epochs + config.policy_epochs
        learners, scores = dict(state.learners), {}
        current = self._labeller(learners, "average")

        def epoch(name: str, labels: np.ndarray | None, model_learns: bool = True) -> Row:
            rng = np.random.default_rng([config.seed, number])
            given = (self._tasks[name], learners[name], self._pretrained, train, config)
            learners[name], learned = loop.train_epoch(*given, labels, model_learns, rng)
            return learned

        learned = epoch("ours", train.column("warm") if warm else None, warm or joint)
        for name, rival in self._rivals.items():
            if warm and rival.task == self._task:
                learners[name] = learners["ours"]._replace(best=learners[name].best)
            else:
                epoch(name, rival.labels(current, train))
        for name, task in self._tasks.items():
            key, ours = f"{name}_" * (name != "ours") + "validation_score", name == "ours"
            labels = None
            if task.supervised and (warm or not ours):
                labels = validation.column("warm")
                labels = labels if task == self._task else np.ones_like(labels)
            scores[key] = task.score(validation, current(name, validation, labels))
            # Ours must be an epoch with a policy. Keywords cannot judge what improves on them.
            earlier = state.metrics[config.model_epochs + config.policy_epochs if ours else 0 :]
            if not task.supervised or all(scores[key] >= row[key] for row in earlier):
                learners[name] = learners[name]._replace(best=learners[name].average)
        check_finite(all_finite([learner.params for learner in learners.values()], learned), number)
        row = {
            "replay": number + 1,
            "episodes": (number + 1) * len(train.sequences),
            **scores,
            **learned,
        }
        return _State(
            learners, (*state.metrics, row | {"replay_seconds": time.perf_counter() - started})
        )

    def save(self, state: _State, directory: RunDirectory) -> None:
        rows = self._rows
        facts = {
            "metrics": state.metrics,
            "words": self._words,
            "classes": dict(
                zip(rows.classes, rows.keywords or [[]] * len(rows.classes), strict=True)
            ),
            "pretrained_size": self._pretrained.shape[1],
        }
        checkpoints.save(directory.checkpoints, len(state.metrics), state.learners, facts)

    def conclude(self, state: _State, directory: RunDirectory) -> Row:
        best, validation = self._labeller(state.learners, "best"), self._parts[VALIDATION]
        summary = self._task.conclude(self._rows, self._parts, best)
        for name, table in summary.pop("tables", {}).items():
            files.write_csv(directory.path / name, table)
        return summary | {
            "validation_score": self._task.score(validation, best("ours", validation, None))
        }

    def _labeller(self, learners: dict[str, loop.Learner], which: str) -> Labeller:
        def run(name: str, batches: Batches, labels: np.ndarray | None) -> Labelled:
            params = getattr(learners[name], which)
            return loop.label_all(self._tasks[name], params, self._pretrained, batches, labels)

        return run


def _group(config: LabelConfig) -> str:
    return config.group_column or TASKS[config.task].group
