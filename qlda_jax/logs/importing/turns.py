"""Turns the rows of each shape of logs into decisions.

Axes: E episodes in the order of their ids, N decisions in order of episode and step.
"""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qlda_jax.data import splits, tables
from qlda_jax.data.tables import Table
from qlda_jax.envs.protocol import MAX_ACTIONS, MAX_CHARACTERS
from qlda_jax.logs.importing import chats, columns, ordering, outcomes
from qlda_jax.logs.notes import Notes
from qlda_jax.logs.settings import LogsConfig

_UNREAD = {"image": "image", "audio": "audio clip", "video": "video", "file": "attached file"}
_UNREAD |= {"reasoning": "reasoning block", "other": "other non-text part"}


class Turns(NamedTuple):
    """All episodes of a table, rated or not."""

    ids: list[str]  # [E]
    episode: np.ndarray  # Of each row of the table.
    length: np.ndarray  # [E]; 0 for a chat without a reply
    observations: list[str]  # [N]
    actions: list[str]  # [N]
    reward: np.ndarray | None = None  # [N], NaN at an unrated episode's end
    rows: np.ndarray | None = None  # [N] where each decision stands, if it has a row
    candidates: list[list[str]] | None = None  # [N]
    roles: dict[str, int] = {}  # noqa: RUF012  Messages by role.
    acting: frozenset[str] = frozenset()
    acts: np.ndarray | None = None  # Of each row, if it is a message.


def of_decisions(table: Table, column: dict[str, str], config: LogsConfig, notes: Notes) -> Turns:
    """Reads a row per decision."""
    ids, episode = _sorted_ids(table.convert(column["episode"], tables.as_id))
    order = ordering.in_order(table, column.get("step"), episode, config.dates, notes, ties=False)
    length, rows = np.bincount(episode), order.tolist()
    if "step" not in column and length.max() > 1 and (keys := columns.time_columns(table.header)):
        name = table.header[keys[0]]
        notes.append(f"Rows are taken in the file's order. --step_column can order them by {name}.")

    def ordered(purpose: str, read: Any) -> list[Any]:
        return list(map(table.convert(column[purpose], read).__getitem__, rows))

    observations, actions = ordered("observation", _as_passage), ordered("action", _as_passage)
    for step in (np.cumsum(length) - 1)[length == 1].tolist():
        if not observations[step] and not actions[step]:
            name = ids[episode[rows[step]]]
            raise table.error(rows[step], f"episode {name!r} has no text; remove any row of totals")
    reward = None
    if "reward" in column:
        reward = outcomes.step_rewards(table, column["reward"], order, episode, config, notes)
    candidates = ordered("candidates", _as_candidates) if "candidates" in column else None
    return Turns(ids, episode, length, observations, actions, reward, order, candidates)


def of_chats(table: Table, column: dict[str, str], config: LogsConfig, notes: Notes) -> Turns:
    """Reads a row per chat."""
    reader = chats.Reader(config.role_column, config.text_column)
    read = table.convert(column["messages"], reader.chat)
    if table.find(config.episode_column):
        ids, episode = _sorted_ids(table.convert(column["episode"], tables.as_id))
    else:
        ids, episode = _sorted_ids(splits.content_ids(chat.messages for chat in read))
    first = np.unique(episode, return_index=True)[1]
    for row in np.flatnonzero(first[episode] != np.arange(len(read))).tolist():
        if read[row] != read[first[episode[row]]]:
            raise table.error(row, f"another chat has the id {ids[episode[row]]!r}")
    notes.left_out(len(read) - len(ids), "row", "repeating another's id and messages")
    turns = _decide(table, [read[row] for row in first], ids, episode, config, notes)
    if "reward" not in column:
        return turns
    values = outcomes.read_values(table, column["reward"], config.outcome_words)
    values = outcomes.one_each(table, column["reward"], values, episode)
    return turns._replace(reward=outcomes.at_the_end(values, turns.length))


def of_messages(table: Table, column: dict[str, str], config: LogsConfig, notes: Notes) -> Turns:
    """Reads a row per message. It adds the column that orders them to `column`."""
    ids, episode = _sorted_ids(table.convert(column["episode"], tables.as_id))
    if config.step_column == "step" and "step" not in column:
        column |= {"step": own} if (own := ordering.find_column(table, episode)) else {}
    order = ordering.in_order(table, column.get("step"), episode, config.dates, notes, ties=True)
    speakers, names = tables.numbered(table.convert(column["role"], tables.as_name))
    roles = list(map(chats.as_role, names))
    sent = order[_were_sent(table, column, episode, config, notes)[order]]
    read, source = _chats_of_rows(table, column, [roles[own] for own in speakers], sent, episode)
    turns = _decide(table, read, ids, episode, config, notes)
    acting_rows = np.array([role in turns.acting for role in roles])[speakers]
    if config.step_column and "step" not in column:
        ordering.check_direction(table, episode, acting_rows, config.dates)
    speaker, names = tables.numbered(role for chat in read for role, _ in chat.messages)
    skipped = chats.skipped_roles(turns.acting, config.system_prompts)
    heard = np.array([name not in skipped for name in names])[speaker]
    acts, source = np.array([name in turns.acting for name in names])[speaker][heard], source[heard]
    follows = np.append(False, acts[:-1] & (np.diff(episode[source]) == 0))
    turns = turns._replace(rows=source[acts & ~follows], acts=acting_rows)
    if "reward" not in column:
        return turns
    return turns._replace(reward=_message_rewards(table, column, turns, order, config, notes))


def _were_sent(
    table: Table, column: dict[str, str], episode: np.ndarray, config: LogsConfig, notes: Notes
) -> np.ndarray:
    """Returns which rows are neither notes for colleagues nor repeats from another export."""
    sent = np.ones(len(episode), bool)
    for key, marks in columns.NOTE_MARKS.items():
        if name := table.find(key):
            marked = np.array([str(c).strip().lower() in marks for c in table.columns[name]])
            # A chat that is marked all through is a private one.
            marked &= (np.bincount(episode, ~marked) > 0)[episode]
            notes.left_out(int(marked.sum()), "internal note", f"as {name} marks them")
            sent &= ~marked
    if "step" not in column or config.rewards == "steps":
        return sent
    times, seen, before = table.columns[column["step"]], set(), sent.sum()
    hashes = np.fromiter(map(hash, map(str, times)), np.int64) ^ episode
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    for row in np.flatnonzero(counts[which] > 1).tolist():
        cells = str([own[row] for own in table.columns.values()])
        # Within one day, a speaker may well say a thing twice.
        if cells in seen and re.search(
            r"\d:\d|^[\d.]+$", str(times[row]).removesuffix(" 00:00:00")
        ):
            sent[row] = False
        seen.add(cells)
    notes.left_out(int(before - sent.sum()), "row", "repeating another's time, speaker and text")
    return sent


def _chats_of_rows(
    table: Table, column: dict[str, str], roles: list[str], order: np.ndarray, episode: np.ndarray
) -> tuple[list[chats.Chat], np.ndarray]:
    """Returns each episode's chat, and the row of each of their messages."""
    reader, texts = chats.Reader(), table.columns[column["text"]]
    calls = {key: table.columns[own] for key in chats.CALL_KEYS if (own := table.find(key))}
    read, source = [chats.Chat([], []) for _ in range(episode.max() + 1)], []
    for row, own in zip(order.tolist(), episode[order].tolist(), strict=True):
        chat, before = read[own], len(read[own].messages)
        if not calls and chats.is_plain(roles[row], texts[row]):
            chat.messages.append((roles[row], texts[row]))
        else:
            message = {"role": roles[row], "content": chats.as_content(texts[row])}
            try:
                reader.add(chat, message | {key: cells[row] for key, cells in calls.items()})
            except ValueError as error:
                raise table.error(row, f"expected {error}") from None
        source += [row] * (len(chat.messages) - before)
    return read, np.array(source)


def _message_rewards(
    table: Table,
    column: dict[str, str],
    turns: Turns,
    order: np.ndarray,
    config: LogsConfig,
    notes: Notes,
) -> np.ndarray:
    name, episode = column["reward"], turns.episode
    values = outcomes.read_values(table, name, config.outcome_words)
    rated = ~np.isnan(values)
    if config.rewards != "steps":
        fix = ". Set --rewards=steps to add a chat's rows up"
        each = outcomes.one_each(table, name, values, episode, fix)
        if np.bincount(episode, rated).max() > 1:
            notes.append(f"{name} is repeated on a chat's rows, and counts once.")
        return outcomes.at_the_end(each, turns.length)
    notes.append(f"An episode's return is the sum of {name} over its rows.")
    # A reward goes to the latest reply, or to the first if there has been none.
    rows = np.flatnonzero(rated & (turns.length[episode] > 0))
    position, first = np.argsort(order), np.cumsum(turns.length) - turns.length
    latest = np.searchsorted(position[turns.rows], position[rows], "right") - 1
    paid = np.bincount(np.maximum(latest, first[episode[rows]]), values[rows], turns.length.sum())
    unrated = np.where(np.bincount(episode, rated) > 0, 0, np.nan)
    return paid + outcomes.at_the_end(unrated, turns.length)


def _decide(
    table: Table,
    read: Sequence[chats.Chat],
    ids: list[str],
    episode: np.ndarray,
    config: LogsConfig,
    notes: Notes,
) -> Turns:
    """What others say after the last reply precedes no decision."""
    roles = collections.Counter(role for chat in read for role, _ in chat.messages)
    acting = chats.acting_roles(config.role, roles)
    skipped = chats.skipped_roles(acting, config.system_prompts).intersection(roles)
    length, said, unanswered = [], list[str](), 0
    for own, (messages, _) in enumerate(read):
        if skipped:
            messages = [message for message in messages if message[0] not in skipped]
        *turns, _ = chats.turns_of(messages, acting)
        try:
            said += map(_as_passage, turns)
        except ValueError as error:
            row = int(np.argmax(episode == own))
            raise table.error(row, f"a turn of this chat is too long; expected {error}") from None
        length.append(len(turns) // 2)
        if turns and messages[-1][0] not in acting:
            unanswered += [role in acting for role, _ in reversed(messages)].index(True)
    notes.left_out(sum(map(roles.__getitem__, skipped)), "system prompt")
    unread = collections.Counter(itertools.chain.from_iterable(chat.unread for chat in read))
    for kind, noun in _UNREAD.items():
        notes.left_out(unread[kind], noun)
    notes.left_out(unanswered, "message", "after a chat's last reply")
    if idle := [role for role in chats.staff_among(roles) if role not in acting]:
        listed = tables.list_names(idle)
        notes.append(f"Messages of {listed} are read as observations. --role says who acts.")
    if num_empty := said[1::2].count(""):
        notes.append(f"Replies without any text or tool call: {num_empty:,}.")
    sides, counts = (said[::2], said[1::2]), dict(roles.most_common())
    return Turns(ids, episode, np.array(length), *sides, roles=counts, acting=acting)


def _sorted_ids(names: list[str]) -> tuple[list[str], np.ndarray]:
    """Returns the distinct ids, and each row's place among them."""
    codes, ids = tables.numbered(names)
    order = sorted(range(len(ids)), key=ids.__getitem__)
    return [ids[own] for own in order], np.argsort(order)[codes]


def _as_passage(cell: Any) -> str:
    if len(text := tables.as_text(cell).strip()) > MAX_CHARACTERS:
        raise ValueError(f"at most {MAX_CHARACTERS:,} characters")
    return text


def _as_candidates(cell: Any) -> list[str]:
    if len(texts := [] if tables.is_blank(cell) else tables.as_list(cell)) > MAX_ACTIONS:
        raise ValueError(f"at most {MAX_ACTIONS:,} of them")
    return list(map(_as_passage, texts))
