"""Figures over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sim.analysis import fairness, gpu_hours, occupancy
from sim.analysis.occupancy import Episode
from sim.analysis.run_data import RunData
from sim.analysis.timeline import Floats, Steps
from sim.report import numbers
from sim.report.figures import layout, paper, style
from sim.report.report_data import ReportData

_WARM_UP, _ROOM, _DEMAND = "#f0f0f0", "#BBBBBB", "#999999"
_INSTANTS = 900
_LEAST_WITH_TICKS = 1.05
"""The inches of a paper's width that a panel over time needs."""
_STEPS_IN_ONE = 5
"""So many of a report's steps of time are averaged into one, for a paper's lines."""
_BRIEF_TITLES = {
    "held": "GPUs in use",
    "demand": "Running and queued, over all GPUs",
    "outage": "GPUs lost to repairs and drains",
}
_NODE_STATES = {
    "under repair": (occupancy.IN_REPAIR, "#000000"),
    "idle, draining": (occupancy.DRAINING, "#777777"),
    "idle": (occupancy.IDLE, "#FFFFFF"),
}


def _warm_up(report: ReportData) -> dict[str, Any]:
    return {"warm-up": Patch(color=_WARM_UP)} if report.warmup_s else {}


def _time_axis(
    panels: Sequence[Axes], report: ReportData, columns: int = 1, note: str = ""
) -> Floats:
    """Give the panels a time axis. Return the edges of the steps, in the axis's unit."""
    unit_s, name = numbers.clock_unit(report.edges[-1])
    edges = report.edges / unit_s
    for axes in panels:
        if report.warmup_s:
            axes.axvspan(0, report.warmup_s / unit_s, color=_WARM_UP, lw=0, zorder=0)
        axes.set_xlim(0, edges[-1])
        style.round_ticks(axes.yaxis, 3, "{x:,.10g}", steps=[1, 2, 4, 5, 10], integer=True)
    for axes in panels[:-columns]:
        axes.set_xticks([])
    for axes in panels[-columns:]:
        axes.xaxis.set_major_locator(MaxNLocator(max(2, 10 // columns), steps=[1, 2, 5, 10]))
    what = f"{name.capitalize()}s from the first submission"
    if style.paper_width():
        layout.caption(panels[0].figure, what, note)  # type: ignore[arg-type]
    else:
        panels[-columns].set_xlabel(what)
    return edges


def _stacked(count: int, height: float, legend: dict[str, Any]) -> tuple[Figure, list[Axes]]:
    """Panels with titles, one above the other."""
    if not style.paper_width():
        return layout.panel_grid((count, 1), height, legend)
    height = paper.panel_height(count, height)
    return layout.panel_grid((count, 1), height, legend, (0.45, 0.1), (0, paper.TITLE_GAP))


def _line(axes: Axes, edges: Floats, values: Floats, **look: Any) -> None:
    axes.plot(edges, np.append(values, values[-1]), drawstyle="steps-post", **look)


def _band(axes: Axes, edges: Floats, low: Floats, high: Floats, **look: Any) -> None:
    low, high = (np.repeat(values, 2) for values in (low, high))
    axes.fill_between(np.repeat(edges, 2)[1:-1], low, high, lw=0, **look)


def load(report: ReportData) -> Figure:
    titles = {
        "held": "Share of the GPUs in use",
        "demand": "Demand: running plus queued GPUs, in multiples of the cluster",
    }
    if any(len(data.run.outages) for data in report.drawn.values()):
        titles["outage"] = "Share of the GPUs lost to repairs and drains"
    looks, every = report.line_looks(1.2), 1
    if style.paper_width():
        titles, every = {name: _BRIEF_TITLES[name] for name in titles}, _STEPS_IN_ONE
    figure, panels = _stacked(len(titles), 1.25, style.line_legend(looks) | _warm_up(report))
    edges, edges_s = _time_axis(panels, report)[::every], report.edges[::every]
    for axes, (steps, title) in zip(panels, titles.items(), strict=True):
        for label, data in (report.simulated if steps == "outage" else report.drawn).items():
            installed = (data.capacity - data.absent.averages(edges_s)).clip(min=1)
            shares = getattr(data, steps).averages(edges_s) / installed
            if style.paper_width():  # steps would hide the dashes and take no markers
                marked = style.marked(len(shares), list(looks).index(label), len(looks))
                axes.plot((edges[1:] + edges[:-1]) / 2, shares, markevery=marked, **looks[label])
            else:
                _line(axes, edges, shares, **looks[label])
        axes.set(title=title, ylim=(0, max(axes.get_ylim()[1], 0.05)))
        style.round_ticks(axes.yaxis, 4, PercentFormatter(1, decimals=0))
        axes.grid(axis="y")
    panels[0].set_ylim(0, 1.04)
    panels[1].yaxis.set_major_formatter("{x:,.6g}×")
    panels[1].set_ylim(0, max(panels[1].get_ylim()[1], 1.1))
    panels[1].axhline(1, color=style.INK, lw=0.7, ls=":")
    return figure


def fragmentation(report: ReportData) -> Figure:
    runs, rest = report.simulated, style.CAUSE_COLOURS["fragmentation"]
    legend: dict[str, Any] = {
        "largest job that could start": Patch(color=_ROOM),
        "further free and reclaimable GPUs": Patch(color=rest),
    }
    if any(report.episodes.values()):
        legend["worst episodes"] = Line2D([], [], color=style.INK, lw=3)
    figure, panels = _stacked(len(runs), 1.45, legend | _warm_up(report))
    edges, most = _time_axis(panels, report), 1.0
    for axes, (label, data) in zip(panels, runs.items(), strict=True):
        # The last sample holds to the end of the axis, which a slower run may set.
        supply, end = data.run.supply, max(report.edges[-1], data.run.info["end_s"])
        available, largest = (
            Steps.of_samples(supply.time, supply[column], end).averages(report.edges)
            for column in ("available_gpus", "largest_on_available")
        )
        _band(axes, edges, 0 * largest, largest, color=_ROOM)
        _band(axes, edges, largest, available, color=rest)
        _mark_episodes(axes, report.episodes[label], edges[-1] / report.edges[-1])
        layout.title(axes, label)
        measured = report.edges[1:] > data.run.info["warmup_s"]  # a cluster starts out empty
        most = max(most, available[measured].max(initial=0))
    for axes in panels:
        axes.set(ylabel="GPUs", ylim=(0, most * 1.3))
        axes.grid(axis="y")
    return figure


def _mark_episodes(axes: Axes, episodes: Sequence[Episode], per_second: float) -> None:
    along, least = axes.get_xaxis_transform(), axes.get_xlim()[1] / 400
    for number, episode in enumerate(episodes, 1):
        start, end = episode.start * per_second, episode.end * per_second
        axes.hlines(0.88, start, max(end, start + least), style.INK, lw=3, transform=along)
        if not style.paper_width():  # the numbers are those of the report's table
            axes.text(
                (start + end) / 2, 0.92, str(number), ha="center", fontsize=8, transform=along
            )


def budgets_over_time(report: ReportData) -> Figure:
    runs, teams = report.drawn, report.team_colours
    legend: dict[str, Any] = {"GPUs used": Patch(color=style.GREY)}
    if report.any_borrowed:
        legend["of which borrowed"] = Patch(color=style.GREY, alpha=style.BORROWED_ALPHA, lw=0)
    legend["wanted"] = Line2D([], [], color=_DEMAND, lw=0.8)
    legend["granted"] = Line2D([], [], color=style.INK, lw=1, ls="--")
    if any(team in fairness.bursts_by_team(data) for data in runs.values() for team in teams):
        legend["burst"] = Line2D([], [], color=style.INK, lw=3)
    legend |= _warm_up(report)
    if style.paper_width():
        return _budgets_on_paper(report, legend)
    names = [[style.shortened(part, 24) for part in team.rsplit("/", 1)] for team in teams]
    left = 0.75 + max(layout.width_of(line) for lines in names for line in lines)
    shape = (len(teams), len(runs))
    figure, panels = layout.panel_grid(shape, 0.66, legend, (left, 0.25), (0.15, 0.16))
    edges = _time_axis(panels, report, len(runs))
    for row, (team, colour) in enumerate(teams.items()):
        own = panels[row * len(runs) :][: len(runs)]
        tops = [
            _draw_team(axes, edges, data, team, colour, report.edges)
            for axes, data in zip(own, runs.values(), strict=True)
        ]
        for axes in own:
            axes.set_ylim(0, 1.25 * max(tops) or 1)
        for axes in own[1:]:
            axes.set_yticks([])
        box = own[0].get_position()
        figure.text(0.005, (box.y0 + box.y1) / 2, "/\n".join(names[row]), va="center")
    for axes, label in zip(panels, runs, strict=False):
        layout.title(axes, label)
    return figure


def _budgets_on_paper(report: ReportData, legend: dict[str, Any]) -> Figure:
    """A panel for each team and run, for as many of the largest teams as a page holds."""
    runs, height, gaps = report.drawn, 0.42, (0.15, paper.TITLE_GAP + 0.12)
    columns = max(1, min(len(runs), int(style.width() / _LEAST_WITH_TICKS)))
    while len(runs) % columns:  # so that each team has whole rows
        columns -= 1
    per_team = len(runs) // columns
    most = max(1, int(paper.PANELS_HEIGHT / (height + gaps[1]) / per_team))
    teams = dict(list(report.team_colours.items())[:most])
    height = min(height, paper.PANELS_HEIGHT / per_team - gaps[1])
    shape = (len(teams) * per_team, columns)
    figure, panels = layout.panel_grid(shape, height, legend, (0.35, 0.1), gaps, above=0.12)
    note = paper.left_out(len(teams), len(report.teams), "team")
    edges, room = _time_axis(panels, report, columns, note), panels[0].get_position().width
    for number, (team, colour) in enumerate(teams.items()):
        own = panels[number * len(runs) :][: len(runs)]
        tops = [
            _draw_team(axes, edges, data, team, colour, report.edges)
            for axes, data in zip(own, runs.values(), strict=True)
        ]
        for place, (axes, label) in enumerate(zip(own, runs, strict=True)):
            lines = (layout.fitted(name, room * style.width(), bold=True) for name in (team, label))
            axes.set(ylim=(0, 1.25 * max(tops) or 1), title="\n".join(lines))
            axes.tick_params(labelleft=place % columns == 0)
    return figure


def _draw_team(
    axes: Axes, xs: Floats, data: RunData, team: str, colour: str, edges: Floats
) -> float:
    """Draw one panel. Return the height that use and grant need; demand may run off the top."""
    granted, wanted, used, borrowed = gpu_hours.over_time(data, team, edges)
    _band(axes, xs, 0 * used, used - borrowed, color=colour)
    if borrowed.any():
        _band(axes, xs, used - borrowed, used, color=colour, alpha=style.BORROWED_ALPHA)
    _line(axes, xs, wanted, color=_DEMAND, lw=0.7)
    axes.plot((xs[1:] + xs[:-1]) / 2, granted, color=style.INK, lw=0.9, ls="--")
    if burst := fairness.bursts_by_team(data).get(team):
        apart = burst.starts[1:] > burst.ends[:-1]
        spells = burst.starts[np.append(True, apart)], burst.ends[np.append(apart, True)]
        starts, ends = (times * xs[-1] / edges[-1] for times in spells)
        along = axes.get_xaxis_transform()
        axes.hlines(0 * starts + 0.97, starts, ends, style.INK, lw=2.5, transform=along)
    return float(max(used.max(), granted.max()))


def nodes(report: ReportData) -> Figure:
    runs, teams = report.simulated, report.team_colours
    times = (np.arange(_INSTANTS) + 0.5) * report.edges[-1] / _INSTANTS
    images = [occupancy.picture(data, list(teams), times) for data in runs.values()]
    legend = layout.swatches({style.shortened(team, 34): c for team, c in teams.items()})
    if len(legend) < len(teams):  # two shortened names are the same
        legend = layout.swatches(teams)
    if len(report.teams) > len(teams):
        legend[f"{len(report.teams) - len(teams):,} more"] = Patch(color=style.OTHER_TEAMS)
    for name, (state, colour) in _NODE_STATES.items():
        if any((image == state).any() for image in images):
            legend[f"({name})"] = Patch(facecolor=colour, edgecolor=_DEMAND, lw=0.5)
    # The states are negative, so they index from the end.
    palette = [*teams.values(), style.OTHER_TEAMS, *(c for _, c in _NODE_STATES.values())]
    rgb = (np.array([to_rgb(colour) for colour in palette]) * 255).round().astype(np.uint8)
    count = max(len(data.run.info["node_gpus"]) for data in runs.values())
    height = float(np.clip(0.25 * count, 1, 3.6))
    figure, panels = _stacked(len(runs), height, legend)
    edges = _time_axis(panels, report)
    for axes, image, (label, data) in zip(panels, images, runs.items(), strict=True):
        sizes = np.array(data.run.info["node_gpus"])
        extent = (0, edges[-1], sizes.sum(), 0)
        axes.imshow(rgb[image], aspect="auto", interpolation="none", extent=extent, zorder=1)
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(0, len(sizes))
        marked = [int(node) for node in ticks if 0 <= node < len(sizes)]
        axes.set_yticks((sizes.cumsum() - sizes / 2)[marked], map(str, marked))
        axes.set(ylabel="Node", ylim=(sizes.sum(), 0))
        axes.spines[:].set_visible(True)
        layout.title(axes, label)
    return figure
