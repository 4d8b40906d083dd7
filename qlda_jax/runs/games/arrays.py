"""A run on a game made of arrays: the host calls `Algorithm.step`, and converts at checkpoints."""

import functools
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util.compiling import Compiled, Stopwatch
from qlda_jax.envs.protocol import CompiledGame
from qlda_jax.learners.acting import Actor
from qlda_jax.learners.algorithm import Algorithm, Learning, State
from qlda_jax.learners.base import Metrics
from qlda_jax.learners.replay import Capacity, ReplayBuffer
from qlda_jax.learners.rollout import Arena
from qlda_jax.learners.texts import game_texts
from qlda_jax.runs.config import Config
from qlda_jax.runs.games.players import compile_play, greedy_of, play_arena, with_texts
from qlda_jax.runs.games.trainer import KEPT_ON_POLICY, GameTrainer
from qlda_jax.runs.loop import Row
from qlda_jax.runs.parts import tokenizer_of
from qlda_jax.runs.snapshot import Sizes, Snapshot, resized
from qlda_jax.text.bags import Sides, capacity, round_up
from qlda_jax.text.corpus import Corpus
from qlda_jax.text.cues.table import GameCues

_MOST_STEPS, _MOST_ACTIONS = 2**22, 2**24  # In a replay buffer: 96 MiB and 64 MiB.
_NO_WORDS: Any = Sides((), ())
_init = Compiled(Algorithm.init, brief=True)


def build_algorithm(
    game: CompiledGame,
    config: Config,
    learning: Learning,
    words: Sides[Iterable[str]] = _NO_WORDS,
    cues: Sides[Sequence[str]] = _NO_WORDS,
) -> tuple[Algorithm, Sides[list[str]], Sides[Sequence[str]]]:
    """Returns the algorithm, its words and its cues: the game's, and those that are given."""
    arena, own = Arena.of(game, config.num_copies), Sides(game.observations, game.actions)
    texts, listed = game_texts(own, tokenizer_of(config), words)
    table = None
    if learning.agent.cues and game.has_prose and not game.folds and not arena.parts:
        cues, table = GameCues(own, tokenizer_of(config)).with_known(cues)
    cues, texts = cues if table else _NO_WORDS, texts._replace(cues=table)
    num_cues = Sides(*(round_up(len(side) + 1, 64) * bool(table) for side in cues))
    num_words = Sides(*(round_up(len(side), 128) for side in listed))
    # Round sizes let like runs share their compiled code.
    episodes = min(capacity(config.num_replays * config.episodes_per_replay, 256), _MOST_STEPS)
    episodes = KEPT_ON_POLICY if learning.learner.on_policy else episodes
    length = game.max_steps + 1
    steps = min(episodes * length, _MOST_STEPS)
    actions = min(steps * arena.num_actions, max(_MOST_ACTIONS, length * arena.num_actions))
    sizes = (num_words, num_cues, Capacity(episodes, steps, actions))
    algorithm = Algorithm(
        learning, arena, texts, config.num_replays, np.uint32(config.seed), *sizes
    )
    return jax.device_put(algorithm), listed, cues


def replay(algorithm: Algorithm, state: State, dry: Any) -> tuple[tuple[State, Actor], Metrics]:
    """`Algorithm.step`, with the policy after it."""
    state, metrics = algorithm.step(state, dry)
    return (state, algorithm.policy(state)), metrics


_replay = Compiled(replay)


class Progress(NamedTuple):
    """A state, which may have to be taken out of a batch first, and its rows of metrics."""

    get: Callable[[], State]
    metrics: tuple[Row, ...]


class ArrayTrainer(GameTrainer):
    """Trains with one compiled call per replay, and one more for its point on the curve."""

    def start(self, snapshot: Snapshot | None) -> Progress:
        known = Sides._make(side.vocabulary for side in snapshot.corpora) if snapshot else _NO_WORDS
        self.algorithm, self._words, self._cues = build_algorithm(
            self.game, self.config, self.learning, known, snapshot.cues if snapshot else _NO_WORDS
        )
        state = _init(self.algorithm)
        if snapshot:
            state = jax.device_put(self._restored(state, snapshot))
        self._lent = snapshot.lent if snapshot else ()
        return Progress(lambda: state, snapshot.metrics if snapshot else ())

    def step(self, progress: Progress, schedule: range) -> Progress:
        watch, bounds = Stopwatch(), np.array([schedule.start, schedule.stop], np.int32)
        algorithm, state = self.algorithm, progress.get()._replace(schedule=jax.device_put(bounds))
        if not progress.metrics and threading.current_thread() is threading.main_thread():
            # Scoring compiles on another core, while the step does.
            shapes = jax.eval_shape(Algorithm.policy, algorithm, state)
            threading.Thread(target=compile_play, args=(algorithm.arena, shapes)).start()
        (state, actor), metrics = self.timer(_replay, algorithm, state)
        rows = self.next_rows(progress.metrics, metrics, watch.stop())
        play = functools.partial(play_arena, algorithm.arena, actor, greedy_of(self.config))
        return Progress(lambda: state, self.with_curve(rows, play))

    def snapshot(self, progress: Progress) -> Snapshot:
        state, algorithm = progress.get(), self.algorithm

        def corpus(words: list[str], rows: np.ndarray) -> Corpus:
            known = np.argsort(rows)[np.sum(rows < 0) :]
            return Corpus((), [words[i] for i in known], tokenizer_of(self.config))

        corpora = Sides(*map(corpus, self._words, jax.device_get(state.word_rows)))
        episodes, texts = with_texts(self.game, state.buffer.on_host())
        rows, widths = zip(*(bag.words.shape for bag in algorithm.texts.bags), strict=True)
        width = Sides(widths[0] * int(np.prod(algorithm.arena.parts)), widths[1])
        room = (algorithm.arena.num_actions, algorithm.num_cues)
        sizes = Sizes(Sides(*rows), algorithm.num_words, width, *room)
        own = (episodes.translate(texts, corpora), corpora, sizes)
        snapshot = Snapshot(
            state.params,
            state.learner_state,
            *own,
            kept=state.kept,
            lent=self._lent,
            cues=self._cues,
        )
        return snapshot.with_metrics(progress.metrics)

    def _restored(self, fresh: State, snapshot: Snapshot) -> State:
        """The inverse of `snapshot`."""
        algorithm, replay, texts = self.algorithm, snapshot.replay, snapshot.texts
        passages, actions = (
            {text: place for place, text in reversed(list(enumerate(own)))}
            for own in (self.game.observations, self.game.actions)
        )
        if len(replay.length):
            parts = algorithm.arena.parts
            split = functools.partial(_parts_of, ids=passages, count=int(np.prod(parts)))
            replay = replay._replace(
                observation=np.reshape(list(map(split, texts.observation)), (-1, *parts))[
                    replay.observation
                ],
                actions=np.array([actions[text] for text in texts.action])[replay.actions],
            )
            fresh = fresh._replace(
                buffer=ReplayBuffer.of(replay, algorithm.capacity, fresh.buffer.width)
            )

        def rows(words: list[str], corpus: Corpus, size: int) -> np.ndarray:
            own = [corpus.vocabulary.get(word, -1) for word in words]
            return np.array(own + [-1] * (size - len(own)), np.int32)

        return snapshot.resumed(fresh)._replace(
            params=resized(snapshot.params, fresh.params),
            learner_state=resized(snapshot.learner_state, fresh.learner_state),
            kept=resized(snapshot.kept or snapshot.params, fresh.kept),
            word_rows=Sides(*map(rows, self._words, snapshot.corpora, algorithm.num_words)),
        )


def _parts_of(text: str, ids: dict[str, int], count: int) -> list[int] | None:
    """Returns the ids of `count` texts that spaces join into `text`."""
    if count == 1:
        return [ids[text]] if text in ids else None
    for gap in (space.start() for space in re.finditer(" ", text)):
        if text[:gap] in ids and (rest := _parts_of(text[gap + 1 :], ids, count - 1)):
            return [ids[text[:gap]], *rest]
    return None
