"""Goes through recorded episodes once, in chunks of a few shapes.

Episodes with unusually long texts, many actions or many steps travel apart, in small chunks, so
that they do not pad the rest.

Axes: N steps of all episodes end to end, T time, B lanes, K topics.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, Memory, Params, taken, unroll
from qlda_jax.agents.qlda import QLda
from qlda_jax.data.episodes import Episodes, Lanes, Steps, own_banks
from qlda_jax.learners.texts import Texts
from qlda_jax.runs.games.host import initial_states
from qlda_jax.text.bags import Sides, capacity, round_up
from qlda_jax.text.corpus import Corpus, hash_texts

_LONG_EPISODE = 256
_MOST_SLOTS = 2**22  # Word slots in a chunk, past which it gets shorter.


class Chunk(NamedTuple):
    """Steps `[T + 1, B]`. The last is also the first of the next chunk of its stream."""

    numbers: np.ndarray  # -1 is padding.
    steps: Steps
    texts: Texts


class Shape(NamedTuple):
    """The size of an ordinary chunk."""

    observation_width: int
    action_width: int
    num_actions: int
    num_lanes: int
    window: int
    length: int  # A multiple of `window`.


class Trace(NamedTuple):
    """What an agent makes of each recorded choice."""

    q: np.ndarray  # [N]
    theta: Sides[np.ndarray] | None  # [N, K], if asked for and the agent has topics


def usual_shape(
    episodes: Episodes, corpora: Sides[Corpus], num_lanes: int, window: int, num_windows: int
) -> Shape:
    """Returns a shape that fits all but the outliers, with little padding at the end."""
    largest = [x[x <= 2 * max(np.quantile(x, 0.99), 1)].max() for x in _needs(episodes, corpora)]
    widths = [round_up(int(size), 8) for size in largest[:2]]
    most = max(1, _MOST_SLOTS // (num_lanes * window * (widths[0] + widths[1] * largest[2])))
    needed = -(-len(episodes.choice) // (num_lanes * window)) + 1
    num_chunks = -(-needed // min(num_windows, most))
    length = window * int(-(-needed // num_chunks))
    return Shape(widths[0], widths[1], int(largest[2]), num_lanes, window, length)


class Streams:
    """The episodes, sorted into streams by their size."""

    def __init__(
        self, episodes: Episodes, corpora: Sides[Corpus], shape: Shape, hashed: bool = False
    ) -> None:
        """`hashed` is for an agent that counts repeats."""
        self._episodes, self._corpora = episodes, corpora
        self._hashes = Sides(*(hash_texts(side.ids) for side in corpora)) if hashed else None
        needs = np.maximum.reduceat(np.stack(_needs(episodes, corpora), 1), episodes.start)
        excess = np.max(needs / shape[:3], 1).clip(1)
        long = episodes.length > max(_LONG_EPISODE, 4 * np.quantile(episodes.length, 0.95))
        rung = 2 * np.ceil(np.log2(excess) / 2).astype(int) + long
        self._streams = []
        for level in np.unique(rung)[::-1]:  # An epoch ends on the ordinary ones.
            members, own = np.flatnonzero(rung == level), shape
            if level:
                sizes = map(capacity, needs[members].max(0).tolist(), shape[:3])
                num_lanes = min(shape.num_lanes, capacity(len(members) // 4, 1))
                own = Shape._make([*sizes, num_lanes, shape.window, shape.window])
            self._streams.append((members, own))

    def __call__(
        self, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[int, Iterator[Chunk]]]:
        """Yields each stream's number of lanes and its chunks. With `rng`, in a random order."""
        for members, shape in self._streams:
            yield shape.num_lanes, self._chunks(rng.permutation(members) if rng else members, shape)

    def _chunks(self, members: np.ndarray, shape: Shape) -> Iterator[Chunk]:
        replay = Lanes(self._episodes.select(members), shape.num_actions)
        numbers = replay.in_order(shape.length, shape.num_lanes)
        original = np.append(self._episodes.steps_of(members), -1)
        slots = (shape.length + 1) * shape.num_lanes * np.array([1, shape.num_actions])
        rows = Sides(
            *(
                min(int(n), capacity(len(c), 1024))
                for n, c in zip(slots, self._corpora, strict=True)
            )
        )
        for start in range(0, len(numbers) - 1, shape.length):
            own = numbers[start : start + shape.length + 1]
            steps, banks, used = own_banks(
                replay.steps(own), self._corpora, rows, Sides(*shape[:2])
            )
            hashes = self._hashes and Sides(*map(np.take, self._hashes, used))
            yield Chunk(original[own], steps, Texts(banks, hashes))


def trace(
    agent: Agent,
    params: Params,
    episodes: Episodes,
    corpora: Sides[Corpus],
    shape: Shape | None = None,
    topics: bool = False,
    cues: Sides[np.ndarray] | None = None,
) -> Trace:
    """Replays episodes. A step without a choice is read as taking its first action.

    Q lacks the cues' part, unless `cues` has the rows `[N, C]` of each passage and choice.
    """
    if agent.independent_actions:
        episodes, shape = episodes.only_chosen(), shape and shape._replace(num_actions=1)
    sizes = agent.topic_counts if topics and isinstance(agent, QLda) else ()
    found = [np.zeros((len(episodes.choice) + 1, *k), np.float32) for k in [(), *zip(sizes)]]
    for numbers, steps, (q, *theta) in _readings(
        agent, params, episodes, corpora, shape, bool(sizes), cues
    ):
        rows, lanes = np.indices(numbers.shape)
        own = (np.asarray(q)[rows, lanes, steps.choice.clip(0)], *theta)
        for whole, part in zip(found, own, strict=True):
            whole[numbers] = part
    q, *theta = (column[:-1] for column in found)
    return Trace(q, Sides(*theta) if theta else None)


def offered_values(
    agent: Agent,
    params: Params,
    episodes: Episodes,
    corpora: Sides[Corpus],
    shape: Shape | None = None,
) -> np.ndarray:
    """Replays episodes, and returns Q for each entry of their `actions`."""
    found, first = np.zeros(len(episodes.actions), np.float32), episodes.first_action
    for numbers, steps, (q,) in _readings(agent, params, episodes, corpora, shape):
        offered = steps.actions >= 0
        places = first[numbers][..., None] + np.arange(offered.shape[-1])
        found[places[offered]] = np.asarray(q)[offered]
    return found


def _readings(
    agent: Agent,
    params: Params,
    episodes: Episodes,
    corpora: Sides[Corpus],
    shape: Shape | None = None,
    topics: bool = False,
    cues: Sides[np.ndarray] | None = None,
) -> Iterator[tuple[np.ndarray, Steps, list[jax.Array]]]:
    shape = shape or usual_shape(episodes, corpora, 16, 8, 4)
    for num_lanes, chunks in Streams(episodes, corpora, shape, bool(agent.most_repeats))():
        memory = initial_states(agent, num_lanes)
        for numbers, steps, texts in chunks:
            steps = Steps._make(x[:-1] for x in steps)
            own = cues and Sides(cues.observation[numbers[:-1]], cues.action[numbers[:-1], None])
            memory, columns = _replay(agent, topics, params, texts, memory, steps, own)
            yield numbers[:-1], steps, columns


@compiled(num_static=2)
def _replay(
    agent: Agent,
    topics: bool,
    params: Params,
    texts: Texts,
    memory: Memory,
    steps: Steps,
    cues: Any,
) -> tuple[Memory, list[jax.Array]]:
    views = texts.view(steps.observation, steps.actions)._replace(cues=cues)
    memory, (q, theta, *_) = unroll(agent, params, memory, steps.first, views, steps.choice)
    proportions = [theta.observation, taken(theta.action, steps.choice)] if topics else []
    return memory, [q, *proportions]


def _needs(episodes: Episodes, corpora: Sides[Corpus]) -> list[np.ndarray]:
    """Returns each step's observation width, widest action and number of actions, `[N]`."""
    widest = np.maximum.reduceat(corpora.action.widths()[episodes.actions], episodes.first_action)
    return [corpora.observation.widths()[episodes.observation], widest, episodes.num_actions]
