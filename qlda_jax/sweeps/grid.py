"""The members of a sweep: every combination of the swept values. It does not import JAX."""

import hashlib
import itertools
import math
import pathlib
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from qlda_jax._util.errors import QldaError
from qlda_jax.envs.catalog import name_of
from qlda_jax.runs.kinds import make_config

MAX_MEMBERS = 10_000
_LONGEST_NAME = 255
Axes = Mapping[str, Iterable[Any]]


class Member(NamedTuple):
    """One run of a sweep.

    Attributes:
      workdir: Its run directory.
      game: Its game, or its data.
      settings: The fields of `Config` that were given, swept or not.
      swept: Its value on each axis.
      kind: One of `KINDS`.
    """

    workdir: pathlib.Path
    game: Any
    settings: Mapping[str, Any]
    swept: Mapping[str, Any] = {}
    kind: str = "game"

    @property
    def config(self) -> Any:
        """Its settings in full."""
        return make_config(self.settings, self.kind)

    @property
    def seed(self) -> int:
        """Its seed, by which it is paired with members of other settings."""
        return self.swept.get("seed", self.settings.get("seed", 0))

    @property
    def size(self) -> int:
        """A rough measure of its work."""
        return getattr(self.config, "num_topics", 0)


def make_members(
    game: Any, workdir: pathlib.Path, axes: Axes, settings: Mapping[str, Any], kind: str = "game"
) -> list[Member]:
    """Returns a member per combination of values. An axis overrides a setting of its name."""
    values = {name: _axis(name, given, kind) for name, given in axes.items()}
    if not values:
        raise QldaError("a sweep needs at least one setting to sweep over")
    if (count := math.prod(map(len, values.values()))) > MAX_MEMBERS:
        raise QldaError(f"the sweep has {count:,} members; the limit is {MAX_MEMBERS:,}")
    members = []
    for combination in itertools.product(*values.values()):
        swept = dict(zip(values, combination, strict=True))
        own = {"game": game, **settings, **swept}
        members.append(Member(workdir / _folder_name(swept), own.pop("game"), own, swept, kind))
    return members


def describe(settings: Mapping[str, Any]) -> str:
    """Formats settings as `name=value,...`, sorted by name."""
    return ",".join(
        f"{name}={value}" for name, value in sorted(settings.items()) if value is not None
    )


def _axis(name: str, given: Iterable[Any], kind: str) -> list[Any]:
    listed = isinstance(given, Iterable) and not isinstance(given, str)
    if not (values := list(itertools.islice(given, MAX_MEMBERS + 1)) if listed else []):
        raise QldaError(f"{name} needs a list of values to sweep over, not {given!r}")
    if name == "game" == kind:
        if any(map(callable, values)):
            raise QldaError("games to sweep over must be names or files")
        return list(dict.fromkeys(map(name_of, values)))
    # As the setting holds them, so that 1 and 1.0 name one member.
    return list(dict.fromkeys(getattr(make_config({name: value}, kind), name) for value in values))


def _folder_name(swept: Mapping[str, Any]) -> str:
    name = urllib.parse.quote(describe(swept), safe="=,+")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 17]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
