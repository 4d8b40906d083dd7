"""The report's figures. Each function draws on an empty figure."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from qlda_jax._util import figures
from qlda_jax._util.printable import printable
from qlda_jax.explain.names import LETTERS, Names
from qlda_jax.explain.viewer import Shown
from qlda_jax.runs.kinds import Kind

Row = dict[str, Any]
Axis = Sequence[tuple[int, int]]  # Topics as (side, id).


class Plot(NamedTuple):
    """A figure's size in inches, and what draws it."""

    width: float
    height: float
    draw: Callable[[Figure], None]

    def render(self, kind: str) -> bytes:
        """Returns the figure as `png` or `svg`."""
        with figures.canvas(self.width, self.height) as figure:
            self.draw(figure)
            return figures.render(figure, kind)


def learning_curve(kind: Kind, metrics: Sequence[Row], summary: Row) -> Plot:
    """The score of each replay, between random and optimal play where those are known."""

    def draw(figure: Figure) -> None:
        axes, episodes = figure.subplots(), [row["episodes"] for row in metrics]
        curve = [row[kind.curve] for row in metrics]
        axes.plot(episodes, curve, ".-", color=figures.COLORS[0], label=kind.heading)
        if greedy := [row for row in metrics if "greedy_return_mean" in row]:
            points = ([row[key] for row in greedy] for key in ("episodes", "greedy_return_mean"))
            axes.plot(*points, ".-", color=figures.COLORS[2], label="Greedy return")
        if "return_mean" in summary:
            final = summary["return_mean"]
            axes.plot(episodes[-1], final, "D", color=figures.COLORS[5], label="Final policy")
        for key, label, dash in (
            ("optimal_return", "Best possible", "--"),
            ("random_return", "Random", ":"),
        ):
            if summary.get(key) is not None:
                axes.axhline(
                    summary[key], color="#555555", linestyle=dash, linewidth=1, label=label
                )
        axes.set_xlabel("Episodes learned from")
        figure.legend(loc="outside upper center", ncols=2)

    return Plot(6, 3.4, draw)


def calibration(points: Sequence[Row]) -> Plot:
    """The share of good outcomes against the predicted chance, with 95% intervals."""

    def draw(figure: Figure) -> None:
        x, y, ends = (
            np.array([own[key] for own in points]) for key in ("predicted", "observed", "interval")
        )
        axes, top = figure.subplots(), min(1.1 * max(x.max(), ends.max()), 1.0)
        axes.plot([0, top], [0, top], "--", color="#555555", linewidth=1)
        axes.errorbar(x, y, abs(ends.T - y), fmt="o", color=figures.COLORS[0], clip_on=False)
        axes.set(
            xlabel="Predicted chance", ylabel="Share that ended well", xlim=(0, top), ylim=(0, top)
        )

    return Plot(6, 3.6, draw)


def heat_map(
    values: np.ndarray,
    rows: Axis,
    columns: Axis,
    names: Names,
    titles: tuple[str, str],
    centre: float,
) -> Plot:
    """Values `[rows, columns]`, in blue above `centre` and in red below it."""

    def labels(topics: Axis) -> list[str]:
        return [printable(names.label(*topic, 28)) for topic in topics]

    def draw(figure: Figure) -> None:
        axes, reach = figure.subplots(), np.abs(values - centre).max() or 1
        mesh = axes.pcolormesh(values, cmap="RdBu", vmin=centre - reach, vmax=centre + reach)
        axes.set_xticks(np.arange(len(columns)) + 0.5, labels(columns), rotation=90, fontsize=8)
        axes.set_yticks(np.arange(len(rows)) + 0.5, labels(rows), fontsize=8)
        axes.set(ylabel=titles[0], xlabel=titles[1], ylim=(len(rows), 0))
        figure.colorbar(mesh, shrink=0.6)

    return Plot(3.8 + 0.22 * len(columns), 2.8 + 0.22 * len(rows), draw)


def topics_over_time(episode: Shown, names: Names) -> Plot:
    """The largest topics' proportions at each step, as in the paper's Figure 2."""

    def draw(figure: Figure) -> None:
        numbers = [step["number"] for step in episode.steps]
        for side, axes in enumerate(figure.subplots(2, sharex=True)):
            theta = episode.theta[side] if episode.theta else np.zeros((len(numbers), 0))
            for topic, shares, color in zip(
                episode.colors[side], theta.T, figures.COLORS, strict=False
            ):
                label = printable(names.label(side, topic, 28))
                axes.plot(numbers, shares, ".-", color=color, label=label)
            axes.set(
                ylabel=f"θ of {('observation', 'action')[side]} ({LETTERS[side]})", ylim=(0, 1)
            )
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
        figure.suptitle(f"{episode.title}: return {episode.total:.4g}")
        figure.supxlabel("Step")

    return Plot(9, 5, draw)
