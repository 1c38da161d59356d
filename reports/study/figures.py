"""The study's figures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from reports.study.experiments import PROTECTIONS, SITES, WINDOWS
from reports.study.results import level, results
from sim.model.units import DAY, HOUR, MINUTE, human_time
from sim.report import numbers
from sim.report.figures import style

_SIZES = {"wait_small_s": "1–7 GPUs", "wait_medium_s": "8 GPUs", "wait_large_s": "9+ GPUs"}
_COLOUR_ORDER = ("priority", "fair_share", "fair_tree", "kueue", "partition")
_TICKS = {1: "1 s", MINUTE: "1 min", HOUR: "1 h", DAY: "1 d", 30 * DAY: "30 d"}
_MAPS = {
    "wait_mean_s": "Mean wait",
    "fairness_worst": "Worst team, used / entitled",
    "lost_share": "Lost work, of capacity",
}


def waits_by_size() -> Figure:
    figure, colours = style.new_figure(3.6), style.colours(_COLOUR_ORDER)
    handles = {}
    for axes, site in zip(figure.subplots(1, 3, sharex=True, sharey=True), SITES, strict=True):
        table = results("policies", site)
        for row, metric in enumerate(_SIZES):
            for number, (policy, mean, margin) in enumerate(level(table, metric).itertuples()):
                low, middle, high = np.maximum([mean - margin, mean, mean + margin], 1)
                place, colour = row + (number - 2) * 0.15, colours[policy]
                axes.plot([low, high], [place, place], color=colour)
                (handles[policy],) = axes.plot(middle, place, "osD^v"[number], color=colour)
        style.name_rows(axes, _SIZES.values())
        axes.set(title=site, xscale="log", xlabel="Mean wait, with its 95% interval")
        axes.set_xticks(list(_TICKS), _TICKS.values())
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="x")
        for edge in (0.5, 1.5):
            axes.axhline(edge, color=style.FAINT)
    style.legend_above(figure, handles)
    return figure


def window_by_protection() -> Figure:
    figure = style.new_figure(7.4)
    for column, site in zip(figure.subplots(3, 3).T, SITES, strict=True):
        table = results("map", site)
        for axes, (metric, title) in zip(column, _MAPS.items(), strict=True):
            values = level(table, metric)["mean"].to_numpy().reshape(len(WINDOWS), -1)
            _heat_map(axes, values, metric)
            axes.set_title(f"{site}\n{title}" if axes is column[0] else title)
    figure.supxlabel("Longest protection. Darker is worse, and the box is Ai2's choice.", size=9)
    figure.supylabel("Window", size=9)
    return figure


def _heat_map(axes: Axes, values: np.ndarray, metric: str) -> None:
    is_time = metric.endswith("_s")
    colours = "Blues_r" if metric == "fairness_worst" else "Blues"
    image = axes.imshow(values, cmap=colours, aspect="auto", norm=LogNorm() if is_time else None)
    for (row, column), value in np.ndenumerate(values):
        dark = sum(image.cmap(image.norm(value))[:3]) < 1.5
        text = human_time(value) if is_time else numbers.percent(value)
        axes.text(column, row, text, ha="center", va="center", color="white" if dark else "black")
    corner = np.array([PROTECTIONS.index("8h"), WINDOWS.index("7d")]) - 0.47
    box = corner + 0.94 * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    axes.plot(*box.T, color="#E69F00", linewidth=2)
    axes.set_xticks(range(len(PROTECTIONS)), PROTECTIONS)
    axes.set_yticks(range(len(WINDOWS)), WINDOWS)


FIGURES = (waits_by_size, window_by_protection)
