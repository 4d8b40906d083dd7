"""What runs found: scores by setting, with intervals over seeds and paired differences."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from qlda_jax.runs.directory import RunDirectory
from qlda_jax.runs.kinds import KINDS
from qlda_jax.sweeps.grid import Member, describe
from qlda_jax.sweeps.statistics import Comparisons, Estimate, Scores, estimate

RANDOM, DIFFERENCE = "random_return", "difference"
# What fewer topics may cost, as a share of the highest mean's lead over random play, or over 0.
_MARGIN = 0.05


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
            # A process may have died before it began to extend the run.
            wanted, rows = vars(member.config), directory.read_metrics()
            length = (
                directory.read_record().config.num_replays if "patience" in wanted else len(rows)
            )
            scored = summary.get("eval_episodes")
            if length == wanted["num_replays"] and scored in (None, wanted.get("eval_episodes")):
                return cls(member, summary, rows, None)
        return cls(member, {}, [], "it has not finished; repeat its command")


class Group(NamedTuple):
    """The members that differ only in their seed."""

    swept: dict[str, Any]
    finished: list[Outcome]
    num_failed: int
    kind: str

    def scores(self, key: str) -> Scores:
        """Returns one score by seed. It has none unless each seed has, as the rest may be lucky."""
        scores = {own.member.seed: own.summary.get(key) for own in self.finished}
        known = all(isinstance(x, int | float) and math.isfinite(x) for x in scores.values())
        return scores if known else {}  # type: ignore[return-value]

    def mean(self, key: str) -> Any:
        """Returns its mean, or None."""
        return estimate(list(self.scores(key).values())).mean


class Keys(NamedTuple):
    """The keys of summary.json in a table.

    Attributes:
      choice: That by which settings are chosen. Never a test set's.
      reported: That whose differences are reported.
      shown: All that have columns.
    """

    choice: str
    reported: str
    shown: tuple[str, ...]

    @classmethod
    def of(cls, members: Sequence[Member]) -> Keys:
        """Returns those that suit these runs."""
        kind = KINDS[name := members[0].kind]
        if name == "game":
            return cls(kind.score, kind.test_score, (kind.test_score, kind.score, RANDOM))
        if name == "logs" and any(own.settings.get("learner") == "q_learning" for own in members):
            # R² scores predictions of what the logged speakers did, which Q-learning does not make.
            return cls("validation_gain", "validation_gain", ("validation_gain",))
        return cls(kind.score, kind.test_score, (kind.score, kind.test_score))


@dataclasses.dataclass(frozen=True)
class Results:
    """The result of a sweep or a comparison.

    Attributes:
      table: The rows of results.csv, one per setting.
      members: The rows of members.csv, one per run.
      best: For each game, the setting that is shown to beat every other, if one is.
      smallest: For each setting of the other axes, the fewest topics that are shown to be enough,
        if any are: `num_topics`, `best_num_topics`, and that setting as `others`.
      advice: All that the scores show, in sentences.
      keys: Which scores the table has.
    """

    table: list[dict[str, Any]]
    members: list[dict[str, Any]]
    best: list[dict[str, Any]]
    smallest: list[dict[str, Any]]
    advice: list[str]
    keys: Keys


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
            own[0].member.kind,
        )
        for swept, own in by_setting.items()
    ]


def by_game(groups: Iterable[Group]) -> dict[Any, list[Group]]:
    """Gathers the settings whose scores can be compared."""
    rivals = collections.defaultdict(list)
    for group in groups:
        rivals[group.swept.get(KINDS[group.kind].flag)].append(group)
    return rivals


def columns_of(key: str) -> tuple[str, str, str]:
    """Returns the names of a mean's column and of its interval's."""
    return key, f"{key.removesuffix('_mean')}_low", f"{key.removesuffix('_mean')}_high"


def summarize(outcomes: Sequence[Outcome]) -> Results:
    """Returns the tables of these outcomes, and what they show."""
    keys, games = Keys.of([own.member for own in outcomes]), by_game(group_seeds(outcomes))
    members = [
        {
            **o.member.swept,
            "workdir": o.member.workdir.name,
            **{k: v for k, v in o.summary.items() if not isinstance(v, list | dict)},
            "failure": o.failure,
        }
        for o in outcomes
    ]
    comparisons = Comparisons([len(groups) for groups in games.values()])
    contests = [_Contest(groups, keys, comparisons) for groups in games.values()]
    return Results(
        [row for contest in contests for row in contest.rows()],
        members,
        [contest.reference.swept for contest in contests if contest.is_won],
        [choice for contest in contests for choice in contest.smallest],
        [
            f"{game}: " * (game is not None) + sentence
            for game, contest in zip(games, contests, strict=True)
            for sentence in contest.advice()
        ],
        keys,
    )


class _Contest:
    """The settings of one game. One with a failure is no rival: its mean is that of survivors."""

    def __init__(self, groups: list[Group], keys: Keys, comparisons: Comparisons) -> None:
        self._groups, self._keys, self._comparisons = groups, keys, comparisons
        self._sound = [group for group in groups if not group.num_failed]
        self._is_scored = bool(self._sound) and all(map(self._scores, self._sound))
        self._rivals = self._sound * self._is_scored
        self.reference = self._highest(self._rivals) if self._rivals else (self._sound or groups)[0]
        self._worse = [
            group
            for group in self._rivals
            if comparisons.exceeds(self._scores(self.reference), self._scores(group))
        ]
        self.is_won = 0 < len(self._worse) == len(self._rivals) - 1
        self.smallest = self._smallest()

    def rows(self) -> Iterable[dict[str, Any]]:
        """Yields the table's rows."""
        theirs = self.reference.scores(self._keys.reported)
        for group in self._groups:
            row = {**group.swept, "seeds": len(group.finished), "failed": group.num_failed}
            for key in self._keys.shown:
                row |= zip(columns_of(key), estimate([*group.scores(key).values()]), strict=True)
            difference = Estimate()
            if group is not self.reference:
                difference = self._comparisons.difference(group.scores(self._keys.reported), theirs)
            row |= zip(columns_of(DIFFERENCE), difference, strict=True)
            is_worse = any(group is own for own in self._worse)
            yield row | {"reference": group is self.reference, "worse": is_worse}

    def advice(self) -> Iterable[str]:
        """Yields what can be said."""
        if len(self._sound) < 2:
            return
        setting = _without(KINDS[self.reference.kind].flag, self.reference.swept)
        key, name = self._keys.choice, describe(dict(setting))
        needed = self._comparisons.fewest_seeds
        if not self._is_scored:
            yield f"No advice: some runs have no {key}, by which settings are chosen."
        elif self.is_won:
            yield f"By {key}, {name} is better than each other setting."
        elif self._worse:
            count = f"{len(self._worse)} of the other {len(self._rivals) - 1}"
            yield f"By {key}, {name} is better than {count} settings, which are marked."
        elif len(self.reference.finished) < needed:
            yield f"No advice: telling these settings apart takes at least {needed} seeds."
        else:
            yield f"By {key}, no setting is shown to be better than another."
        for choice in self.smallest:
            where = f" with {choice['others']}" * bool(choice["others"])
            yield (
                f"Fewest topics shown to come within {_MARGIN:.0%} of every other count{where}: "
                f"{choice['num_topics']}"
            )

    def _smallest(self) -> list[dict[str, Any]]:
        """A count must be shown to be enough, so noise counts against it."""
        counts, choices = collections.defaultdict(list), []
        for group in self._rivals:
            if group.swept.get("num_topics"):
                counts[_without("num_topics", group.swept)].append(group)
        for others, groups in counts.items():
            best = self._highest(groups)
            margin = _MARGIN * max(best.mean(self._keys.choice) - (best.mean(RANDOM) or 0), 0)
            enough = [
                group.swept["num_topics"]
                for group in groups
                if all(
                    self._comparisons.exceeds(self._scores(group), self._scores(other), -margin)
                    for other in groups
                    if other is not group
                )
            ]
            if enough and len(groups) > 1:
                found = {"num_topics": min(enough), "best_num_topics": best.swept["num_topics"]}
                choices.append({"others": describe(dict(others)), **found})
        return choices

    def _scores(self, group: Group) -> Scores:
        return group.scores(self._keys.choice)

    def _highest(self, groups: Sequence[Group]) -> Group:
        return max(groups, key=lambda group: group.mean(self._keys.choice))


def _without(name: str, swept: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple(item for item in swept.items() if item[0] != name)
