"""Groups of settings: dataclasses whose fields carry their help, their range and their default.

Flags, the Python API and config.json all come from such groups. None of them imports JAX.
"""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Mapping
from typing import Any

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError

PLUGIN = "python:MODULE:FACTORY"
TOKENIZERS = ("standard", "split_underscores", "chinese", "japanese", PLUGIN)
STEP_RULES = ("scaled", "fixed", "line_search")


def setting(
    default: Any,
    help: str,
    *,
    least: float = 0,
    most: float = math.inf,
    positive: bool = False,
    choices: tuple[str, ...] = (),
) -> Any:
    """Returns a field of a group."""
    limits = {"least": least, "most": most, "positive": positive, "choices": choices}
    return dataclasses.field(default=default, metadata={"help": help, **limits})


def column(name: str, about: str) -> str:
    """Returns a field that names a column of the user's table."""
    return setting(name, f"The column of {about}.")


def fields_of(*groups: Any) -> dict[str, dataclasses.Field]:
    """Returns the fields of groups by name."""
    return {field.name: field for group in groups for field in dataclasses.fields(group)}


def own_settings(group: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of `values` that are settings of `group`."""
    return {name: values[name] for name in fields_of(group) if name in values}


@dataclasses.dataclass(frozen=True, init=False)
class BaseConfig:
    """All the settings of a run: those given, checked, and the rest from its preset."""

    seed: int = setting(0, "Seed of every random choice.", most=2**31 - 1)
    tokenizer: str = setting("standard", "How texts are split into words.", choices=TOKENIZERS)

    def __init__(self, **given: Any) -> None:
        fields = fields_of(self)
        given = {name: _checked(fields, name, value) for name, value in given.items()}
        vars(self).update({name: field.default for name, field in fields.items()} | given)
        vars(self).update(self.preset(given) | given)

    def preset(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the defaults that follow from the settings given."""
        return {}

    def unused(self) -> dict[str, str]:
        """Returns the settings that this run would ignore, each with the reason."""
        return {}


def _checked(fields: Mapping[str, dataclasses.Field], name: str, value: Any) -> Any:
    if name not in fields:
        close = difflib.get_close_matches(name, fields, n=1)
        raise QldaError(f"unknown setting {name}" + (f" (did you mean {close[0]}?)" * len(close)))
    kind: Any = type(fields[name].default)
    limits = fields[name].metadata
    if kind in (str, bool):
        plugin = isinstance(value, str) and value.startswith(plugins.PREFIX)
        choices = limits["choices"] or (True, False) * (kind is bool)
        valid = isinstance(value, kind) and (
            not choices or (PLUGIN if plugin else value) in choices
        )
        wanted = " or ".join(map(str, choices)) or "text"
    else:
        least, most = limits["least"], limits["most"]
        valid = (
            isinstance(value, numbers.Integral if kind is int else numbers.Real)
            and not isinstance(value, bool)
            and least <= value <= most
            and value < math.inf
            and (value != 0 or not limits["positive"])
        )
        wanted = "a whole number " if kind is int else "a finite number "
        if most < math.inf:
            wanted += f"above 0 and up to {most:,}" if limits["positive"] else ""
            wanted += "" if limits["positive"] else f"from {least:,} to {most:,}"
        else:
            wanted += "above 0" if limits["positive"] else f"of at least {least}"
    if not valid:
        raise QldaError(f"{name} must be {wanted}, not {value!r}")
    return value if isinstance(value, plugins.Named) else kind(value)
