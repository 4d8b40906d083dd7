"""Train a run for every combination of some settings, in parallel, and compare them.

For example: --sweep=num_topics=20,50,100 --sweep=seed=0,1,2,3,4
The same command again resumes the sweep. With more values it adds members, and with a larger
--num_replays it extends them all.
"""

import csv
import pathlib
import re
from typing import TYPE_CHECKING, Any

from absl import flags

from qlda_jax._util.errors import QldaError
from qlda_jax.cli import compare, options, terminal
from qlda_jax.runs.kinds import KINDS
from qlda_jax.sweeps.grid import Member, make_members

if TYPE_CHECKING:
    from qlda_jax.sweeps.results import Results

MAIN = (
    "sweep",
    "workdir",
    "game",
    "logs",
    "data",
    "simulator",
    "num_topics",
    "num_replays",
    "episodes_per_replay",
    "agent",
    "workers",
)


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    axis = (
        "NAME=VALUE,VALUE,... for a setting or for game. Repeat it for more axes. "
        "A value with a comma goes in double quotes."
    )
    flags.DEFINE_multi_string("sweep", None, axis, flag_values=values)
    for name, parser, text in (
        ("members_per_device", int, "Members vmapped on each device. [1 on a CPU, else up to 64]"),
        ("workers", int, "Programs that run side by side. [one per device, or CPU core]"),
        ("coordinator", str, "HOST:PORT of process 0, when several processes share the sweep."),
        ("num_processes", int, "How many processes share it."),
        ("process_id", int, "Which of them this is, from 0."),
        ("slurm", bool, "Take those three from the srun that started this process."),
    ):
        options.define(values, name, parser, text)
    options.define(values, "workdir", str, "The directory for the members' run directories.")
    options.define_tensorboard(values)
    options.define_game(values)
    options.define(values, "logs", str, "In place of --game: logs, to sweep over runs of fit.")
    options.define(values, "data", str, "In place of --game: a table, to sweep over runs of label.")
    options.define(values, "simulator", str, "In place of --game: one for runs of multirank.")
    for kind in KINDS:
        options.define_settings(values, options.settings_of(kind), kind)


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "sweep", "workdir")
    kinds = [kind for kind, about in KINDS.items() if about.flag in given] or ["game"]
    if len(kinds) > 1:
        raise flags.Error("give one of --game, --logs, --data and --simulator")
    kind, flag = kinds[0], KINDS[kinds[0]].flag
    axes = _parse_axes(given.pop("sweep"), kind)
    options.require(axes | given, flag)
    options.config_of(given, kind)
    workdir = given.pop("workdir")
    every = {name for other in KINDS for name in options.settings_of(other)}
    if strays := sorted(every.difference(options.settings_of(kind)) & {*given, *axes}):
        raise flags.Error(f"--{strays[0]} does not go with --{flag}")
    settings = {name: given[name] for name in given if name in every}
    try:
        members = make_members(given.get(flag), pathlib.Path(workdir), axes, settings, kind)
    except QldaError as error:
        raise flags.Error(f"--sweep: {error}") from None
    from qlda_jax.sweeps import runner

    done: dict[str, float] = {}
    with terminal.progress(len(members)) as show:

        def on_replay(member: Member, row: dict[str, Any]) -> None:
            name, total = member.workdir.name, member.config.num_replays
            done[name] = row["replay"] / total
            show(sum(done.values()), f"{name}  {terminal.describe_replay(row, kind, total)}")

        results = runner.sweep(given.pop("game", None), workdir, axes, on_replay=on_replay, **given)
    if results:
        _say_results(results, workdir)


def _parse_axes(arguments: list[str], kind: str) -> dict[str, list[Any]]:
    parsers = flags.FlagValues()
    options.define_settings(parsers, options.settings_of(kind), kind)
    options.define_game(parsers)
    axes: dict[str, list[Any]] = {}
    for argument in arguments:
        name, equals, listed = (part.strip() for part in argument.partition("="))
        words = _values(listed)
        if not equals or not words:
            raise flags.Error(f"--sweep={argument}: expected NAME=VALUE,VALUE,...")
        try:
            parse = parsers[name].parser.parse if name in parsers else str
            axes.setdefault(name, []).extend(map(parse, words))
        except ValueError:
            wanted = parsers[name].parser.flag_type()
            raise flags.Error(f"--sweep={argument}: each value must be of type {wanted}") from None
    return axes


def _values(listed: str) -> list[str]:
    """Splits at commas, but not within double quotes or among a twx game's parameters."""
    values: list[str] = []
    for word in next(csv.reader([" ".join(listed.splitlines())], skipinitialspace=True), ()):
        if values and values[-1].startswith("twx:") and re.fullmatch(r"\w+=\w+", word.strip()):
            values[-1] += f",{word.strip()}"
        elif word.strip():
            values.append(word.strip())
    return values


def _say_results(results: Results, workdir: str) -> None:
    compare.say_results(results)
    terminal.say(f"Saved in {workdir}: results.csv, members.csv and curves.png")
    if failed := [row for row in results.members if row["failure"]]:
        for row in failed:
            terminal.say(f"qlda: {row['workdir']}: {row['failure']}", error=True)
        raise QldaError(f"{len(failed)} of {len(results.members)} members failed")
