"""Tables of settings: dataclasses whose fields carry their help, their range and their defaults.

Flags, the Python API and config.json all come from such a table. It does not import JAX.
"""

import dataclasses
import difflib
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from qlda_jax._util import plugins
from qlda_jax._util.errors import QldaError

PLUGIN = "python:MODULE:FACTORY"
Table = TypeVar("Table")


def setting(
    default: Any,
    help: str,
    *,
    least: float = 0,
    most: float = math.inf,
    positive: bool = False,
    choices: tuple[str, ...] = (),
    only: str = "",
    **layers: Any,
) -> Any:
    """Returns a field. `only` names the one command that uses it; `layers` hold other defaults."""
    limits = {"least": least, "most": most, "positive": positive, "choices": choices}
    metadata = {"help": help, "only": only, "layers": layers, **limits}
    return dataclasses.field(default=default, metadata=metadata)


def fields_of(table: Any) -> dict[str, dataclasses.Field]:
    """Returns a table's fields by name."""
    return {field.name: field for field in dataclasses.fields(table)}


def fill(table: type[Table], settings: Mapping[str, Any], layers: Iterable[Any] = ()) -> Table:
    """Checks `settings`, and lays them over the defaults. A later layer wins over an earlier."""
    fields = fields_of(table)
    values = {name: _checked(fields, name, value) for name, value in settings.items()}
    for layer in reversed(list(layers)):
        for name, field in fields.items():
            if isinstance(layer, str) and layer in field.metadata["layers"]:
                values.setdefault(name, field.metadata["layers"][layer])
    return table(**values)


def own_settings(table: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of `values` that are settings of `table`."""
    return {name: values[name] for name in fields_of(table) if name in values}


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
    return kind(value)
