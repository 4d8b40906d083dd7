"""The cues of one text's word order, and of one action against one sentence.

A cue is a string such as `match: take _ | after "for"`. It names the words around a match and
never the matched ones. Actions and sentences come as their tokens, joined by spaces.
"""

import functools
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from qlda_jax.text.tokens import Tokenizer
from qlda_jax.text.words import FUNCTION_WORDS

ORDER, MATCH, EARLIER, EPISODE = "order: ", "match: ", "earlier: ", "episode: "
_ARTICLES = frozenset(("a", "an", "the"))
_WORDS_BEFORE, _WORDS_AFTER = 8, 4
_MOST_SENTENCES = 100  # At each end of a passage.
_MOST_WORDS = 200  # A longer sentence counts as several.
_SENTENCE_END = re.compile(r"(?<=[.!?;؟])\s+|(?<=[.!?]['\"”’])\s+|(?<=[。！？])")
_HEADED = "\t"  # Parts a sentence's heading from its words.

Cues = tuple[str, ...]


class Match(NamedTuple):
    """The cues of the words that an action shares with a sentence, by how much they tell."""

    words: tuple[str, ...]  # Each run of shared words.
    main: Cues  # One for each run.
    near: Cues
    far: Cues
    gist: tuple[str, str]  # Of the last run: the action and the sentence around a blank.


@functools.lru_cache(maxsize=2**16)
def words_of(tokenizer: Tokenizer, text: str) -> str:
    """Returns a text's tokens but for articles, which an action and a passage seldom agree on."""
    words = " ".join(tokenizer(text)).split()
    return " ".join([word for word in words if word not in _ARTICLES] or words)


@functools.lru_cache(maxsize=2**12)
def sentences_of(tokenizer: Tokenizer, text: str) -> dict[str, str]:
    """Returns a text's sentences, each with its written form.

    A line that ends in a colon heads those after it, up to an empty one.
    """
    found, heading = dict[str, str](), ""
    for line in text.splitlines():
        own = _line(tokenizer, line)
        found |= {f"{heading}{_HEADED}{words}": written for words, written in own}
        if not own or line.rstrip().endswith((":", "：")):
            heading = own[-1][0].partition(" ")[0] if own else ""
    if len(found) > 2 * _MOST_SENTENCES:
        own = list(found.items())
        return dict(own[:_MOST_SENTENCES] + own[-_MOST_SENTENCES:])
    return found


@functools.lru_cache(maxsize=2**14)
def _line(tokenizer: Tokenizer, line: str) -> list[tuple[str, str]]:
    pieces = (piece.strip() for piece in _SENTENCE_END.split(line))
    return [
        (" ".join(words), piece)
        for piece in pieces
        for words in itertools.batched(
            words_of(tokenizer, piece).split(), _MOST_WORDS, strict=False
        )
    ]


@functools.lru_cache(maxsize=2**16)
def vocabulary_of(sentence: str) -> frozenset[str]:
    """Returns a sentence's words, without its heading."""
    return frozenset(sentence.partition(_HEADED)[2].split())


@functools.lru_cache(maxsize=2**16)
def anchors_of(action: str) -> frozenset[str]:
    """Returns the words of an action on which a match can rest."""
    words = action.split()
    return frozenset([word for word in words if word not in FUNCTION_WORDS] + words[-1:])


@functools.lru_cache(maxsize=2**16)
def opening_of(sentence: str) -> str:
    """Returns a sentence's heading and its first two words."""
    return " ".join(sentence.split(" ", 2)[:2])


@functools.lru_cache(maxsize=2**16)
def head_of(action: str) -> str:
    """Returns an action's first word, which mostly says what kind of action it is."""
    return action.partition(" ")[0]


@functools.lru_cache(maxsize=2**16)
def order_cues(text: str) -> Cues:
    """Returns the first word of an action or a sentence, and each pair of neighbours."""
    heading, _, words = text.rpartition(_HEADED)
    pairs = itertools.pairwise([f"{heading}:" if heading else "^", *words.split()])
    return tuple(dict.fromkeys(f"{ORDER}{one} {other}" for one, other in pairs))


@functools.lru_cache(maxsize=2**17)
def match(action: str, sentence: str) -> Match:
    """Returns what an action shares with a sentence, and where that stands in each."""
    heading, _, text = sentence.partition(_HEADED)
    said, read = action.split(), text.split()
    words, main, near, far = [], [], [], []
    for start, stop, place in _runs(said, read, anchors_of(action)):
        before, after = read[:place], read[place + stop - start :]
        beside = [f'after "{before[-1]}"' if before else "first"]
        beside += [f'before "{after[0]}"' if after else "last"]
        beside += [f'under "{heading}"'] * bool(heading)
        rest = " …" * (stop < len(said))
        blind = f"{'… ' * bool(start)}_{rest}"
        kind = f"{said[0]} {'… ' * (start > 1)}_{rest}" if start else blind
        frame = " ".join([*said[:start], "_", *said[stop:]])
        words.append(" ".join(said[start:stop]))
        around = [*before[-3:], "_"] if before else ["_", *after[:3]]
        gist = kind, " ".join([f"{heading}:"] * bool(heading) + around)
        main.append(f"{kind} | {beside[-1 if heading else 0]}")
        near += [f"{form} | {where}" for form in (kind, frame) for where in beside]
        if start or len(said) <= 2 or stop > 1:  # The first of many words says little alone.
            wider = [f'after "{" ".join(before[-2:])}"'] * (len(before) > 1)
            near += [kind, *(f"{kind} | {where}" for where in wider)]
            near += [f"{blind} | {where}" for where in beside]
            far += [f'{kind} | somewhere after "{w}"' for w in before[::-1][:_WORDS_BEFORE]]
            far += [f'{kind} | somewhere before "{w}"' for w in after[:_WORDS_AFTER]]
    tiers = (tuple(dict.fromkeys(map(sys.intern, own))) for own in (main, near, far))
    return Match._make([tuple(words), *tiers, gist])


def _runs(said: list[str], read: list[str], anchors: frozenset[str]) -> Iterator[tuple[int, ...]]:
    """Yields the start and stop in `said` of each longest shared run, and its start in `read`."""
    places = {word: index for index, word in reversed(list(enumerate(said))) if word in anchors}
    done = 0
    for place, word in enumerate(read):
        if place < done or (start := places.get(word)) is None:
            continue
        pairs = zip(said[start:], read[place:], strict=False)
        stop = start + len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        while said[stop - 1] not in anchors:
            stop -= 1
        done = place + stop - start
        yield start, stop, place
        # The rest stands alone too, so that `slice apple` is compared with `dice apple`.
        if not start and stop > 1:
            yield 1, stop, place + 1


def match_cues(action: str, sentences: Iterable[str]) -> Cues:
    """Returns the cues of an action against sentences, without a prefix, the most telling first."""
    matches = [match(action, sentence) for sentence in sentences]
    tiers = [own[tier] for tier in (1, 2, 3) for own in matches]
    return tuple(dict.fromkeys(itertools.chain.from_iterable(tiers)))


def matching(action: str, sentences: Iterable[str]) -> list[str]:
    """Returns the sentences that share something with an action."""
    anchors = anchors_of(action)
    return [sentence for sentence in sentences if not anchors.isdisjoint(vocabulary_of(sentence))]


@functools.lru_cache(maxsize=2**12)
def passage_order(sentences: tuple[str, ...]) -> Cues:
    """Returns the order cues of a passage."""
    return tuple(dict.fromkeys(itertools.chain.from_iterable(map(order_cues, sentences))))


@functools.lru_cache(maxsize=2**16)
def phrases_of(sentence: str) -> tuple[tuple[str, str], ...]:
    """Returns a sentence's runs of words between function words, each with the two before it.

    A run's tails count too, since no list tells the verb in `you see hall` from the name.
    """
    words, found = sentence.partition(_HEADED)[2].split(), []
    stop = len(words)
    for start in reversed(range(len(words))):
        if words[start] in FUNCTION_WORDS:
            stop = start
        elif stop - start <= 3:
            found.append((" ".join(words[start:stop]), " ".join(words[max(0, start - 2) : start])))
    return tuple(found)
