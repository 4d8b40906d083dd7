"""Value candidate replies to a dialogue, with reasons.

Give --candidate once per reply, with --observation. For a longer dialogue, or many, give lines of
JSON in --requests or on standard input:

  {"dialogue": ["observation", "action", "observation"], "candidates": ["a reply", "another"]}

"messages", a list of roles and contents, may stand in place of "dialogue".
"""

import json
import pathlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from absl import flags

from qlda_jax._util.errors import QldaError, at
from qlda_jax.cli import options
from qlda_jax.cli.terminal import say
from qlda_jax.data import tables

if TYPE_CHECKING:
    from qlda_jax.explain.names import Names
    from qlda_jax.logs.advice.ranking import Ranked

_NUM_REASONS = 5
_UNFAMILIAR = "  (unlike anything logged: this value has no evidence)"
_MISFIT = "  (fits this point of the dialogue less well than those above)"
_NO_INTERVALS = " This run cannot say how sure it is."


def define(values: flags.FlagValues) -> None:
    """Defines the command's flags."""
    options.define(values, "workdir", str, "The run directory.")
    options.define(values, "observation", str, "What the speaker has just read.")
    flags.DEFINE_multi_string("candidate", None, "A reply to value.", flag_values=values)
    options.define(values, "requests", str, "A file of JSON Lines. [standard input]")
    options.define(values, "json", bool, "Print a line of JSON for each request.")
    options.define_policy(values)


def run(given: dict[str, Any]) -> None:
    """Runs the command."""
    options.require(given, "workdir")
    if "requests" not in given and ("observation" in given or sys.stdin.isatty()):
        options.require(given, "candidate")
    from qlda_jax.explain.names import Names
    from qlda_jax.logs.advice.ranking import Ranker
    from qlda_jax.runs.directory import RunDirectory

    ranker = Ranker(given["workdir"], **options.opening(given))
    directory = RunDirectory(given["workdir"])
    names = Names(ranker.policy, directory.path)
    if not ranker.has_intervals and (directory.read_summary() or {}).get("has_signal") is False:
        say("qlda: nothing shows that this run's ranking is better than noise", error=True)
    for place, dialogue, candidates in _requests(given):
        with at(place):
            ranked = ranker.rank(dialogue, candidates)
        if given.get("json"):
            say(json.dumps(list(map(_as_json, ranked))))
            continue
        say(f"Each value is {ranker.policy.meaning}.{_NO_INTERVALS * (not ranker.has_intervals)}")
        for one in ranked:
            warning = _UNFAMILIAR if one.unfamiliar else _MISFIT * one.misfit
            say(f"{one.value:8.4g}  {' '.join(one.reply.split())}{warning}")
            for line in _lines(one, names, candidates):
                say(f"{'':12}{line}")


def _lines(one: Ranked, names: Names, candidates: list[str]) -> Iterator[str]:
    if one.unread:
        yield f"Not known to the model, and so not read: {', '.join(one.unread)}"
    lines = names.describe(one.reasons, candidates)
    if one.interval:
        low, high = (names.number(end, "+") for end in one.interval)
        lines[0] += f"{': too close to call' * one.too_close} (95% interval {low} to {high})"
    yield from lines[:1] if one.too_close else lines


def _requests(given: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    if "candidate" in given:
        yield "--candidate", given.get("observation", ""), given["candidate"]
        return
    name = given.get("requests")
    with at(name or "standard input"):
        lines = tables.read_lines(pathlib.Path(name).expanduser()) if name else sys.stdin
        for line, request in tables.json_rows(lines):
            if not isinstance(request, dict) or not isinstance(request.get("candidates"), list):
                raise QldaError(f"line {line}: expected an object with a list of candidates")
            keys = [key for key in ("dialogue", "messages", "observation") if key in request]
            if len(keys) != 1:
                raise QldaError(f"line {line}: expected one of dialogue, messages and observation")
            yield (
                f"{name or 'standard input'}: line {line}",
                request[keys[0]],
                request["candidates"],
            )


def _as_json(one: Ranked) -> dict[str, Any]:
    reasons = one.reasons
    return one._asdict() | {
        "too_close": one.too_close,
        "reasons": {
            "rival": reasons.rival,
            "margin": reasons.margin,
            "pairs": [pair._asdict() for pair in reasons.pairs(most=_NUM_REASONS)],
            "words": [word._asdict() for word in reasons.words[:_NUM_REASONS]],
            "terms": [term._asdict() for term in reasons.terms[:_NUM_REASONS]],
            "memory": reasons.memory,
        },
    }
