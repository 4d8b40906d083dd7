"""Plots a sweep's learning curves."""

from collections.abc import Sequence

import numpy as np

from qlda_jax._util import figures
from qlda_jax.sweeps.grid import describe
from qlda_jax.sweeps.results import Group, interval

_DASHES = ("-", "--", ":")
_MOST_CURVES = len(figures.COLORS) * len(_DASHES)


def plot_curves(groups: Sequence[Group]) -> bytes:
    """Returns a PNG of each setting's mean curve, with its bootstrap interval over seeds."""
    kind, groups = groups[0].kind, [group for group in groups if group.finished]
    title = "Mean over seeds, with 95% bootstrap intervals"
    if len(groups) > _MOST_CURVES:
        title += f"\nThe best {_MOST_CURVES} of {len(groups)} settings"
        groups = sorted(groups, key=lambda group: -group.scores.mean())[:_MOST_CURVES]
    labels = [describe(group.swept) or "all seeds" for group in groups]
    with figures.canvas(7 + 0.08 * max(map(len, labels), default=0), 5) as figure:
        axes = figure.subplots()
        for index, (group, label) in enumerate(zip(groups, labels, strict=True)):
            runs = [outcome.metrics for outcome in group.finished]
            episodes = [row["episodes"] for row in min(runs, key=len)]  # Some may stop early.
            returns = np.array(
                [[row[kind.curve] for row in rows[: len(episodes)]] for rows in runs]
            )
            dash, hue = divmod(index, len(figures.COLORS))
            color = figures.COLORS[hue]
            axes.plot(episodes, returns.mean(0), f".{_DASHES[dash]}", color=color, label=label)
            if len(runs) > 1:
                axes.fill_between(episodes, *interval(returns), color=color, alpha=0.15, lw=0)
        axes.set(title=title, xlabel="Episodes", ylabel=kind.heading)
        if groups:
            figure.legend(loc="outside right upper", fontsize="small")
        return figures.render(figure, "png")
