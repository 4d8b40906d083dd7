"""Trains runs of one shape together: `jax.vmap` of the algorithm's step, sharded over devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from qlda_jax._util.compiling import Compiled, Stopwatch, UpdateTimer
from qlda_jax.learners.algorithm import Algorithm, State
from qlda_jax.runs.games.arrays import Progress, policy_part
from qlda_jax.runs.loop import Run

_EACH, _ALL = PartitionSpec("members"), PartitionSpec()


def train_together(
    runs: Sequence[Any], per_device: int, devices: Sequence[Any], guard: Callable[[Run], Any]
) -> None:
    """Takes runs through their replays. `guard(run)` is a context that takes that run's errors.

    The batch is padded to `per_device` runs on each device. So the program that a run's numbers go
    through is the same whoever else takes part, and however many devices there are.
    """
    mesh = Mesh(np.array(devices), "members")
    each, size = NamedSharding(mesh, _EACH), mesh.size * per_device
    algorithm = jax.device_put(runs[0].trainer.algorithm, NamedSharding(mesh, _ALL))
    # Runs are dealt out to the devices in turn.
    slots = np.arange(size).reshape(mesh.size, per_device).T.ravel().tolist()
    active = dict(zip(slots, runs, strict=False))
    own = [active.get(index, runs[0]).state.get() for index in range(size)]
    states, timer = jax.device_put(jax.tree.map(lambda *x: jnp.stack(x), *own), each), UpdateTimer()
    del own
    for run in runs:
        run.seconds_between_checkpoints += len(runs) / 2  # They save one after another.
    while due := {index: own for index, run in active.items() if (own := run.next_schedule())}:
        watch, bounds = Stopwatch(), np.array([[0, 1]] * size, np.int32)
        bounds[list(due)] = [(own.start, own.stop) for own in due.values()]
        states, metrics = timer(
            _step(mesh), algorithm, states._replace(schedule=jax.device_put(bounds, each))
        )
        seconds, member = metrics.pop("update_seconds") / len(due), _unstacker(states)
        policy, times = _unstacker(policy_part(states)), watch.stop()
        for index in due:
            with guard(run := active.pop(index)):
                row = {name: x[index] for name, x in metrics.items()} | {"update_seconds": seconds}
                rows = run.trainer.next_rows(run.state.metrics, row, times)
                rows = run.trainer.with_curve(
                    rows, functools.partial(run.trainer.play, policy(index))
                )
                run.advance(Progress(functools.partial(member, index), rows))
                active[index] = run


@functools.cache
def _step(mesh: Mesh) -> Compiled:
    step, specs = jax.vmap(Algorithm.step, (None, 0, None)), (_ALL, _EACH, _ALL)
    return Compiled(
        jax.shard_map(step, mesh=mesh, in_specs=specs, out_specs=_EACH, check_vma=False)
    )


def _unstacker(states: State) -> Callable[[int], State]:
    """The batch leaves the devices only if some member is saved or scored."""
    on_host = functools.cache(lambda: jax.device_get(states._replace(key=None)))  # type: ignore[arg-type]
    return lambda index: jax.tree.map(lambda x: x[index], on_host())
