"""The update and inference against their peers, and their growth with the vocabulary."""

import functools
import statistics
import tempfile
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

import qlda_jax
from experiments import harness
from experiments.speed import timing, workloads
from qlda_jax._util.compiling import Compiled
from qlda_jax.agents.base import initial_state
from qlda_jax.agents.qlda import QLda
from qlda_jax.data.episodes import Lanes, Steps
from qlda_jax.learners.td.learner import Batch, QLearning, Setup
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.topics.inference import Inference, infer

_WINDOW, _LANES, _UPDATES, _TOPICS, _PRIOR = 8, 16, 16, 20, 0.1


def update(agent: Any, window: int, params: Any, state: Any, banks: Any, batch: Batch) -> Any:
    """A pass of updates."""
    memory, setup = initial_state(agent, _LANES), Setup(Texts(banks), 0.0, 1.0)
    return QLearning(window=window).update(agent, params, state, memory, setup, batch)


_update = Compiled(update, num_static=2)


class Pass(NamedTuple):
    """The arguments of one pass of updates."""

    agent: Any
    params: Any
    optimizer_state: Any
    banks: Sides[Bag]
    batch: Batch

    @classmethod
    def of(
        cls, steps: Steps, banks: Sides[Bag], num_words: Sides[int], num_topics: int = _TOPICS
    ) -> Pass:
        """Gives steps random targets, and an agent random parameters."""
        rng, agent = np.random.default_rng(0), QLda(num_topics=num_topics, most_repeats=0)
        targets = rng.normal(size=steps.choice.shape).astype(np.float32)
        kept = np.ones((*targets.shape, banks.action.words.shape[1]), bool)
        values = rng.normal(size=(num_topics, num_topics)).astype(np.float32)
        params = agent.init(jax.random.key(0), num_words) | {"values": values}
        arrays = jax.device_put((params, QLearning().init(params), banks))
        return cls(agent, *arrays, Batch(steps, targets, np.ones_like(targets), kept))

    @property
    def num_words(self) -> Sides[int]:
        """The rows of each Φ."""
        return Sides(*map(len, self.params["topics"]))

    def run(self, window: int = _WINDOW) -> float:
        """Returns the sum of squared errors."""
        return _update(self.agent, window, *self[1:])[2].item()

    def for_torch(self, window: int = _WINDOW) -> list[tuple[Any, ...]]:
        """Returns the same windows as tensors, padded only to the longest text in them."""
        import torch

        steps, columns = self.batch.steps, []
        chosen = np.take_along_axis(steps.actions, steps.choice[..., None], -1)[..., 0]
        for bank, ids in zip(jax.device_get(self.banks), (steps.observation, chosen), strict=True):
            width = (bank.counts[ids] > 0).sum(-1).max()
            columns += [
                bank.words[ids][..., :width].astype(np.int64),
                bank.counts[ids][..., :width],
            ]
        tensors = [
            torch.tensor(x).split(window) for x in (steps.first, self.batch.targets, *columns)
        ]
        return list(zip(*tensors, strict=True))


def random_pass(game: str, python: str | None = None) -> Pass:
    """Returns a pass over a random player's episodes, shaped as training shapes it."""
    rng, once = np.random.default_rng(0), {"num_replays": 1, "passes_per_replay": 1}
    with tempfile.TemporaryDirectory() as folder:
        qlda_jax.train(game, folder, game_python=python, eval_episodes=1, probe_share=0, **once)
        state = qlda_jax.load(folder).state
    episodes = state.replay.select(rng.choice(np.flatnonzero(~state.replay.cut_off), 2048))
    lanes = Lanes(episodes, state.sizes.num_actions)
    steps = lanes.steps(lanes.in_order(1, _LANES)[: _WINDOW * _UPDATES])
    sides = zip(state.corpora, state.sizes.num_texts, state.sizes.width, strict=True)
    banks = Sides(*(corpus.take(np.arange(len(corpus)), *shape) for corpus, *shape in sides))
    return Pass.of(steps, banks, state.sizes.num_words)


def made_up_pass(vocabulary: int, lengths: range, num_topics: int = _TOPICS) -> Pass:
    """Returns a pass whose passages all differ, and have these lengths. Actions have 4 words."""
    rng, shape = np.random.default_rng(0), (_WINDOW * _UPDATES, _LANES)
    ids = np.arange(np.prod(shape)).reshape(shape)

    def bank(lengths: range) -> Bag:
        words = workloads.draw_words(rng, ids.size, max(lengths), vocabulary)
        real = np.arange(max(lengths)) < rng.choice(lengths, (ids.size, 1))
        return Bag(np.int32(words * real), np.float32(real))

    steps = Steps(ids, ids[..., None], 0 * ids, None, rng.random(shape) < 0.1, None)
    banks = Sides(bank(lengths), bank(range(4, 5)))
    return Pass.of(steps, banks, Sides(vocabulary, vocabulary), num_topics)


def updates(games: Mapping[str, tuple[str, str | None]]) -> None:
    """Prints steps per second of the update, on each game's texts."""
    import torch

    from experiments.speed.torch_qlda import Learner

    def row(name: str, base: Pass, num_topics: int) -> list[object]:
        ours = Pass.of(base.batch.steps, base.banks, base.num_words, num_topics)
        windows, params = ours.for_torch(), jax.device_get(ours.params)
        peers = [Learner(**params, compiled=compiled).update for compiled in (False, True)]
        runs = [ours.run, *(functools.partial(update, windows) for update in peers)]
        own, *others = seconds = timing.in_turn(dict(zip("abc", runs, strict=True))).values()
        rates = [f"{ours.batch.targets.size / statistics.median(x):,.0f}" for x in seconds]
        return [name, num_topics, *rates, *(timing.ratio(other, own) for other in others)]

    torch.set_num_threads(1)
    passes = {name: random_pass(*game) for name, game in games.items()}
    header = ["Steps per second", "Topics", "qlda-jax", "PyTorch, eager", "torch.compile"]
    harness.print_table(
        [*header, "Times eager", "Times torch.compile"],
        (row(*item, size) for item in passes.items() for size in (_TOPICS, 100)),
    )


def vocabulary() -> None:
    """Prints what 25 times the vocabulary costs an update, with its optimiser."""

    def row(name: str, lengths: range) -> list[str]:
        runs = {str(size): made_up_pass(size, lengths).run for size in (2000, 50_000)}
        small, large = seconds = timing.in_turn(runs, 15).values()
        each = (f"{1000 * statistics.median(x) / _UPDATES:.2f}" for x in seconds)
        return [name, *each, timing.ratio(large, small)]

    kinds = {"30 words": range(30, 31), "10 to 150 words": range(10, 151)}
    header = ["Milliseconds per update", "2,000 words", "50,000 words", "Ratio"]
    harness.print_table(header, (row(f"Passages of {name}", own) for name, own in kinds.items()))


def inference(num_texts: int = 4096, num_words: int = 2000) -> None:
    """All infer θ from 60 words of a text under one Φ, and are scored on 60 more."""
    import tomotopy
    from sklearn.decomposition import LatentDirichletAllocation

    learned, ids = np.split(
        workloads.draw_words(np.random.default_rng(0), 2 * num_texts, 120, num_words), 2
    )
    sampler = tomotopy.LDAModel(k=_TOPICS, alpha=_PRIOR, seed=0)
    sampler.optim_interval = 0
    for row in [*learned, np.arange(num_words)]:
        sampler.add_doc(list(map(str, row)))
    sampler.train(200, workers=1)
    order = np.argsort(list(map(int, sampler.used_vocabs)))
    topics = np.array([sampler.get_topic_word_dist(k)[order] for k in range(_TOPICS)])
    given, hidden = np.split(ids, 2, 1)
    counts = scipy.sparse.csr_array(
        (np.ones(given.size, np.float32), (np.indices(given.shape)[0].ravel(), given.ravel())),
        (num_texts, num_words),
    )
    rows = [
        list(zip(own.indices.tolist(), own.data.tolist(), strict=True))
        for own in (counts[[i]] for i in range(num_texts))
    ]

    scikit = LatentDirichletAllocation(
        _TOPICS, doc_topic_prior=_PRIOR, max_iter=1, max_doc_update_iter=10
    ).fit(counts[:50])
    scikit.exp_dirichlet_component_ = topics
    documents = [sampler.make_doc(list(map(str, row))) for row in given]
    table = np.array([row + [(0, 0)] * (given.shape[1] - len(row)) for row in rows])
    width = (table[..., 1] > 0).sum(1).max()
    blocks = table[:, :width].reshape(-1, 64, width, 2)
    bags, phi = jax.device_put(
        (Bag(blocks[..., 0].astype(np.int32), blocks[..., 1].astype(np.float32)), topics.T)
    )

    def all_texts(how: Inference, phi: jax.Array, bags: Bag) -> jax.Array:
        alpha = np.full(_TOPICS, 1 + _PRIOR, np.float32)
        return jax.lax.map(jax.vmap(lambda text: infer(phi, text, alpha, how)), bags).reshape(
            -1, _TOPICS
        )

    ours = Compiled(all_texts, 1)
    functions = {
        f"qlda-jax, L = {n}": lambda n=n: ours.timed(Inference("scaled", n, 1.0, 0.02), phi, bags)[
            0
        ]
        for n in (5, 10, 20)
    }
    functions |= {
        "scikit-learn": lambda: scikit.transform(counts),
        "tomotopy": lambda: sampler.infer(documents, 10, workers=1)[0],
    }
    seconds, table_rows = timing.in_turn(functions, 5), []
    fastest = min(
        (seconds[name] for name in functions if "qlda" not in name), key=statistics.median
    )
    for name, function in functions.items():
        theta = np.asarray(function())
        likelihood = np.log(
            np.einsum("dk,kdw->dw", theta / theta.sum(1, keepdims=True), topics[:, hidden])
        ).mean()
        microseconds = 1e6 * statistics.median(seconds[name]) / num_texts
        table_rows.append(
            (name, f"{microseconds:.1f}", f"{likelihood:.4f}", timing.ratio(fastest, seconds[name]))
        )
    harness.print_table(
        ["Inference", "µs per text", "Held-out log-likelihood per word", "Times the fastest peer"],
        table_rows,
    )
