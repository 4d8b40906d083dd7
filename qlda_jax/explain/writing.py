"""Writes a run's report, its topics.json, and any figures and tables asked for."""

import base64
import hashlib
import pathlib
from collections.abc import Iterator
from typing import Any

import jinja2
import numpy as np

from qlda_jax import figures as styles
from qlda_jax import files
from qlda_jax.errors import QldaError
from qlda_jax.explain import findings, plots, viewer
from qlda_jax.explain.evidence import Evidence, gather
from qlda_jax.explain.names import LETTERS, Names
from qlda_jax.explain.topics import Topic, list_topics, most_active
from qlda_jax.kinds import KINDS
from qlda_jax.printable import printable, shorten
from qlda_jax.training import runs
from qlda_jax.training.course import Workdir
from qlda_jax.training.episodes import NO_CHOICE
from qlda_jax.training.policy import Policy
from qlda_jax.training.run_directory import Record, RunDirectory

_PAGE = pathlib.Path(__file__).parent / "page"
_MOST_IN_VALUES, _MOST_IN_CHAIN = 20, 12  # Topics of one side in each heat map.


def report(
    workdir: Workdir,
    *,
    verbatim: bool = True,
    figures: str | None = None,
    csv: bool = False,
    **opening: str | None,
) -> pathlib.Path:
    """Writes report.html and topics.json in a run directory, and returns the report's path.

    Args:
      workdir: The run directory.
      verbatim: False leaves out every quoted text, and the words of fewer than 5 episodes.
      figures: `svg` or `png` also writes each figure, in the folder `figures`.
      csv: Also writes steps.csv, with θ and Q at each step.
      **opening: As for `load`.
    """
    if figures not in (None, "svg", "png"):
        raise QldaError(f"figures must be svg or png, not {figures!r}")
    directory = RunDirectory(workdir)
    record, summary = directory.read_record(), directory.read_summary() or {}
    if not summary and record.kind != "game":
        raise QldaError(f"{directory.path}: the run has not finished; repeat its command first")
    page: dict[str, Any] = {"topics": {"observation": [], "action": []}, "plots": {}}
    if record.kind != "label":
        page = _about_agent(runs.load(workdir, **opening), directory, record, verbatim, csv)
    curve = plots.learning_curve(KINDS[record.kind], directory.read_metrics(), summary)
    drawn = {"curve": curve, **page.pop("plots")}
    exhibits = (
        files.read_json(directory.exhibits).get("exhibits", [])
        if summary and directory.exhibits.exists()
        else []
    )
    html = _render(
        **page,
        title=_title(directory, record) if verbatim else "Report",
        kind=record.kind,
        config=record.config,
        summary=summary,
        verbatim=verbatim,
        exhibits=[exhibit for exhibit in exhibits if verbatim or exhibit.get("shareable")],
        images={
            name: base64.b64encode(plot.render("svg")).decode() for name, plot in drawn.items()
        },
    )
    files.write_json(directory.path / "topics.json", page["topics"])
    files.write(path := directory.path / "report.html", html)
    if figures:
        for episode in page.get("episodes", ()):
            if episode.theta:
                drawn[episode.title.lower().replace(" ", "_")] = plots.topics_over_time(
                    episode, page["names"]
                )
        with files.writing(folder := directory.path / "figures"):
            folder.mkdir(exist_ok=True)
        for name, plot in drawn.items():
            files.write(folder / f"{name}.{figures}", plot.render(figures))
    return path


def _about_agent(
    policy: Policy, directory: RunDirectory, record: Record, verbatim: bool, csv: bool
) -> dict[str, Any]:
    trained, judged = gather(policy, directory, record.kind)
    allowed = None if verbatim else trained.common_words()
    names = Names(policy, directory.path, allowed)
    topics = list_topics(names, trained, allowed)
    if csv:
        files.write_csv(directory.path / "steps.csv", _step_rows(judged))
    return {
        "names": names,
        "topics": topics,
        "meaning": policy.meaning,
        "evidence": judged,
        "findings": findings.find(judged),
        "episodes": viewer.show_episodes(policy, names, judged) if verbatim else [],
        "plots": _heat_maps(policy, names, topics) if trained.theta else {},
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


def _step_rows(evidence: Evidence) -> Iterator[dict[str, Any]]:
    episodes, time = evidence.episodes, evidence.episodes.time
    theta = np.hstack(evidence.theta or [np.zeros((len(time), 0))]).astype(float).round(5)
    topics = [
        f"{LETTERS[i]}{k}"
        for i, side in enumerate(evidence.theta or ())
        for k in range(side.shape[1])
    ]
    for step in np.flatnonzero(episodes.choice != NO_CHOICE):
        yield {
            "episode": evidence.episode[step],
            "step": time[step],
            "reward": episodes.reward[step],
            "q": np.float32(evidence.q[step]),
            **dict(zip(topics, theta[step].tolist(), strict=True)),
        }


def _title(directory: RunDirectory, record: Record) -> str:
    title = files.read_json(directory.story).get("title") if directory.story.exists() else None
    return str(title or pathlib.PurePath(record.game.rpartition(":")[2]).name or record.game)


def _render(**context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"shorten": shorten, "number": _number}
    script = (_PAGE / "viewer.js").read_text()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    extras = {"script": script, "digest": digest, "colors": styles.COLORS[: viewer.NUM_COLORS]}
    return printable(environment.get_template("report.html").render(**context, **extras))


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign}.3g}" if abs(value) < 1000 else f"{value:{sign},.0f}"
