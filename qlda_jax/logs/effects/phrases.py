"""Finds phrases in texts, and spells them as the logs do."""

from collections.abc import Iterable, Sequence

from qlda_jax.text.tokens import Tokenizer
from qlda_jax.text.words import locate

_MOST_WORDS = 12  # In a phrase that has been lengthened.


def written(words: Sequence[str], texts: Iterable[str], tokenizer: Tokenizer) -> str:
    """Returns a phrase as `texts` spell it, with the neighbours that it has in all of them."""
    places = []
    for text in texts:
        tokens = list(locate(tokenizer, text))
        if (at := position(words, [word for word, _, _ in tokens])) is None:
            return " ".join(words)
        places.append((text, tokens, at))

    def shared(offset: int) -> bool:
        found = {
            own[at + offset][0] if 0 <= at + offset < len(own) else "" for _, own, at in places
        }
        return len(found) == 1 and "" not in found

    first, last = 0, len(words) - 1
    while last - first + 1 < _MOST_WORDS and (shared(first - 1) or shared(last + 1)):
        first, last = (first, last + 1) if shared(last + 1) else (first - 1, last)
    text, tokens, at = places[0]
    return " ".join(text[tokens[at + first][1] : tokens[at + last][2]].split())


def position(phrase: Sequence[str], words: Sequence[str]) -> int | None:
    """Returns where a phrase first stands among words."""
    starts = (at for at, word in enumerate(words) if phrase and word == phrase[0])
    return next((at for at in starts if list(words[at : at + len(phrase)]) == list(phrase)), None)
