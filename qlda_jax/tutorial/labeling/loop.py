"""One epoch of a model and its policy, and labelling with them. All four systems share this.

Axes: B sequences, S labellings of each, T items, A labels.
"""

import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Params
from qlda_jax.learners.reinforce import mean_of_others, surrogate_loss
from qlda_jax.tutorial.labeling.sequences import Batches, Example
from qlda_jax.tutorial.labeling.settings import LabelConfig
from qlda_jax.tutorial.labeling.task import Labelled, Play, Task
from qlda_jax.tutorial.layers import dense, new_dense

_FORCE = 1e9  # A push that no logit outweighs.
_AVERAGED_STEPS = 50


class Learner(NamedTuple):
    """A model with its policy."""

    params: Params
    optimizer_state: optax.OptState
    average: Params  # Over the last steps: it predicts better than the last step does.
    best: Params  # The average of the epoch that validation liked best.


class _Knobs(NamedTuple):
    rates: dict[str, float]
    dropout: float
    entropy_bonus: float
    structure_weight: float


@compiled(num_static=3)
def new_learner(task: Task, num_learned: int, pretrained_size: int, seed: int) -> Learner:
    """Returns a learner with vectors for `num_learned` words."""
    keys = jax.random.split(jax.random.key(seed), 3)
    params = task.init(keys[0])
    params["model"]["projection"] = new_dense(keys[1], pretrained_size, task.embedding_size, 0.5)
    spread = 0.02 if pretrained_size else 0.1
    params["words"] = spread * jax.random.normal(keys[2], (num_learned + 1, task.embedding_size))
    return Learner(params, _optimizer(dict.fromkeys(params, 0.0)).init(params), params, params)


def train_epoch(
    task: Task,
    learner: Learner,
    pretrained: jax.Array,
    batches: Batches,
    config: LabelConfig,
    labels: np.ndarray | None,
    model_learns: bool,
    rng: np.random.Generator,
) -> tuple[Learner, dict[str, Any]]:
    """Trains the model on fixed `labels` `[N]`, or, if there are none, the policy too."""
    rates = {
        "words": config.embedding_rate * model_learns,
        "model": config.model_rate * model_learns,
        "policy": config.policy_rate * (labels is None),
    }
    knobs = _Knobs(rates, config.dropout, config.entropy_bonus, config.structure_weight)
    arrays, totals, seconds = learner[:3], np.zeros(2), 0.0
    for numbers, batch in batches(rng):
        push = _pushes(task, numbers, labels)[:, None]
        if labels is None:  # The first labelling is the greedy one, which the model will meet.
            noise = rng.gumbel(size=(len(push), config.num_samples - 1, *push.shape[2:]))
            push = np.concatenate([push, noise], 1, dtype=np.float32)
        seed = rng.integers(2**31, dtype=np.int32)
        (arrays, found), took = _step.timed(task, arrays, knobs, pretrained, batch, push, seed)
        totals, seconds = totals + found, seconds + took
    loss, reward = (totals / len(batches.sequences)).tolist()
    learned = {
        "loss": loss,
        "reward": reward,
        "trained_steps": len(batches.items),
        "update_seconds": seconds,
    }
    return Learner(*arrays, learner.best), learned


def label_all(
    task: Task, params: Params, pretrained: jax.Array, batches: Batches, labels: np.ndarray | None
) -> Labelled:
    """Runs the greedy policy, or the model on the `labels` given."""
    count = len(batches.items) + 1  # The last serves padding.
    choices, log_probs = np.zeros(count, int), np.zeros((count, task.num_classes), np.float32)
    for numbers, batch in batches():
        push = _pushes(task, numbers, labels)
        choices[numbers], log_probs[numbers] = _label(task, params, pretrained, batch, push)
    return Labelled(choices[:-1], log_probs[:-1])


def _pushes(task: Task, numbers: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    table = np.eye(task.num_labels, dtype=np.float32) * _FORCE * (labels is not None)
    return table[np.zeros_like(numbers) if labels is None else labels[numbers]]


def _optimizer(rates: dict[str, Any]) -> optax.GradientTransformation:
    groups = {
        name: optax.chain(optax.clip_by_global_norm(5.0), optax.adam(rate))
        for name, rate in rates.items()
    }
    return optax.partition(groups, {name: name for name in rates})


def _embed(params: Params, pretrained: jax.Array, words: chex.Array) -> jax.Array:
    learned = params["words"].at[words].get(mode="fill", fill_value=0)
    return learned + dense(params["model"]["projection"], pretrained[words])


@compiled(num_static=1)
def _label(
    task: Task, params: Params, pretrained: jax.Array, batch: Example, push: jax.Array
) -> tuple[jax.Array, jax.Array]:
    def one(example: Example, push: jax.Array) -> Play:
        encoded = task.encode(params["model"], _embed(params, pretrained, example.words), example)
        return task.play(params, encoded, example, push, jnp.zeros(()))

    plays = jax.vmap(one)(batch, push)
    return plays.choices, plays.log_probs


@compiled(num_static=1)
def _step(
    task: Task,
    arrays: tuple[Params, optax.OptState, Params],
    knobs: _Knobs,
    pretrained: jax.Array,
    batch: Example,
    push: jax.Array,
    seed: jax.Array,
) -> tuple[tuple[Params, optax.OptState, Params], jax.Array]:
    """Takes a gradient step on the labellings that `push` `[B, S, T, A]` draws."""
    params, optimizer_state, average = arrays
    keys, (num_sequences, num_samples) = jax.random.split(jax.random.key(seed)), push.shape[:2]
    # Whole words, and the same dimensions throughout an item's sequence: few random numbers.
    shapes = ((*batch.words.shape, 1), (num_sequences, 1, 1, task.embedding_size))
    shares = (knobs.dropout / 2, knobs.dropout)
    words, sizes = (
        jax.random.bernoulli(k, 1 - p, s) / (1 - p)
        for k, p, s in zip(keys, shares, shapes, strict=True)
    )

    def loss(params: Params) -> tuple[jax.Array, jax.Array]:
        def labellings(x: jax.Array, example: Example, pushes: jax.Array) -> Play:
            play = functools.partial(
                task.play, params, task.encode(params["model"], x, example), example
            )
            return jax.vmap(play, (0, None))(pushes, knobs.structure_weight)

        plays = jax.vmap(labellings)(
            _embed(params, pretrained, batch.words) * words * sizes, batch, push
        )
        found = jnp.stack([plays.loss, plays.returns[..., 0]]).mean(2) @ jnp.asarray(
            batch.real[:, 0], float
        )
        if num_samples == 1:
            return found[0] / num_sequences, found
        baseline = mean_of_others(plays.returns, plays.returns.sum(1, keepdims=True), num_samples)
        drawn = (x[:, 1:] for x in (plays.logits, plays.choices, plays.returns - baseline))
        bonus = knobs.entropy_bonus / batch.real.sum(1).clip(1)[:, None, None]
        policy = surrogate_loss(*drawn, batch.real[:, None], bonus)  # type: ignore[call-arg]
        return (found[0] + policy) / num_sequences, found

    gradient, found = jax.grad(loss, has_aux=True)(params)
    updates, optimizer_state = _optimizer(knobs.rates).update(gradient, optimizer_state, params)
    params = optax.apply_updates(params, updates)
    count = optax.tree.get_all_with_path(optimizer_state, "count")[0][1]
    average = optax.incremental_update(
        params, average, 1 / jnp.minimum(1 + count / 4, _AVERAGED_STEPS)
    )
    return (params, optimizer_state, average), found
