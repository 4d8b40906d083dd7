"""Which earlier passage, and which word of it, a choice rests on.

The episode is replayed with one passage changed: for another that the game has shown at that
point, or else for a blank one.

Axes: T steps, B variants of the episode, W word slots.
"""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, AgentState, Params, View, unroll
from qlda_jax.envs.protocol import Turn
from qlda_jax.runs.games.host import initial_states, view_turns
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Bag, capacity
from qlda_jax.text.corpus import hash_texts
from qlda_jax.text.cues.bank import CueBank
from qlda_jax.text.cues.reader import Reader, StepCues
from qlda_jax.text.words import is_telling, without

REACH = 12  # Steps back.
_NUM_STAND_INS = 3
_AT_ONCE = 16
_NOTABLE = 0.5  # The share of a margin that a cause accounts for.
_LEAST_EFFECT = 0.05  # In units of Q.


class Cause(NamedTuple):
    """An earlier passage on which a margin rests.

    Attributes:
      steps_back: 1 is the passage before this one.
      passage: Its text.
      word: The word of it whose deletion costs the margin most, of those that `instead` lacks.
      instead: Another passage that the game has shown at that point; None is a blank one.
      effect: How much smaller the margin is with `instead` in its place.
      decisive: Whether the rival would then be the better.
    """

    steps_back: int
    passage: str
    word: str | None
    instead: str | None
    effect: float
    decisive: bool


class Past(NamedTuple):
    """A step that was taken, the state before it (None at the start), and the one before that."""

    turn: Turn
    choice: int
    state: AgentState | None
    after: tuple[str, str] | None  # The passage and the action.
    reader: Reader | None  # Before the step, if the agent reads cues.


class Recall:
    """Replays recent steps of an agent, with passages changed."""

    def __init__(self, agent: Agent, state: Snapshot, in_units: Callable) -> None:
        """`in_units` turns differences of Q into margins."""
        self._agent, self._state, self._in_units = agent, state, in_units
        self._texts, replay = state.texts.observation, state.replay
        follows = replay.time > 0
        self._before = [np.where(follows, np.roll(x, 1), -1) for x in (replay[1], replay.chosen)]
        self._seen: dict[tuple[str, str] | None, list[str]] = {}

    def cause(
        self, history: Sequence[Past], turn: Turn, choice: int, rival: int, bank: CueBank
    ) -> Cause | None:
        """Returns what most of the margin of `choice` over `rival` rests on, if any one thing."""
        swaps = [(t, other) for t, past in enumerate(history) for other in self._stand_ins(past)]
        margins = self._replayer(history, turn, choice, rival, bank)
        corpus, width = self._state.corpora.observation, self._state.sizes.width.observation
        texts = [history[0].turn.text, *(other or "" for _, other in swaps)]
        margin, *changed = margins(
            [0, *(t for t, _ in swaps)], corpus.encode(texts, len(texts), width), texts, texts
        )
        effects = np.sign(margin) * (margin - np.array(changed))
        least = _LEAST_EFFECT * self._state.reward_scale
        notable = np.flatnonzero(effects > max(_NOTABLE * abs(margin), least))
        if not len(notable):
            return None
        # A passage that the game never shows can upset any memory, so real ones come first.
        best = max(notable, key=lambda index: (swaps[index][1] is not None, effects[index]))
        time, instead = swaps[best]
        passage = history[time].turn.text
        own = set(corpus.tokenizer(passage)) - set(corpus.tokenizer(instead or ""))
        words = sorted(
            word for word in own if history[0].reader or corpus.word_id(word) is not None
        )
        word = None
        if words := list(filter(is_telling, words)) or words:
            bags = corpus.encode([passage] * len(words), len(words), width)
            kept = bags.words != np.array(list(map(corpus.word_id, words)))[:, None]
            times, bags = [time] * len(words), Bag(bags.words, bags.counts * kept)
            texts = [without(corpus.tokenizer, passage, word) for word in words]
            losses = np.sign(margin) * (
                margin - margins(times, bags, [passage] * len(words), texts)
            )
            word = words[losses.argmax()] if losses.max() > 0 else None
        flips = bool(effects[best] > abs(margin))
        return Cause(
            len(history) - time, passage, word, instead, float(margin - changed[best]), flips
        )

    def _stand_ins(self, past: Past) -> Sequence[str | None]:
        """Returns the other passages that followed the same choice in training, or a blank."""
        if past.after not in self._seen:
            corpora, replay = self._state.corpora, self._state.replay
            ids = [-1, -1]
            if past.after:
                ids = [
                    side.ids.get(text, -2) for side, text in zip(corpora, past.after, strict=True)
                ]
            here = (self._before[0] == ids[0]) & (self._before[1] == ids[1])
            counts = collections.Counter(replay.observation[here].tolist())
            self._seen[past.after] = [self._texts[i] for i, _ in counts.most_common(_NUM_STAND_INS)]
        others = [text for text in self._seen[past.after] if text != past.turn.text]
        return others or [None]

    def _replayer(
        self, history: Sequence[Past], turn: Turn, choice: int, rival: int, bank: CueBank
    ) -> Callable[[Sequence[int], Bag, Sequence[str], Sequence[str]], np.ndarray]:
        """Returns a function of times and passages, which gives the margin with each put in.

        It takes their bags, the texts as which they are counted, and those that give their cues.
        """
        agent, state = self._agent, self._state
        reread = functools.partial(_cues_with, history, turn, (choice, rival))
        turns, choices = [past.turn for past in history], [past.choice for past in history]
        two, num_actions = [choice, rival], state.sizes.num_actions
        if agent.independent_actions:
            turns = [
                Turn(own.text, [own.actions[i]]) for own, i in zip(turns, choices, strict=True)
            ]
            turn = Turn(turn.text, [turn.actions[i] for i in two])
            choices, two, num_actions = [0] * len(turns), [0, 1], 2
        padding = REACH - len(history)  # Only an episode that has just begun has any.
        turns = [turn] * padding + turns + [turn]
        num_actions = capacity(max(len(own.actions) for own in turns), num_actions)
        views = view_turns(turns, state.corpora, state.sizes.width, num_actions)
        before = history[0].state
        first = np.arange(REACH + 1) <= (padding if before is None else -1)
        before = before or jax.tree.map(lambda x: np.asarray(x)[0], initial_states(agent, 1))
        episode = (before, first, views, np.array([0] * padding + choices + [0]), np.array(two))

        def margins(
            times: Sequence[int], passages: Bag, texts: Sequence[str], read: Sequence[str]
        ) -> np.ndarray:
            found, cues = [], history[0].reader and bank.rows_of(list(map(reread, times, read)))
            for start in range(0, len(times), _AT_ONCE):
                rows = np.arange(start, start + _AT_ONCE) % len(times)
                changes = (
                    np.array(times)[rows] + padding,
                    passages.take(rows),
                    hash_texts(texts)[rows],
                    jax.tree.map(lambda x, rows=rows: x[rows], cues),
                )
                found.append(_margins_with(agent, state.policy_params, *episode, *changes))
            return self._in_units(np.concatenate(found).astype(float))[: len(times)]

        return margins


def _cues_with(
    history: Sequence[Past], turn: Turn, two: Sequence[int], time: int, passage: str
) -> StepCues:
    """Returns the cues of two actions at a turn, had `passage` been read at an earlier time."""
    before = history[time].reader
    assert before
    reader = before.copy()
    for index, past in enumerate(history[time:]):
        reader.read(past.turn.text if index else passage).take(past.turn.actions[past.choice])
    return reader.read(turn.text).cues_of_some(turn.actions, two)


@compiled(num_static=1)
def _margins_with(
    agent: Agent,
    params: Params,
    state: AgentState,
    first: chex.Array,
    views: View,
    choice: chex.Array,
    two: chex.Array,
    times: chex.Array,
    passages: Bag,
    hashes: chex.Array,
    cues: Any,
) -> jax.Array:
    """Returns Q of one of `two` last actions less the other's, with each passage at its time."""
    width = max(bag.words.shape[-1] for bag in (views.observation, passages))

    def put(own: jax.Array, new: jax.Array) -> jax.Array:
        own, new = (jnp.pad(x, ((0, 0), (0, width - x.shape[1]))) for x in (own, new))
        return jnp.where((jnp.arange(len(own))[:, None] == times)[..., None], new, own[:, None])

    def lanes(tree: chex.ArrayTree, axis: int) -> chex.ArrayTree:
        return jax.tree.map(lambda x: jnp.stack([x] * len(times), axis), tree)

    observation = jax.tree.map(put, views.observation, passages)
    changed = jnp.arange(len(first))[:, None] == times
    first, views, choice = lanes((first, views, choice), 1)
    own = views.hashes._replace(observation=jnp.where(changed, hashes, views.hashes.observation))
    views = views._replace(observation=observation, hashes=own)
    # Cues leave no trace in memory, so the last step's serve for all.
    views = views._replace(cues=jax.tree.map(lambda x: jnp.stack([x] * len(first)), cues))
    q = unroll(agent, params, lanes(state, 0), first, views, choice)[1].q
    return q[-1, :, two[0]] - q[-1, :, two[1]]
