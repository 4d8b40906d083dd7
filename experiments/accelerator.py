"""Times updates, a whole run and vmapped sweeps on JAX's default device, and checks it on the CPU.

It needs nothing from outside the checkout.

python -m experiments.accelerator [--members=1,64,512] [--run_replays=20]
"""

import concurrent.futures
import functools
import multiprocessing
import statistics
import sys
import time
from typing import Any

import jax
import numpy as np
from absl import app, flags

import qlda_jax
from experiments import harness
from experiments.speed import kernels, timing
from qlda_jax._util.compiling import Compiled
from qlda_jax.agents.base import initial_state
from qlda_jax.learners.algorithm import Algorithm
from qlda_jax.learners.td.learner import QLearning, Setup
from qlda_jax.learners.texts import Texts

MEMBERS = flags.DEFINE_list("members", ["1", "64", "512"], "The sizes of the sweeps.")
REPLAYS = flags.DEFINE_integer("run_replays", 20, "Replays of each run.", lower_bound=1)
_LENGTHS = range(10, 151)
_TOLERANCE = 1e-3  # Of a gradient, as a share of its largest entry.


def gradient() -> Any:
    """Returns the loss of a made-up pass, and its gradient."""
    agent, params, _, banks, batch = kernels.made_up_pass(2000, _LENGTHS)
    memory = initial_state(agent, batch.targets.shape[1])

    def loss(params: Any, banks: Any, batch: Any) -> jax.Array:
        return QLearning().loss(params, agent, memory, Setup(Texts(banks), 0.0, 1.0), batch)[0]

    value, found = jax.jit(jax.value_and_grad(loss))(params, banks, batch)
    return jax.device_get(
        (
            value,
            jax.tree.map(np.multiply, found["topics"], params["topics"]),
            found["values"],
            found["chain"],
        )
    )


def _start_on_the_cpu() -> None:
    jax.config.update("jax_platforms", "cpu")


def updates() -> None:
    """Prints steps per second of one member's updates."""

    def row(num_topics: int, vocabulary: int) -> tuple[object, ...]:
        own = kernels.made_up_pass(vocabulary, _LENGTHS, num_topics)
        seconds = statistics.median(timing.in_turn({"": own.run})[""])
        return num_topics, f"{vocabulary:,}", f"{own.batch.targets.size / seconds:,.0f}"

    rows = map(row, (20, 100, 20), (2000, 2000, 50_000))
    harness.print_table(["Topics", "Vocabulary", "Steps per second"], rows)


def runs(num_members: int, num_replays: int) -> tuple[float, float, np.ndarray]:
    """Returns the seconds to compile and to train seeds of the bundled story, and their returns."""
    algorithm = qlda_jax.make_algorithm("lighthouse", num_replays=num_replays)

    def train(algorithm: Algorithm, key: jax.Array) -> jax.Array:
        start = algorithm.init(key)
        state, _ = jax.lax.scan(lambda x, _: algorithm.step(x), start, length=num_replays)
        return algorithm.evaluate(state, key, 256).mean()

    keys, started = jax.random.split(jax.random.key(0), num_members), time.perf_counter()
    returns, seconds = Compiled(jax.vmap(train, (None, 0))).timed(algorithm, keys)
    return time.perf_counter() - started - seconds, seconds, np.asarray(returns)


def main(_: list[str]) -> None:
    print(f"{jax.devices()[0].device_kind}, jax {jax.__version__}")
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context, _start_on_the_cpu) as cpu:
        their_gradient = cpu.submit(gradient).result()
        their_run = cpu.submit(runs, 1, REPLAYS.value).result()
    errors = jax.tree.map(
        lambda a, b: np.abs(a - b).max() / np.abs(b).max(), gradient(), their_gradient
    )
    error = np.max(jax.tree.leaves(errors))
    print(f"The loss and its gradient differ from the CPU's by at most {error:.1e} of their size.")
    updates()
    own = functools.cache(lambda size: runs(size, REPLAYS.value))

    def row(name: str, compiling: float, seconds: float, returns: np.ndarray) -> tuple[str, ...]:
        times = (f"{compiling:.0f}", f"{seconds:.1f}", f"{seconds / own(1)[1]:.1f}")
        return name, *times, f"{np.median(returns):.1f}", f"{returns.min():.1f}"

    header = ["Compiling, s", "Training, s", "Times one run", "Median return", "Lowest"]
    harness.print_table(["One run", *header], [row("Here", *own(1)), row("CPU", *their_run)])
    harness.print_table(["Members", *header], (row(n, *own(int(n))) for n in MEMBERS.value))
    if not error <= _TOLERANCE:
        sys.exit("This device does not agree with the CPU.")


if __name__ == "__main__":
    app.run(main)
