"""Works out what a row of logs is, and which column holds what."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError
from qlda_jax.data import tables
from qlda_jax.data.tables import Header, Table, key_of, list_names
from qlda_jax.logs import people
from qlda_jax.logs.importing import chats, traits
from qlda_jax.logs.settings import LogsConfig

DECISIONS, CHATS, MESSAGES = "decision", "chat", "message"
_PURPOSES = (
    *("episode", "observation", "action", "reward"),
    *("step", "split", "candidates", "messages", "role", "text", "group"),
)
_TALKS = ("conversation", "chat", "dialogue", "dialog", "ticket", "thread", "session", "case")
_IDS = tuple(
    thing + ending
    for ending in ("id", "uuid", "number", "no", "#", "")
    for thing in ("episode", *_TALKS, "conv", "interaction")
)
_LISTS = (
    *("conversations", *_TALKS[:4], "traj", "trajectory", "turns", "transcript", "history"),
    *("chathistory", "contents", "utterances"),
)
_COUNTERS = ("turn", "turnid", "turnindex", "turnnumber", "messageindex", "sequence", "seq")
SERIALS = ("messageid", "msgid", "commentid", "id")
# Columns that tell a note for colleagues from a message, and their cells for a note.
NOTE_MARKS = dict.fromkeys(("public", "ispublic"), ("false", "no", "0"))
NOTE_MARKS |= dict.fromkeys(("internal", "isinternal", "private"), ("true", "yes", "1"))
# By a name's last word, best first.
_TIMES = ("timestamp", "datetime", "time", "at", "ts", "utc", "sent", "created", "date", "when")
_OUTCOMES = {"reward", "outcome", "csat", "rating", "satisfaction", "nps", "stars", "success"}
_OUTCOMES |= {"resolved", "converted", "conversion"}


class Layout(NamedTuple):
    """How a table is read.

    Attributes:
      shape: What a row is: DECISIONS, CHATS or MESSAGES.
      column: The table's name for each purpose that it serves, such as "reward".
    """

    shape: str
    column: dict[str, str]


def read(
    data: tables.Data, config: LogsConfig, also: str = "", unrated: bool = False
) -> tuple[Table, Layout]:
    """Reads the columns that logs may use, and the column `also`. `unrated` needs no outcomes."""
    finder, reader = _Finder(config, also), chats.Reader(config.role_column, config.text_column)

    def compact(cell: Any) -> Any:
        """A cell that is no chat stays, to fail with its place if the column is used."""
        try:
            return cell if tables.is_blank(cell) else reader.chat(cell)
        except ValueError:
            return cell

    needed = {finder.key[own] for own in (*_PURPOSES[:4], "messages", "role", "text")}
    request = tables.Request(
        known=finder.known(),
        needed=needed | {*chats.ROLE_KEYS, *_IDS},
        check=finder.check,
        choose=finder.choose,
        compact=dict.fromkeys(finder.keys("messages", _LISTS), compact),
        tags=lambda *column: people.may_name_someone(*column) or traits.may_matter(config, *column),
        encoding=config.encoding,
        sheet=config.sheet,
    )
    table = tables.read_columns(data, request)
    return table, finder.layout(table, unrated)


def read_outcomes(config: LogsConfig, id_column: str) -> tuple[Table, str, str]:
    """Reads the second file, and returns it with its columns of ids and of outcomes."""
    finder = _Finder(config)
    ids = (key_of(id_column), finder.key["episode"], *_IDS, "id")

    def choose(header: Header) -> list[str]:
        # A bare id may number the ratings, and then any other column may name the chat.
        bare = _among(header, ids)[:1] == ["id"]
        return [*(leaves(header) if bare else _among(header, ids)), *finder.outcomes(header)]

    def check(header: Header) -> None:
        if not _among(header, ids):
            raise QldaError(f"there is no column {id_column} (found: {_found(header)})")

    request = tables.Request(
        finder.known(), ids, check, choose, {}, people.may_name_someone, config.encoding
    )
    table = tables.read_columns(config.outcomes, request)
    return table, _spelled(table, _among(table.header, ids))[0], finder.outcome(table)


def guessed(layout: Layout, config: LogsConfig) -> dict[str, str]:
    """Returns the columns that were found under another name than the settings give."""
    given = {purpose: key_of(getattr(config, f"{purpose}_column")) for purpose in layout.column}
    return {p: name for p, name in layout.column.items() if key_of(name) != given[p]}


def leaves(header: Header) -> Header:
    """Returns the columns that hold no objects, the least nested first."""
    outer = {key.rpartition(".")[0] for key in header}
    inner = (key for key in header if key not in outer)
    return {key: header[key] for key in sorted(inner, key=lambda key: key.count("."))}


def time_columns(header: Header) -> list[str]:
    """Returns the keys of the columns that may order messages, the likeliest first."""
    last = {key: people.words_of(name)[-1] for key, name in header.items()}
    times = [key for word in _TIMES for key in header if last[key] == word]
    later = [key for key in times if re.search("updat|modif|edit|clos|solv|read|due|respon", key)]
    return [*_among(header, _COUNTERS), *(key for key in times if key not in later)]


class _Finder:
    """A column that a flag names must be there. Otherwise its usual names are tried."""

    def __init__(self, config: LogsConfig, also: str = "") -> None:
        self._config, self._also = config, key_of(also)
        self._name = {purpose: getattr(config, f"{purpose}_column") for purpose in _PURPOSES}
        self.key = {purpose: key_of(name) for purpose, name in self._name.items()}
        self._given = {p for p, name in self._name.items() if name != (p if p != "group" else "")}

    def keys(self, purpose: str, others: Iterable[str] = ()) -> list[str]:
        """Returns the keys that a purpose's column may have, the likeliest first."""
        return [self.key[purpose], *(() if purpose in self._given else others)]

    def known(self) -> set[str]:
        """Returns the keys that tell a header."""
        usual = (*_IDS, *_LISTS, *chats.ROLE_KEYS, *chats.TEXT_KEYS, *_OUTCOMES, *_TIMES, "id")
        return {*self.key.values(), *usual} - {""}

    def check(self, header: Header) -> None:
        """Raises unless the header allows some shape."""
        if self._decisions(header) or self._lists(header) or all(self._speech(header)):
            return
        halves = [p for p in ("observation", "action") if self.key[p] not in header]
        role, text = self._speech(header)
        if len(halves) == 1 or self._given & {"observation", "action"}:
            raise self._missing(header, halves[0])
        if "messages" in self._given:
            raise self._missing(header, "messages")
        if role or text or self._given & {"role", "text"}:
            raise self._missing(header, "text" if role else "role")
        raise QldaError(
            f"no column is known to hold the text (found: {_found(header)}). Name a chat's list of "
            "messages with --messages_column; or a message's --role_column and --text_column; or "
            "a decision's --observation_column and --action_column"
        )

    def choose(self, header: Header) -> set[str]:
        """Returns the columns that any shape still possible may use."""
        chosen = {*self.key.values(), self._also, *self._ids(header), *self.outcomes(header)}
        if self._decisions(header):
            return chosen - {self.key["role"], self.key["text"], self.key["messages"]}
        role, text = self._speech(header)
        chosen |= {*self._lists(header), "id"}
        if self.key["messages"] in header and not (role and text):
            return chosen
        return chosen | {
            *role,
            *text,
            *chats.CALL_KEYS,
            *time_columns(header),
            *SERIALS,
            *NOTE_MARKS,
        }

    def layout(self, table: Table, unrated: bool) -> Layout:
        """Returns how to read a table that has passed `check`."""
        column = {p: own for p, name in self._name.items() if (own := table.find(name))}
        shape = self._shape(table, column)
        optional = {"role", "text"} if shape == CHATS else set()
        optional |= {"reward"} if self._config.outcomes or unrated else set()
        for purpose in sorted(self._given - optional - set(column)):
            if self._name[purpose]:
                raise self._missing(table.header, purpose)
        if ids := self._episode(table, shape, set(column.values())):
            column["episode"] = ids
        if self._config.outcomes or (unrated and not self.outcomes(table.header)):
            column.pop("reward", None)
        else:
            column["reward"] = self.outcome(table)
        unused = {
            DECISIONS: ("messages", "role", "text"),
            CHATS: ("observation", "action", "step", "candidates", "role", "text"),
            MESSAGES: ("observation", "action", "candidates", "messages"),
        }
        return Layout(shape, {p: own for p, own in column.items() if p not in unused[shape]})

    def outcomes(self, header: Header) -> list[str]:
        """Returns the keys of the columns that may hold the outcome."""
        header = leaves(header)
        if own := [key for key in self.keys("reward", ["outcome"]) if key in header]:
            return own[:1]
        if "reward" in self._given:
            return []
        return [key for key, name in header.items() if _names_outcome(people.words_of(name))]

    def outcome(self, table: Table) -> str:
        """Returns the column of outcomes."""
        found = _spelled(table, self.outcomes(table.header))
        if len(found) > 1:
            raise QldaError(f"{list_names(found)}: say which is the outcome, with --reward_column")
        if not found:
            other = "" if self._config.outcomes else ", or a second file with --outcomes"
            raise QldaError(f"{self._missing(table.header, 'reward')}{other}")
        return found[0]

    def _shape(self, table: Table, column: dict[str, str]) -> str:
        """Also adds the columns that hold the text."""
        if self._decisions(table.header):
            return DECISIONS
        lists = _spelled(table, self._lists(table.header))
        roles, texts = (_spelled(table, keys) for keys in self._speech(table.header))
        read = [n for n in lists if any(isinstance(c, chats.Chat) for c in table.columns[n])]
        if len(read) > 1 and "messages" not in column:
            raise QldaError(f"{list_names(read)}: say which is the chat, with --messages_column")
        if read or not (roles and texts):
            if not read and "messages" not in column and not any(_is_list(table, n) for n in lists):
                self.check({k: name for k, name in table.header.items() if name not in lists})
            column["messages"] = (read or lists)[0]
            return CHATS
        column |= {"role": roles[0], "text": _wordiest(table, texts)}
        return MESSAGES

    def _episode(self, table: Table, shape: str, taken: set[str]) -> str | None:
        if own := table.find(self._name["episode"]):
            return own
        keys = [*self._ids(table.header), *["id"] * (shape == CHATS and "id" in table.header)]
        found = {}
        for name in (name for name in _spelled(table, keys) if name not in taken):
            try:
                found[name] = tables.numbered(table.convert(name, tables.as_id))[0]
            except QldaError:
                if shape != CHATS:
                    raise
        if shape == CHATS:  # A chat needs no id, so only a sound one is taken.
            unique = [name for name, own in found.items() if own.max() + 1 == len(own)]
            return next(iter(unique or (found if self._config.outcomes else ())), None)
        if not found:
            raise self._missing(table.header, "episode")
        first, *others = found
        if any((found[name] != found[first]).any() for name in others):
            raise QldaError(f"{list_names(found)}: say which is a chat, with --episode_column")
        return first

    def _decisions(self, header: Header) -> bool:
        has = {purpose for purpose, key in self.key.items() if key in header}
        whole = "messages" not in has or {"episode", "reward"} <= has
        return whole and {"observation", "action"} <= has

    def _ids(self, header: Header) -> list[str]:
        return [] if self.key["episode"] in header else _among(header, self.keys("episode", _IDS))

    def _lists(self, header: Header) -> list[str]:
        return _among(header, self.keys("messages", _LISTS))

    def _speech(self, header: Header) -> tuple[list[str], list[str]]:
        role, text = self.keys("role", chats.ROLE_KEYS), self.keys("text", chats.TEXT_KEYS)
        return _among(header, role), _among(header, text)

    def _missing(self, header: Header, purpose: str) -> QldaError:
        return QldaError(
            f"there is no column {self._name[purpose]} (found: {_found(header)}). "
            f"Name it with --{purpose}_column"
        )


def _among(header: Header, keys: Iterable[str]) -> list[str]:
    """Returns those of `keys` that the header has. `ticket.id` counts as `ticket_id`."""
    own = {key.replace(".", ""): key for key in header} | {key: key for key in header}
    found = list(dict.fromkeys(own[key] for key in keys if key in own))
    return [key for key in found if not any(other.startswith(f"{key}.") for other in found)]


def _is_list(table: Table, name: str) -> bool:
    return any(isinstance(tables.as_nested(cell), list) for cell in table.columns[name][:100])


def _names_outcome(words: list[str]) -> bool:
    """csat, customer_rating, meta.score and csat.value do; csat_comment and fraud_score do not."""
    if words[-1] in ("score", "value") and len(words) > 1:
        return words[-2] in (*_OUTCOMES, "meta", "metadata", "feedback")
    return words[-1] in (*_OUTCOMES, "score")


def _wordiest(table: Table, names: list[str]) -> str:
    """Beside `body`, a column `message` may hold the messages' numbers."""

    def size(name: str) -> int:
        return sum(len(str(cell or "")) for cell in table.columns[name][:1000])

    return max(names, key=size)


def _spelled(table: Table, keys: Iterable[str]) -> list[str]:
    return [own for key in keys if (own := table.find(key))]


def _found(header: Header) -> str:
    return list_names(leaves(header).values())
