"""What a sweep found: scores by setting, with intervals over seeds."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.stats

from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.kinds import KINDS, Kind
from qlda_jax.sweeps.grid import Member, describe

_SIGNIFICANCE = 0.05


class Outcome(NamedTuple):
    """How a member ended: with a summary and its rows of metrics, or with a failure."""

    member: Member
    summary: dict[str, Any]
    metrics: list[dict[str, Any]]
    failure: str | None

    @classmethod
    def read(cls, member: Member) -> Outcome:
        """Reads a member's run directory."""
        directory = RunDirectory(member.workdir)
        if directory.failure.exists():
            return cls(member, {}, [], directory.failure.read_text(errors="replace").strip())
        if summary := directory.read_summary():
            return cls(member, summary, directory.read_metrics(), None)
        return cls(member, {}, [], "it left no result; do all machines share this directory?")


class Group(NamedTuple):
    """The members that differ only in their seed."""

    swept: dict[str, Any]
    finished: list[Outcome]
    num_failed: int
    kind: Kind

    @property
    def scores(self) -> np.ndarray:
        """The score of each finished seed."""
        return np.array([outcome.summary[self.kind.score] for outcome in self.finished])


@dataclasses.dataclass(frozen=True)
class Results:
    """The result of a sweep.

    Attributes:
      table: The rows of results.csv, one per setting.
      members: The rows of members.csv, one per run.
      smallest: For each setting of the other axes, the smallest number of topics within noise
        of the best: `num_topics`, `best_num_topics`, and that setting as `others`.
    """

    table: list[dict[str, Any]]
    members: list[dict[str, Any]]
    smallest: list[dict[str, Any]]


def group_seeds(outcomes: Sequence[Outcome]) -> list[Group]:
    """Gathers the outcomes by every swept value but the seed."""
    by_setting = collections.defaultdict(list)
    for outcome in outcomes:
        by_setting[_without("seed", outcome.member.swept)].append(outcome)
    return [
        Group(
            dict(swept),
            [o for o in own if not o.failure],
            sum(bool(o.failure) for o in own),
            KINDS[own[0].member.kind],
        )
        for swept, own in by_setting.items()
    ]


def summarize(outcomes: Sequence[Outcome]) -> Results:
    """Returns the tables of these outcomes."""
    groups = group_seeds(outcomes)
    members = [
        {
            **o.member.swept,
            "workdir": o.member.workdir.name,
            **{k: v for k, v in o.summary.items() if not isinstance(v, list)},
            "failure": o.failure,
        }
        for o in outcomes
    ]
    rivals = collections.defaultdict(list)
    for group in groups:
        if "num_topics" in group.swept and not group.num_failed:
            rivals[_without("num_topics", group.swept)].append(group)
    smallest = [{"others": describe(dict(key)), **_smallest(own)} for key, own in rivals.items()]
    return Results([_row(group) for group in groups], members, smallest)


def interval(samples: np.ndarray) -> tuple[Any, Any]:
    """Returns the 95% percentile bootstrap interval of the mean over the first axis, of 2 up."""
    options = {"n_resamples": 2000, "method": "percentile", "rng": 0}
    return scipy.stats.bootstrap((samples,), np.mean, **options).confidence_interval


def _row(group: Group) -> dict[str, Any]:
    scores, stem = group.scores, group.kind.score.removesuffix("_mean")
    low, high = map(float, interval(scores)) if len(scores) > 1 else (None, None)
    return {
        **group.swept,
        "seeds": len(scores),
        "failed": group.num_failed,
        group.kind.score: float(scores.mean()) if len(scores) else None,
        f"{stem}_low": low,
        f"{stem}_high": high,
    }


def _smallest(groups: list[Group]) -> dict[str, int]:
    groups = sorted(groups, key=lambda group: group.swept["num_topics"])
    best = max(groups, key=lambda group: group.scores.mean())
    enough = next(group for group in groups if _within_noise(group, best))
    return {"num_topics": enough.swept["num_topics"], "best_num_topics": best.swept["num_topics"]}


def _within_noise(group: Group, best: Group) -> bool:
    """Whether Welch's one-sided test fails to put `group` below `best`."""
    ours, theirs = _moments(group), _moments(best)
    if math.isclose(ours[0], theirs[0]):
        return True
    if not ours[1] and not theirs[1]:
        return False
    test = scipy.stats.ttest_ind_from_stats(*ours, *theirs, equal_var=False, alternative="less")
    return bool(test.pvalue > _SIGNIFICANCE)


def _moments(group: Group) -> tuple[float, float, int]:
    """Returns the mean, deviation and count: of the seeds, or of a single seed's episodes."""
    scores, summary = group.scores, group.finished[0].summary
    if len(scores) > 1:
        return scores.mean(), scores.std(ddof=1), len(scores)
    count = summary.get("eval_episodes", 2)
    return scores[0], (summary.get("return_stderr") or 0) * math.sqrt(count), count


def _without(name: str, swept: Any) -> tuple[tuple[str, Any], ...]:
    return tuple(item for item in swept.items() if item[0] != name)
