"""The cues of a game whose texts are all known beforehand, for compiled code to look up.

It gives word order and matches as a `Reader` does, and none of the cues about the episode.

Axes: D texts of one side, A padded actions, R recent steps, C slots of an action's matches.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from qlda_jax.text.bags import Sides, capacity, round_up
from qlda_jax.text.corpus import hash_texts
from qlda_jax.text.cues import matching as m
from qlda_jax.text.cues.bank import MOST_CUES, NO_CUE, WIDTHS
from qlda_jax.text.tokens import Tokenizer

_SLOTS = 32  # The bits of a mask.
_MOST_PAIRS = 2**25  # Of a passage and an action: 128 MiB.
_MOST_MATCHES = 200_000  # Of an action and a sentence, which the host must go through.
_LEAST_THINGS = 4


class CueTable(NamedTuple):
    """Texts are in the order of their hashes, and the last place is for no text."""

    hashes: Sides[Any]  # [D]
    order: Sides[Any]  # [D, W] rows
    present: Any  # [D', C] the rows of each action's matches in this passage
    past: Any  # [D', C] and in earlier ones
    masks: Any  # [D, D'] a bit for each slot that a passage fills

    def rows(self, hashes: Sides[Any], earlier: Any) -> Sides[Any]:
        """Returns the cues of a passage `[]` and of actions `[A]`, after passages `[R]`."""
        own = Sides(jnp.append(hashes.observation, earlier), hashes.action)
        passages, actions = map(_places, self.hashes, own)
        masks = self.masks[passages[:, None], actions]
        bits = np.uint32(1) << np.arange(self.past.shape[1], dtype=np.uint32)
        now, before = masks[0], jnp.bitwise_or.reduce(masks[1:]) & ~masks[0]
        matches = (
            rows[actions] * (mask[:, None] & bits > 0)
            for rows, mask in ((self.present, now), (self.past, before))
        )
        order = self.order.observation[passages[0]], self.order.action[actions]
        return Sides(order[0], jnp.hstack([order[1], *matches]))


class GameCues:
    """All the word order and matches of a game's texts."""

    def __init__(self, texts: Sides[Any], tokenizer: Tokenizer) -> None:
        self._texts = Sides(*(list(dict.fromkeys(own)) for own in texts))
        self._passages = [tuple(m.sentences_of(tokenizer, own)) for own in self._texts.observation]
        self._actions = [m.words_of(tokenizer, own) for own in self._texts.action]
        self._order = Sides(
            list(map(m.passage_order, self._passages)), list(map(m.order_cues, self._actions))
        )
        self._holders: dict[str, list[int]] = collections.defaultdict(list)
        for place, sentences in enumerate(self._passages):
            for sentence in sentences:
                self._holders[sentence].append(place)
        self._matched = self._matching()

    def _matching(self) -> list[list[str]] | None:
        """Returns each action's sentences, unless the game is too large for a table of them."""
        index, found, total = collections.defaultdict(list), [], 0
        for sentence in self._holders:
            for word in m.vocabulary_of(sentence):
                index[word].append(sentence)
        for action in self._actions:
            found.append(sorted({s for word in m.anchors_of(action) for s in index[word]}))
            if (total := total + len(found[-1])) > _MOST_MATCHES:
                return None
        return found if len(self._passages) * len(found) <= _MOST_PAIRS else None

    def with_known(self, known: Sides[Sequence[str]]) -> tuple[Sides[Any], CueTable | None]:
        """Returns the cues to train with, after any that are known, and their table if any.

        Known cues that a table cannot give lose their names, and with that their effect.
        """
        wanted = self.worth_reading()

        def joined(keeps_all: bool) -> Iterator[Sequence[str]]:
            for old, new in zip(known, map(set, wanted), strict=True):
                yield [cue * (keeps_all or cue in new) for cue in old] + sorted(new - {*old})

        cues = Sides(*joined(True))
        if not any(cues):
            return cues, None
        if not (table := self.table(cues)):
            table = self.table(cues := Sides(*joined(False)))
        return cues, table

    def worth_reading(self) -> Sides[list[str]]:
        """Returns the cues that can say more than a game's words do.

        Those are the word order of texts that have the same words, and the matches that hold for
        several things in one frame, such as `take _`. Each action has room for the most general.
        Prose has matches by chance, so they count only where a turn of phrase recurs around them.
        """
        texts = Sides([" ".join(own) for own in self._passages], self._actions)
        known = Sides(*(sorted({*own}) for own in map(_contrasts, texts, self._order)))
        things, users = collections.defaultdict(set), collections.defaultdict(set)
        for place, sentences in enumerate((self._has_formula() and self._matched) or ()):
            action = self._actions[place]
            for found in (m.match(action, sentence) for sentence in sentences):
                for cue in (cue for tier in found[1:4] for cue in tier if '"' in cue):
                    users[cue].add(place)
                    for thing in found.words:
                        things[cue, action.replace(thing, "_")].add(thing)
        counts = {
            cue: len(own) for (cue, _), own in sorted(things.items(), key=lambda x: len(x[1]))
        }
        filled = np.zeros(len(self._actions), int)
        for cue in sorted(counts, key=lambda cue: (-counts[cue], cue.startswith("…"), cue)):
            if counts[cue] >= _LEAST_THINGS and filled[own := list(users[cue])].max() < _SLOTS:
                filled[own] += 1
                known.action.extend((m.MATCH + cue, m.EARLIER + cue))
        return Sides(*(own[: MOST_CUES - 1] for own in known))

    def _has_formula(self) -> bool:
        """Whether the same few words stand beside several things that actions name."""
        things = collections.defaultdict(set)
        for action, sentences in zip(self._actions, self._matched or (), strict=False):
            for found in (m.match(action, sentence) for sentence in sentences):
                if found.gist[1].count(" ") > 1:
                    things[found.gist].add(found.words[-1])
        return any(len(own) >= _LEAST_THINGS for own in things.values())

    def table(self, known: Sides[Sequence[str]]) -> CueTable | None:
        """Returns the table for an agent that knows these cues, unless only a `Reader` will do."""
        rows = Sides(*({cue: row for row, cue in enumerate(own, 1)} for own in known))
        kinds = {cue.partition(" ")[0] + " " for own in known for cue in own}
        if m.EPISODE in kinds or (self._matched is None and kinds & {m.MATCH, m.EARLIER}):
            return None
        hashes = Sides(*map(hash_texts, self._texts))
        ranks = Sides(*(np.argsort(np.argsort(own)) for own in hashes))
        sizes = Sides(*(round_up(len(own) + 1, 64) for own in hashes))
        matches = kinds & {m.MATCH, m.EARLIER}
        masks = np.zeros(sizes if matches else (1, 1), np.uint32)
        slots: list[dict[str, int]] = [{} for _ in self._actions]
        pairs = zip(self._actions, self._matched or (), slots, ranks.action, strict=False)
        for action, sentences, own, rank in pairs if matches else ():
            for sentence in sentences:
                for cue in m.match_cues(action, [sentence]):
                    if m.MATCH + cue in rows.action or m.EARLIER + cue in rows.action:
                        if (slot := own.setdefault(cue, len(own))) == _SLOTS:
                            return None
                        masks[ranks.observation[self._holders[sentence]], rank] |= 1 << slot

        def padded(side: int, lists: Sequence[Sequence[int]]) -> np.ndarray:
            width = max(map(len, lists))
            table = np.zeros((sizes[side], width and capacity(width, 1)), np.int32)
            for rank, own in zip(ranks[side], lists, strict=True):
                table[rank, : len(own)] = own
            return table

        order = (
            padded(side, [[own[c] for c in cues if c in own][:width] for cues in self._order[side]])
            for side, (own, width) in enumerate(zip(rows, WIDTHS, strict=True))
        )
        present, past = (
            padded(1, [[rows.action.get(kind + cue, NO_CUE) for cue in own] for own in slots])
            for kind in (m.MATCH, m.EARLIER)
        )
        ordered = (
            np.pad(np.sort(own), (0, size - len(own)), constant_values=2**32 - 1)
            for own, size in zip(hashes, sizes, strict=True)
        )
        return CueTable(Sides(*ordered), Sides(*order), present, past, masks)


def _contrasts(texts: Sequence[str], cues: Sequence[m.Cues]) -> Iterator[str]:
    """Yields the order cues by which texts with the same words differ."""
    twins = collections.defaultdict(list)
    for text, own in zip(texts, cues, strict=True):
        twins[tuple(sorted(text.split()))].append(set(own))
    for group in twins.values():
        yield from set.union(*group) - set.intersection(*group)


def _places(ordered: Any, hashes: Any) -> Any:
    places = jnp.searchsorted(ordered, hashes, method="scan_unrolled")
    return jnp.where(ordered[places] == hashes, places, len(ordered) - 1)
