"""Figures of how waits are distributed: over all jobs, and within each group."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, PercentFormatter

from sim.model.units import DAY, HOUR, MINUTE, human_time
from sim.report.figures import layout, style
from sim.report.report_data import MOST_TEAMS_DRAWN, ReportData

_LINEAR_S = 10
_TICKS = (0, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY)
_BANDS = {
    "wait_p50_s": ("half of the jobs", 1.0),
    "wait_p90_s": ("9 in 10", 0.55),
    "wait_p99_s": ("99 in 100", 0.22),
}


def _wait_axis(axes: Axes, longest_s: float, label: str) -> None:
    """Make the x axis logarithmic, but with a place for no wait at all."""
    end = 1.3 * max(longest_s, MINUTE)
    ticks = [tick for tick in _TICKS if tick <= end]
    axes.set_xscale("symlog", linthresh=_LINEAR_S, linscale=0.5)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(ticks, [{MINUTE: "1 min", DAY: "1 d"}.get(t, human_time(t)) for t in ticks])
    axes.set(xlim=(0, end), xlabel=f"{label} (logarithmic scale)")
    axes.grid(axis="x")


def overall(report: ReportData) -> Figure:
    legend = layout.swatches(report.colours, report.drawn)
    figure, (axes,) = layout.panel_grid((1, 1), 2.3, legend)
    waits = {label: np.sort(data.jobs.wait.to_numpy()) for label, data in report.drawn.items()}
    longest_s = max(own.max(initial=0) for own in waits.values())
    _wait_axis(axes, longest_s, "Wait")
    times = np.append(0, np.geomspace(1, axes.get_xlim()[1], 400))
    highest = 0.01
    for label, own in waits.items():
        if len(own):
            longer = 1 - np.searchsorted(own, times, "right") / len(own)
            axes.step(times, longer, where="post", color=report.colours[label], lw=1.8)
            highest = max(highest, longer[0])
    axes.set(title="Share of jobs that wait longer than…", ylim=(0, highest * 1.06))
    style.round_ticks(axes.yaxis, 5, PercentFormatter(1, decimals=0 if highest > 0.05 else 1))
    axes.grid(axis="y")
    return figure


def by_group(report: ReportData, by: str) -> Figure:
    rows = report.rows(by)[:MOST_TEAMS_DRAWN]
    tables = {
        label: table.reindex(rows).astype(float)
        for label, table in report.waits(by).items()
        if label in report.drawn
    }
    legend = layout.swatches(report.colours, tables)
    legend |= {name: Patch(color=style.GREY, alpha=alpha, lw=0) for name, alpha in _BANDS.values()}
    legend["mean"] = Line2D([], [], color=style.INK, marker="D", ms=4, ls="")
    figure, (axes,) = layout.named_rows(rows, 0.11 + 0.14 * len(tables), legend, right=0.75)
    thickness = 0.14 / (0.11 + 0.14 * len(tables))
    longest_s = 0.0
    for n, (label, table) in enumerate(tables.items()):
        middles = np.arange(len(rows)) + thickness * (n - (len(tables) - 1) / 2)
        colour, left = report.colours[label], np.zeros(len(rows))
        for column, (_, alpha) in _BANDS.items():
            right = table[column].fillna(0).to_numpy()
            layout.bars(axes, middles, left, right, 0.9 * thickness, facecolor=colour, alpha=alpha)
            left = right
        means = table.wait_mean_s
        axes.scatter(means, middles, 12, style.INK, marker="D", lw=0, clip_on=False, zorder=3)
        for middle, mean in zip(middles, means, strict=True):
            layout.beside(axes, middle, "–" if np.isnan(mean) else human_time(mean), fontsize=8)
        longest_s = max([longest_s, *left, *means.dropna()])
    layout.beside(axes, -0.5 - 0.75 * thickness, "Mean", fontsize=8, weight="bold")
    _wait_axis(axes, longest_s, "Time queued for that cause" if by == "cause" else "Wait")
    axes.set_title("Jobs that met each cause" if by == "cause" else f"Waits by {by}")
    return figure
