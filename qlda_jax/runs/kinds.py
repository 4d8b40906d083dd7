"""The kinds of run: on a game, on logs, on text to label, or on a shop. It does not import JAX."""

import pkgutil
from collections.abc import Mapping
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """What differs between kinds of run, outside their training.

    Attributes:
      home: The class of its settings, which lives beside the code that reads them.
      flag: The flag that names what it learns from.
      score: The key of summary.json by which a sweep compares settings. Never a test set's.
      test_score: The key that it reports.
      curve: The key of metrics.jsonl that shows progress.
      label: That key in words.
    """

    home: str
    flag: str
    score: str
    test_score: str
    curve: str
    label: str

    @property
    def config(self) -> Any:
        """That class."""
        return pkgutil.resolve_name(f"qlda_jax.{self.home}")

    @property
    def heading(self) -> str:
        """The label with a capital."""
        return self.label[0].upper() + self.label[1:]


KINDS = {
    "game": Kind(
        "runs.config:Config",
        "game",
        "dev_return_mean",
        "return_mean",
        "behavior_return_mean",
        "exploring return",
    ),
    "logs": Kind(
        "logs.settings:LogsConfig",
        "logs",
        "validation_r2",
        "test_r2",
        "validation_r2",
        "validation R²",
    ),
    "label": Kind(
        "tutorial.labeling.settings:LabelConfig",
        "data",
        "validation_score",
        "accuracy",
        "validation_score",
        "validation score",
    ),
    "multirank": Kind(
        "tutorial.multirank.settings:MultirankConfig",
        "simulator",
        "dev_gmv_total",
        "gmv_total",
        "behavior_gmv",
        "GMV while exploring",
    ),
}


def make_config(settings: Mapping[str, Any], kind: str = "game") -> Any:
    """Returns the whole config of a kind of run."""
    return KINDS[kind].config(**settings)
