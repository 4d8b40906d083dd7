"""Flags that several commands share, their parsing and their help."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from absl import flags

from qlda_jax._util.errors import QldaError
from qlda_jax._util.settings import fields_of, own_settings
from qlda_jax.envs.catalog import BUNDLED, DEFAULT_TIMEOUT
from qlda_jax.logs.settings import GAME_ONLY
from qlda_jax.runs.config import PRESETS
from qlda_jax.runs.kinds import KINDS, make_config
from qlda_jax.tutorial.labeling.settings import PRESETS as TASK_PRESETS
from qlda_jax.tutorial.multirank.settings import PRESETS as METHOD_PRESETS

_DEFINE: dict[type, Any] = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define(values: flags.FlagValues, name: str, kind: type, help: str) -> None:
    """Defines a flag that is None unless it is given."""
    _DEFINE[kind](name, None, help, flag_values=values)


def define_game(values: flags.FlagValues) -> None:
    """Defines the flags that name a game and say how to run it."""
    kinds = (
        "python:MODULE:FACTORY, text-games:CHECKOUT:NAME, twx:NAME, gym:ID, kg:FOLDER, "
        "a folder of TextWorld games, or a .z3, .z5 or .z8 file"
    )
    define(values, "game", str, f"{', '.join(BUNDLED)} (bundled), a JSON or YAML story, {kinds}.")
    define(values, "game_python", str, "The interpreter of an outside game's process.")
    timeout = f"Seconds that an outside game may take to answer. [{DEFAULT_TIMEOUT:g}]"
    define(values, "game_timeout", float, timeout)


def settings_of(kind: str) -> list[str]:
    """Returns the names of the settings that a kind of run can use."""
    idle = {"logs": GAME_ONLY, "multirank": ("tokenizer",)}.get(kind, ())
    return [name for name in fields_of(KINDS[kind].config) if name not in idle]


def define_settings(
    values: flags.FlagValues, names: Iterable[str], kind: str = "game", defaults: bool = True
) -> None:
    """Defines a flag for each named setting of a kind of run, unless there is one."""
    fields, usual = fields_of(KINDS[kind].config), make_config({}, kind)
    presets = {"game": PRESETS, "label": TASK_PRESETS, "multirank": METHOD_PRESETS}.get(kind, {})
    for name in (name for name in names if name not in values):
        default, about = getattr(usual, name), fields[name].metadata
        choices = [
            c for c in about["choices"] if kind != "logs" or c not in ("minerva", "reinforce")
        ]
        text = about["help"] + f" One of {', '.join(choices)}." * bool(choices)
        others = [
            f"; {key}: {own[name]}"
            for key, own in presets.items()
            if own.get(name, default) != default
        ]
        shown = f" [{default}{''.join(others)}]" * (defaults and default != "")
        define(values, name, type(default), text + shown)


def define_training(values: flags.FlagValues, kind: str) -> None:
    """Defines the flags of one run."""
    define(values, "workdir", str, "The run directory.")
    define(values, "explain", bool, "End by writing the run's report.")
    define_tensorboard(values)
    define_settings(values, settings_of(kind), kind)


def define_tensorboard(values: flags.FlagValues) -> None:
    """Defines --tensorboard."""
    define(values, "tensorboard", bool, "Also log each run's metrics in its folder tensorboard.")


def config_of(given: dict[str, Any], kind: str = "game") -> Any:
    """Returns the settings among the flags given, in full. A bad one is a flag error."""
    try:
        return make_config(own_settings(KINDS[kind].config, given), kind)
    except QldaError as error:
        raise flags.Error(f"--{error}") from None


def parse(values: flags.FlagValues, arguments: Sequence[str], operands: str = "") -> dict[str, Any]:
    """Returns the flags that were given, and any other arguments under the name `operands`."""
    values.set_gnu_getopt()
    try:
        # absl leaves a flagfile's byte-order mark on its first line.
        read = values.read_flags_from_files(list(arguments))
        lines = [a for a in read if not a.startswith("\ufeff#") and a != "\ufeff"]
        _, *left_over = values(["qlda", *(line.removeprefix("\ufeff") for line in lines)])
    except UnicodeDecodeError:
        raise flags.Error("a --flagfile is not UTF-8 text") from None
    if left_over and not operands:
        raise flags.Error(f"unexpected argument {left_over[0]!r}; flags look like --name=value")
    given = values.flag_values_dict() | {operands: left_over or None}
    return {name: value for name, value in given.items() if value is not None}


def require(given: dict[str, Any], *names: str) -> None:
    """Fails unless each named flag was given a value."""
    for name in names:
        if not given.get(name):
            raise flags.Error(f"--{name} is required; --help lists the flags")


def game_arguments(given: dict[str, Any]) -> tuple[str | None, float, int]:
    """Returns what follows the game's name in a call of `open_game`."""
    timeout = given.get("game_timeout", DEFAULT_TIMEOUT)
    return given.get("game_python"), timeout, given.get("max_steps", 0)


def help_text(
    command: str, description: str, values: flags.FlagValues, main: Sequence[str] = ()
) -> str:
    """Returns a command's help: the `main` flags, then the others in the order of definition."""

    def section(title: str, names: Iterable[str]) -> Iterator[str]:
        yield from ["", title] if main else [""]
        for name in names:
            start = f"  --{name} ".ljust(24)
            yield from textwrap.wrap(
                values[name].help or "", 100, initial_indent=start, subsequent_indent=" " * 24
            )

    lines = [f"usage: qlda {command} [--flag=value ...] [--flagfile=FILE]", "", description.strip()]
    lines += section("Most often needed:", main) if main else ()
    return "\n".join([*lines, *section("The rest:", (name for name in values if name not in main))])


def define_policy(values: flags.FlagValues) -> None:
    """Defines the flags that go with opening a trained run."""
    define(values, "agent", str, "The run's python:MODULE:FACTORY agent, if it has one.")
    define(values, "tokenizer", str, "The run's python:MODULE:FACTORY tokeniser, if it has one.")
    define(
        values,
        "vectors",
        str,
        "A GloVe-format file or hf:MODEL, to read unknown words as known ones.",
    )


def opening(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the flags of `define_policy` that were given."""
    return {name: given[name] for name in ("agent", "tokenizer", "vectors") if name in given}
