"""Figures of how waits and completion times are distributed, overall and by group."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator, PercentFormatter

from sim.analysis import completion
from sim.analysis.timeline import Floats
from sim.model.units import DAY, HOUR, MINUTE, human_time
from sim.report.figures import layout, paper, style
from sim.report.report_data import ReportData

_LINEAR_S, _LINE_WIDTH = 10, 1.8
_TICKS = (0, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY)
_NARROW, _FEW_TICKS = 1.5, {0: "0", MINUTE: "1m", HOUR: "1h", DAY: "1d", 30 * DAY: "30d"}
"""A panel of fewer inches than this has only these ticks."""
_BANDS = {
    "wait_p50_s": ("half of the jobs", 1.0),
    "wait_p90_s": ("9 in 10", 0.55),
    "wait_p99_s": ("99 in 100", 0.22),
}


def _wait_axis(axes: Axes, longest_s: float, label: str) -> None:
    """Make the x axis logarithmic, but with a place for no wait at all."""
    end = 1.3 * max(longest_s, MINUTE)
    ticks = {t: {MINUTE: "1 min", DAY: "1 d"}.get(t, human_time(t)) for t in _TICKS}
    if axes.get_position().width * style.width() < _NARROW:
        ticks = _FEW_TICKS
    ticks = {tick: text for tick, text in ticks.items() if tick <= end}
    axes.set_xscale("symlog", linthresh=_LINEAR_S, linscale=0.5)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlim=(0, end), xlabel=label and f"{label} (logarithmic scale)")
    axes.grid(axis="x")


def _curves(report: ReportData, seconds: Mapping[str, Floats], label: str) -> tuple[Figure, Axes]:
    """An empty figure for a curve of each run's `seconds`."""
    legend = style.line_legend(report.line_looks(_LINE_WIDTH))
    figure, (axes,) = layout.panel_grid((1, 1), paper.panel_height(1, 2.3), legend)
    longest_s = max(own[np.isfinite(own)].max(initial=0) for own in seconds.values())
    _wait_axis(axes, longest_s, label)
    axes.grid(axis="y")
    return figure, axes


def _draw_shares(
    axes: Axes, report: ReportData, seconds: Mapping[str, Floats], *, above: bool
) -> float:
    """Draw each run's share of `seconds` up to each time, or `above` it. Return the highest."""
    times, highest = np.append(0, np.geomspace(1, axes.get_xlim()[1], 400)), 0.01
    for number, (label, look) in enumerate(report.line_looks(_LINE_WIDTH).items()):
        if len(own := np.sort(seconds[label])):
            within = np.searchsorted(own, times, "right") / len(own)
            # Markers go where the curve moves, since the runs often coincide elsewhere.
            first, last = np.searchsorted(within, np.interp([0.02, 0.98], [0, 1], within[[0, -1]]))
            first, last = (first, last) if last - first > len(times) / 8 else (0, len(times))
            marked = [first + n for n in style.marked(last - first, number, len(seconds))]
            shares = 1 - within if above else within
            axes.step(times, shares, where="post", markevery=marked, **look)
            highest = max(highest, shares.max())
    return highest


def overall(report: ReportData) -> Figure:
    waits = {label: data.jobs.wait.to_numpy(float) for label, data in report.drawn.items()}
    figure, axes = _curves(report, waits, "Wait")
    highest = _draw_shares(axes, report, waits, above=True)
    axes.set(title="Share of jobs that wait longer than…", ylim=(0, highest * 1.06))
    style.round_ticks(axes.yaxis, 5, PercentFormatter(1, decimals=0 if highest > 0.05 else 1))
    return figure


def completion_times(report: ReportData) -> Figure:
    """The distribution of completion times. Jobs that did not finish keep a curve below 100%."""
    times = {
        label: np.where(data.jobs.state == "finished", completion.times(data), np.inf)
        for label, data in report.drawn.items()
    }
    figure, axes = _curves(report, times, "Completion time")
    _draw_shares(axes, report, times, above=False)
    shortest_s = min(own.min(initial=np.inf) for own in times.values())
    start_s = max(tick for tick in _TICKS if tick <= min(shortest_s, axes.get_xlim()[1] / 10))
    axes.set(title="Share of jobs that complete within…", ylim=(0, 1.03), xlim=(start_s, None))
    style.round_ticks(axes.yaxis, 5, PercentFormatter(1, decimals=0))
    return figure


def by_group(report: ReportData, by: str) -> Figure:
    every, labels = report.rows(by), [label for label in report.waits(by) if label in report.drawn]
    rows = every[: paper.most_teams(labels)] if by == "team" else every
    legend = layout.swatches(report.colours, labels)
    legend |= {name: Patch(color=style.GREY, alpha=alpha, lw=0) for name, alpha in _BANDS.values()}
    legend["mean"] = Line2D([], [], color=style.INK, marker="D", ms=4, ls="")
    right = 0.1 if style.paper_width() else 0.75  # a paper has no room for the means as text
    figure, slots = paper.slots(rows, labels, legend, 0.14, right)
    longest_s = 0.0
    for axes, label, groups, middles, thickness in slots:
        table = report.waits(by)[label].reindex(groups).astype(float)
        colour, left = report.colours[label], np.zeros(len(groups))
        for column, (_, alpha) in _BANDS.items():
            ends = table[column].fillna(0).to_numpy()
            layout.bars(axes, middles, left, ends, 0.9 * thickness, facecolor=colour, alpha=alpha)
            left = ends
        means, rim = table.wait_mean_s, 0.4 * bool(style.paper_width())
        axes.scatter(
            means, middles, 12, style.INK, marker="D", lw=rim, ec="w", clip_on=False, zorder=3
        )
        for middle, mean in () if style.paper_width() else zip(middles, means, strict=True):
            layout.beside(axes, middle, "–" if np.isnan(mean) else human_time(mean), fontsize=8)
        longest_s = max([longest_s, *left, *means.dropna()])
    what = "Time queued for that cause" if by == "cause" else "Wait"
    if style.paper_width():
        for axes in figure.axes:
            _wait_axis(axes, longest_s, "")
        shown = paper.left_out(len(rows), len(every), by)
        layout.caption(figure, f"{what} (logarithmic scale)", shown)
        return figure
    layout.beside(axes, -0.5 - 0.75 * thickness, "Mean", fontsize=8, weight="bold")
    _wait_axis(axes, longest_s, what)
    axes.set_title("Jobs that met each cause" if by == "cause" else f"Waits by {by}")
    return figure
