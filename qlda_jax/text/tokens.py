"""Splits text in any script into case-folded tokens."""

import dataclasses
import functools
import re
import threading
import unicodedata
from collections.abc import Callable

import regex

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError, require_extra

Tokenizer = Callable[[str], list[str]]

# These scripts put no spaces between words, so each character stands alone.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_WORD = r"(?:(?<![\w-])-(?=\d))?{part}(?:(?:['_]|(?<=\d)[.,:](?=\d)){part})*"
_TOKEN = regex.compile(
    _WORD.format(part=rf"{_LETTER}[{_LETTER}\p{{M}}]*")
    + rf"|[[{_UNSPACED}]--\p{{P}}]\p{{M}}*|[\p{{So}}\p{{Sm}}\p{{Sc}}]",
    regex.VERSION1,
)
# The same, several times faster.
_ASCII_TOKEN = re.compile(_WORD.format(part="[a-z0-9]+") + "|[$+<=>|~]")
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.VERSION1)
_PUNCTUATION = regex.compile(r"\p{P}+")
# ECMA-48: colours and cursor moves, titles and links, and choices of character set.
_ESCAPES = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]+[0-~]"
)
_HAN_AND_KANA = regex.compile(r"([\p{Han}\p{Hiragana}\p{Katakana}ー]+)")


def tokenize(text: str) -> list[str]:
    """Returns the words, numbers and symbols of `text`, or its punctuation if that is all."""
    return _standard(_without_escapes(text))


def has_escapes(text: str) -> bool:
    """Whether a text may hold a terminal's escape codes."""
    return "\x1b" in text or "\x9b" in text


def goes_by_pieces(tokenizer: Tokenizer) -> bool:
    """Whether a text's words are its `tokens_of_piece`, if it has any and no escape codes."""
    split = tokenizer.split if isinstance(tokenizer, _Unescaped) else tokenizer
    return split in (tokenize, _standard, _without_underscores)


def tokens_of_piece(tokenizer: Tokenizer, piece: str) -> list[str]:
    """Returns the tokens of what stands between two spaces, in a text that has a word."""
    return tokenizer(f"{piece} a")[:-1]


@dataclasses.dataclass(frozen=True)
class _Unescaped:
    split: Tokenizer

    def __call__(self, text: str) -> list[str]:
        return self.split(_without_escapes(text))


def _without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text) if has_escapes(text) else text


def _standard(text: str) -> list[str]:
    text = fold(text)
    if text.isascii() and text.replace(" ", "").isalnum():
        return text.split()
    return (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text) or _PUNCTUATION.findall(text)


def fold(text: str) -> str:
    """Returns text in the form in which tokens are compared."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold()
    # Folding the Turkish capital İ leaves a second dot on the i.
    return _INVISIBLE.sub("", text).replace("\u2019", "'").replace("i\u0307", "i")


def make_tokenizer(name: str, escape_codes: bool = False) -> Tokenizer:
    """Returns the tokeniser of the setting. A `python:` one is imported, so it must be trusted.

    It does not see a terminal's escape codes, unless `escape_codes` is set.
    """
    split = _named_tokenizer(name)
    return split if escape_codes else _Unescaped(split)


def _named_tokenizer(name: str) -> Tokenizer:
    if name.startswith(plugins.PREFIX):
        return functools.partial(_users_tokens, name, plugins.call_factory(name))
    if name in ("chinese", "japanese"):
        return functools.partial(_segmented, _segmenter(name))
    return {"standard": _standard, "split_underscores": _without_underscores}[name]


def _without_underscores(text: str) -> list[str]:
    return [
        part
        for token in _standard(text)
        for part in ([token] if _PUNCTUATION.fullmatch(token) else token.split("_"))
    ]


@functools.cache
def _segmenter(language: str) -> Tokenizer:
    require_extra("rjieba" if language == "chinese" else "fugashi", extra=language)
    if language == "chinese":
        import rjieba

        return rjieba.cut
    import fugashi

    tagger, turn = fugashi.Tagger("-Owakati"), threading.Lock()

    def split(run: str) -> list[str]:
        with turn:  # A tagger has one buffer, and a sweep's members are threads.
            return tagger.parse(run).split()

    return split


def _segmented(segment: Tokenizer, text: str) -> list[str]:
    pieces = enumerate(_HAN_AND_KANA.split(fold(text)))
    words = [word for i, piece in pieces for word in (segment if i % 2 else _TOKEN.findall)(piece)]
    return words or _standard(text)


def _users_tokens(name: str, split: Tokenizer, text: str) -> list[str]:
    try:
        words = split(text)
        if not isinstance(words, str):
            return [str.__str__(word) for word in words]
    except Exception as error:
        raise QldaError(f"{name}: {type(error).__name__}: {error}") from error
    raise QldaError(f"{name}: the tokeniser must return a list of strings, not a string")
