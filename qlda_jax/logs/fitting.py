"""A run on logs: an epoch per replay, stopped by the validation episodes."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Params
from qlda_jax.agents.catalog import make_agent
from qlda_jax.data import tables
from qlda_jax.learners.acting import fresh_minds
from qlda_jax.learners.targets import TargetRule, compute_targets
from qlda_jax.learners.td import Descent, Stream, decay
from qlda_jax.learners.words import Reader
from qlda_jax.logs import accuracy, stored
from qlda_jax.logs.dataset import Dataset, Part, load_dataset, located
from qlda_jax.runs.config import READING_SETTINGS, LogsConfig
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.games.players import Sizes
from qlda_jax.runs.loop import Course, Row, Source, Workdir, conduct
from qlda_jax.runs.policy.streams import Shape, Streams, trace, usual_shape
from qlda_jax.runs.snapshot import TrainState, check_finite, initial_state, make_room
from qlda_jax.runs.stored_state import restore_state, save_state
from qlda_jax.text.bags import Sides, round_up
from qlda_jax.text.corpus import Corpus

_LEAST_UPDATES = 48  # A replay goes through small logs several times.
_PLENTY = 250  # Updates in an epoch.
_SPREADS = 3.0  # The unit of Q, in standard deviations of the returns.


def fit(
    logs: tables.Data,
    workdir: Workdir,
    *,
    tensorboard: bool = False,
    on_replay: Callable[[Row], None] = lambda row: None,
    on_progress: Callable[[float], None] = lambda replays: None,
    started: float | None = None,
    **settings: Any,
) -> Row:
    """Learns the values of logged actions, or resumes or extends the run in `workdir`.

    Args:
      logs: A file, rows (dictionaries) or a data frame.
      workdir: The run directory.
      tensorboard: Whether to log the metrics for TensorBoard too.
      on_replay: Called with each new row of metrics.jsonl.
      on_progress: Called often, with the number of epochs done.
      started: The `time.perf_counter()` from which `wall_seconds` counts, if not now.
      **settings: Fields of `LogsConfig`.

    Returns:
      The content of summary.json.
    """
    if isinstance(settings.get("outcomes"), os.PathLike):
        settings["outcomes"] = os.fspath(settings["outcomes"])
    source = Logged(logs, on_progress, [workdir])
    return conduct(source, workdir, settings, tensorboard, on_replay, started)


class Logged(Source):
    """Logs, which are read once for all runs that read them alike, in `workdirs` if they resume."""

    kind = "logs"

    def __init__(
        self,
        data: tables.Data,
        on_progress: Callable[[float], None] = lambda _: None,
        workdirs: Iterable[Workdir] = (),
    ) -> None:
        self.name, self._on_progress = tables.name_of(data), on_progress
        self._data = list(data) if isinstance(data, Iterator) else located(data)
        begun = (own for own in map(RunDirectory, workdirs) if own.config.exists())
        self._begun = {directory.read_record().game_fingerprint for directory in begun}
        self._datasets: dict[tuple[Any, ...], Dataset] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def open(self, config: LogsConfig) -> Iterator[Course]:
        if config.learner == "reinforce":
            raise QldaError("reinforce must play its own episodes; logs take sarsa or q_learning")
        if not config.window:
            raise QldaError("window must be at least 1 for logs")
        dataset = self._dataset(config)
        if config.learner == "q_learning" and dataset.train.episodes.num_actions.max() < 2:
            raise QldaError(f"{self.name}: q_learning needs candidates to take the best of")
        yield _LogsCourse(dataset, config, self._on_progress)

    def fingerprint(self, config: LogsConfig) -> str:
        return self._dataset(config).fingerprint

    def _dataset(self, config: LogsConfig) -> Dataset:
        key = tuple(getattr(config, name) for name in READING_SETTINGS)
        with self._lock:
            if key not in self._datasets:
                self._datasets[key] = load_dataset(self._data, config, self._begun)
            return self._datasets[key]


def _enough_lanes(shape: Shape, num_steps: int, met: Sides[Corpus]) -> int:
    """The optimiser visits every word, so a large vocabulary wants fewer, larger updates."""
    num_lanes, num_words = shape.num_lanes, sum(len(side.vocabulary) for side in met)
    slots = shape.window * (shape.observation_width + shape.action_width)
    while num_lanes * slots < num_words and num_steps >= 2 * _PLENTY * num_lanes * shape.window:
        num_lanes *= 2
    return num_lanes


class _LogsCourse(Course):
    def __init__(
        self, dataset: Dataset, config: LogsConfig, on_progress: Callable[[float], None]
    ) -> None:
        self.fingerprint = dataset.fingerprint
        self._dataset, self._config, self._on_progress = dataset, config, on_progress
        self._agent, self._follows = make_agent(config), config.learner == "sarsa"
        episodes, met = dataset.train
        returns = episodes.returns_to_go(config.discount)
        self._offset = float(returns.mean())
        self._scale = float(config.scale_rewards * _SPREADS * returns.std()) or 1.0
        # With these rewards, every return falls by the offset.
        goes_on = episodes.time + 1 < np.repeat(episodes.length, episodes.length)
        shifted = episodes.reward - self._offset * (1 - config.discount * goes_on)
        episodes = episodes._replace(reward=shifted / self._scale)
        if self._follows and self._agent.independent_actions:
            episodes = episodes.only_chosen()
        layout = (config.window, config.updates_per_pass)
        self._shape = usual_shape(episodes, met, config.batch_size, *layout)
        if (num_lanes := _enough_lanes(self._shape, len(episodes.choice), met)) > config.batch_size:
            self._shape = usual_shape(episodes, met, num_lanes, *layout)
        self._streams = Streams(episodes, met, self._shape)

    def begin(self, directory: RunDirectory) -> TrainState:
        agent, config, (episodes, met) = self._agent, self._config, self._dataset.train
        if not (state := restore_state(directory, agent, config)):
            num_words = Sides(*(round_up(len(side.vocabulary) + 1, 64) for side in met))
            widths = Sides(*(side.width for side in met))
            sizes = Sizes(Sides(*map(len, met)), num_words, widths, int(episodes.num_actions.max()))
            state = make_room(
                initial_state(agent, config, sizes)._replace(met=met), agent, config, Sides(0, 0), 0
            )
            state = state._replace(sizes=sizes._replace(width=Sides(*self._shape[:2])))
        return state._replace(met=met, reward_scale=self._scale, reward_offset=self._offset)

    def advance(self, state: TrainState, leg: range) -> TrainState:
        started, number = time.perf_counter(), len(state.metrics)
        descent, averaged = self._epoch(state, leg)
        learned = descent.metrics()
        check_finite((descent.params, descent.optimizer_state, learned["loss"]), number)
        validation = self._dataset.validation
        truth = validation.episodes.returns_to_go(self._config.discount)
        values, last = self._values(averaged, validation), np.cumsum(validation.episodes.length) - 1
        row = {
            "replay": number + 1,
            "episodes": (number + 1) * len(self._dataset.train.episodes.length),
            "validation_r2": accuracy.r_squared(truth, values),
            "validation_r2_last_step": accuracy.r_squared(truth[last], values[last]),
            **learned,
            "replay_seconds": time.perf_counter() - started,
        }
        state = state._replace(
            params=descent.params,
            optimizer_state=descent.optimizer_state,
            metrics=(*state.metrics, row),
        )
        return state._replace(kept=averaged) if self._best(state) is row else state

    def is_over(self, state: TrainState) -> bool:
        return (
            bool(state.metrics)
            and len(state.metrics) - self._best(state)["replay"] >= self._config.patience
        )

    def save(self, state: TrainState, directory: RunDirectory) -> None:
        self._write_owners(directory)
        episodes, met = self._sample[1]
        save_state(directory, state._replace(replay=episodes, met=met))

    def still_holds(self, summary: Row) -> bool:
        return summary.get("notes") == self._dataset.notes

    def conclude(self, state: TrainState, directory: RunDirectory) -> Row:
        train, validation, test = self._dataset[:3]
        self._write_owners(directory)
        stored.write_held_out(directory, self._dataset.held_out)
        best, values = self._best(state), self._values(state.policy_params, test)
        return accuracy.assess(self._dataset, values, self._config.discount) | {
            "validation_r2": best["validation_r2"],
            "best_replay": best["replay"],
            "train_episodes": len(train.episodes.length) + len(validation.episodes.length),
            "acting_roles": sorted(self._dataset.acting),
            "skipped_roles": sorted(self._dataset.skipped),
        }

    def _write_owners(self, directory: RunDirectory) -> None:
        chosen = self._sample[0]
        stored.write_owners(directory, {n: own[chosen] for n, own in self._dataset.owners.items()})

    @functools.cached_property
    def _sample(self) -> tuple[np.ndarray, Part]:
        chosen, played = self._dataset.train.sample()
        return chosen, Part.of(played, self._dataset.train.met)

    def _best(self, state: TrainState) -> Row:
        """Logged returns cannot judge another policy, so Q-learning keeps its last epoch."""
        return max(
            state.metrics, key=lambda row: row["validation_r2" if self._follows else "replay"]
        )

    def _values(self, params: Params, part: Part) -> np.ndarray:
        return trace(self._agent, params, *part, self._shape).q * self._scale + self._offset

    def _epoch(self, state: TrainState, leg: range) -> tuple[Descent, Params]:
        """Also returns the epoch's mean parameters, which predict better than the last ones."""
        agent, config, number = self._agent, self._config, len(state.metrics)
        rng, rule = np.random.default_rng([config.seed, number]), TargetRule.of(config)
        num_steps = len(self._dataset.train.episodes.choice)
        repeats = -(-_LEAST_UPDATES * config.batch_size * config.window // num_steps)
        repeats = min(repeats, _LEAST_UPDATES)
        reader = Reader(agent, config, state.met, state.sizes, rng)
        descent = Descent(agent, config, state, num_steps, rng)
        if not number:
            descent.params = reader.warm_start(descent.params)
        total = jax.tree.map(np.zeros_like, jax.device_get(descent.params))
        for num_lanes, chunks in (s for _ in range(repeats) for s in self._streams(rng)):
            memory = fresh_minds(agent, num_lanes).memory
            for numbers, steps, banks in chunks:
                done = descent.trained_steps / (repeats * num_steps)
                factor = decay(config, (leg.stop - number - done) / len(leg))
                share = np.sum(numbers[:-1] >= 0) / (repeats * num_steps)
                if len(numbers) > self._shape.length and num_lanes == self._shape.num_lanes:
                    descent.params = reader.step(descent.params, factor)
                targets, next_memory = compute_targets(
                    agent, descent.params, rule, banks, memory, steps
                )
                descent.take(
                    Stream.of(memory, steps, targets, np.ones(targets.shape, np.float32)),
                    banks,
                    factor,
                )
                for part, leaf in zip(*map(jax.tree.leaves, (total, descent.params)), strict=True):
                    part += np.float32(share) * np.asarray(leaf)
                memory = next_memory
                self._on_progress(number + done)
        return descent, jax.device_put(total)
