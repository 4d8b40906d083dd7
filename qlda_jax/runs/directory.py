"""The files of a run (docs/runs.md), and the rules for who may write them."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax

from qlda_jax._util import files, locks, stores
from qlda_jax._util.errors import QldaError, at
from qlda_jax._util.settings import own_settings
from qlda_jax.runs import migration
from qlda_jax.runs.kinds import KINDS, make_config
from qlda_jax.version import VERSION

FORMAT_VERSION = 3
SWEEP_FILE = "sweep.json"
_OTHER_FILES = (SWEEP_FILE, "rejected.csv", "segments.csv")
_PACKAGES = ("jax", "jaxlib", "optax", "flax", "orbax-checkpoint", "numpy")
# These may differ when a run is resumed.
_FREE_SETTINGS = ("num_replays", "eval_episodes", "probe_share", "curve_share", "patience")
SIGNATURE = "Made by qlda-jax."  # In every report.
_FIGURES = re.compile(
    r"(curve|calibration|values|chain|(good|bad|play|slip|high|low)_\d)\.(svg|png)"
)


@dataclasses.dataclass(frozen=True)
class Record:
    """What config.json holds.

    Attributes:
      kind: One of `KINDS`.
      config: The settings.
      game: The game, or the file of data, as it was named.
      game_fingerprint: What identifies the game when the run is resumed.
      legs: The replay count at which each learning-rate schedule ends: one, and one per extension.
      format_version: The format in which the run began.
    """

    kind: str
    config: Any
    game: str
    game_fingerprint: str
    legs: list[int]
    format_version: int = FORMAT_VERSION

    def schedule_of(self, replay: int) -> range:
        """Returns the replays of the schedule that holds one, counted from 0."""
        return next(own for own in map(range, [0, *self.legs], self.legs) if replay in own)


class RunDirectory:
    """Reads and writes one run's files. Every write is atomic."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = stores.path_of(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.summary = self.path / "summary.json"
        self.exhibits = self.path / "exhibits.json"
        self.held_out = self.path / "test_episodes.jsonl.gz"
        self.story = self.path / "trained_story.json"
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard"
        self.failure = self.path / "failure.txt"
        self.probe = self.path / "probe.json"
        self.report = self.path / "report.html"
        self.topics = self.path / "topics.json"
        self.findings = self.path / "findings.json"
        self.steps = self.path / "steps.csv"
        self.figures = self.path / "figures"
        self.check_claim: Callable[[], None] = lambda: None  # Raises if the lock was lost.

    def configure(self, settings: Mapping[str, Any], kind: str) -> Any:
        """Returns `settings` in full, for a new run or for the one that is here."""
        held = self.read_record() if self.config.exists() else None
        inherited = (
            migration.inherited(held.config, held.format_version)
            if held and held.kind == kind
            else {}
        )
        return make_config(inherited | dict(settings), kind)

    @contextlib.contextmanager
    def claim(self, wanted: Record) -> Iterator[Record]:
        """Locks the directory for a new run, or for more of the run that it holds."""
        self.agree(wanted)  # Before the lock as well, to leave no trace in a stranger's folder.
        with locks.locked(self.path) as self.check_claim:
            record = self.agree(wanted)
            if not self.config.exists() or record != self.read_record():
                self._write_record(record)
            yield record

    def read_record(self) -> Record:
        """Reads config.json."""
        if (self.path / SWEEP_FILE).exists():
            raise QldaError(f"{self.path} holds a sweep; name one of the run directories in it")
        if not self.config.is_file():
            raise QldaError(f"{self.path}: not a run directory (it has no config.json)")
        data = files.read_json(self.config)
        with at(self.config):
            version = data.get("format_version")
            if version is None or "game_fingerprint" not in data:
                raise QldaError("not written by qlda; choose another directory")
            if version not in range(1, FORMAT_VERSION + 1):
                raise QldaError(
                    f"format_version is {version}; this release reads 1 to {FORMAT_VERSION}"
                )
            if (kind := data.get("kind", "game")) not in list(KINDS):
                raise QldaError(f"kind must be {' or '.join(KINDS)}")
            config = make_config(own_settings(KINDS[kind].config, migration.settings(data)), kind)
            legs: Any = data.get("legs")
            whole = isinstance(legs, list) and all(isinstance(leg, int) for leg in legs)
            if not whole or legs[-1:] != [config.num_replays]:
                raise QldaError("legs must be a list of replay counts that ends with num_replays")
            fingerprint = migration.fingerprint(data)
            return Record(kind, config, str(data.get("game")), fingerprint, legs, version)

    def read_summary(self) -> dict[str, Any] | None:
        """Reads summary.json, if the run has finished."""
        return files.read_json(self.summary) if self.summary.exists() else None

    def read_metrics(self) -> list[dict[str, Any]]:
        """Reads the whole rows of metrics.jsonl."""
        try:
            return list(map(json.loads, self.metrics.read_bytes().split(b"\n")[:-1]))
        except (OSError, ValueError) as error:
            raise QldaError(f"{self.metrics}: cannot be read: {error}") from None

    def write_metrics(self, rows: Iterable[dict[str, Any]]) -> None:
        """Replaces metrics.jsonl."""
        files.write(self.metrics, "".join(json.dumps(row) + "\n" for row in rows))

    def append_metrics(self, row: dict[str, Any]) -> None:
        """Adds a row to metrics.jsonl. A torn row is mended from the checkpoint on resume."""
        with files.writing(self.metrics), self.metrics.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def outdate(self) -> None:
        """Removes what describes the run as it was, before it learns more."""
        for path in (self.summary, self.probe):
            path.unlink(missing_ok=True)
        self.discard_report()

    def discard_report(self) -> None:
        """Removes the files that `explain` wrote, and none of the user's own."""
        with files.writing(self.path):
            if self.steps.is_file():
                with self.steps.open("rb") as file:
                    if file.readline().startswith(b"episode,step,reward,q"):
                        self.steps.unlink()
            if self.report.is_file() and SIGNATURE.encode() not in self.report.read_bytes():
                return
            figures = [path for path in self.figures.glob("*") if _FIGURES.fullmatch(path.name)]
            for path in (*figures, self.topics, self.findings, self.report):
                path.unlink(missing_ok=True)

    def agree(self, wanted: Record) -> Record:
        """Returns the record to write. Raises if the run must not write over what is here."""
        if not self.config.exists():
            own = (
                self.metrics,
                self.summary,
                self.story,
                self.checkpoints,
                self.exhibits,
                self.held_out,
                self.probe,
            )
            for path in (*own, *(self.path / name for name in _OTHER_FILES)):
                if path.exists():
                    raise QldaError(f"{path} belongs to another run; choose another directory")
            return wanted
        held = self.read_record()
        if held.kind != wanted.kind:
            raise QldaError(f"{self.path} holds a run on {held.game}; choose another directory")
        old, new = vars(held.config), vars(wanted.config)
        changes = [
            f"{name}={old[name]}, not {new[name]}"
            for name in old
            if old[name] != new[name] and name not in _FREE_SETTINGS
        ]
        if new["num_replays"] < old["num_replays"]:
            changes.append(f"num_replays={old['num_replays']}, which can only grow")
        if held.game_fingerprint != wanted.game_fingerprint:
            changes.insert(0, f"a different game or data, or another version of {held.game}")
        if changes:
            more = f"; and {len(changes) - 3} more" * (len(changes) > 3)
            raise QldaError(
                f"{self.path} holds another run ({'; '.join(changes[:3])}{more}). "
                "Repeat its settings to resume it, or choose another directory"
            )
        legs = sorted({*held.legs, *wanted.legs})
        if legs != held.legs and self.summary.exists() and (done := len(self.read_metrics())):
            # The new leg begins where the run ended, which may have been early.
            legs = sorted({*(leg for leg in held.legs if leg < done), done, *wanted.legs})
        return dataclasses.replace(wanted, legs=legs, format_version=held.format_version)

    def _write_record(self, record: Record) -> None:
        fields = dict(vars(record))
        settings = vars(fields.pop("config"))
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        origin = {
            "versions": {"qlda-jax": VERSION, "python": platform.python_version(), **versions},
            "device": jax.devices()[0].device_kind,
        }
        files.write_json(self.config, fields | settings | origin)
