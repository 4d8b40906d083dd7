"""Names of users' own code: `python:MODULE:FACTORY`."""

import importlib
import os
import pathlib
import re
import sys
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError

PREFIX = "python:"


class Plugin(NamedTuple):
    """A function in a module, and the folder to search first for that module."""

    folder: str
    module: str
    factory: str


class Named(str):
    """The name under which a user's object is recorded. Until then it carries the object."""

    target: Any

    @classmethod
    def of(cls, target: Any) -> Named:
        """Names an object by its fields, so that a resumed run notices a change in them."""
        name = cls(
            f"{PREFIX}{type(target).__module__}:{re.sub(' at 0x[0-9a-f]+', '', repr(target))}"
        )
        name.target = target
        return name


def parse_plugin(name: str) -> Plugin:
    """Splits a name whose MODULE is importable from the working directory, or is a .py file."""
    module, _, factory = name.removeprefix(PREFIX).rpartition(":")
    if not module or not factory.isidentifier():
        raise QldaError(f"{name}: expected python:MODULE:FACTORY")
    if not module.endswith(".py"):
        return Plugin(os.getcwd(), module, factory)
    file = pathlib.Path(module).expanduser().resolve()
    if not file.is_file():
        raise QldaError(f"{name}: there is no file {module}")
    return Plugin(str(file.parent), file.stem, factory)


def call_factory(name: str, *arguments: Any) -> Any:
    """Imports and calls the factory that `name` stands for, so the name must be trusted."""
    if isinstance(name, Named):
        return name.target
    plugin = parse_plugin(name)
    sys.path.insert(0, plugin.folder)
    try:
        return getattr(importlib.import_module(plugin.module), plugin.factory)(*arguments)
    except Exception as error:
        raise QldaError(f"{name}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(plugin.folder)
