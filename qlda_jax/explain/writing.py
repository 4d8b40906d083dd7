"""Writes a run's report, its findings.json and topics.json, and any figures and tables."""

import base64
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from qlda_jax._util import files
from qlda_jax._util.errors import QldaError
from qlda_jax.explain import asking, plots, privacy, viewer, walkthrough
from qlda_jax.explain.evidence import Evidence
from qlda_jax.explain.names import Names
from qlda_jax.explain.rendering import render
from qlda_jax.explain.steps import step_rows
from qlda_jax.explain.topics import Topic, list_topics, most_active
from qlda_jax.logs import stored
from qlda_jax.logs.dataset import Part
from qlda_jax.logs.notes import about_gain
from qlda_jax.runs import api as runs
from qlda_jax.runs.directory import Record, RunDirectory
from qlda_jax.runs.kinds import KINDS
from qlda_jax.runs.loop import Workdir
from qlda_jax.runs.policy.policy import Policy

_MOST_IN_VALUES, _MOST_IN_CHAIN = 20, 12  # Topics of one side in each heat map.
# What findings.json holds.
_CLAIMS = ("findings", "rules", "topic_findings", "route", "missing", "tested", "least_visible")


def report(
    workdir: Workdir,
    *,
    verbatim: bool = True,
    figures: str | None = None,
    csv: bool = False,
    phrases: Sequence[str] = (),
    **opening: str | None,
) -> pathlib.Path:
    """Writes report.html, findings.json and topics.json in a run directory.

    Args:
      workdir: The run directory.
      verbatim: False leaves out every quoted text, id and rare word, and removes earlier reports.
      figures: `svg` or `png` also writes each figure, in the folder `figures`.
      csv: Also writes steps.csv, with θ and Q at each step.
      phrases: For logs, phrases of your own whose effects are to be measured.
      **opening: As for `load`.

    Returns:
      The report's path.
    """
    if figures not in (None, "svg", "png"):
        raise QldaError(f"figures must be svg or png, not {figures!r}")
    directory = RunDirectory(workdir)
    record, summary = directory.read_record(), directory.read_summary() or {}
    if not summary and record.kind != "game":
        raise QldaError(f"{directory.path}: the run has not finished; repeat its command first")
    if phrases and record.kind != "logs":
        raise QldaError(f"{directory.path}: phrases can be tested only in a run on logs")
    phrases = [phrases] if isinstance(phrases, str) else phrases
    page: dict[str, Any] = {"topics": {"observation": [], "action": []}, "found": {"findings": []}}
    if record.kind in ("game", "logs"):
        page = _about_agent(runs.load(workdir, **opening), directory, record, verbatim, phrases)
    curve = plots.learning_curve(KINDS[record.kind], directory.read_metrics(), summary)
    drawn = {"curve": curve, **page.get("plots", {})}
    if "calibration" in summary:
        drawn["calibration"] = plots.calibration(summary["calibration"])
    exhibits = (
        files.read_json(directory.exhibits).get("exhibits", [])
        if summary and directory.exhibits.exists()
        else []
    )
    html = render(
        **page,
        title=_title(directory, record) if verbatim else "Report",
        kind=record.kind,
        config=record.config,
        summary=summary,
        gain=about_gain(summary) if "gain" in summary else None,
        verbatim=verbatim,
        exhibits=[exhibit for exhibit in exhibits if verbatim or exhibit.get("shareable")],
        images={
            name: base64.b64encode(plot.render("svg")).decode() for name, plot in drawn.items()
        },
    )
    if not verbatim:
        directory.discard_report()
    files.write(directory.report, html)
    files.write_json(directory.topics, page["topics"])
    files.write_json(directory.findings, {k: v for k, v in page["found"].items() if k in _CLAIMS})
    if csv and "steps" in page:
        files.write_csv(directory.steps, page["steps"]())
    if figures:
        for episode in page.get("episodes", ()):
            if episode.theta:
                drawn[episode.title.lower().replace(" ", "_")] = plots.topics_over_time(
                    episode, page["names"]
                )
        with files.writing(directory.figures):
            directory.figures.mkdir(exist_ok=True)
        for name, plot in drawn.items():
            files.write(directory.figures / f"{name}.{figures}", plot.render(figures))
    return directory.report


def rehearse(workdir: Workdir) -> None:
    """Compiles what a story's report will need, by starting one on the newest checkpoint."""
    directory = RunDirectory(workdir)
    if directory.story.is_file():
        _about_agent(runs.load(workdir), directory, directory.read_record(), True, ())


def _about_agent(
    policy: Policy, directory: RunDirectory, record: Record, verbatim: bool, phrases: Sequence[str]
) -> dict[str, Any]:
    names, own = Names(policy, directory.path), None
    judged = trained = names.evidence
    owners = {"episodes": np.arange(len(policy.state.replay.length))}
    if record.kind == "logs":
        own, owners = stored.read_held_out(directory), stored.read_owners(directory) or {}
        judged = Evidence(policy, *Part.of(own.played, trained.corpora), trained.shape)
    if not verbatim:
        names.allowed = privacy.shareable_words(trained, owners)
    if own:
        found = asking.log_findings(
            (trained, judged),
            (owners, stored.read_owners(directory, test=True)),
            names.allowed,
            phrases,
        )
        about = [(one["examples"] or [{}])[0] for one in found["findings"]]
    else:
        found = asking.game_findings(policy, directory, record, verbatim)
        about = [one | {"observation": one["situation"]} for one in found["findings"]]
    episodes = []
    if verbatim:
        chosen = found.get("episodes") or list(viewer.extremes(judged, own.ids if own else ()))
        episodes = viewer.show_episodes(policy, names, chosen, [] if own else found["findings"])
    topics = list_topics(policy, names)
    return {
        "names": names,
        "topics": topics,
        "meaning": policy.meaning,
        "num_trained": policy.state.metrics[-1]["episodes"],
        "knows_owners": bool(owners),
        "found": found,
        "walkthrough": walkthrough.lines_of(found.get("route", ()), found["findings"]),
        "leading": [
            (trained.leading(0, one.get("observation")), trained.leading(1, one.get("action")))
            for one in about
        ],
        "episodes": episodes,
        "steps": lambda: step_rows(judged, own, verbatim),
        "plots": _heat_maps(policy, names, topics) if trained.usage else {},
    }


def _heat_maps(
    policy: Policy, names: Names, topics: dict[str, list[Topic]]
) -> dict[str, plots.Plot]:
    situations, actions = (most_active(side, _MOST_IN_VALUES) for side in topics.values())
    sided = [[(side, topic) for topic in own] for side, own in enumerate((situations, actions))]
    values = policy.in_units(policy.params["values"])[np.ix_(actions, situations)].T
    both = sided[0][:_MOST_IN_CHAIN] + sided[1][:_MOST_IN_CHAIN]
    places = [topic + side * len(topics["observation"]) for side, topic in both]
    chain = np.asarray(policy.params["chain"])[np.ix_(places, places)].T
    return {
        "values": plots.heat_map(
            values, sided[0], sided[1], names, ("Situation", "Action"), values.mean()
        ),
        "chain": plots.heat_map(chain, both, both, names, ("This step", "The next step"), 0.0),
    }


def _title(directory: RunDirectory, record: Record) -> str:
    title = files.read_json(directory.story).get("title") if directory.story.exists() else None
    return str(title or pathlib.PurePath(record.game.rpartition(":")[2]).name or record.game)
