"""A run on logs: an epoch per replay, stopped by the validation episodes."""

import collections
import concurrent.futures
import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from qlda_jax._util import signals
from qlda_jax._util.compiling import UpdateTimer, compiled
from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Params
from qlda_jax.data import tables
from qlda_jax.data.episodes import Played, Steps
from qlda_jax.learners.algorithm import Learning
from qlda_jax.learners.base import Metrics, with_rates
from qlda_jax.learners.td.learner import QLearning, Setup
from qlda_jax.logs import accuracy, stored
from qlda_jax.logs.advice.fitting import Teacher
from qlda_jax.logs.advice.storing import write_advisor
from qlda_jax.logs.dataset import Dataset, Part, load_dataset, located
from qlda_jax.logs.settings import READING_SETTINGS, LogsConfig
from qlda_jax.logs.topics import WordPull
from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.games.host import initial_states
from qlda_jax.runs.loop import Row, Source, Trainer, Workdir, all_finite, check_finite, conduct
from qlda_jax.runs.parts import make_learning
from qlda_jax.runs.policy.streams import Shape, Streams, offered_values, trace, usual_shape
from qlda_jax.runs.snapshot import Sizes, Snapshot, first_snapshot, load_snapshot, with_words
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
    def open(self, config: LogsConfig) -> Iterator[Trainer]:
        learning = make_learning(config)
        if not isinstance(learner := learning.learner, QLearning):
            raise QldaError(
                f"{config.learner} must play its own episodes; logs take sarsa or q_learning"
            )
        if not learner.window:
            raise QldaError("window must be at least 1 for logs")
        dataset = self._dataset(config)
        if not learner.follows and dataset.train.episodes.num_actions.max() < 2:
            raise QldaError(f"{self.name}: q_learning needs candidates to take the best of")
        with signals.helper() as helper:
            yield _LogsTrainer(dataset, config, learning, self._on_progress, helper)

    def unused(self, config: LogsConfig) -> dict[str, str]:
        if config.agent == "minerva":
            raise QldaError("minerva walks graphs; logs take qlda, drrn, ma_dqn or your own agent")
        return config.unused()

    def fingerprint(self, config: LogsConfig) -> str:
        return self._dataset(config).fingerprint

    def _dataset(self, config: LogsConfig) -> Dataset:
        key = tuple(getattr(config, name) for name in READING_SETTINGS)
        with self._lock:
            if key not in self._datasets:
                self._datasets[key] = load_dataset(self._data, config, self._begun)
            return self._datasets[key]


def _enough_lanes(shape: Shape, num_steps: int, corpora: Sides[Corpus]) -> int:
    """Updates with a slot for each word of the vocabulary cost least per step."""
    num_lanes, num_words = shape.num_lanes, sum(len(side.vocabulary) for side in corpora)
    slots = shape.window * (shape.observation_width + shape.action_width)
    while num_lanes * slots < num_words and num_steps >= 2 * _PLENTY * num_lanes * shape.window:
        num_lanes *= 2
    return num_lanes


class _LogsTrainer(Trainer):
    def __init__(
        self,
        dataset: Dataset,
        config: LogsConfig,
        learning: Learning,
        on_progress: Callable[[float], None],
        helper: concurrent.futures.Executor,
    ) -> None:
        self.fingerprint, self._helper = dataset.fingerprint, helper
        self._dataset, self._config, self._on_progress = dataset, config, on_progress
        self._learning, self._agent, self._timer = learning, learning.agent, UpdateTimer()
        self._learner = learner = with_rates(learning.learner, learning.rates)
        self._follows = learner.follows
        episodes, corpora = dataset.train
        returns = episodes.returns_to_go(learner.discount)
        self._offset = float(returns.mean())
        self._scale = float(learner.scale_rewards * _SPREADS * returns.std()) or 1.0
        # With these rewards, every return falls by the offset.
        goes_on = episodes.time + 1 < np.repeat(episodes.length, episodes.length)
        shifted = episodes.reward - self._offset * (1 - learner.discount * goes_on)
        episodes = episodes._replace(reward=shifted / self._scale)
        if self._follows and self._agent.independent_actions:
            episodes = episodes.only_chosen()
        layout = (learner.window, learner.updates_per_pass)
        self._shape = usual_shape(episodes, corpora, learner.batch_size, *layout)
        if (
            num_lanes := _enough_lanes(self._shape, len(episodes.choice), corpora)
        ) > learner.batch_size:
            self._shape = usual_shape(episodes, corpora, num_lanes, *layout)
        self._streams = Streams(episodes, corpora, self._shape)

    def begin(self, directory: RunDirectory) -> Snapshot:
        agent, config, (episodes, corpora) = self._agent, self._config, self._dataset.train
        if not (state := load_snapshot(directory, config, agent, self._learner)):
            num_words = Sides(*(round_up(len(side.vocabulary) + 1, 64) for side in corpora))
            widths, most = Sides(*self._shape[:2]), int(episodes.num_actions.max())
            sizes = Sizes(Sides(*map(len, corpora)), num_words, widths, most)
            state = first_snapshot(self._learning, config, sizes)._replace(corpora=corpora)
            state = with_words(state, self._learning, config.seed, Sides(0, 0))
        return state._replace(corpora=corpora, reward_scale=self._scale, reward_offset=self._offset)

    def step(self, state: Snapshot, schedule: range) -> Snapshot:
        started, number = time.perf_counter(), len(state.metrics)
        if signals.has_spare_core():
            _ = self._teacher
        state, averaged, learned = self._epoch(state, schedule)
        check_finite(all_finite(state[:2], learned), number)
        validation = self._dataset.validation
        truth = validation.episodes.returns_to_go(self._learner.discount)
        values, last = self._values(averaged, validation), validation.episodes.last
        row = {
            "replay": number + 1,
            "episodes": (number + 1) * len(self._dataset.train.episodes.length),
            "validation_r2": accuracy.r_squared(truth, values),
            "validation_r2_last_step": accuracy.r_squared(truth[last], values[last]),
            **learned,
            "replay_seconds": time.perf_counter() - started,
        }
        state = state._replace(metrics=(*state.metrics, row))
        return state._replace(kept=averaged) if self._best(state) is row else state

    def is_over(self, state: Snapshot) -> bool:
        return (
            bool(state.metrics)
            and len(state.metrics) - self._best(state)["replay"] >= self._config.patience
        )

    def save(self, state: Snapshot, directory: RunDirectory) -> None:
        stored.write_owners(directory, self._dataset.owners, self._dataset.test_owners)
        episodes, corpora = self._sample
        state._replace(replay=episodes, corpora=corpora).save(directory)

    def still_holds(self, summary: Row) -> bool:
        return "gain" in summary and summary.get("notes") == self._dataset.notes

    def conclude(self, state: Snapshot, directory: RunDirectory) -> Row:
        train, validation, test = self._dataset[:3]
        stored.write_owners(directory, self._dataset.owners, self._dataset.test_owners)
        stored.write_held_out(directory, self._dataset.held_out)
        params, discount = state.policy_params, self._learner.discount
        q_fn = functools.partial(self._offered_values, params)
        q, best = self._values(params, test), self._best(state)
        teacher = signals.result_of(self._teacher)
        advisor = teacher.advisor(q_fn)
        write_advisor(directory, advisor)
        scores = accuracy.assess(self._dataset, advisor, q, teacher.baselines, discount)
        scores |= teacher.gains(advisor, q_fn)
        if not self._follows:  # The logged returns say nothing of another policy's values.
            scores["has_signal"] = scores["gain"] is not None and scores["gain_interval"][0] > 0
        return scores | {
            "validation_r2": best["validation_r2"],
            "best_replay": best["replay"],
            "train_episodes": len(train.episodes.length) + len(validation.episodes.length),
            "acting_roles": sorted(self._dataset.acting),
            "skipped_roles": sorted(self._dataset.skipped),
        }

    @functools.cached_property
    def _teacher(self) -> concurrent.futures.Future[Teacher]:
        """Asking for it starts the sparse terms' fit, on a core that training leaves idle."""
        return self._helper.submit(
            Teacher, self._dataset, self._learner.discount, not self._follows
        )

    @functools.cached_property
    def _sample(self) -> Part:
        return self._dataset.part_of(self._dataset.kept)

    def _best(self, state: Snapshot) -> Row:
        """Logged returns cannot judge another policy, so Q-learning keeps its last epoch."""
        return max(
            state.metrics, key=lambda row: row["validation_r2" if self._follows else "replay"]
        )

    def _values(self, params: Params, part: Part) -> np.ndarray:
        return trace(self._agent, params, *part, self._shape).q * self._scale + self._offset

    def _offered_values(self, params: Params, played: Played) -> np.ndarray:
        part = self._dataset.part_of(played)
        shape = self._shape._replace(num_actions=int(np.quantile(part.episodes.num_actions, 0.99)))
        return offered_values(self._agent, params, *part, shape) * self._scale + self._offset

    def _epoch(self, state: Snapshot, schedule: range) -> tuple[Snapshot, Params, Metrics]:
        """Also returns the epoch's mean parameters, which predict better than the last ones."""
        learner, config, number = self._learner, self._config, len(state.metrics)
        rng = np.random.default_rng([config.seed, number])
        num_steps = len(self._dataset.train.episodes.choice)
        repeats = min(
            -(-_LEAST_UPDATES * learner.batch_size * learner.window // num_steps), _LEAST_UPDATES
        )
        pull = WordPull(self._agent, learner.word_rates(self._agent), state, rng)
        params, own = state.params if number else pull.warm_start(state.params), state.learner_state
        total = jax.tree.map(np.zeros_like, jax.device_get(params))
        sums: Any = collections.Counter()
        for num_lanes, chunks in (s for _ in range(repeats) for s in self._streams(rng)):
            memory = initial_states(self._agent, num_lanes)
            for numbers, steps, texts in chunks:
                done = sums["trained_steps"] / (repeats * num_steps)
                factor = learner.decay(np.float32((schedule.stop - number - done) / len(schedule)))
                if len(numbers) > self._shape.length and num_lanes == self._shape.num_lanes:
                    params = pull(params, factor)
                chunk = (
                    Setup(texts, 1 / num_steps, factor),
                    steps,
                    int(rng.integers(2**31)),
                )
                (params, own, memory), learned = self._timer(
                    _learn, self._learning, (params, own, memory), *chunk
                )
                sums.update({name: np.asarray(x).item() for name, x in learned.items()})
                share = np.float32(np.sum(numbers[:-1] >= 0) / (repeats * num_steps))
                for part, leaf in zip(*map(jax.tree.leaves, (total, params)), strict=True):
                    part += share * np.asarray(leaf)
                self._on_progress(number + done)
        metrics = {**sums, "loss": sums["loss"] / max(sums["trained_steps"], 1)}
        return state._replace(params=params, learner_state=own), jax.device_put(total), metrics


@compiled(num_static=0)
def _learn(
    learning: Learning, carry: tuple, setup: Setup, steps: Steps, seed: int, dry: bool
) -> tuple[tuple, Metrics]:
    learner, weights = with_rates(learning.learner, learning.rates), np.ones(steps.choice.shape)
    stream = (setup._replace(dry=dry), steps, weights, jax.random.key(seed))
    carry, (errors, count) = learner.learn_stream(learning.agent, carry, *stream)
    return carry, {"loss": errors, "trained_steps": count}
