"""Columns that say who took part in an episode, and whether that predicts its outcome."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from qlda_jax.data import tables

CUSTOMER, AGENT, EITHER = "customer", "agent", "either"
_WORDS = {
    CUSTOMER: "customer cust client user requester requestor account acct caller visitor contact "
    "member buyer shopper subscriber patient student guest person participant player lead "
    "kunde kunden cliente usuario email mail phone tel telephone mobile msisdn uid "
    "org organization organisation company tenant",
    AGENT: "agent assignee assigned operator rep representative advisor adviser owner handler "
    "handled staff employee tutor teacher seller worker counselor counsellor agente",
    EITHER: "speaker author sender from who",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_ID_WORDS = {"id", "uuid", "guid", "key", "number", "no", "nr", "num", "ref", "hash", "code"}
_ID_WORDS |= {"nummer"}
_NAME_WORDS = {"name", "full", "display", "login", "handle", "address", "email", "phone"}
_NAME_WORDS |= {"to", "by", "external"}
_GLUED = re.compile(f"({'|'.join(_KINDS)})({'|'.join(_ID_WORDS | _NAME_WORDS)})")  # userid
# Grouping by what was said, or by how it ended, would hide the very thing to be learned.
_NOT_PEOPLE = re.compile(
    "template|macro|intent|topic|categor|tool|action|repl|response|variant|reason|resolution|"
    "status|label|tag|comment|feedback|type|prompt|text|message|outcome|result"
)
_LEAST_UNNAMED = 30  # Distinct values in a column whose name does not say that it holds people.
_MOST_TESTED = 20_000  # Episodes.
_SHUFFLES, _MOST_AS_LARGE = 999, 9  # A test at 1%.


class Person(NamedTuple):
    """One column's view of who took part.

    Attributes:
      column: Its name.
      kind: CUSTOMER or AGENT; "" if the name does not say that it holds people.
      codes: A number per episode, equal where the cells agree; 0 is blank.
    """

    column: str
    kind: str
    codes: np.ndarray


def words_of(name: str) -> list[str]:
    """Returns the words of a column's name: meta.customerID has three."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|\(.*\)", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold()) or [""]


def kind_of(name: str) -> str:
    """Returns whom a column names: customer_id does, and customer_tier does not."""
    *words, last = words_of(name)
    glued = _GLUED.fullmatch(last)
    words += glued.groups() if glued else [last]
    if words[-2:] == ["user", "agent"]:  # A browser.
        return ""
    while len(words) > 1 and words[-1] in _ID_WORDS | _NAME_WORDS:
        if words[-1] in _KINDS and words[-2] not in _KINDS:
            break
        words.pop()
    return _KINDS.get(words[-1], "")


def is_id(name: str) -> bool:
    """Whether a column's numbers are names, and no amounts."""
    return bool(kind_of(name)) or words_of(name)[-1] in _ID_WORDS


def may_name_someone(name: str, cell: str) -> bool:
    """Whether a column with this first cell is worth comparing: it is no amount and no time."""
    if kind_of(name):
        return True
    if _NOT_PEOPLE.search(name.casefold()):
        return False
    return is_id(name) or not re.fullmatch(r"[\d\s.,:/+TZe-]+", cell)


def people_in(
    table: tables.Table, used: Collection[str], episode: np.ndarray, acts: np.ndarray | None = None
) -> list[Person]:
    """Returns the columns that may name people, each by its last cell in an episode.

    Args:
      table: The logs.
      used: Columns that hold something else.
      episode: Each row's.
      acts: In a row per message, whether the row is the acting side's.
    """
    found = []
    for name, tag in table.others(used, may_name_someone):
        kind, tags = kind_of(name), tag.codes
        if acts is not None and kind == EITHER:
            for own, side in ((AGENT, acts), (CUSTOMER, ~acts)):
                codes = _last(tags * side, episode)
                if len(np.unique(codes)) >= 5:  # Fewer are roles, and no names.
                    found.append(Person(name, own, codes))
        elif acts is not None and _differ(*(_last(tags * s, episode) for s in (acts, ~acts))):
            for own, side in ((AGENT, acts), (CUSTOMER, ~acts)):
                found.append(Person(name, kind and own, _last(tags * side, episode)))
        else:
            found.append(Person(name, AGENT if kind == EITHER else kind, _last(tags, episode)))
    return found


def predicts(person: Person, outcomes: np.ndarray, copies: np.ndarray) -> bool:
    """Whether episodes of one person end more alike than chance allows, by a permutation test.

    `copies` numbers the episodes so that copies agree. They count once.
    """
    import scipy.stats

    rows = np.sort(np.unique(copies, return_index=True)[1])
    rows = rows[person.codes[rows] != 0]
    codes = tables.numbered(person.codes[rows].tolist())[0]
    sizes = np.bincount(codes)
    if len(sizes) < (2 if person.kind else _LEAST_UNNAMED) or sizes.max() < 2:
        return False
    rng = np.random.default_rng(0)
    chosen = np.flatnonzero(sizes[codes] > 1)
    if len(chosen) > _MOST_TESTED:  # Whole people if they are many, so that their repeats stay.
        lots = rng.permutation(len(sizes))[codes] if len(sizes) > 1000 else rng.random(len(codes))
        chosen = chosen[np.argsort(lots[chosen], kind="stable")[:_MOST_TESTED]]
    ranks = scipy.stats.rankdata(outcomes[rows])
    ranks, codes = ranks - ranks.mean(), np.unique(codes[chosen], return_inverse=True)[1]
    sizes = np.bincount(codes)

    def spread(own: np.ndarray) -> float:
        return float(np.sum(np.bincount(codes, own) ** 2 / sizes) - np.sum(own**2 / sizes[codes]))

    observed, as_large = spread(ranks[chosen]), 0
    for _ in range(_SHUFFLES):
        shuffled = spread(rng.choice(ranks, len(chosen), replace=False))
        as_large += shuffled >= observed - 1e-9 * abs(observed)
        if as_large > _MOST_AS_LARGE:
            return False
    return True


def last_rows(tags: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Returns each episode's last row that is not blank, or -1."""
    rows, last = np.flatnonzero(tags), np.full(episode.max() + 1, -1)
    np.maximum.at(last, episode[rows], rows)
    return last


def _last(tags: np.ndarray, episode: np.ndarray) -> np.ndarray:
    return np.append(tags, 0)[last_rows(tags, episode)]


def _differ(ones: np.ndarray, others: np.ndarray) -> bool:
    both = (ones != 0) & (others != 0)
    return bool(2 * np.sum((ones != others) & both) > both.sum())
