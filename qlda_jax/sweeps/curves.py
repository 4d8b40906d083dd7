"""Plots learning curves: each setting's mean over seeds, with its interval."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from qlda_jax._util import figures
from qlda_jax._util.printable import printable, shorten
from qlda_jax.runs.kinds import KINDS
from qlda_jax.sweeps.results import RANDOM, Group, by_game
from qlda_jax.sweeps.statistics import estimate

COSTS = {"episodes": "Episodes", "steps": "Game steps", "seconds": "Seconds"}
_GREEDY = "greedy_return_mean"
_DASHES = ("-", "--", ":")
_MOST_CURVES = len(figures.COLORS) * len(_DASHES)
_MOST_GAMES = 12
_LINE = 70  # Characters.


def plot_curves(
    groups: Sequence[Group], against: str = "episodes", formats: Sequence[str] = ("png",)
) -> dict[str, bytes]:
    """Returns a figure with a panel per game, in each format. `against` is one of `COSTS`."""
    games = by_game(groups)
    panels = {
        game: [group for group in own if group.finished]
        for game, own in list(games.items())[:_MOST_GAMES]
    }
    longest = max(
        (
            len(line)
            for own in panels.values()
            for label in _labels(own)
            for line in label.splitlines()
        ),
        default=0,
    )
    with figures.canvas(7.5 + 0.07 * longest, 0.5 + 4.5 * len(panels)) as figure:
        note = f"; the first {len(panels)} of {len(games)} games" * (len(panels) < len(games))
        figure.suptitle(f"Mean over seeds, with Student's 95% intervals{note}")
        for axes, (game, own) in zip(
            figure.subplots(len(panels), squeeze=False)[:, 0], panels.items(), strict=True
        ):
            title = shorten(printable(game or ""), _LINE)
            if len(own) > _MOST_CURVES:
                title += f"\nThe first {_MOST_CURVES} of {len(own)} settings"
            rows = [row for group in own for run in group.finished for row in run.metrics]
            compiling = against == "seconds" and any("compile_seconds" not in row for row in rows)
            axes.set(title=title, xlabel=COSTS[against] + ", some with compiling" * compiling)
            if own:
                _draw(axes, own[:_MOST_CURVES], against)
        return {name: figures.render(figure, name) for name in formats}


def curve_of(group: Group, against: str) -> tuple[str, np.ndarray, np.ndarray]:
    """Returns what is plotted, each replay's mean cost `[R]`, and the scores `[seeds, R]`."""
    runs = [outcome.metrics for outcome in group.finished]
    length = min(map(len, runs))  # Some may stop early.
    greedy = [index for index in range(length) if all(_GREEDY in rows[index] for rows in runs)]
    key, replays = (_GREEDY, greedy) if greedy else (KINDS[group.kind].curve, range(length))
    costs = np.mean([_costs(rows, against)[replays] for rows in runs], 0)
    return key, costs, np.array([[rows[index][key] for index in replays] for rows in runs], float)


def _draw(axes: Any, groups: Sequence[Group], against: str) -> None:
    curves = [curve_of(group, against) for group in groups]
    is_greedy, kind = any(key == _GREEDY for key, *_ in curves), KINDS[groups[0].kind]
    for index, (name, (key, costs, scores)) in enumerate(zip(_labels(groups), curves, strict=True)):
        dash, hue = divmod(index, len(figures.COLORS))
        color, (mean, low, high) = figures.COLORS[hue], estimate(scores)
        label = name + f" ({kind.label})" * (is_greedy and key != _GREEDY)
        axes.plot(costs, mean, f".{_DASHES[dash]}", color=color, label=label)
        if low is not None:
            axes.fill_between(costs, low, high, color=color, alpha=0.15, lw=0)
    shown = [scores.ravel() for *_, scores in curves]
    for key, label, line in (("optimal_return", "Best possible", "--"), (RANDOM, "Random", ":")):
        if levels := [level for group in groups if (level := group.mean(key)) is not None]:
            axes.axhline(np.mean(levels), color="#555555", linestyle=line, lw=1, label=label)
            shown.append(np.array(levels))
    # The interval of two seeds is many times their distance, and would flatten every curve.
    if (spread := np.ptp(every := np.concatenate(shown))) > 0:
        axes.set_ylim(every.min() - 0.1 * spread, every.max() + 0.1 * spread)
    axes.set_ylabel("Greedy return on dev episodes" if is_greedy else kind.heading)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")


def _costs(rows: Sequence[dict[str, Any]], against: str) -> np.ndarray:
    """Returns what training had cost after each replay."""
    episodes = np.array([row["episodes"] for row in rows])
    if against == "steps":
        return np.cumsum(np.diff(episodes, prepend=0) * [row["episode_steps_mean"] for row in rows])
    if against == "seconds":  # One member compiles for all of its shape.
        return np.cumsum([row["replay_seconds"] - row.get("compile_seconds", 0) for row in rows])
    return episodes


def _labels(groups: Sequence[Group]) -> list[str]:
    """Names each setting by what tells it from the others."""

    def label(group: Group) -> str:
        parts = [
            shorten(printable(f"{name}={value}"), _LINE)
            for name, value in group.swept.items()
            if value is not None and any(other.swept[name] != value for other in groups)
        ]
        return textwrap.fill(", ".join(parts), _LINE) or "Mean"

    return list(map(label, groups[:_MOST_CURVES]))
