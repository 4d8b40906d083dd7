"""A trained agent that reads raw strings, one step at a time."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from qlda_jax._util.compiling import Compiled
from qlda_jax._util.errors import QldaError
from qlda_jax.agents.base import Agent, AgentState, View
from qlda_jax.agents.qlda import QLda
from qlda_jax.envs.protocol import Turn
from qlda_jax.learners.acting import Actor, Exploration, forcing
from qlda_jax.runs.config import Config
from qlda_jax.runs.games.host import initial_states
from qlda_jax.runs.games.notes import view_cues
from qlda_jax.runs.policy.causes import REACH, Cause, Past, Recall
from qlda_jax.runs.policy.deletions import Deletions
from qlda_jax.runs.policy.reasons import Reasons
from qlda_jax.runs.snapshot import Snapshot
from qlda_jax.text.bags import Bag, Sides, capacity
from qlda_jax.text.corpus import hash_texts
from qlda_jax.text.cues.bank import CueBank
from qlda_jax.text.cues.reader import Reader

_decide = Compiled(Actor.decide)
_MOST_GROUPS = 100_000  # Of cues, that are kept from earlier episodes.


class _Step(NamedTuple):
    reader: Reader | None
    view: View
    choice: jax.Array
    state: AgentState
    q: jax.Array
    chances: jax.Array
    features: Any


class Policy:
    """The greedy policy of a run, with the memory of one episode.

    Attributes:
      config: The run's settings, with the discount at which this policy learned.
      params: The agent's parameters.
      vocabularies: For observations and for actions, each word's row in the parameters.
    """

    def __init__(self, agent: Agent, config: Config, state: Snapshot) -> None:
        if state.discount is not None:
            config = dataclasses.replace(config, discount=round(state.discount, 4))
        self._rng = np.random.default_rng(config.seed)
        self.config, self.params = config, state.policy_params
        self.vocabularies = Sides(*(side.vocabulary for side in state.corpora))
        self.agent, self.state = agent, state
        self._carried = jax.tree.map(lambda x: np.asarray(x)[0], initial_states(agent, 1))
        self._bank = CueBank(state.cues)
        self.reset()

    @functools.cached_property
    def words(self) -> Sides[list[str]]:
        """The words by their rows."""
        return Sides(*map(list, self.vocabularies))

    @functools.cached_property
    def _recall(self) -> Recall:
        return Recall(self.agent, self.state, self._margin)

    @property
    def meaning(self) -> str:
        """What `values` returns, in words."""
        return self.config.meaning

    def reset(self) -> None:
        """Forgets the episode so far."""
        self._first, self._luck = True, self._rng.random()  # For ties.
        self._history: tuple[Past, ...] = ()
        split = self.state.corpora.action.tokenizer
        self._reader = Reader(split) if any(self.state.sizes.num_cues) else None
        if len(self._bank.shelves.action) > _MOST_GROUPS:
            self._bank = CueBank(self.state.cues)

    def values(self, observation: str, actions: Sequence[str]) -> list[float]:
        """Returns what `meaning` says of each action, in the game's units."""
        return self._returns(np.asarray(self._step(observation, actions).q, float)[: len(actions)])

    def advise(self, observation: str, actions: Sequence[str]) -> int:
        """Returns the index of the action that `act` would take."""
        return self._step(observation, actions).choice.item()

    def act(self, observation: str, actions: Sequence[str], choice: int | None = None) -> int:
        """Returns the index of the best action, or else `choice`, and remembers it as taken."""
        step = self._step(observation, actions, choice)
        last = None if self._first else self._history[-1]
        past = Past(
            Turn(observation, tuple(actions)),
            step.choice.item(),
            last and self._carried,
            last and (last.turn.text, last.turn.actions[last.choice]),
            self._reader,
        )
        if step.reader:
            self._reader = step.reader
            self._reader.take(actions[past.choice])
        self._carried = step.state
        self._first = False
        self._history = (*self._history, past)[-REACH:]
        self._luck = self._rng.random()
        return past.choice

    def explain(
        self,
        observation: str,
        actions: Sequence[str],
        choice: int | None = None,
        rival: int | None = None,
    ) -> Reasons:
        """Returns why `act` would take its action, or `choice`, over the best other or `rival`."""
        step = self._step(observation, actions, choice)
        q, choice = np.asarray(step.q)[: len(actions)], step.choice.item()
        if rival is None:
            rival = max(range(len(q)), key=lambda index: (index != choice, q[index]))
        _check_index("rival", rival, actions)
        return self._explainer(step, Turn(observation, tuple(actions)))(choice, rival)

    def compare(self, observation: str, actions: Sequence[str]) -> Callable[[int, int], Reasons]:
        """Returns `explain` for any choice and rival here, to be called before the next `act`."""
        return self._explainer(self._step(observation, actions), Turn(observation, tuple(actions)))

    def _explainer(self, step: _Step, turn: Turn) -> Callable[[int, int], Reasons]:
        q, history, bank = np.asarray(step.q, float)[: len(turn.actions)], self._history, self._bank
        values, learned = self._returns(q), self.in_units(q)
        theta = weights = cues = None
        if isinstance(self.agent, QLda):
            own, theirs = (np.asarray(x, float) for x in step.features)
            theta, weights = Sides(own, theirs[: len(q)]), self.in_units(self.params["values"])
            if step.reader:
                cues = (learned - theta.action @ weights @ theta.observation).tolist()
        remembers = history and (
            jax.tree.leaves(self._carried.memory) or self.agent.most_repeats or step.reader
        )

        def reasons(choice: int, rival: int) -> Reasons:
            deletions = self._deletions(step, turn, choice, rival)

            def cause() -> Cause | None:
                return self._recall.cause(history, turn, choice, rival, bank)

            return Reasons(
                choice,
                rival,
                list(values),
                learned.tolist(),
                theta,
                weights,
                deletions.words,
                cause if remembers and choice != rival else None,
                cues=cues,
                _unmatch=lambda: [match for match, _ in deletions.matches()],
            )

        return reasons

    def deletions(self, turn: Turn, choice: int, rival: int) -> Deletions:
        """Returns what takes one margin apart, for those who need more than `Reasons`."""
        return self._deletions(self._step(*turn[:2]), turn, choice, rival)

    def _deletions(self, step: _Step, turn: Turn, *two: Any) -> Deletions:
        before = (self.agent, self.state, self._carried, self._first)
        readers = (self._reader, step.reader)
        return Deletions(*before, step.view, turn, two, *readers, self._bank, self._margin)

    def _margin(self, difference: Any) -> Any:
        return self.state.reward_scale * self._narrowed(difference)

    def in_units(self, q: Any) -> np.ndarray:
        """Turns the agent's own numbers into the game's units."""
        return np.asarray(q, float) * self.state.reward_scale + self.state.reward_offset

    def _returns(self, q: np.ndarray) -> list[float]:
        return self.in_units(q.max() - self._narrowed(q.max() - q)).tolist()

    def _narrowed(self, margin: Any) -> Any:
        """Undoes the action gap in a difference of Q."""
        limit = self.config.gap_limit
        return margin - self.config.action_gap * np.clip(margin, -limit, limit)

    def _step(self, observation: str, actions: Sequence[str], choice: int | None = None) -> _Step:
        texts = [observation, *actions]
        if isinstance(actions, str) or len(texts) < 2 or not all(isinstance(t, str) for t in texts):
            raise QldaError("expected an observation (a string) and a list of one or more strings")
        _check_index("choice", choice, actions)
        corpora, sizes = self.state.corpora, self.state.sizes
        push = forcing(-1 if choice is None else choice, capacity(len(actions), sizes.num_actions))
        seen = corpora.observation.encode([observation], 1, sizes.width.observation)
        view = View(
            Bag(seen.words[0], seen.counts[0]),
            corpora.action.encode(actions, len(push), sizes.width.action),
            np.arange(len(push)) < len(actions),
            Sides(hash_texts([observation])[0], hash_texts(actions, len(push))),
        )
        if reader := self._reader and self._reader.copy().read(observation):
            step = self._bank.numbers(reader.cues(actions))
            cues = view_cues(self._bank, {0: step}, np.asarray(view.offered)[None])
            view = view._replace(cues=jax.tree.map(lambda x: x[0], cues))
        greedy = Exploration(repeat_penalty=self.config.repeat_penalty)
        situation = (greedy, self._carried, self._first, view, push, self._luck)
        return _Step(reader, view, *_decide(Actor(self.agent, self.params), *situation))


def _check_index(name: str, index: int | None, actions: Sequence[str]) -> None:
    if index is not None and index not in range(len(actions)):
        raise QldaError(f"{name} must be an index below {len(actions)}, not {index!r}")
