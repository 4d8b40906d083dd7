"""The update and inference against their peers, and their growth with the vocabulary."""

import functools
import statistics
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse

from experiments import harness
from experiments.speed import timing, workloads
from qlda_jax._util.compiling import Program
from qlda_jax.agents.catalog import make_agent
from qlda_jax.data.episodes import NO_CHOICE, Sampler
from qlda_jax.envs.catalog import open_game
from qlda_jax.learners import optimizers as updating
from qlda_jax.learners.acting import fresh_minds
from qlda_jax.learners.td import rates_at
from qlda_jax.runs.exploration import make_exploration
from qlda_jax.runs.games.source import make_player
from qlda_jax.runs.kinds import make_config
from qlda_jax.runs.snapshot import add_episodes, initial_state
from qlda_jax.text.bags import Bag, Sides
from qlda_jax.topics.inference import Inference, infer

_WINDOW, _LANES, _UPDATES, _TOPICS, _PRIOR = 8, 16, 16, 20, 0.1


class Pass(NamedTuple):
    """The arguments of one pass of updates."""

    agent: Any
    params: Any
    optimizer_state: Any
    banks: Sides[Bag]
    batch: updating.Batch

    def run(self, window: int = _WINDOW) -> float:
        """Returns the sum of squared errors."""
        knobs = (rates_at(make_config({}), 1.0), updating.Objective(0.5, 0.0))
        data = (self.banks, fresh_minds(self.agent, _LANES).memory, self.batch)
        return updating.update(
            self.agent, "adam", window, self.params, self.optimizer_state, *knobs, *data
        )[2].item()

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
    config, rng = make_config({}), np.random.default_rng(0)
    agent = make_agent(config)
    with open_game(game, python) as opened:
        player = make_player(opened, config)
        state = initial_state(agent, config, player.reserved)
        played = player.play(state.actor(agent, make_exploration(0, 1.0)), 200, rng)
    state = add_episodes(state, agent, config, played)
    episodes = state.replay.select(np.flatnonzero(~state.replay.cut_off))
    sampler = Sampler(episodes, np.ones(len(episodes.choice)), state.sizes.num_actions, rng)
    steps = sampler.steps(sampler.lanes(_WINDOW * _UPDATES, _LANES))
    assert (steps.choice != NO_CHOICE).all()
    sides = zip(state.corpora, state.sizes.num_texts, state.sizes.width, strict=True)
    banks = jax.device_put(Sides(*(corpora.take(np.arange(len(corpora)), *shape) for corpora, *shape in sides)))
    targets = rng.normal(size=steps.choice.shape).astype(np.float32)
    batch = updating.Batch(
        steps,
        targets,
        np.ones_like(targets),
        np.ones((*targets.shape, state.sizes.width.action), bool),
    )
    values = rng.normal(size=state.params["values"].shape).astype(np.float32)
    return Pass(
        agent,
        state.params | {"values": jax.device_put(values)},
        state.optimizer_state,
        banks,
        batch,
    )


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

    def gradients(agent: Any, params: Any, *data: Any) -> Any:
        def descend(_: Any, batch: updating.Batch) -> tuple[Any, None]:
            arguments = (params, agent, updating.Objective(0.5, 0), *data[:2], batch)
            return jax.grad(updating.loss, has_aux=True)(*arguments)[0], None

        windows = jax.tree.map(lambda x: x.reshape(_UPDATES, _WINDOW, *x.shape[1:]), data[2])
        return jax.lax.scan(descend, params, windows)[0]

    program, memory = Program(gradients, 1), fresh_minds(base.agent, _LANES).memory
    for size in (2000, 50_000):

        def grown(x: Any, size: int = size) -> Any:
            is_table = np.ndim(x) == 2 and len(x) > 2 * _TOPICS
            return jax.device_put(np.pad(x, ((0, size - len(x)), (0, 0)))) if is_table else x

        own = base._replace(
            params=jax.tree.map(grown, base.params),
            optimizer_state=jax.tree.map(grown, base.optimizer_state),
        )
        functions[f"gradient {size}"] = functools.partial(
            program, own.agent, own.params, own.banks, memory, own.batch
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

    ours = Program(all_texts, 1)
    functions = {
        f"qlda-jax, L = {n}": functools.partial(ours, Inference("scaled", n, 1.0, 0.02), phi, bags)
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
