"""Put runs and sweeps in one table and one figure.

Each DIR is a run directory or a sweep. Runs that differ only in their seed share a row.
"""

from typing import TYPE_CHECKING, Any

from absl import flags

from qlda_jax.cli import options, terminal

if TYPE_CHECKING:
    from qlda_jax.sweeps.results import Results

OPERANDS = "DIR"
_OUTPUT = "comparison"


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "output", str, f"The folder for the table and the figure. [{_OUTPUT}]")
    costs, text = ["episodes", "steps", "seconds"], "What curves are drawn against."
    flags.DEFINE_enum("against", costs[0], costs, f"{text} [{costs[0]}]", flag_values=values)


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    if OPERANDS not in given:
        raise flags.Error("name the runs and sweeps to compare: qlda compare DIR...")
    from qlda_jax.sweeps import comparing

    output = given.get("output") or _OUTPUT
    results = comparing.compare(given[OPERANDS], output, against=given["against"])
    say_results(results)
    terminal.say(f"Saved in {output}: comparison.csv, .md, .tex, .png and .pdf")
    for row in results.members:
        if row["failure"]:
            terminal.say(f"qlda: {row['workdir']} is left out: {row['failure']}", error=True)


def say_results(results: Results) -> None:
    """Prints the table, and what it shows."""
    from qlda_jax.sweeps import tables

    terminal.say_table(tables.cells(results))
    for line in ("", tables.legend(results), *results.advice):
        terminal.say(line)
