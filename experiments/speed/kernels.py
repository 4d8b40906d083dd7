"""The update and inference against their peers, and their growth with the vocabulary."""

import functools
import statistics
import tempfile
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

import qlda_jax
from experiments import harness
from experiments.speed import timing, workloads
from qlda_jax._util.compiling import Compiled, compiled
from qlda_jax.agents.base import initial_state
from qlda_jax.data.episodes import Lanes
from qlda_jax.learners.td.learner import Batch, QLearning, Setup
from qlda_jax.learners.texts import Texts
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.topics.inference import Inference, infer

_WINDOW, _LANES, _UPDATES, _TOPICS, _PRIOR = 8, 16, 16, 20, 0.1


@compiled(num_static=2)
def _update(agent: Any, window: int, params: Any, state: Any, banks: Any, batch: Batch) -> Any:
    memory, setup = initial_state(agent, _LANES), Setup(Texts(banks), 0.0, 1.0)
    return QLearning(window=window).update(agent, params, state, memory, setup, batch)


class Pass(NamedTuple):
    """The arguments of one pass of updates."""

    agent: Any
    params: Any
    optimizer_state: Any
    banks: Sides[Bag]
    batch: Batch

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
        policy = qlda_jax.load(folder)
    state = policy.state
    episodes = state.replay.select(rng.choice(np.flatnonzero(~state.replay.cut_off), 2048))
    lanes = Lanes(episodes, state.sizes.num_actions)
    steps = lanes.steps(lanes.in_order(1, _LANES)[: _WINDOW * _UPDATES])
    sides = zip(state.corpora, state.sizes.num_texts, state.sizes.width, strict=True)
    banks = Sides(*(corpus.take(np.arange(len(corpus)), *shape) for corpus, *shape in sides))
    targets = rng.normal(size=steps.choice.shape).astype(np.float32)
    kept = np.ones((*targets.shape, state.sizes.width.action), bool)
    params = state.params | {"values": rng.normal(size=(_TOPICS, _TOPICS)).astype(np.float32)}
    arrays = jax.device_put((params, QLearning().init(params), banks))
    return Pass(policy.agent, *arrays, Batch(steps, targets, np.ones_like(targets), kept))


def updates(game: str, python: str) -> None:
    """Prints steps per second of the update."""
    import torch

    from experiments.speed.torch_qlda import Learner

    torch.set_num_threads(1)
    ours = random_pass(game, python)
    windows, params = ours.for_torch(), jax.device_get(ours.params)
    peers = {"PyTorch, eager": Learner(**params), "torch.compile": Learner(**params, compiled=True)}
    seconds = timing.in_turn(
        {"qlda-jax": ours.run} | {n: functools.partial(p.update, windows) for n, p in peers.items()}
    )
    harness.print_table(
        ["Update", "Steps per second", "Times our time"],
        [
            (
                name,
                f"{ours.batch.targets.size / statistics.median(own):,.0f}",
                timing.ratio(own, seconds["qlda-jax"]),
            )
            for name, own in seconds.items()
        ],
    )


def vocabulary(game: str) -> None:
    """Prints what 25 times the rows of Φ cost the gradient, and the whole update."""
    base, functions = random_pass(game), {}

    @compiled(num_static=1)
    def program(agent: Any, params: Any, banks: Any, memory: Any, batch: Batch) -> Any:
        def descend(_: Any, batch: Batch) -> tuple[Any, None]:
            arguments = (params, agent, memory, Setup(Texts(banks), 0.0, 1.0), batch)
            return jax.grad(QLearning().loss, has_aux=True)(*arguments)[0], None

        windows = jax.tree.map(lambda x: x.reshape(_UPDATES, _WINDOW, *x.shape[1:]), batch)
        return jax.lax.scan(descend, params, windows)[0]

    memory = initial_state(base.agent, _LANES)
    for size in (2000, 50_000):

        def grown(x: Any, size: int = size) -> Any:
            is_table = np.ndim(x) == 2 and len(x) > 2 * _TOPICS
            return jax.device_put(np.pad(x, ((0, size - len(x)), (0, 0)))) if is_table else x

        own = base._replace(
            params=jax.tree.map(grown, base.params),
            optimizer_state=jax.tree.map(grown, base.optimizer_state),
        )
        functions[f"gradient {size}"] = functools.partial(
            program.timed, own.agent, own.params, own.banks, memory, own.batch
        )
        functions[f"update {size}"] = own.run
    seconds, rows = timing.in_turn(functions, 15), []
    for name, label in (
        ("gradient", "Inference and its backward pass"),
        ("update", "With the optimiser"),
    ):
        small, large = seconds[f"{name} 2000"], seconds[f"{name} 50000"]
        rows.append(
            (
                label,
                *(f"{1000 * statistics.median(x) / _UPDATES:.2f}" for x in (small, large)),
                timing.ratio(large, small),
            )
        )
    harness.print_table(["Milliseconds per update", "2,000 words", "50,000 words", "Ratio"], rows)


def inference(num_texts: int = 4096, num_words: int = 2000) -> None:
    """All infer θ from 60 words of a text under one Φ, and are scored on 60 more."""
    import gensim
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
    variational = gensim.models.LdaModel(
        num_topics=_TOPICS, id2word=dict(enumerate(range(num_words))), alpha=_PRIOR, iterations=10
    )
    variational.expElogbeta = topics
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
        "gensim": lambda: variational.inference(rows)[0],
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
