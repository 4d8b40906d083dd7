"""Reads the name of a Gymnasium environment: `[MODULE:]ID[:OPTION=VALUE,...]`."""

import ast
import json
import os
import re
from typing import Any

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.simulator import Launch, bridge

_NAME = re.compile(r"(?:(?P<module>[\w.]+):)?(?P<id>[\w./-]+)(?::(?P<options>\w+=.*))?")
_GRIDS = ("BabyAI-", "MiniGrid-")


def is_plain(name: str) -> bool:
    """Whether this is an id alone. A module is imported, and an option may name one."""
    found = _NAME.fullmatch(name)
    return bool(found and found["id"] == name)


def launch(name: str) -> Launch:
    """Returns how to launch an environment."""
    if not (found := _NAME.fullmatch(name)):
        raise QldaError("expected gym:ID or gym:MODULE:ID, then perhaps :OPTION=VALUE,...")
    # A comma inside a value, such as a list, is not followed by a name and `=`.
    pairs = re.findall(r"(\w+)=(.*?)(?:,(?=\w+=)|\Z)", found["options"] or "")
    arguments = [name.removesuffix(f":{found['options']}"), {k: _value(v) for k, v in pairs}]
    extras = {"minigrid": "minigrid"} if name.startswith(_GRIDS) else {"gymnasium": "gym"}
    made = bridge("gym_bridge", arguments, extras)
    return made._replace(path=[*made.path, os.getcwd()]) if found["module"] else made


def _value(text: str) -> Any:
    """Reads a Python literal that JSON can carry to the game. Anything else is a string."""
    try:
        json.dumps(value := ast.literal_eval({"true": "True", "false": "False"}.get(text, text)))
    except ValueError, SyntaxError, TypeError:
        return text
    return value
