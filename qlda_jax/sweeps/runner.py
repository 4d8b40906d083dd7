"""A sweep from start to end: the Python API, which the command line also uses."""

import collections
import contextlib
import pathlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from qlda_jax._util import files, locks, stores
from qlda_jax._util.errors import QldaError
from qlda_jax.data.tables import Data
from qlda_jax.envs.catalog import DEFAULT_TIMEOUT, GameSource
from qlda_jax.logs.fitting import Logged
from qlda_jax.runs.config import refuse_unused
from qlda_jax.runs.directory import SWEEP_FILE, Record, RunDirectory
from qlda_jax.runs.games.source import Playing
from qlda_jax.runs.loop import Row, Source, Workdir
from qlda_jax.runs.tensorboard import check_can_log
from qlda_jax.sweeps.cluster import Cluster, joined
from qlda_jax.sweeps.curves import plot_curves
from qlda_jax.sweeps.grid import Axes, Member, make_members
from qlda_jax.sweeps.members import Training
from qlda_jax.sweeps.results import Outcome, Results, group_seeds, summarize
from qlda_jax.tutorial.labeling.runs import Labelling
from qlda_jax.tutorial.multirank.runs import Simulated
from qlda_jax.tutorial.multirank.simulator import Simulator

_OUTPUTS = ("results.csv", "members.csv", "curves.png")
_MOST_THREADS = 1024


def sweep(
    game: GameSource | None,
    workdir: Workdir,
    axes: Axes,
    *,
    logs: Data | None = None,
    data: Data | None = None,
    simulator: str | Simulator | None = None,
    members_per_device: int = 0,
    workers: int = 0,
    coordinator: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    slurm: bool = False,
    game_python: str | None = None,
    game_timeout: float = DEFAULT_TIMEOUT,
    tensorboard: bool = False,
    on_replay: Callable[[Member, Row], None] = lambda member, row: None,
    **settings: Any,
) -> Results | None:
    """Trains, resumes or extends a run for every combination of the values in `axes`.

    A member that fails is listed with its failure, and stops no other.

    Args:
      game: As for `train`; None if `axes` lists games, or with `logs`, `data` or `simulator`.
      workdir: The directory that holds the members' run directories.
      axes: The values to try, by the name of a setting, or `game`.
      logs: As for `fit`, to sweep over such runs.
      data: As for `label`, likewise.
      simulator: As for `multirank`, likewise.
      members_per_device: How many members are vmapped on a device; 0 chooses by the device.
      workers: How many programs run side by side; 0 is one per device, or core of a CPU.
      coordinator: `HOST:PORT` of process 0, if several processes share the sweep.
      num_processes: How many do.
      process_id: Which of them this is.
      slurm: Whether those three come from Slurm.
      game_python: As for `train`.
      game_timeout: As for `train`.
      tensorboard: As for `train`.
      on_replay: Called with a member and its new row of metrics, in that member's thread.
      **settings: Fields of `Config` that all members share.

    Returns:
      The results; None in every process but the first.
    """
    folder = stores.path_of(workdir)
    given = {"game": game or axes.get("game"), "logs": logs, "label": data, "multirank": simulator}
    if len(kinds := [kind for kind, own in given.items() if own is not None]) != 1:
        raise QldaError("a sweep needs one of game, logs, data and simulator")
    members = make_members(given[kinds[0]], folder, axes, settings, kinds[0])
    cluster = Cluster(coordinator, num_processes, process_id, slurm)
    cluster.check()
    for name, count in (("members_per_device", members_per_device), ("workers", workers)):
        if count not in range(_MOST_THREADS + 1):
            raise QldaError(f"{name} must be a whole number from 0 to {_MOST_THREADS:,}")
    if tensorboard:
        check_can_log(folder)
    distinct = {member.swept.get("game"): member for member in members}
    sources = {
        key: make_source(member, game_python, game_timeout, members)
        for key, member in distinct.items()
    }
    training = Training(
        lambda member: sources[member.swept.get("game")], tensorboard, on_replay, scores_dev=True
    )
    members = _adopting(folder, members, training.source_of)
    _check_directories(folder, members, training.source_of)
    with contextlib.ExitStack() as held:
        process, count = cluster.place
        if process == 0:
            held.enter_context(locks.locked(folder))
            names = [member.workdir.name for member in members]
            files.write_json(folder / SWEEP_FILE, {"members": names})
            for name in _OUTPUTS:  # They would describe an earlier sweep.
                (folder / name).unlink(missing_ok=True)
        with joined(cluster, folder) as devices:
            # Dealt in order of size, so that each process gets a like share of the work.
            own = sorted(members, key=lambda member: member.size)[process::count]
            training.run_all(own, members_per_device, workers, devices)
        if process:
            return None
        # A full disk can keep a failure from being written down.
        failures = training.failures
        outcomes = [
            Outcome(m, {}, [], failure) if (failure := failures.get(m.workdir)) else Outcome.read(m)
            for m in members
        ]
        results = summarize(outcomes)
        files.write_csv(folder / "results.csv", results.table)
        files.write_csv(folder / "members.csv", results.members)
        files.write(folder / "curves.png", plot_curves(group_seeds(outcomes))["png"])
        return results


def make_source(
    member: Member,
    python: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    others: Iterable[Member] = (),
) -> Source:
    """Returns what a member learns from, which it may share with `others`."""
    if member.kind == "game":
        return Playing(member.game, python, timeout)
    if member.kind == "logs":
        return Logged(member.game, workdirs=[own.workdir for own in (member, *others)])
    return (Labelling if member.kind == "label" else Simulated)(member.game)


def _agreed_config(member: Member, source: Source) -> Any:
    """Returns a member's settings in full. Raises if its directory holds another run."""
    directory = RunDirectory(member.workdir)
    config = directory.configure(member.settings, member.kind)
    fingerprint = source.fingerprint(config)
    directory.agree(Record(member.kind, config, source.name, fingerprint, [config.num_replays]))
    return config


def _adopting(
    folder: pathlib.Path, members: Sequence[Member], source_of: Callable[[Member], Source]
) -> list[Member]:
    """Gives a member the run that this sweep trained for it while it had other axes."""
    if not (folder / SWEEP_FILE).exists():
        return list(members)
    axes, spare = (
        [name for name in members[0].swept if name != "game"],
        collections.defaultdict(list),
    )
    present = {path.parent.name for path in folder.glob("*/config.json")}
    for name in sorted(present - {member.workdir.name for member in members}):
        with contextlib.suppress(QldaError):
            config = RunDirectory(folder / name).read_record().config
            spare[tuple(getattr(config, axis, None) for axis in axes)].append(folder / name)

    def adopted(member: Member) -> Member:
        alike = spare[tuple(member.swept[axis] for axis in axes)]
        for workdir in () if member.workdir.name in present else alike:
            with contextlib.suppress(QldaError):
                config = _agreed_config(
                    moved := member._replace(workdir=workdir), source_of(member)
                )
                # A run may be extended, but not if its name says how long it is.
                named = vars(config).keys() & re.findall(r"(\w+)=", workdir.name)
                held = RunDirectory(workdir).read_record().config
                if all(getattr(config, name) == getattr(held, name) for name in named):
                    alike.remove(workdir)
                    return moved
        return member

    return list(map(adopted, members))


def _check_directories(
    folder: pathlib.Path, members: Sequence[Member], source_of: Callable[[Member], Source]
) -> None:
    """Refuses a faulty game, a changed setting or a stranger's files before anything is written."""
    if not (folder / SWEEP_FILE).exists():
        for name in ("config.json", *_OUTPUTS):
            if (folder / name).exists():
                raise QldaError(f"{folder / name} is not a sweep's; choose another directory")
    runs, begun = [], False
    for member in members:
        config = _agreed_config(member, source := source_of(member))
        runs.append((config, member.settings, source.unused(config)))
        begun |= RunDirectory(member.workdir).config.exists()
    if not begun:  # A sweep that has must repeat its settings.
        refuse_unused(runs)
