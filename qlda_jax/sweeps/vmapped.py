"""Trains runs of one shape together: `jax.vmap` of the algorithm's step, sharded over devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from qlda_jax._util.compiling import Compiled, Stopwatch, UpdateTimer
from qlda_jax.data.episodes import Episodes
from qlda_jax.learners.acting import Actor
from qlda_jax.learners.algorithm import State
from qlda_jax.learners.rollout import Arena
from qlda_jax.runs.games.arrays import Progress, replay
from qlda_jax.runs.games.players import draws_of, episodes_of, greedy_of, record
from qlda_jax.runs.games.trainer import GameTrainer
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
    seated = [active.get(index, runs[0]) for index in range(size)]
    states = jax.device_put(_stacked([run.state.get() for run in seated]), each)
    timer, curves = UpdateTimer(), _Curves(mesh, algorithm.arena, [run.trainer for run in seated])
    for run in runs:
        run.seconds_between_checkpoints += len(runs) / 2  # They save one after another.
    while due := {index: own for index, run in active.items() if (own := run.next_schedule())}:
        watch, bounds = Stopwatch(), np.array([[0, 1]] * size, np.int32)
        bounds[list(due)] = [(own.start, own.stop) for own in due.values()]
        states = states._replace(schedule=jax.device_put(bounds, each))
        (states, actors), metrics = timer(
            _sharded(replay, mesh, (None, 0, None)), algorithm, states
        )
        seconds, member = metrics.pop("update_seconds") / len(due), _unstacker(states)
        times, played = watch.stop(), curves.play(actors)
        for index in due:
            with guard(run := active.pop(index)):
                row = {name: x[index] for name, x in metrics.items()} | {"update_seconds": seconds}
                rows = run.trainer.next_rows(run.state.metrics, row, times)
                rows = run.trainer.with_curve(rows, lambda _, i=index, own=played: own(i))
                run.advance(Progress(functools.partial(member, index), rows))
                active[index] = run


class _Curves:
    """Plays every member's greedy episodes in one call."""

    def __init__(self, mesh: Mesh, arena: Arena, trainers: Sequence[GameTrainer]) -> None:
        self._arena, self._greedy = arena, greedy_of(trainers[0].config)
        self._draws = np.stack([draws_of(own.curve_sample, arena) for own in trainers], 1)
        room = int(self._draws.max(initial=0, where=[False, True]))
        self._record = _sharded(_recorder(arena.own_fold("dev"), room), mesh, (None, 0, None, 0))

    def play(self, actors: Actor) -> Callable[[int], Episodes]:
        """Returns the episodes by member."""
        arguments = (self._arena, actors, self._greedy)
        records = jax.device_get([self._record.timed(*arguments, draw)[0] for draw in self._draws])
        return lambda index: episodes_of(jax.tree.map(lambda x: x[index], records))


@functools.cache
def _recorder(fold: str, room: int) -> Callable[..., Any]:
    return functools.partial(record, fold, room=room)


@functools.cache
def _sharded(function: Callable[..., Any], mesh: Mesh, axes: tuple[int | None, ...]) -> Compiled:
    specs = tuple(_ALL if axis is None else _EACH for axis in axes)
    each = jax.vmap(function, axes)
    return Compiled(
        jax.shard_map(each, mesh=mesh, in_specs=specs, out_specs=_EACH, check_vma=False)
    )


def _stacked(states: Sequence[State]) -> State:
    """On the host, where it compiles nothing."""
    keys = jax.device_get([jax.random.key_data(state.key) for state in states])
    arrays = jax.device_get([state._replace(key=None) for state in states])  # type: ignore[arg-type]
    batch = jax.tree.map(lambda *x: np.stack(x), *arrays)
    return batch._replace(key=jax.random.wrap_key_data(np.stack(keys)))


def _unstacker(states: State) -> Callable[[int], State]:
    """The batch leaves the devices only if some member is saved or scored."""
    on_host = functools.cache(lambda: jax.device_get(states._replace(key=None)))  # type: ignore[arg-type]
    return lambda index: jax.tree.map(lambda x: x[index], on_host())
