"""Write a run's report: report.html, which needs no network, findings.json and topics.json.

Lines such as "S3: the lamp room" in the run's topic_names.yaml name its topics.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from absl import flags

from qlda_jax._util import signals
from qlda_jax.cli import options, terminal


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "workdir", str, "The run directory.")
    private = "--noverbatim leaves out all quoted text, ids, names and rare words, for sharing."
    options.define(values, "verbatim", bool, private)
    options.define(values, "figures", str, "svg or png: also write each figure, in figures/.")
    options.define(values, "csv", bool, "Also write steps.csv, with θ and Q at each step.")
    about = "For logs, a phrase of the replies whose effect is to be measured."
    flags.DEFINE_multi_string("phrase", None, about, flag_values=values)
    options.define_policy(values)


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "workdir")
    from qlda_jax.explain import writing

    phrases = given.pop("phrase", ())
    terminal.say(f"Report         {writing.report(**given, phrases=phrases)}")


@contextlib.contextmanager
def afterwards(given: dict[str, Any]) -> Iterator[Callable[[], None]]:
    """Takes --explain out of `given`. If it is set, reports on the run that the block trains.

    It yields a function to call once there is a checkpoint. That rehearses the report on a core
    which training leaves idle. What fails there fails again in the report, and is told then.
    """
    if not given.pop("explain", False):
        yield lambda: None
        return
    with signals.helper() as helper:

        def rehearse() -> None:
            if signals.has_spare_core():
                helper.submit(_rehearse, given["workdir"])

        yield rehearse
    run({name: given[name] for name in ("workdir", "agent", "tokenizer") if name in given})


def _rehearse(workdir: str) -> None:
    from qlda_jax.explain import writing

    writing.rehearse(workdir)
