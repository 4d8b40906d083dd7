"""The kinds of run: on a game, on logs, or on text to label. It does not import JAX."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from qlda_jax.runs.config import Config
from qlda_jax.runs.config import LabelConfig
from qlda_jax.runs.config import LogsConfig
from qlda_jax._util.settings import fields_of
from qlda_jax._util.settings import fill


class Kind(NamedTuple):
    """What differs between kinds of run, outside their training.

    Attributes:
      table: The class of its settings.
      flag: The flag that names what it learns from.
      score: The key of summary.json by which a sweep compares settings. Never a test set's.
      curve: The key of metrics.jsonl that shows progress.
      label: That key in words.
    """

    table: type
    flag: str
    score: str
    curve: str
    label: str

    @property
    def heading(self) -> str:
        """The label with a capital."""
        return self.label[0].upper() + self.label[1:]


KINDS = {
    "game": Kind(Config, "game", "return_mean", "behavior_return_mean", "exploring return"),
    "logs": Kind(LogsConfig, "logs", "validation_r2", "validation_r2", "validation R²"),
    "label": Kind(LabelConfig, "data", "validation_score", "validation_score", "validation score"),
}


def settings_of(kind: str) -> list[str]:
    """Returns the names of the settings that matter to a kind of run."""
    fields = fields_of(KINDS[kind].table)
    return [name for name, field in fields.items() if field.metadata["only"] in ("", kind)]


def make_config(settings: Mapping[str, Any], kind: str = "game", version: int = 0) -> Any:
    """Lays `settings` over the defaults of their recipe, learner, agent or task.

    `version` is the format in which a stored run began, whose defaults then hold.
    """
    table, layers = KINDS[kind].table, [kind, f"format_{version}"]
    named: Any = fill(table, settings, [*layers, settings.get("agent")])
    layers += [getattr(named, name, "") for name in ("recipe", "learner", "agent", "task")]
    return fill(table, settings, [*layers, f"{kind}_{getattr(named, 'learner', '')}"])
