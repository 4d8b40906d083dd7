"""Reads rewards and outcomes. NaN is unrated, and never becomes an episode's 0.

Axes: E episodes, N rows in order of episode and step.
"""

import collections
import math
import re
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np

from qlda_jax._util.errors import QldaError, at
from qlda_jax.data import tables
from qlda_jax.data.tables import Table
from qlda_jax.data.tables.cells import number_reader
from qlda_jax.envs.protocol import MAX_REWARD
from qlda_jax.logs import people
from qlda_jax.logs.importing import columns
from qlda_jax.logs.notes import Notes
from qlda_jax.logs.settings import LogsConfig
from qlda_jax.text.tokens import fold

_UNRATED = (
    *("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "–", "—", "?"),
    *("unrated", "not rated", "not_rated", "no rating", "no_rating", "unknown"),
)
_ANSWERS = {"yes": 1.0, "no": 0.0}
_MOST_WORDS = 12  # In a message.
# Rows repeat their episode's outcome if they differ from it this much less often than by chance.
_REPEATED = 0.3


def read_values(table: Table, name: str, spelled: str) -> np.ndarray:
    """Returns each row's reward. `spelled` is the setting `outcome_words`."""
    texts = table.texts(name)
    number = number_reader(text for text in texts if not re.search(r"[^\W\de]", text))
    words = {_word(text) for text in texts if _is_word(text)}
    worth = _worth(spelled, words)
    if words <= {*_ANSWERS, *_UNRATED, *worth}:
        worth = _ANSWERS | worth
    # Among other words, "none" may be an outcome of its own.
    vague = {"none"} if words - set(_UNRATED) else set()
    worth = dict.fromkeys(set(_UNRATED) - vague, math.nan) | worth
    unknown = sorted(words - set(worth))

    def value(cell: Any) -> float:
        if isinstance(cell, str) or (spelled and isinstance(cell, int | float)):
            if (word := _word(tables.as_text(cell))) in worth:
                return worth[word]
            if word in words:
                raise ValueError(_ask(sorted(words), unknown))
        if abs(own := number(cell)) > MAX_REWARD:
            raise ValueError(f"a number within ±{MAX_REWARD:g}")
        return own

    known: dict[str, float] = {}

    def cached(cell: Any) -> float:
        if not isinstance(cell, str):
            return value(cell)
        return known[cell] if cell in known else known.setdefault(cell, value(cell))

    return np.array(table.convert(name, cached))


def one_each(
    table: Table, name: str, values: np.ndarray, episode: np.ndarray, fix: str = ""
) -> np.ndarray:
    """Returns the one value `[E]` that an episode's rows hold, however many of them hold it."""
    rows = np.flatnonzero(~np.isnan(values))
    rated, first = np.unique(episode[rows], return_index=True)
    source = np.full(episode.max() + 1, -1)
    source[rated] = rows[first]
    outcomes = np.append(values, math.nan)[source]
    if len(clashes := rows[values[rows] != outcomes[episode[rows]]]):
        row = clashes[0]
        other = table.place(source[episode[row]])
        raise table.error(row, f"{name} is not its episode's outcome: {other} has another{fix}")
    return outcomes


def at_the_end(outcomes: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Returns rewards `[N]` that pay each episode's outcome at its last step."""
    reward = np.zeros(length.sum())
    reward[np.cumsum(length)[length > 0] - 1] = outcomes[length > 0]
    return reward


def step_rewards(
    table: Table,
    name: str,
    order: np.ndarray,
    episode: np.ndarray,
    config: LogsConfig,
    notes: Notes,
) -> np.ndarray:
    """Returns the rewards `[N]` of decisions, with NaN at the end of an unrated episode."""
    values, length = read_values(table, name, config.outcome_words), np.bincount(episode)
    if config.rewards == "outcome":
        return at_the_end(one_each(table, name, values, episode), length)
    reward, last = values[order], np.cumsum(length) - 1
    is_last, unrated = np.zeros(len(order), bool), np.repeat(np.isnan(reward[last]), length)
    is_last[last] = True
    paid_early = ~is_last & (np.nan_to_num(reward) != 0)
    if config.rewards == "auto":
        if (row := _repeats(reward, episode[order])) is not None:
            raise table.error(
                order[row],
                f"episodes repeat one {name} on their rows. Set --rewards=outcome to count it "
                "once, or --rewards=steps to add the rows up",
            )
        if (paid_early & unrated).any() and not (paid_early & ~unrated).any():
            raise table.error(
                order[last[episode[order[np.argmax(paid_early)]]]],
                f"{name} is blank on an episode's last row, but not on an earlier one. Set "
                "--rewards=outcome if that one is the outcome, or write 0 if that is meant",
            )
    if (paid_early & ~unrated).any():
        notes.append(f"An episode's return is the sum of {name} over its rows.")
    return np.where(is_last, reward, np.nan_to_num(reward))


def joined(
    names: Sequence[str], id_column: str, config: LogsConfig, notes: Notes
) -> tuple[np.ndarray, list[people.Person]]:
    """Returns the outcomes `[E]` that the second file holds for these ids, and its people."""
    names = list(map(_whole, names))
    with at(config.outcomes):
        table, ids, name = columns.read_outcomes(config, id_column)
        code, listed = tables.numbered(map(_whole, table.convert(ids, tables.as_id)))
        values = one_each(table, name, read_values(table, name, config.outcome_words), code)
        for other in sorted(set(table.columns) - {ids, name}) if tables.key_of(ids) == "id" else ():
            shared = {_whole(str(cell).strip()) for cell in table.columns[other]}.intersection(
                names
            )
            if 2 * len(shared) > len(listed):
                raise QldaError(
                    f"{ids} and {other} may each name the chat. Keep the one that does, "
                    f"under the name {id_column}"
                )
        place = {own: index for index, own in enumerate(listed)}
        partner = np.array([place.get(own, -1) for own in names])
        if partner.max() < 0:
            raise QldaError(
                f"no {ids} is among the logs' {id_column}: it has {listed[0]!r}, "
                f"and they have {names[0]!r}. --episode_column names another column"
            )
    notes.append(f"The outcome is {name} of a second file, whose {ids} is joined to {id_column}.")
    notes.left_out(len(set(listed) - set(names)), "id", "of the second file that the logs lack")
    if missing := int(np.sum(partner < 0)):
        notes.append(f"The second file lacks the ids of {missing:,} of the episodes.")
    found = people.people_in(table, (ids, name), code)
    persons = [own._replace(codes=np.append(own.codes, 0)[partner]) for own in found]
    return np.append(values, math.nan)[partner], persons


def _whole(name: str) -> str:
    """pandas writes the id 7 as 7.0 if its column has a blank."""
    return name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name


def _repeats(reward: np.ndarray, episode: np.ndarray) -> int | None:
    """Returns a row that repeats its episode's last value, if that is the rule in these logs."""
    rows = np.flatnonzero(~np.isnan(reward))
    is_final = np.diff(episode[rows], append=-1) != 0
    early, finals = rows[~is_final], rows[is_final]
    own, final = reward[early], reward[finals[np.searchsorted(finals, early)]]
    if not (repeated := (own == final) & (own != 0)).any():
        return None
    counts = [collections.Counter(side.tolist()) for side in (own, final)]
    by_chance = 1 - sum(n * counts[1][value] for value, n in counts[0].items()) / len(own) ** 2
    # One value on all rows is a cost per step, unless shorter episodes show that it is a rating.
    alike = np.all(own == final) and own[0] > 0 and np.ptp(reward[finals]) > 0
    if alike or np.mean(own != final) < _REPEATED * by_chance:
        return int(early[repeated.argmax()])
    return None


def _word(text: str) -> str:
    return " ".join(fold(text).split()).rstrip(".") or text.strip()


def _is_word(text: str) -> bool:
    """Whatever is not spelled as a number, such as solved, 4/5 or 👍."""
    word = _word(text)
    spelled = re.fullmatch(r"[-+\u2212]?[\d., ]*\d[\d., ]*(e[-+]?\d+)?", word)
    return word not in ("", "true", "false") and not spelled


def _worth(spelled: str, words: set[str]) -> dict[str, float]:
    if not spelled:
        return {}
    if "=" not in spelled:
        good = _word(spelled)
        if good not in words:
            listed = tables.list_names(sorted(words))
            raise QldaError(f"--outcome_words: no outcome is {spelled!r} (found: {listed})")
        others = words - {good} - (set(_UNRATED) - {"none"})
        return {good: 1.0} | (dict.fromkeys(others, 0.0) if len(others) == 1 else {})
    entry, number = r"([^=]+)=([^,=]*)(?:,|$)", number_reader(())
    try:
        if not re.fullmatch(f"(?:{entry})+", spelled):
            raise ValueError
        return {_word(word): number(worth) for word, worth in re.findall(entry, spelled)}
    except ValueError:
        raise QldaError(f"--outcome_words={spelled}: expected WORD=NUMBER,WORD=NUMBER") from None


def _ask(words: list[str], unknown: list[str]) -> str:
    if len(unknown) > _MOST_WORDS:
        return "a finite number. --reward_column names another column"
    listed = [word[:40] for word in words if word in unknown or word not in _UNRATED]
    flag = shlex.quote("--outcome_words=" + ",".join(f"{word}=NUMBER" for word in listed))
    short = "; or name just the good word" * (len(listed) == 2)
    return f"a finite number. Say what words are worth: {flag}, with no number for unrated{short}"
