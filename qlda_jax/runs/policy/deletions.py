"""What a margin would be without one word, one match, or the episode so far.

Axes: B variants of one decision, W word slots, C slots of cues.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from qlda_jax._util.compiling import compiled
from qlda_jax.agents.base import Agent, AgentState, Params, View, read
from qlda_jax.envs.protocol import Turn
from qlda_jax.runs.policy.reasons import PLACES, Match, Word
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Bag
from qlda_jax.text.cues.bank import CueBank
from qlda_jax.text.cues.reader import Link, Reader, StepCues
from qlda_jax.text.words import without

_AT_ONCE = 32
_NOTHING, _MEMORY = -1, -2  # In the place of a word slot to leave out.
_MOST_DECISIVE = 4
_MOST_VARIANTS = 1000  # Of words and of matches, each of which has the texts read again.


@dataclasses.dataclass
class Deletions:
    """The margin of one of `two` actions over the other, with one thing left out at a time.

    Attributes:
      reader: The episode before this passage, if the agent reads cues.
      present: The same with this passage.
      in_units: Turns differences of Q into margins.
    """

    agent: Agent
    snapshot: Snapshot
    state: AgentState
    first: bool
    view: View
    turn: Turn
    two: tuple[int, int]
    reader: Reader | None
    present: Reader | None
    bank: CueBank
    in_units: Callable[[Any], Any]

    def words(self) -> tuple[list[Word], float]:
        """Returns how much the margin falls without each word, and without memory."""
        bags = [self.view.observation, *(self.view.actions.take(np.array(i)) for i in self.two)]
        texts = [self.turn.text, *(self.turn.actions[i] for i in self.two)]
        variants, start = [], 0
        for place, (bag, text) in enumerate(zip(bags, texts, strict=True)):
            corpus, rows = self.snapshot.corpora[place > 0], np.asarray(bag.words).tolist()
            slots = {rows[slot]: start + slot for slot in np.flatnonzero(bag.counts).tolist()}
            for word in dict.fromkeys(corpus.tokenizer(text)):
                slot = slots.get(corpus.word_id(word), _NOTHING)
                variants += [(word, place, slot)] * (slot >= 0 or bool(self.reader))
            start += len(rows)
        cues = None
        if self.reader:
            # Of a longer passage, the actions' words and the last of its own.
            variants = variants[-_MOST_VARIANTS:]
            forgetful = Reader(self.reader.tokenizer).read(self.turn.text)
            cues = [self._cues(), forgetful.cues_of_some(self.turn.actions, self.two)]
            cues += [self._cues_without(word, place) for word, place, _ in variants]
        whole, *changed = self._margins([_NOTHING, _MEMORY, *(own[2] for own in variants)], cues)
        memory, *effects = (whole - own for own in changed)
        words = [Word(w, PLACES[i], x) for (w, i, _), x in zip(variants, effects, strict=True)]
        words = sorted(words, key=lambda word: -word.effect) * (self.two[0] != self.two[1])
        return words, 0.0 if self.first else memory

    def matches(self) -> list[tuple[Match, Link]]:
        """Returns how much it falls without each match, those that widen it first."""
        if not self.present or self.two[0] == self.two[1]:
            return []
        links = [
            (index, link)
            for index in self.two
            for link in self.present.links(self.turn.actions[index])[: _MOST_VARIANTS // 2]
        ]

        def margins(variants: Sequence[Sequence[tuple[int, Link]]]) -> list[float]:
            cues = [self._cues({(i, link.sentence) for i, link in own}) for own in variants]
            return self._margins([_NOTHING] * len(cues), cues)

        whole, *changed = margins([[], *([own] for own in links)])
        order = np.argsort(np.sign(whole) * np.array(changed), kind="stable").tolist()
        helping = [links[i] for i in order[:_MOST_DECISIVE] if (whole - changed[i]) * whole > 0]
        together = margins([helping[:count] for count in range(len(helping) + 1)])
        needed = next((count for count, own in enumerate(together) if own * whole < 0), 0)
        found = []
        for rank, i in enumerate(order):
            (index, link), effect = links[i], whole - changed[i]
            if effect:
                words, place = link.match.words[-1], PLACES[1 + (index != self.two[0])]
                match = Match(words, place, link.written, link.steps_back, effect, rank < needed)
                found.append((match, link))
        return found

    def _cues(self, hidden: Any = ()) -> StepCues:
        assert self.present
        return self.present.cues_of_some(self.turn.actions, self.two, hidden)

    def _cues_without(self, word: str, place: int) -> StepCues:
        assert self.reader and self.present
        reader, actions = self.present, list(self.turn.actions)
        if place:
            index = self.two[place - 1]
            actions[index] = without(reader.tokenizer, actions[index], word)
        else:
            reader = self.reader.copy().read(without(reader.tokenizer, self.turn.text, word))
        return reader.cues_of_some(actions, self.two)

    def _margins(self, slots: Sequence[int], cues: Sequence[StepCues] | None) -> list[float]:
        situation = (self.state, self.first, self.view._replace(cues=None), np.int32(self.two))
        variants, found = (np.int32(slots), cues and self.bank.rows_of(cues)), []
        for start in range(0, len(slots), _AT_ONCE):
            rows = np.arange(start, start + _AT_ONCE) % len(slots)
            own = jax.tree.map(lambda x, rows=rows: x[rows], variants)
            found.append(_margins(self.agent, self.snapshot.policy_params, *situation, *own))
        return self.in_units(np.concatenate(found).astype(float))[: len(slots)].tolist()


@compiled(num_static=1)
def _margins(
    agent: Agent,
    params: Params,
    state: AgentState,
    first: chex.Array,
    view: View,
    two: chex.Array,
    slots: chex.Array,
    cues: Any,
) -> jax.Array:
    """Returns Q of one of `two` actions less that of the other, `[B]`.

    `slots` count through the observation and the two actions. `cues` are those three texts'.
    """
    if agent.independent_actions:
        hashes = view.hashes._replace(action=view.hashes.action[two])
        view = View(view.observation, view.actions.take(two), jnp.ones(2, bool), hashes)
        two = jnp.arange(2)
    width, action_width = len(view.observation.words), view.actions.words.shape[1]

    def margin(slot: jax.Array, cues: Any) -> jax.Array:
        own, theirs = jnp.split(jnp.arange(width + 2 * action_width) != slot, [width])
        counts = jnp.asarray(view.actions.counts).at[two].multiply(theirs.reshape(2, -1))
        observation = Bag(view.observation.words, view.observation.counts * own)
        texts = {"observation": observation, "actions": Bag(view.actions.words, counts)}
        q = read(
            agent, params, state, first | (slot == _MEMORY), view._replace(**texts, cues=cues)
        ).q
        return q[two[0]] - q[two[1]]

    return jax.vmap(margin)(slots, cues)
