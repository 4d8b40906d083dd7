"""A run that ranks across scenarios, in a run directory."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util.compiling import Compiled, Stopwatch
from qlda_jax._util.errors import QldaError
from qlda_jax.runs import checkpoints
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.loop import Row, Source, Trainer, Workdir, all_finite, check_finite, conduct
from qlda_jax.tutorial.multirank import scoring
from qlda_jax.tutorial.multirank.algorithm import Multirank, State, build
from qlda_jax.tutorial.multirank.market import Market, name_of, open_market
from qlda_jax.tutorial.multirank.settings import BUNDLED, MultirankConfig
from qlda_jax.tutorial.multirank.simulator import Simulator

_init, _learn = Compiled(Multirank.init), Compiled(Multirank.learn)
_customers = Compiled(Multirank.customers)


def multirank(
    workdir: Workdir,
    simulator: str | Simulator = BUNDLED,
    *,
    tensorboard: bool = False,
    on_replay: Callable[[Row], None] = lambda row: None,
    started: float | None = None,
    **settings: Any,
) -> Row:
    """Trains rankers on a simulator's customers, or resumes or extends the run.

    `simulator` is `shop`, a `python:MODULE:FACTORY` or an object, and `settings` are the fields of
    `MultirankConfig`. The rest is as for `train`.
    """
    return conduct(Simulated(simulator), workdir, settings, tensorboard, on_replay, started)


class Simulated(Source):
    """A simulator. It is opened once for all runs with one coupling."""

    kind = "multirank"

    def __init__(self, simulator: str | Simulator) -> None:
        self.name, self._is_object = name_of(simulator), not isinstance(simulator, str)
        self._open_market = functools.cache(functools.partial(open_market, simulator))
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def open(self, config: MultirankConfig) -> Iterator[Trainer]:
        with self._lock:
            market = self._open_market(config.coupling)
        yield _RankTrainer(market, config)

    def unused(self, config: MultirankConfig) -> dict[str, str]:
        made = {"coupling": "a simulator that is already made"} if self._is_object else {}
        return config.unused() | made


class _Progress(NamedTuple):
    state: State
    metrics: tuple[Row, ...]


class _RankTrainer(Trainer):
    def __init__(self, market: Market, config: MultirankConfig) -> None:
        self._algorithm, self._config = build(market, config), config
        self.fingerprint = market.fingerprint

    def begin(self, directory: RunDirectory) -> _Progress:
        state = _init(self._algorithm, jax.random.key(self._config.seed))
        if checkpoint := checkpoints.newest(directory.checkpoints):
            stored = checkpoint.fill(jax.eval_shape(lambda: state._replace(key=None)))
            return _Progress(stored._replace(key=state.key), tuple(checkpoint.facts["metrics"]))
        return _Progress(state, ())

    def step(self, progress: _Progress, schedule: range) -> _Progress:
        # `Multirank.step` in two calls: scoring shares the first, and the second is timed.
        watch, algorithm, number = Stopwatch(), self._algorithm, len(progress.metrics)
        state = progress.state._replace(schedule=np.int32([schedule.start, schedule.stop]))
        visits, _ = scoring.serve.timed(algorithm, state.params, _customers(algorithm, state))
        (state, found), seconds = _learn.timed(algorithm, state, visits)
        if not (is_finite := all_finite(state.params, found)) and not all_finite(
            visits.observation, visits.shown, visits.paid
        ):
            raise QldaError(f"the simulator gave a non-finite number in replay {number + 1}")
        check_finite(is_finite, number)
        row: Row = {"replay": number + 1, "episodes": (number + 1) * algorithm.num_customers}
        row |= {name: value.item() for name, value in found.items()}
        row |= {"update_seconds": seconds, **watch.stop()}
        return _Progress(state, (*progress.metrics, row))

    def save(self, progress: _Progress, directory: RunDirectory) -> None:
        arrays, facts = progress.state._replace(key=None), {"metrics": progress.metrics}
        checkpoints.save(directory.checkpoints, len(progress.metrics), arrays, facts)

    def conclude(self, progress: _Progress, directory: RunDirectory) -> Row:
        config = self._config
        given = (progress.state.params, config.seed, config.eval_episodes, config.title)
        return scoring.conclude(self._algorithm, *given)

    def dev_scores(self, progress: _Progress, summary: Row) -> Row:
        if "dev_gmv_total" in summary:
            return {}
        given = (self._config.seed, scoring.DEV, self._config.eval_episodes)
        gmv = scoring.gmv_of(self._algorithm, progress.state.params, *given)
        return {"dev_gmv_total": float(gmv.sum(dtype=float) / len(gmv))}

    def still_holds(self, summary: Row) -> bool:
        return summary.get("eval_episodes") == self._config.eval_episodes
