"""Reads one episode, and gives each step's cues."""

import collections
import copy
import functools
from collections.abc import Collection, Iterator, Sequence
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
    words: tuple[str, ...]
    steps_back: int


class Reader:
    """What an episode has shown and what was done in it, up to the present passage."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer, self._time = tokenizer, -1
        self._now: dict[str, str] = {}
        self._new: list[str] = []  # The present sentences that the last passage lacked.
        self._written: dict[str, str] = {}
        self._sentences: list[str] = []
        self._first_read: dict[str, int] = {}
        self._last_read: dict[str, int] = {}
        # By action: how many of the sentences have been searched, and those that match.
        self._searched: dict[str, tuple[int, tuple[str, ...]]] = {}
        self._mentions: dict[str, tuple[tuple[str, str], ...]] = {}  # Contexts and sentences.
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
        self._new, self._now = [own for own in now if own not in self._now], now
        for sentence in self._new:
            if sentence not in self._written:
                self._written[sentence], self._first_read[sentence] = now[sentence], self._time
                self._sentences.append(sentence)
                for phrase, context in m.phrases_of(sentence):
                    self._mentions[phrase] = (*self._mentions.get(phrase, ()), (context, sentence))
        self._last_read.update(dict.fromkeys(now, self._time))
        return self

    def take(self, action: str) -> None:
        """Notes the choice at the present passage."""
        action = m.words_of(self.tokenizer, action)
        for key in (action, (action, self._matching(action)[0])):
            self._tries[key] = (*self._tries.get(key, ()), self._time)
        self._done = (*self._done, action)

    def cues(self, actions: Sequence[str], hidden: Collection[tuple[int, str]] = ()) -> StepCues:
        """Returns the groups of the passage, and those of all actions end to end.

        `hidden` holds the places of actions with the sentences that they are not to be matched to.
        """
        said, groups = [m.words_of(self.tokenizer, action) for action in actions], []
        timed: dict[str, list[tuple[int, int]]] = collections.defaultdict(list)
        for index, action in enumerate(said):
            now, earlier = self._matching(action)
            if hidden:
                now, earlier = (
                    tuple(s for s in own if (index, s) not in hidden) for own in (now, earlier)
                )
            own = []
            for cue, time in self._events(action, now, earlier):
                if time is None:
                    own.append(cue)
                else:
                    timed[cue].append((time, index))
            groups += [own, *_match_groups(action, now, earlier)]
        for cue, events in timed.items():
            if len(events) > 1 and (oldest := min(events)[0]) < (newest := max(events)[0]):
                for time, index in events:
                    if time in (oldest, newest) and (time == oldest or index != min(events)[1]):
                        groups[3 * index].append(
                            f"{cue} | {'oldest' if time == oldest else 'newest'}"
                        )
        groups[::3] = map(_own_group, said, map(tuple, groups[::3]))
        return Sides([m.passage_order(list(self._now)), self._progress(said)], groups)

    def links(self, action: str) -> list[Link]:
        """Returns the sentences that an action is matched to."""
        action = m.words_of(self.tokenizer, action)
        return [
            Link(own, self._written[own], m.match(action, own).words, self._time - time)
            for part in self._matching(action)
            for own in part
            for time in [self._last_read[own]]
        ]

    def _matching(self, action: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the matching sentences of this passage, and those of others, the newest first."""
        searched, found = self._searched.get(action, (0, ()))
        if searched < len(self._sentences):
            found = (*m.matching(action, self._sentences[searched:])[::-1], *found)
            self._searched[action] = len(self._sentences), found
        last, time = self._last_read, self._time
        return (
            tuple([own for own in found if last[own] == time]),
            tuple([own for own in found if time - REACH <= last[own] < time]),
        )

    def _events(
        self, action: str, now: tuple[str, ...], earlier: tuple[str, ...]
    ) -> Iterator[tuple[str, int | None]]:
        """Yields cues without a time, and with one those that set actions against each other."""
        kind, last = m.head_of(action), self._last_read
        if self._done:
            yield _sequel(action, self._done[-1]), None
        if tries := self._tries.get(action):
            here = self._tries.get((action, now), ())
            yield f"{kind} | tried {min(len(tries), _MOST_TRIES)}", None
            yield f"{kind} | tried here {min(len(here), _MOST_TRIES)}", None
            if here:
                yield f"{kind} | tried here", here[-1]
        for sentence in earlier:
            for cue in m.match(action, sentence).main:
                yield cue, last[sentence]
        for sentence in now:
            for phrase in _leads(action, sentence):
                for context, other in self._mentions[phrase][:_MOST_LEADS]:
                    if other != sentence:
                        cue = f'{kind} | beside what stood after "{context}"'
                        yield cue, None
                        yield f"{cue} last", last[other]
                        yield f"{cue} first", self._first_read[other]

    def _progress(self, actions: Sequence[str]) -> Cues:
        """Returns the kinds of action on offer, what has just been read, and what has been done."""
        cues = [f"offers {kind}" for kind in dict.fromkeys(map(m.head_of, actions))]
        cues += [f"has just done {m.head_of(action)}" for action in self._done[-1:]]
        cues += [f"step {self._time.bit_length()}"]
        done = list(dict.fromkeys(reversed(self._done)))
        counts = collections.Counter(map(m.head_of, done))
        cues += [f"has done {kind} {min(n, _MOST_TRIES)}" for kind, n in counts.items()]
        cues += [f"has done {action}" for action in done]
        return tuple(EPISODE + cue for cue in cues)


@functools.lru_cache(maxsize=2**16)
def _match_groups(action: str, now: tuple[str, ...], earlier: tuple[str, ...]) -> tuple[Cues, Cues]:
    present = m.match_cues(action, now)
    known = set(present)
    past = [cue for cue in m.match_cues(action, earlier) if cue not in known]
    return tuple(map(_present, present)), tuple(map(_past, past))


# Cached, so that a cue is one string whose hash is kept.
_present, _past = (functools.lru_cache(2**17)(prefix.__add__) for prefix in (MATCH, EARLIER))


@functools.lru_cache(maxsize=2**16)
def _own_group(action: str, events: tuple[str, ...]) -> Cues:
    return (*m.order_cues(action), *(EPISODE + cue for cue in dict.fromkeys(events)))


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
