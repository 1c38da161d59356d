"""The study's figures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from reports.study.experiments import LONESTAR, PROTECTIONS, SITES, WINDOWS
from reports.study.results import one, rows
from reports.study.wording import CELL_NAMES, CONTROLS, METRIC_NAMES, SITE_NAMES, level
from sim.model.units import DAY, HOUR, MINUTE
from sim.report import numbers
from sim.report.figures import style

_GREY, _BLUE, _ORANGE = "#666666", "#0072B2", "#E69F00"
_TICKS = {1: "1 s", MINUTE: "1 min", HOUR: "1 h", DAY: "1 d", 30 * DAY: "30 d"}
_SIZES = ("1 GPU", "2–7 GPUs", "8 GPUs", "9–32 GPUs", "33–127 GPUs", "128+ GPUs")
_BY_SIZE = ("before", "shortest_limit", "fair_tree", "fair_share", "fair_share_plus")


def _title(site: str) -> str:
    return SITE_NAMES[site].strip("`")


def _has_no_teams(axes: Axes, site: str, metric: str) -> bool:
    """If the panel would show a measure of teams where there are none, say that instead."""
    if (site, metric) != (LONESTAR, "fairness_worst"):
        return False
    axes.set_axis_off()
    axes.text(0.5, 0.5, "It has no teams", ha="center", color=_GREY, transform=axes.transAxes)
    return True


def changes() -> Figure:
    figure, cells = style.new_figure(8.2), list(CELL_NAMES)[1:]
    metrics = list(METRIC_NAMES)[:4]
    for panels, metric in zip(figure.subplots(4, 3, sharey=True), metrics, strict=True):
        for axes, site in zip(panels, SITES, strict=True):
            if _has_no_teams(axes, site, metric):
                continue
            found = [one("policies", site, cell, metric, "before") for cell in cells]
            size, unit = numbers.unit_of(metric, max(abs(row.change) for row in found))
            for place, row in enumerate(found):
                colour = _GREY if row.cell in CONTROLS else _BLUE
                look = {"fmt": "o", "color": colour, "mfc": colour if row.clear else "white"}
                axes.errorbar(row.change / size, place, xerr=row.margin / size, **look)
            axes.axvline(0, color="black", linewidth=0.8)
            style.name_rows(axes, (CELL_NAMES[cell] for cell in cells))
            before = level(found[0], "before")
            name, unit = METRIC_NAMES[metric], unit.replace("%", "pt")
            axes.set_xlabel(f"{name}: change ({unit}) from {before}")
            axes.set_title(_title(site) if metric == metrics[0] else "")
    figure.supxlabel(
        "Changes, with 95% intervals; hollow if that includes 0. Controls are grey.", size=9
    )
    return figure


def waits_by_size() -> Figure:
    figure, handles = style.new_figure(3.6), {}
    colours = dict(zip(_BY_SIZE, ("black", _GREY, "#009E73", _BLUE, _ORANGE), strict=True))
    for axes, site in zip(figure.subplots(1, 3, sharex=True, sharey=True), SITES, strict=True):
        for number, cell in enumerate(_BY_SIZE):
            own = rows("policies", site, cell=_BY_SIZE[max(number, 1)], group="*")
            own = own.set_index("group").query("group in @_SIZES").reindex(_SIZES)
            waits = (own.after if number else own.before).clip(lower=1)
            places = np.arange(len(_SIZES)) + (number - 2) * 0.15
            look = {"marker": "sD^ov"[number], "color": colours[cell], "linestyle": ""}
            (handles[CELL_NAMES[cell]],) = axes.plot(waits, places, markersize=4, **look)
        style.name_rows(axes, _SIZES)
        axes.set(title=_title(site), xscale="log", xlabel="Mean wait")
        axes.set_xticks(list(_TICKS), _TICKS.values())
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid(axis="x")
        for edge in range(1, len(_SIZES)):
            axes.axhline(edge - 0.5, color=style.FAINT)
    style.legend_above(figure, handles)
    return figure


def window_by_protection() -> Figure:
    figure = style.new_figure(10.4)
    for column, site in zip(figure.subplots(len(METRIC_NAMES), 3).T, SITES, strict=True):
        for axes, metric in zip(column, METRIC_NAMES, strict=True):
            if not _has_no_teams(axes, site, metric):
                _heat_map(axes, site, metric)
                axes.set_title(f"{_title(site)}\n" * (axes is column[0]) + METRIC_NAMES[metric])
    figure.supxlabel(
        "Longest protection. Darker is worse. The box is Ai2's choice; * differs clearly from it.",
        size=9,
    )
    figure.supylabel("Window", size=9)
    return figure


def _heat_map(axes: Axes, site: str, metric: str) -> None:
    cells = [[f"{window}_{cap}" for cap in PROTECTIONS] for window in WINDOWS]
    values = np.array([[one("settings", site, c, metric).after for c in row] for row in cells])
    clear = set(rows("settings", site, metric=metric, baseline="7d_8h").query("clear").cell)
    colours = "Blues_r" if metric == "fairness_worst" else "Blues"
    norm = SymLogNorm(1) if metric.endswith("_s") else None
    shades = axes.imshow(values, cmap=colours, aspect="auto", norm=norm).to_rgba(values)
    for (row, column), value in np.ndenumerate(values):
        text = numbers.shown(metric)(value) + "*" * (cells[row][column] in clear)
        colour = "white" if shades[row, column, :3].sum() < 1.5 else "black"
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    corner = np.array([PROTECTIONS.index("8h"), WINDOWS.index("7d")]) - 0.47
    box = corner + 0.94 * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
    axes.plot(*box.T, color=_ORANGE, linewidth=2)
    axes.set_xticks(range(len(PROTECTIONS)), PROTECTIONS)
    axes.set_yticks(range(len(WINDOWS)), WINDOWS)


FIGURES = (changes, waits_by_size, window_by_protection)
