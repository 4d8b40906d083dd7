"""Reads one episode, and gives each step's cues."""

import collections
import copy
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from qlda_jax.text.bags import Sides
from qlda_jax.text.cues import matching as m
from qlda_jax.text.cues.matching import EARLIER, EPISODE, MATCH, Cues
from qlda_jax.text.tokens import Tokenizer

REACH = 64  # Steps after which a sentence is forgotten.
_MOST_TRIES = 3
_MOST_LEADS = 6

# The passage's groups are its word order and the episode so far. An action's are its word order
# with what the episode says of it, its matches in this passage, and its matches in earlier ones.
StepCues = Sides[list[Cues]]
NUM_GROUPS = Sides(2, 3)


class Link(NamedTuple):
    """A sentence that shares words with an action."""

    sentence: str
    written: str
    match: m.Match
    steps_back: int


class _Matched(NamedTuple):
    """What the sentences say of an action. It holds until one with a `watched` word changes."""

    watched: frozenset[str]
    now: tuple[str, ...]
    earlier: tuple[str, ...]
    groups: tuple[Cues, Cues]
    notes: Cues
    leads: tuple[tuple[str, str], ...]  # Cues, each with the sentence that it leads to.


class Reader:
    """What an episode has shown and what was done in it, up to the present passage."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._time = tokenizer, -1
        self._now: dict[str, str] = {}
        self._written: dict[str, str] = {}
        self._first_read: dict[str, int] = {}
        self._last_read: dict[str, int] = {}  # Of those not forgotten; the newest are last.
        self._replaced: set[str] = set()  # Since last read, by a sentence that opens alike.
        self._mentions: dict[str, tuple[tuple[str, str], ...]] = {}  # Contexts and sentences.
        self._matched: dict[str, _Matched] = {}
        # By action, and by action with its present matches: the times at which it was taken.
        self._tries: dict[object, tuple[int, ...]] = {}
        self._done: tuple[str, ...] = ()

    def copy(self) -> Reader:
        """Returns a reader that can go on without changing this one."""
        twin = Reader(self.tokenizer)
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def read(self, passage: str) -> Reader:
        """Goes on to the next passage."""
        now, self._time = m.sentences_of(self.tokenizer, passage), self._time + 1
        changed, last = {*now.keys() ^ self._now.keys()}, self._last_read
        new = [own for own in now if own not in self._now]
        openings = set(map(m.opening_of, new))
        replaced = {own for own in last if m.opening_of(own) in openings} - self._replaced
        changed |= (replaced := replaced - now.keys())
        self._replaced = (self._replaced | replaced) - now.keys()
        for sentence in new:
            if sentence not in self._written:
                self._written[sentence], self._first_read[sentence] = now[sentence], self._time
                for phrase, context in m.phrases_of(sentence):
                    self._mentions[phrase] = (*self._mentions.get(phrase, ()), (context, sentence))
            last.pop(sentence, None)
        last.update(dict.fromkeys(now, self._time))
        if self._time > REACH:
            changed |= (forgotten := {s for s, time in last.items() if time < self._time - REACH})
            self._last_read = {s: time for s, time in last.items() if s not in forgotten}
        words, self._now = frozenset().union(*map(m.vocabulary_of, changed)), now
        self._matched = {
            a: own for a, own in self._matched.items() if words.isdisjoint(own.watched)
        }
        return self

    def take(self, action: str) -> None:
        """Notes the choice at the present passage."""
        action = m.words_of(self.tokenizer, action)
        for key in (action, (action, frozenset(m.matching(action, self._now)))):
            self._tries[key] = (*self._tries.get(key, ()), self._time)
        self._done = (*self._done, action)

    def cues(self, actions: Sequence[str]) -> StepCues:
        """Returns the groups of the passage, and those of all actions end to end."""
        said = [m.words_of(self.tokenizer, action) for action in actions]
        return Sides(self._passage_groups(said), self._action_groups(dict(enumerate(said)), ()))

    def cues_of_some(
        self, actions: Sequence[str], some: Sequence[int], hidden: Collection[tuple[int, str]] = ()
    ) -> StepCues:
        """`cues`, for the actions at some places.

        `hidden` holds places of actions, each with a sentence that it is not to be matched to.
        """
        said = [m.words_of(self.tokenizer, action) for action in actions]
        kinds = {m.head_of(said[index]) for index in some}  # Only these are set against them.
        alike = {index: action for index, action in enumerate(said) if m.head_of(action) in kinds}
        groups = dict(
            zip(
                alike,
                itertools.batched(self._action_groups(alike, hidden), 3, strict=True),
                strict=True,
            )
        )
        return Sides(self._passage_groups(said), [own for index in some for own in groups[index]])

    def _action_groups(
        self, said: dict[int, str], hidden: Collection[tuple[int, str]]
    ) -> list[Cues]:
        groups, notes = [], {}
        timed: dict[str, dict[int, int]] = collections.defaultdict(dict)
        for index, action in said.items():
            if not (matched := self._matched.get(action)):
                matched = self._matched[action] = self._match(action, self._last_read)
            own = [_sequel(action, self._done[-1])] if self._done else []
            if tries := self._tries.get(action):
                kind, here = (
                    m.head_of(action),
                    self._tries.get((action, frozenset(matched.now)), ()),
                )
                own += _at_least(f"{kind} | tried", len(tries))
                own += _at_least(f"{kind} | tried here", len(here)) or [f"{kind} | tried elsewhere"]
                if here:
                    timed[f"{kind} | tried here"][index] = here[-1]
            if hidden and any(place == index for place, _ in hidden):
                matched = self._match(
                    action, [s for s in self._last_read if (index, s) not in hidden]
                )
            for cue, other in matched.leads:
                timed[f"{cue} | last read"].setdefault(index, self._last_read.get(other, 0))
                timed[f"{cue} | first read"].setdefault(index, self._first_read[other])
            notes[index] = [*own, *matched.notes]
            groups += [(), *matched.groups]
        for cue, times in timed.items():
            if (oldest := min(times.values())) < (newest := max(times.values())):
                for index, time in times.items():
                    if time in (oldest, newest):
                        notes[index].append(f"{cue} {'earliest' if time == oldest else 'latest'}")
        groups[::3] = map(_own_group, said.values(), map(tuple, notes.values()))
        return groups

    def links(self, action: str) -> list[Link]:
        """Returns the sentences that an action is matched to."""
        action = m.words_of(self.tokenizer, action)
        return [
            Link(own, self._written[own], m.match(action, own), steps_back)
            for own in m.matching(action, reversed(self._last_read))
            for steps_back in [self._time - self._last_read[own]]
        ]

    def _match(self, action: str, sentences: Iterable[str]) -> _Matched:
        found, kind = m.matching(action, sentences)[::-1], m.head_of(action)
        now = tuple([own for own in found if own in self._now])
        earlier = tuple([own for own in found if own not in self._now])
        notes = [
            f"{cue} | since replaced"
            for own in earlier
            if own in self._replaced
            for cue in m.match(action, own).main
        ]
        phrases = [(phrase, own) for own in now for phrase in _leads(action, own)]
        leads = [
            (f'{kind} | beside what stood after "{context}"', other)
            for phrase, own in phrases
            # What a passage says again and again is no name.
            if sum(other in self._now for _, other in self._mentions[phrase]) <= 2
            for context, other in self._mentions[phrase][:_MOST_LEADS]
            if other != own
        ]
        watched = m.anchors_of(action).union(*(phrase.split() for phrase, _ in phrases))
        groups = _match_groups(action, now, earlier)
        notes += [cue for cue, _ in leads]
        return _Matched(watched, now, earlier, groups, tuple(dict.fromkeys(notes)), tuple(leads))

    def _passage_groups(self, actions: Sequence[str]) -> list[Cues]:
        """Returns its word order; and the kinds of action on offer, with what has been done."""
        cues = [f"offers {kind}" for kind in dict.fromkeys(map(m.head_of, actions))]
        cues += [f"has just done {m.head_of(action)}" for action in self._done[-1:]]
        cues += [f"step {self._time.bit_length()}"]
        done = list(dict.fromkeys(reversed(self._done[-REACH:])))
        counts = collections.Counter(map(m.head_of, done))
        cues += [f"has done {kind} {min(n, _MOST_TRIES)}" for kind, n in counts.items()]
        cues += [f"has done {action}" for action in done]
        return [m.passage_order(tuple(self._now)), tuple(map(_episodic, cues))]


@functools.lru_cache(maxsize=2**16)
def _match_groups(action: str, now: tuple[str, ...], earlier: tuple[str, ...]) -> tuple[Cues, Cues]:
    present = m.match_cues(action, now)
    known = set(present)
    past = [cue for cue in m.match_cues(action, earlier) if cue not in known]
    return tuple(map(_present, present)), tuple(map(_past, past))


# Cached, so that a cue is one string whose hash is kept.
_present, _past, _episodic = (
    functools.lru_cache(2**17)(prefix.__add__) for prefix in (MATCH, EARLIER, EPISODE)
)


@functools.lru_cache(maxsize=2**16)
def _own_group(action: str, notes: Cues) -> Cues:
    return (*m.order_cues(action), *map(_episodic, notes))


@functools.lru_cache(maxsize=2**12)
def _at_least(cue: str, count: int) -> Cues:
    """A count has the cues of those below it, so a rare one does not look like none."""
    return tuple(f"{cue} {n + 1}+" for n in range(min(count, _MOST_TRIES)))


@functools.lru_cache(maxsize=2**16)
def _sequel(action: str, last: str) -> str:
    shared = (m.anchors_of(action) & m.anchors_of(last)) - {m.head_of(action)}
    return f"{m.head_of(action)} | right after {m.head_of(last)}{' of the same' * bool(shared)}"


@functools.lru_cache(maxsize=2**16)
def _leads(action: str, sentence: str) -> tuple[str, ...]:
    """Returns what a matched sentence ends by naming, if that is something else."""
    own = m.anchors_of(action)
    if (own - {m.head_of(action)} or own).isdisjoint(m.vocabulary_of(sentence)):
        return ()
    phrases = [phrase for phrase, _ in m.phrases_of(sentence)[:2]]
    return tuple(p for p in phrases if p.endswith(phrases[0]) and own.isdisjoint(p.split()))
