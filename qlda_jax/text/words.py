"""Which words tell a reader something, and where they stand in a text."""

from collections.abc import Collection, Iterator

import regex

from qlda_jax._util.printable import shorten
from qlda_jax.text.tokens import Tokenizer, fold, tokenize

# They are not shown, and no match rests on them. In other languages, rarity does this work.
FUNCTION_WORDS = frozenset(
    """
    a about above across after again against all almost along already also although always am an
    and another any anyone anything are aren't around as at away back be because been before behind
    being below beneath beside between both but by can can't cannot could couldn't d did didn't do
    does doesn't doing don't down during each either else enough even ever every few for from had
    has hasn't have haven't having he he's her here hers herself him himself his how however i i'd
    i'll i'm i've if in inside into is isn't it it's its itself just let's ll m many may me might
    more most much must my myself neither no nor not now of off oh ok okay on once one only onto or
    other others our ours out over own past quite rather re really round s shall she she's should
    since so some somehow someone something somewhere still such t than that that's the their theirs
    them then there there's these they they're this those though through till to too toward towards
    under until up upon us ve very was wasn't we we'll we're were weren't what what's when where
    whether which while who whom whose why will with within without won't would wouldn't yet you
    you'd you'll you're you've your yours yourself
    """.split()  # noqa: SIM905
)
_ROOM = 20  # Characters: enough for a word.
_SENTENCE_END = regex.compile(r"(?<=[.!?؟]['\"”’]?)\s+(?!\p{Ll})|(?<=[。！？])|\n")


def is_telling(word: str) -> bool:
    """Whether a token can stand for its text: it has a letter, and is no function word."""
    return word not in FUNCTION_WORDS and any(map(str.isalpha, word))


def locate(tokenizer: Tokenizer, text: str) -> Iterator[tuple[str, int, int]]:
    """Yields tokens with their start and end in `text`, but for any that folding has reshaped."""
    folded, end = "".join(own if len(own := fold(letter)) == 1 else letter for letter in text), 0
    for word in tokenizer(text):
        if (start := folded.find(word, end)) >= 0:
            end = start + len(word)
            yield word, start, end


def excerpt(text: str, about: Collection[str], length: int) -> str:
    """Returns the sentence with most of the telling words among `about`, cut to `length`."""
    wanted = set(filter(is_telling, about)) or set(about)
    sentences = [own for own in _SENTENCE_END.split(text) if own.strip()] or [text]
    best = " ".join(max(sentences, key=lambda own: len(wanted & set(tokenize(own)))).split())
    places = [start for word, start, _ in locate(tokenize, best) if word in wanted]
    if len(best) > length and places and places[0] > length - _ROOM:
        start = min(places[0] - length // 3, len(best) - length + 1)
        best = "…" + best[best.find(" ", start, places[0]) + 1 or start :]
    if len(best) > length and (end := best.rfind(" ", length - _ROOM, length)) > 0:
        best = best[:end].rstrip(",;:") + "…"
    return shorten(best, length)


def without(tokenizer: Tokenizer, text: str, word: str) -> str:
    """Returns a text with a token blanked out wherever it stands."""
    for own, start, end in list(locate(tokenizer, text)):
        if own == word:
            text = text[:start] + " " * (end - start) + text[end:]
    return text
