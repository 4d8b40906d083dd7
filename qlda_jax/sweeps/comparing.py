"""Puts finished runs and sweeps in one table and one figure."""

import collections
import logging
import os
import pathlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from qlda_jax._util import files, stores
from qlda_jax._util.errors import QldaError
from qlda_jax.runs.directory import SWEEP_FILE, Record, RunDirectory
from qlda_jax.runs.kinds import KINDS, make_config
from qlda_jax.runs.loop import Workdir
from qlda_jax.sweeps import tables
from qlda_jax.sweeps.curves import COSTS, plot_curves
from qlda_jax.sweeps.grid import Member
from qlda_jax.sweeps.results import Outcome, Results, group_seeds, summarize

_SELECTORS = ("task", "method", "agent", "learner", "recipe")  # They bring a preset.
_NO_SETTING = ("seed", "eval_episodes", "probe_share", "curve_share")
_log = logging.getLogger(__name__)


class _Found(NamedTuple):
    """A run, and the directory under which the user named it."""

    named: str
    workdir: pathlib.Path
    record: Record


def compare(
    workdirs: Iterable[Workdir], output: Workdir | None = None, *, against: str = "episodes"
) -> Results:
    """Compares runs and sweeps, with a row for each setting. None of them is changed.

    Args:
      workdirs: Run directories and sweeps, all of one kind.
      output: A folder for comparison.csv, .md and .tex, and the curves as .png and .pdf.
      against: What the curves are drawn against: `episodes`, `steps` or `seconds`.
    """
    if against not in COSTS:
        raise QldaError(f"against must be {' or '.join(COSTS)}, not {against!r}")
    folder = None if output is None else stores.path_of(output)
    named = [workdirs] if isinstance(workdirs, str | os.PathLike) else workdirs
    runs = list(
        {str(run.workdir.resolve()): run for own in named for run in _runs_in(own)}.values()
    )
    if not runs:
        raise QldaError("there is no run to compare")
    for run in runs:
        if run.record.kind != runs[0].record.kind:
            raise QldaError(f"{run.named} and {runs[0].named} hold different kinds of run")
        if against == "steps" and run.record.kind != "game":
            raise QldaError(f"{run.named} played no game, so it has no steps to draw against")
    outcomes = list(map(Outcome.read, _members(runs)))
    results = summarize(outcomes)
    for row, outcome in zip(results.members, outcomes, strict=True):
        row["workdir"] = str(outcome.member.workdir)
    if folder:
        contents: dict[str, str | bytes] = {
            "md": tables.markdown(results),
            "tex": tables.latex(results),
            **plot_curves(group_seeds(outcomes), against, ("png", "pdf")),
        }
        files.make_folder(folder)
        files.write_csv(folder / "comparison.csv", results.table)
        for suffix, content in contents.items():
            files.write(folder / f"comparison.{suffix}", content)
    return results


def _runs_in(workdir: Workdir) -> Iterator[_Found]:
    folder = stores.path_of(workdir)
    if not (folder / SWEEP_FILE).exists():
        yield _Found(str(workdir), folder, RunDirectory(folder).read_record())
        return
    names = files.read_json(folder / SWEEP_FILE).get("members")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise QldaError(f"{folder / SWEEP_FILE}: members must be a list of names")
    for directory in (RunDirectory(folder / name) for name in names):
        if directory.config.exists():
            yield _Found(str(workdir), directory.path, directory.read_record())
        else:
            _log.warning("%s has not begun, and is left out", directory.path)


def _members(runs: Sequence[_Found]) -> list[Member]:
    """Returns the runs as the members of a sweep over whatever tells them apart."""
    kind, configs = runs[0].record.kind, [run.record.config for run in runs]
    chosen = set().union(*(_chosen(config, kind) for config in configs))
    used = [vars(config) | dict.fromkeys(config.unused()) for config in configs]
    columns = {KINDS[kind].flag: _game_names([run.record for run in runs])}
    for name in dict.fromkeys([*_SELECTORS, *vars(configs[0])]):
        if name in chosen and len({getattr(config, name) for config in configs}) > 1:
            columns[name] = [own[name] for own in used]
    columns = {name: values for name, values in columns.items() if len(set(values)) > 1}
    columns["seed"] = [config.seed for config in configs]
    if len(set(zip(*columns.values(), strict=True))) < len(runs):
        # Two runs of one setting and seed are no two samples of it.
        columns["directory"] = [run.named for run in runs]
    return [
        Member(
            run.workdir,
            run.record.game,
            vars(run.record.config),
            dict(zip(columns, own, strict=True)),
            kind,
        )
        for run, *own in zip(runs, *columns.values(), strict=True)
    ]


def _chosen(config: Any, kind: str) -> set[str]:
    """Returns the names of the settings that do not follow from a preset."""
    selectors = {name: value for name, value in vars(config).items() if name in _SELECTORS}
    usual = vars(make_config(selectors, kind))
    own = {name for name, value in vars(config).items() if value != usual[name]}
    return own.union(selectors).difference(_NO_SETTING)


def _game_names(records: Sequence[Record]) -> list[str]:
    """A game has one name wherever its file lay, and its versions have different ones."""
    if records[0].kind != "game":  # The fingerprint of data also says how it was read.
        return [record.game for record in records]
    names: dict[str, str] = {}
    versions: collections.Counter[str] = collections.Counter()
    for record in records:
        if record.game_fingerprint not in names:
            versions[record.game] += 1
            count = versions[record.game]
            names[record.game_fingerprint] = record.game + f" (version {count})" * (count > 1)
    return [names[record.game_fingerprint] for record in records]
