"""Other columns that have one value per episode, and what their names say of when it was set."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from qlda_jax._util.errors import QldaError
from qlda_jax.data import tables
from qlda_jax.logs import people
from qlda_jax.logs.settings import LogsConfig

BEFORE, UNKNOWN, LATER, OUTCOME = "before", "unknown", "later", "outcome"
_WORDS = {
    OUTCOME: "rating ratings csat nps ces stars reward outcome outcomes resolved resolution solved "
    "satisfaction converted conversion",
    # The last are other names for the reply itself.
    LATER: "score result status closed final end ended after duration handle handling cost tokens "
    "turns length feedback comment sentiment refund refunded escalated reopened churned "
    "template macro reply replies response action tool",
    BEFORE: "tier plan segment region country language locale channel platform device browser "
    "week weekday month quarter year day hour shift age tenure brand site store task",
}
_EARLIER = {"previous", "prev", "prior", "past", "last", "initial", "baseline", "credit", "lead"}
_TIME = re.compile(r"[\d\s./+TZ-]+:[\d\s.:+Z-]+")
_MOST_VARYING = 0.02  # The share of rows that may differ from the rest of their episode.


class Trait(NamedTuple):
    """One column. Its arrays are over the episodes, and hold what those of `tables.Tag` do."""

    column: str
    named: bool  # By --covariates.
    codes: np.ndarray
    amounts: np.ndarray | None

    def select(self, kept: np.ndarray) -> Trait:
        """Returns the column for some episodes."""
        amounts = None if self.amounts is None else self.amounts[kept]
        return self._replace(codes=self.codes[kept], amounts=amounts)


def timing(name: str) -> str:
    """Returns when a column of this name is filled in, as far as the name tells."""
    words = set(people.words_of(name))
    for when, known in _WORDS.items():
        if words & set(known.split()):
            return UNKNOWN if when != BEFORE and words & _EARLIER else when
    return BEFORE if people.kind_of(name) else UNKNOWN


def listed(names: str) -> dict[str, str]:
    """Returns the columns of a setting, by their keys."""
    return {tables.key_of(name): name.strip() for name in names.split(",") if name.strip()}


def may_matter(config: LogsConfig, name: str, cell: str) -> bool:
    """Whether a column with this first cell may have come before the replies, and be of use."""
    if (key := tables.key_of(name)) in listed(config.covariates):
        return True
    early = timing(name) in (BEFORE, UNKNOWN)
    return early and key not in listed(config.ignore_columns) and not _TIME.fullmatch(cell)


def traits_in(
    table: tables.Table, used: Collection[str], episode: np.ndarray, config: LogsConfig
) -> list[Trait]:
    """Returns the columns that could be covariates. `episode` is each row's."""
    wanted, ignored, found = listed(config.covariates), listed(config.ignore_columns), []
    for key, name in (wanted | ignored).items():
        if key not in table.header:
            raise QldaError(
                f"there is no column {name} (found: {tables.list_names(table.header.values())})"
            )
        if key in wanted and key in ignored:
            raise QldaError(f"{name} is among both the covariates and the ignored columns")
        if key in wanted and timing(table.header[key]) == OUTCOME:
            raise QldaError(
                f"{name} seems to be an outcome, and adjusting for one hides what replies change. "
                f"If it was known before the chat, rename it to prior_{name}"
            )
    for name, tag in table.others(used, lambda *column: may_matter(config, *column)):
        named = wanted.pop(tables.key_of(name), None) is not None
        rows = people.last_rows(tag.codes, episode)
        codes = np.append(tag.codes, 0)[rows]
        differs = (tag.codes != 0) & (tag.codes != codes[episode])
        if differs.mean() <= _MOST_VARYING:
            is_amount = tag.amounts is not None and not people.is_id(name)
            amounts = np.append(tag.amounts, np.nan)[rows] if is_amount else None
            found.append(Trait(name, named, codes, amounts))
        elif named:
            cause = f"{name} changes within an episode, so it was not known before the chat"
            raise table.error(int(np.argmax(differs)), cause)
    for name in wanted.values():
        raise QldaError(f"{name} can be no covariate: it is empty, no short value, or has a role")
    return found
