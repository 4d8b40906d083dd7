"""Reads the rows of a table to label, and the keywords of topics."""

import collections
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import splits, tables
from qlda_jax.data.tables import Table
from qlda_jax.text.tokens import Tokenizer, make_tokenizer
from qlda_jax.tutorial.labeling.sequences import MAX_ITEMS
from qlda_jax.tutorial.labeling.settings import LabelConfig

MAX_CLASSES = 1000


class Rows(NamedTuple):
    """A table's texts, with what is known of each.

    Attributes:
      table: For the rows' places.
      texts: By row.
      targets: Each row's class; -1 if it has none.
      groups: Each row's bag or dialogue, if the table says.
      marks: The split that each row names, or "".
      classes: Their names.
      keywords: For each class, phrases as lists of tokens.
      tokenizer: The run's.
    """

    table: Table
    texts: list[str]
    targets: list[int]
    groups: list[str] | None
    marks: list[str]
    classes: list[str]
    keywords: list[list[list[str]]]
    tokenizer: Tokenizer

    def words(self, row: int, text: str | None = None) -> list[str]:
        """Returns the tokens of a row, or of a part of it."""
        if len(words := self.tokenizer(self.texts[row] if text is None else text)) > MAX_ITEMS:
            raise self.table.error(
                row, f"the text has over {MAX_ITEMS:,} words, which is the limit"
            )
        return words

    @property
    def originals(self) -> list[str]:
        """For each row, one spelling of its text that its copies in any case or form share."""
        return _unified(self.texts)

    def grouped(self, members: Sequence[int], keys: Any) -> list[list[int]]:
        """Gathers rows by their key, keeping their order."""
        groups = collections.defaultdict(list)
        for row in members:
            groups[keys[row]].append(row)
            if len(groups[keys[row]]) > MAX_ITEMS:
                raise self.table.error(
                    row, f"its group has over {MAX_ITEMS:,} rows, which is the limit"
                )
        return list(groups.values())


def read_keywords(path: str, tokenizer: Tokenizer) -> dict[str, list[list[str]]]:
    """Reads a table of `topic` and `keywords`. Commas or semicolons part them, or else spaces."""
    if not path:
        raise QldaError("this task needs keywords: a table with the columns topic and keywords")
    found: dict[str, list[list[str]]] = {}
    with at(path):
        names = ["topic", "keywords"]
        table = tables.read_table(path, names, [names])
        for row, topic in enumerate(_unified(table.convert("topic", tables.as_name))):
            listed = table.columns["keywords"][row]
            if not isinstance(listed, list):
                listed = tables.as_text(listed).replace(";", ",")
                listed = listed.split("," if "," in listed else None)
            if not (phrases := [words for phrase in listed if (words := tokenizer(str(phrase)))]):
                raise table.error(row, f"the topic {topic!r} has no keywords")
            found.setdefault(topic, []).extend(phrases)
    return found


def read_rows(
    table: Table, config: LabelConfig, group: str, classes: dict[str, list[list[str]]] | None
) -> Rows:
    """Reads the columns that a table has. Without `classes`, those are the rows' labels."""
    text, label, split = config.text_column, config.label_column, config.split_column
    texts, count = table.convert(text, tables.as_text), len(table.lines)
    named = [""] * count
    if label in table.columns:
        named = table.convert(
            label, (lambda c: tables.as_text(c).strip()) if classes else tables.as_name
        )
    known = list(classes or sorted(set(_unified(named))))
    if not 2 <= len(known) <= MAX_CLASSES:
        raise QldaError(f"there are {len(known):,} classes; it takes 2 to {MAX_CLASSES:,}")
    index = {_key(name): number for number, name in enumerate(known)}
    for row, name in enumerate(named):
        if name and _key(name) not in index:
            raise table.error(row, f"the label {name!r} is none of {', '.join(known[:20])}")
    groups = table.convert(group, tables.as_name) if group in table.columns else None
    return Rows(
        table,
        texts,
        [index.get(_key(name), -1) for name in named],
        groups and _unified(groups, _composed),
        table.convert(split, splits.as_mark) if split in table.columns else [""] * count,
        known,
        list((classes or {}).values()),
        make_tokenizer(config.tokenizer),
    )


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _key(name: str) -> str:
    """Labels match in any case and Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())


def _unified(names: list[str], key_fn: Callable[[str], str] = _key) -> list[str]:
    """Gives names with one key one of their spellings: a composed one, if there is any."""
    ranked = sorted(set(names), key=lambda name: (name != _composed(name), name), reverse=True)
    spellings = {key_fn(name): name for name in ranked}
    return [spellings[key_fn(name)] for name in names]
