"""Deals examples into train, validation and test. Neither seed nor row order plays a part."""

import collections
import hashlib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from qlda_jax._util.errors import QldaError
from qlda_jax.data import tables

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_MARKS = {"": "", "training": TRAIN, "testing": TEST, **{n: n for n in (TRAIN, VALIDATION, TEST)}}
_MARKS |= dict.fromkeys(("valid", "val", "dev"), VALIDATION)


def as_mark(cell: Any) -> str:
    """Returns the split that a cell names, or ""."""
    if (name := tables.as_text(cell).strip().lower()) not in _MARKS:
        raise ValueError("train, validation or test")
    return _MARKS[name]


def content_ids(examples: Iterable[Any]) -> list[str]:
    """Returns distinct ids that follow from the content. Copies differ only after the colon."""
    seen: collections.Counter[str] = collections.Counter()
    ids = []
    for example in examples:
        seen[digest := _hash(repr(example)).hex()] += 1
        ids.append(f"{digest}:{seen[digest]}")
    return ids


def groups_by_pattern(ids: Sequence[str], pattern: str) -> list[str]:
    """Returns the first group that `pattern` finds in each id; the id itself if it finds none."""
    try:
        matches = list(map(re.compile(pattern).search, ids))
    except re.error as error:
        raise QldaError(f"group_pattern is no regular expression: {error}") from None
    if not any(matches):
        raise QldaError(f"group_pattern matches no episode's id, such as {ids[0]!r}")
    return [
        m[min(1, m.re.groups)] or own if m else own for m, own in zip(matches, ids, strict=True)
    ]


def marks_of_groups(groups: Sequence[str], marks: Sequence[str]) -> dict[str, str]:
    """Returns the split of each group that has a marked row."""
    split: dict[str, str] = {}
    for group, mark in zip(groups, marks, strict=True):
        if mark and split.setdefault(group, mark) != mark:
            raise QldaError(f"the group {group!r} has rows in both {split[group]} and {mark}")
    return split


class TooFewGroups(QldaError):
    """Holding out two groups for each split would leave fewer than two."""


def deal(
    groups: Sequence[str],
    marks: Sequence[str],
    validation_share: float,
    test_share: float,
    never_held_out: Collection[str] = (),
) -> list[str]:
    """Returns each example's split. A split that no mark names takes a share of train's groups."""
    split = marks_of_groups(groups, marks)
    free = {group for group in groups if split.get(group, TRAIN) == TRAIN}
    order = sorted(free, key=lambda group: (group in never_held_out, _hash(group)))
    for name, share in ((TEST, test_share), (VALIDATION, validation_share)):
        if name not in marks:
            count = max(2, math.ceil(share * len(order)))
            split |= dict.fromkeys(order[:count], name)
            order = order[count:]
    if len(order) < 2:
        raise TooFewGroups(f"{len(set(groups))} episodes or groups leave too few to train on")
    return [split.get(group, TRAIN) for group in groups]


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
