"""Splits text in any script into case-folded tokens."""

import unicodedata

import regex

# These scripts put no spaces between words, so each character stands alone.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_WORD_PART = rf"{_LETTER}[{_LETTER}\p{{M}}]*"
_TOKEN = regex.compile(
    rf"""(?:(?<![\w-])-(?=\d))? {_WORD_PART} (?:(?:'|(?<=\d)[.,:](?=\d)) {_WORD_PART})*
       | [[{_UNSPACED}]--\p{{P}}] \p{{M}}*
       | [\p{{So}}\p{{Sm}}\p{{Sc}}]""",
    regex.VERBOSE | regex.VERSION1,
)
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}--\u200b]", regex.VERSION1)
_PUNCTUATION = regex.compile(r"\p{P}+")


def tokenize(text: str) -> list[str]:
    """Returns the words, numbers and symbols of `text`, or its punctuation if that is all."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if not text.isascii():
        # Folding the Turkish capital İ leaves a second dot on the i.
        text = _INVISIBLE.sub("", text).replace("\u2019", "'").replace("i\u0307", "i")
    return _TOKEN.findall(text) or _PUNCTUATION.findall(text)
