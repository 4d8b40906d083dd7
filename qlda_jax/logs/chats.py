"""Turns a chat's messages into decisions."""

import json
from collections.abc import Mapping
from typing import Any


def as_list(cell: Any) -> list[Any]:
    """Returns a cell that holds a list. In CSV it is written as JSON."""
    try:
        cell = json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError):
        cell = None
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if not isinstance(cell, list | tuple):
        raise ValueError('a list, which in CSV is JSON: ["a", "b"]')
    return list(cell)


def as_messages(cell: Any) -> list[tuple[str, str]]:
    """Returns each message's role, in lower case, and its text."""
    messages = []
    for message in as_list(cell):
        fields = (
            {str(k).lower(): v for k, v in message.items()} if isinstance(message, Mapping) else {}
        )
        content = fields.get("content")
        if isinstance(content, list):  # Parts, of which only text can be read.
            parts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
            content = "\n".join(part for part in parts if isinstance(part, str))
        if content is None and fields.get("tool_calls"):
            content = json.dumps(fields["tool_calls"], ensure_ascii=False, default=str)
        elif content is None and "content" in fields:
            content = ""
        if not isinstance(fields.get("role"), str) or not isinstance(content, str):
            raise ValueError("a list of objects with a role and content")
        messages.append((fields["role"].strip().casefold(), content))
    return messages


def turns_of(messages: list[tuple[str, str]], role: str) -> list[str]:
    """Returns observation, action, ..., observation. Messages in a row from one side are joined."""
    turns: list[list[str]] = [[]]
    for speaker, text in messages:
        if (speaker == role.strip().casefold()) == len(turns) % 2:
            turns.append([])
        turns[-1].append(text)
    return ["\n".join(turn) for turn in turns] + [""] * (1 - len(turns) % 2)
