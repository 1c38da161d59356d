"""A paper's figures of one measure over a study's cells: intervals, and a heat map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sim.analysis import metrics
from sim.analysis.metrics import HIGHER, LOWER
from sim.analysis.objectives import Measure
from sim.model.errors import InputError
from sim.report import numbers
from sim.report.figures import layout, paper, style, sweep
from sim.report.sweeps import Axis
from sim.store.study import PERIOD, TIMING, USERS, Recommendation

_COLOUR = "#0072B2"
_COVERS = {PERIOD: "other periods", TIMING: "timing alone", USERS: "other users"}
_BETTER = {HIGHER: "left is better", LOWER: "right is better"}
_CELL_HEIGHT = 0.34


def intervals(panels: Mapping[str, pd.DataFrame], metric: str, baseline: str | None) -> Figure:
    """A panel for each table, which has the `value`, `margin` and kind of `interval` of each cell.

    The values are differences if there is a `baseline`.
    """
    every = pd.concat(panels.values())
    cells = list(every.index.unique())
    brief = paper.brief([*cells, baseline] if baseline else cells)
    names = [brief[cell] for cell in cells]
    if len(panels) > (most := paper.most_groups(names, own_axes=True)):
        raise InputError(
            f"A page has room for {most} of these {len(panels)} panels. Keep fewer rows of the "
            "table, or give a larger width."
        )
    kinds = every.interval[every.margin.notna()].unique()
    covered = " or ".join(_COVERS[kind] for kind in kinds)
    legend: dict[str, Any] = {}
    if covered:
        legend[f"95% interval, for {covered}"] = Line2D([], [], color=_COLOUR)
        if baseline and not (every.value.abs() > every.margin).all():
            legend["not detectable"] = Line2D([], [], color=_COLOUR, marker="o", mfc="white", ls="")
    figure, drawn = paper.group_panels(list(panels), names, legend, own_axes=True)
    size, unit = numbers.unit_of(metric, every.value.abs().max())
    for axes, table in zip(drawn, panels.values(), strict=True):
        value, margin = (table[name].reindex(cells) / size for name in ("value", "margin"))
        rows = np.arange(len(cells))
        axes.hlines(rows, 0, 1, "#f2f2f2", lw=0.6, transform=axes.get_yaxis_transform(), zorder=0)
        axes.hlines(rows, value - margin, value + margin, _COLOUR, lw=1.2)
        faces = np.where((value.abs() <= margin) & bool(baseline), "white", _COLOUR)
        axes.scatter(value, rows, 14, faces.tolist(), edgecolors=_COLOUR, lw=0.9, zorder=3)
        axes.axvline(0, color=style.INK, lw=0.7)
        for row in rows[value.isna()]:
            axes.text(0.5, row, "n/a", va="center", transform=axes.get_yaxis_transform())
        style.round_ticks(axes.xaxis, 5, "{x:,.10g}")
    about = metrics.named(metric)
    unit = "pt" if baseline and unit == "%" else unit
    title = about.title + f" ({unit})" * bool(unit)
    against = f"less that under {brief[baseline]}" if baseline else ""
    notes = [_BETTER.get(about.worse, ""), "" if covered else "no intervals"]
    layout.caption(figure, title, against, "; ".join(filter(None, notes)))
    return figure


def heat(
    measure: Measure,
    found: pd.DataFrame,
    places: Mapping[tuple[int, int], str],
    sides: tuple[Axis, Axis],
    advice: Recommendation | None,
) -> Figure:
    """One heat map. `places` gives the cell at each column and row, and `found` its estimate."""
    x, y = sides
    legend = sweep.heat_legend(list(places.values()), advice, sweep.direction(measure, advice))
    names, across = ([layout.row_name(value) for value in side.values] for side in (y, x))
    left = 0.25 + max(map(layout.width_of, names))
    room, widest = (style.width() - left - 0.05) / len(across), max(map(layout.width_of, across))
    is_upright = widest + 0.04 > room
    if room < paper.ROW and not x.is_ordered:
        raise InputError(f"{len(across)} values of {x.key} need a larger width.")
    row_height = np.clip(paper.PANELS_HEIGHT / 2 / len(names), paper.ROW + 0.01, _CELL_HEIGHT)
    figure, (axes,) = layout.panel_grid(
        (1, 1), len(names) * row_height, legend, (left, 0.05), below=widest * is_upright
    )
    shown = numbers.shown(measure.metric)
    means = found["mean"].map(shown)
    margins = found.margin.map(lambda margin: f"\n± {shown(margin)}" if margin > 0 else "")
    ways = [means + margins] * bool(row_height == _CELL_HEIGHT) + [means]
    fitting = (
        own for own in ways if max(map(layout.width_of, "\n".join(own).split("\n"))) < room - 0.1
    )
    texts: dict[str, str] = next((own.to_dict() for own in fitting), {})
    sweep.heat_panel(axes, measure, found, places, (len(names), len(across)), advice, texts)
    step = int(np.ceil(paper.ROW / room))
    axes.set_xticks(range(0, len(across), step), across[::step], rotation=90 * is_upright)
    axes.set_yticks(range(len(names)), names)
    if not y.is_ordered:
        axes.invert_yaxis()
    axes.set_xlabel(layout.fitted(x.key, style.width() - left))
    title = axes.get_title("left")
    if layout.width_of(y.key) < len(names) * row_height + 0.3:
        axes.set_ylabel(y.key)
    else:
        title += f", by {y.key}"
    axes.set_title("")
    above = axes.get_position().y1 + 0.06 / figure.get_figheight()
    figure.text(0.01, above, layout.fitted(title, style.width() - 0.1, bold=True), weight="bold")
    return figure
