"""Reads messages in the formats of today's assistants, and turns a chat into decisions."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError
from qlda_jax.data.tables import as_list, as_nested, as_text, is_blank, key_of, list_names, times
from qlda_jax.text.tokens import fold

Message = tuple[str, str]  # Its role, in lower case, and its text.

# Keys of a message, and so columns of a row per message. Earlier ones win.
ROLE_KEYS = (
    *(f"{who}{kind}" for who in ("speaker", "sender", "author") for kind in ("role", "type")),
    *("speaker", "from", "sender", "author", "who", "participant", "actor", "direction"),
)
TEXT_KEYS = (
    *("content", "text", "value", "message", "body", "utterance", "messagetext", "messagebody"),
    *("msg", "comment", "parts"),
)
CALL_KEYS = ("refusal", "toolcalls", "functioncall")
INSTRUCTIONS = frozenset({"system", "developer"})
ASSISTANT, TOOL = "assistant", "tool"
MAX_NESTING = 32  # Of a call's arguments, and of a result.

_TIME_KEYS = ("timestamp", "createdat", "createtime", "sentat", "created", "time", "ts", "date")
_MODEL = frozenset({ASSISTANT, "gpt", "chatgpt", "model", "ai", "function_call", "tool_call"})
_STAFF = frozenset({"agent", "bot", "chatbot", "support", "operator", "staff", "admin", "rep"})
_STAFF |= {"representative", "advisor", "adviser", "support agent", "outbound", "outgoing"}
_RESULT_ROLES = frozenset({TOOL, "function", "observation", "function_response", "ipython"})
_CALL_ROLES = frozenset({"function_call", "tool_call"})
_DATA_ROLES = _RESULT_ROLES | _CALL_ROLES
_UNREAD_FIELDS = {"audio": "audio", "reasoningcontent": "reasoning", "reasoning": "reasoning"}
_UNREAD_FIELDS |= {"thinking": "reasoning", "images": "image", "attachments": "file"}
_UNREAD_TYPES = {"image": "image", "audio": "audio", "video": "video", "file": "file"}
_UNREAD_TYPES |= {"document": "file", "thinking": "reasoning", "reasoning": "reasoning"}
_UNREAD_TYPES |= {"screenshot": "image"}
_CALL_ENDINGS = ("tooluse", "call")
_RESULT_ENDINGS = ("toolresult", "calloutput", "functionresponse")
_MEDIA = ("image", "image_url", "screenshot", "audio", "document", "file")
_MEDIA_KEYS = ("source", "data", "imageurl", "inputaudio", "file", "fileid", "filedata", "fileurl")
_NO_WORDS = frozenset({"tooluseid", "toolcallid", "callid", "encryptedcontent"})


class Chat(NamedTuple):
    """Messages, and the kind of each part that holds no text, such as "image"."""

    messages: list[Message]
    unread: list[str]


class Reader:
    """Reads messages whose role and text stand under these keys, or under usual ones."""

    def __init__(self, role_key: str = "role", text_key: str = "text") -> None:
        self._role_keys = (key_of(role_key), "role", *ROLE_KEYS, "type")
        self._text_keys = TEXT_KEYS if text_key == "text" else (key_of(text_key), *TEXT_KEYS)
        self._content_keys = (*self._text_keys, *CALL_KEYS, *_UNREAD_FIELDS)

    def chat(self, cell: Any) -> Chat:
        """Reads a list of messages, from its end if their times fall."""
        if isinstance(cell, Chat):
            return cell
        chat, numbered = Chat([], []), list(enumerate(() if is_blank(cell) else as_list(cell), 1))
        fields = _fields(numbered[0][1]) if numbered else {}
        if key := next((own for own in _TIME_KEYS if fields.get(own)), None):
            backwards = times.fall([_fields(message).get(key) for _, message in numbered])
            numbered = numbered[:: -1 if backwards else 1]
        for number, message in numbered:
            if not self.add(chat, message):
                keys = list_names(message) if isinstance(message, Mapping) else "none"
                raise ValueError(
                    f"objects with a role and content, but message {number} has the keys: {keys}. "
                    "--role_column and --text_column name other keys"
                )
        return chat

    def add(self, chat: Chat, message: Any) -> bool:
        """Appends a message to a chat. Returns False if it is none."""
        if type(message) is dict and len(message) == 2:  # Most are this plain.
            role, content = message.get(self._role_keys[0]), message.get(self._text_keys[0])
            if type(role) is str and type(content) is str and role in ("user", ASSISTANT):
                chat.messages.append((role, content))
                return True
        fields = _fields(message)
        role = next((fields[key] for key in self._role_keys if fields.get(key) is not None), None)
        if isinstance(role, Mapping):
            role = next(filter(None, map(_fields(role).get, ("role", "type", "name"))), None)
        if is_blank(role) or not isinstance(role, str | int | float):
            return False
        speaker = as_role(as_text(role))
        content = next((fields[k] for k in self._text_keys if fields.get(k) is not None), None)
        if role is fields.get("type") and _is_item(key_of(role)):
            chat.messages.extend(_part(fields, ASSISTANT, chat.unread, MAX_NESTING))
            return True
        if len(fields) > 1 and fields.keys().isdisjoint(self._content_keys):
            return False
        pieces = _content(content, speaker, chat.unread) + _calls(fields, speaker)
        chat.unread.extend(kind for key, kind in _UNREAD_FIELDS.items() if _has(fields.get(key)))
        chat.messages.extend(_joined(pieces) or [(speaker, "")])
        return True


def as_role(name: str) -> str:
    """Returns the form in which roles are compared: "Agent:" and "agent" agree."""
    return fold(name).strip().rstrip(".:")


def is_plain(role: str, cell: Any) -> bool:
    """Whether a table's cell is the whole text of a message as it stands."""
    return isinstance(cell, str) and role not in _DATA_ROLES and not cell.startswith("[{")


def as_content(cell: Any) -> Any:
    """Returns the parts that a cell of CSV spells as JSON, or else the cell."""
    parts = as_nested(cell) if isinstance(cell, str) and cell.startswith("[{") else None
    typed = isinstance(parts, list) and all("type" in _fields(part) for part in parts)
    return parts if typed else cell


def acting_roles(role: str, found: Collection[str]) -> frozenset[str]:
    """Returns the roles that the setting `role` stands for, among those `found` in the logs."""
    named = roles_named(role)
    if acting := named.intersection(found):
        return acting
    staff = _STAFF.intersection(found) if role == ASSISTANT else frozenset()
    if len(staff) != 1:
        raise QldaError(
            f"no message has the role {role!r}. Say who acts with --role, and part several by "
            f"commas. The roles are: {list_names(sorted(found))}"
        )
    return staff


def skipped_roles(acting: Collection[str], system_prompts: bool) -> frozenset[str]:
    """Returns the roles whose messages are not read."""
    return frozenset() if system_prompts else INSTRUCTIONS.difference(acting)


def staff_among(roles: Collection[str]) -> list[str]:
    """Returns the roles that are usual names of the side that serves."""
    return sorted((_MODEL | _STAFF).intersection(roles))


def roles_named(role: str) -> frozenset[str]:
    """Returns the roles in a setting, with the other names of a model if it names one."""
    named = frozenset(map(as_role, (role, *role.split(","))))
    return named | _MODEL if named & _MODEL else named


def turns_of(messages: Iterable[Message], acting: Collection[str]) -> list[str]:
    """Returns observation, action, ..., observation. Messages in a row from one side are joined."""
    turns: list[list[str]] = [[]]
    for speaker, text in messages:
        if (speaker in acting) == len(turns) % 2:
            turns.append([])
        turns[-1].append(text)
    return ["\n".join(turn) for turn in turns] + [""] * (1 - len(turns) % 2)


def _fields(message: Any) -> dict[str, Any]:
    if not isinstance(message, Mapping):
        return {}
    # A data frame made of messages has NaN where one lacks a key.
    return {key_of(k): None if isinstance(v, float) and v != v else v for k, v in message.items()}


def _has(value: Any) -> bool:
    return len(value) > 0 if hasattr(value, "__len__") else bool(value)


def _is_item(kind: str) -> bool:
    """OpenAI's Responses API lists calls, results and reasoning beside the messages."""
    return kind == "reasoning" or kind.endswith((*_CALL_ENDINGS, *_RESULT_ENDINGS))


def _content(content: Any, speaker: str, unread: list[str]) -> list[Message]:
    if speaker in _RESULT_ROLES:
        return [(speaker, _result(content, unread, MAX_NESTING))]
    if speaker in _CALL_ROLES and isinstance(call := _decoded(content), Mapping | list):
        return [(speaker, _call(own)) for own in (call if isinstance(call, list) else [call])]
    return _part(content, speaker, unread, MAX_NESTING)


def _calls(fields: dict[str, Any], speaker: str) -> list[Message]:
    refusal, listed, single = map(fields.get, CALL_KEYS)
    calls = [*(as_list(listed) if _has(listed) else ()), *[as_nested(single)] * _has(single)]
    said = [refusal] if isinstance(refusal, str) and refusal else []
    return [(speaker, text) for text in (*said, *map(_call, calls))]


def _part(part: Any, speaker: str, unread: list[str], depth: int) -> list[Message]:
    """Reads content: text, a typed part, or a list of them. A tool's result is the tool's."""
    if isinstance(part, str) or part is None:
        return [(speaker, part)] if part else []
    _check_depth(depth)
    if isinstance(part := as_nested(part), list | tuple):
        return [piece for own in part for piece in _part(own, speaker, unread, depth - 1)]
    if not isinstance(part, Mapping):
        return [(speaker, as_text(part))]
    fields = {key: value for key, value in _fields(part).items() if value is not None}
    kind = key_of(str(fields.get("type", "")))
    for key in () if kind else fields:  # Gemini and Bedrock name a part by its one key.
        if key.endswith((*_CALL_ENDINGS, *_RESULT_ENDINGS)):
            kind, fields = key, _fields(fields[key])
            break
    if kind.endswith(_CALL_ENDINGS):
        # A provider's own tool is named by its type, and may carry its result along.
        called = [(speaker, _call({"name": fields.get("type")} | fields))]
        results = filter(_has, map(fields.get, ("output", "outputs", "results")))
        unread.extend(["image"] * (kind == "imagegenerationcall"))
        return called + [(TOOL, _result(own, unread, depth - 1)) for own in results]
    if kind.endswith(_RESULT_ENDINGS):
        keys = ("content", "output", "response", "result")
        result = next((fields[key] for key in keys if fields.get(key) is not None), None)
        return [(TOOL, _result(result, unread, depth - 1))]
    names = "thinking" if fields.get("thought") is True else kind or " ".join(fields)
    lost = next((own for word, own in _UNREAD_TYPES.items() if word in names), None)
    for key in () if lost else ("text", "refusal", "parts", "content", "value"):
        if key in fields:
            return _part(fields[key], speaker, unread, depth - 1)
    unread.append(lost or "other")
    return []


def _call(call: Any) -> str:
    """Returns a call's name and arguments, spelled alike in every format, and without its id."""
    fields = _fields(call)
    fields = _fields(fields.get("function") or fields.get("custom")) or fields
    if not isinstance(name := fields.get("toolname") or fields.get("name"), str):
        raise ValueError("a name in each tool call")
    keys = ("arguments", "input", "args", "parameters", "action", "queries", "code")
    arguments = next((fields[key] for key in keys if fields.get(key) is not None), None)
    return f"{name}({_spelled(_decoded(arguments), MAX_NESTING)})"


def _result(content: Any, unread: list[str], depth: int) -> str:
    _check_depth(depth)
    content = content if isinstance(content, str) else as_nested(content)
    items = content if isinstance(content, list) else [content]
    if not any(map(_is_part, items)):
        return _spelled(_decoded(content), MAX_NESTING)
    said = []
    for item in items:
        parts = _part(item, TOOL, unread, depth - 1) if _is_part(item) else [(TOOL, item)]
        said += [_spelled(_decoded(own), MAX_NESTING) for _, own in parts]
    return "\n".join(said)


def _is_part(item: Any) -> bool:
    fields = {key: value for key, value in _fields(item).items() if value is not None}
    kind = str(fields.get("type", "text" if len(fields) == 1 else ""))
    if kind.endswith("text"):
        return "text" in fields
    # Data of a tool's own may have such a type too, as in a listing of files.
    return kind.endswith(_MEDIA) and not fields.keys().isdisjoint(_MEDIA_KEYS)


def _decoded(value: Any) -> Any:
    """A model does not always write valid JSON. Then its text is read as it stands."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value)
        except ValueError, RecursionError:
            pass
    return value


def _spelled(value: Any, depth: int) -> str:
    """Returns data as plain words, since JSON's escapes would stick to them."""
    if isinstance(value, str):
        return value
    _check_depth(depth)
    if isinstance(value := as_nested(value), Mapping):
        # Parquet gives each object the keys of all, in an order of its own.
        items = sorted((str(key), own) for key, own in value.items() if own is not None)
        pairs = ((key, own) for key, own in items if key_of(key) not in _NO_WORDS)
        return ", ".join(f"{key}: {_spelled(own, depth - 1)}" for key, own in pairs)
    if isinstance(value, list | tuple):
        return ", ".join(_spelled(own, depth - 1) for own in value)
    return as_text(value)


def _check_depth(depth: int) -> None:
    if depth <= 0:
        raise ValueError(f"content nested at most {MAX_NESTING} deep")


def _joined(pieces: list[Message]) -> list[Message]:
    messages = pieces[:1]
    for speaker, text in pieces[1:]:
        if speaker == messages[-1][0]:
            text = f"{messages.pop()[1]}\n{text}"
        messages.append((speaker, text))
    return messages
