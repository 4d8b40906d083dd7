"""Reads and validates story files (docs/stories.md)."""

import contextlib
import dataclasses
import difflib
import gzip
import json
import math
import pathlib
import reprlib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from qlda_jax._util.errors import QldaError, at
from qlda_jax.envs.protocol import MAX_REWARD, MAX_STEPS

FORMAT_VERSION = 1
MAX_BYTES = 64 * 2**20
MAX_CHOICES = 1_000
# Thirds written as 0.333 pass; a slip in the second decimal does not.
_SUM_TOLERANCE = 2e-3
# What null stands for. Elsewhere it is an error, or the name of a passage.
_MAY_BE_NULL: dict[str, Any] = {"text": "", "title": ""}
_MAY_BE_NULL |= dict.fromkeys(("choices", "requires", "unless", "sets", "clears"), ())


@dataclasses.dataclass(frozen=True)
class Choice:
    """A written action. It is offered if all `requires` flags are set and no `unless` flag is."""

    text: str
    to: dict[str, float]
    requires: frozenset[str]
    unless: frozenset[str]
    sets: frozenset[str]
    clears: frozenset[str]


@dataclasses.dataclass(frozen=True)
class Passage:
    """A text, the reward for reaching it, and its choices (none at an ending)."""

    text: str
    reward: float
    choices: tuple[Choice, ...]


@dataclasses.dataclass(frozen=True)
class Script:
    """A valid story, as its author wrote it."""

    title: str
    start: dict[str, float]
    max_steps: int
    passages: dict[str, Passage]


class _Pairs(list[tuple[Any, Any]]):
    """A mapping as written, before repeated keys have overwritten each other."""


class _Unquoted(str):
    """A bare YAML scalar. Its field decides its type, so a choice can read `No` or `10:30`."""


class _YamlLoader(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> str:
        return node.value if node.style else _Unquoted(node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """The key `<<` merges mappings in. Own keys win, and then those of earlier mappings."""
        own, merged = _Pairs(), []
        for key, value in self.construct_pairs(node, deep):
            if not isinstance(key, _Unquoted) or key != "<<":
                own.append((key, value))
                continue
            merged += value if type(value) is list else [value]
            if not all(isinstance(other, _Pairs) for other in merged):
                problem = "<< must be followed by a mapping, or a list of mappings"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        for other in merged:
            taken = {key for key, _ in own if isinstance(key, str)}
            own += [pair for pair in other if not isinstance(pair[0], str) or pair[0] not in taken]
        return own


def read_script(path: pathlib.Path) -> Script:
    """Reads a JSON or YAML story, which may be gzipped."""
    with at(path):
        return parse_script(_load(path), default_title=path.name)


def _load(path: pathlib.Path) -> Any:
    name = path.name.lower()
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if name.endswith(".gz") else file).read(
                MAX_BYTES + 1
            )
        if len(data) > MAX_BYTES:
            raise QldaError(f"a story may be at most {MAX_BYTES >> 20} MiB")
        if name.removesuffix(".gz").endswith(".json"):
            return json.loads(data, object_pairs_hook=_Pairs)
        return yaml.load(data, _YamlLoader)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise QldaError(f"{place}: not valid JSON: {error.msg}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise QldaError(f"{place}{error.problem}") from None
    except UnicodeDecodeError as error:
        raise QldaError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except yaml.reader.ReaderError as error:
        raise QldaError(f"position {error.position}: {error.reason}; save as UTF-8 text") from None
    except RecursionError:
        raise QldaError("nested too deeply: a story has at most 6 levels") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise QldaError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def parse_script(data: Any, default_title: str = "Untitled") -> Script:
    """Validates a story given as mappings and lists."""
    story = _fields(data, ["start", "passages"], ["title", "max_steps", "format_version"])
    version = _number(story.get("format_version", 1), "format_version")
    if version != FORMAT_VERSION:
        raise QldaError(f"format_version is {version:g}; this release reads {FORMAT_VERSION}")
    max_steps = _number(story.get("max_steps", 100), "max_steps")
    if not max_steps.is_integer() or not 1 <= max_steps <= MAX_STEPS:
        raise QldaError(f"max_steps must be a whole number from 1 to {MAX_STEPS:,}")
    with at("passages"):
        written = _mapping(story["passages"], "passage")
    passages = {}
    for name, passage in written.items():
        with at(f"passage {name!r}"):
            passages[name] = _passage(passage, written)
    with at("start"):
        start = _targets(story["start"], written)
    _check_flags(passages)
    return Script(
        _text(story.get("title", ""), "title") or default_title, start, int(max_steps), passages
    )


def script_data(script: Script) -> dict[str, Any]:
    """Returns JSON data that `parse_script` turns back into `script`."""
    data = json.loads(json.dumps(dataclasses.asdict(script), default=sorted))
    return {"format_version": FORMAT_VERSION, **data}


def _passage(data: Any, names: Mapping[str, Any]) -> Passage:
    passage = _fields(data, ["text"], ["reward", "choices"])
    written = passage.get("choices") or []
    if type(written) not in (list, tuple):
        raise QldaError(f"choices must be a list, not {_show(written)}")
    if len(written) > MAX_CHOICES:
        raise QldaError(f"{len(written):,} choices; the limit is {MAX_CHOICES:,}")
    choices = []
    for number, choice in enumerate(written, 1):
        with at(f"choice {number}"):
            choices.append(_choice(choice, names))
    reward = _number(passage.get("reward", 0), "reward")
    if abs(reward) > MAX_REWARD:
        raise QldaError(f"reward {reward:g} is beyond the limit of ±{MAX_REWARD:g}")
    return Passage(_text(passage["text"], "text"), reward, tuple(choices))


def _choice(data: Any, names: Mapping[str, Any]) -> Choice:
    flag_fields = ["requires", "unless", "sets", "clears"]
    choice = _fields(data, ["text", "to"], flag_fields)
    flags = {}
    for field in flag_fields:
        value = choice.get(field, [])
        listed = value if type(value) in (list, tuple) else [value]
        flags[field] = frozenset(_text(flag, field) for flag in listed)
    return Choice(_text(choice["text"], "text"), _targets(choice["to"], names), **flags)


def _targets(data: Any, names: Mapping[str, Any]) -> dict[str, float]:
    chances = isinstance(data, _Pairs | Mapping)
    written = _mapping(data, "target") if chances else {_text(data, "a target"): 1}
    targets = {}
    for name, value in written.items():
        if name not in names:
            raise QldaError(f"there is no passage {name!r}{_hint(name, list(names))}")
        targets[name] = _number(value, f"the probability of {name!r}")
        if targets[name] < 0:
            raise QldaError(f"the probability of {name!r} is negative")
    total = sum(targets.values())
    if abs(total - 1) > _SUM_TOLERANCE:
        raise QldaError(f"probabilities sum to {total:g}, not 1")
    return {name: chance / total for name, chance in targets.items() if chance > 0}


def _check_flags(passages: Mapping[str, Passage]) -> None:
    known = {flag for p in passages.values() for choice in p.choices for flag in choice.sets}
    for name, passage in passages.items():
        for number, choice in enumerate(passage.choices, 1):
            for flag in sorted((choice.requires | choice.unless | choice.clears) - known):
                raise QldaError(
                    f"passage {name!r}: choice {number}: "
                    f"no choice sets the flag {flag!r}{_hint(flag, sorted(known))}"
                )


def _mapping(data: Any, noun: str, fold_case: bool = False) -> dict[str, Any]:
    if not isinstance(data, _Pairs | Mapping):
        raise QldaError(f"expected a mapping of {noun}s, not {_show(data)}")
    result = {}
    for key, value in data if isinstance(data, _Pairs) else data.items():
        name = _text(key, f"the name of a {noun}")
        name = name.strip().lower() if fold_case else name
        if name in result:
            raise QldaError(f"duplicate {noun} {name!r}")
        result[name] = value
    return result


def _fields(data: Any, required: list[str], optional: list[str]) -> dict[str, Any]:
    fields = _mapping(data, "field", fold_case=True)
    for name in fields:
        if name not in required + optional:
            raise QldaError(f"unknown field {name!r}{_hint(name, required + optional)}")
    for name in required:
        if name not in fields:
            raise QldaError(f"the field {name!r} is missing")
    for name in [name for name in fields.keys() & _MAY_BE_NULL if _is_null(fields[name])]:
        fields[name] = _MAY_BE_NULL[name]
    return fields


def _is_null(value: Any) -> bool:
    return value is None or (
        isinstance(value, _Unquoted) and value in ("null", "Null", "NULL", "~")
    )


def _text(value: Any, what: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise QldaError(f"{what} must be text, not {_show(value)}")
    return str(value)


def _number(value: Any, what: str) -> float:
    if isinstance(value, _Unquoted | int | float) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := float(value)):
                return number
    quoted = " (a number takes no quotes)" * (type(value) is str)
    raise QldaError(f"{what} must be a finite number, not {_show(value)}{quoted}")


def _show(value: Any) -> str:
    if isinstance(value, list | Mapping):
        return "a list" if type(value) is list else "a mapping"
    return "nothing" if value is None else reprlib.repr(value)


def _hint(name: str, known: Sequence[str]) -> str:
    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" (did you mean {folded[close[0]]!r}?)" if close else ""
