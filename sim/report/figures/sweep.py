"""Figures of a sweep: heat maps, curves with intervals, and the Pareto front."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from sim.analysis import metrics
from sim.analysis.metrics import HIGHER, worsening
from sim.analysis.objectives import Measure, parse_objective
from sim.report import numbers
from sim.report.figures import style
from sim.report.sweeps import Axis, Slice
from sim.store.study import Recommendation

Estimates = Mapping[Measure, pd.DataFrame]
"""For each measure, the `mean` and `margin` of every cell."""

_CHOSEN, _FRONT, _GREY = style.RECOMMENDED, "#0072B2", "#999999"
_BEST: dict[str, Any] = {"fill": False, "edgecolor": _CHOSEN, "lw": 2.2}
_TIED: dict[str, Any] = {"fill": False, "edgecolor": _CHOSEN, "lw": 1.2, "ls": (0, (3, 2))}
_MOST_TICKS, _MOST_WRITTEN, _MOST_LINES, _MOST_NUMBERED = 10, 8, 8, 40


def heat(
    estimates: Estimates, part: Slice, x: Axis, y: Axis, advice: Recommendation | None
) -> Figure:
    """Heat maps of one slice. Colours span the whole sweep, so that slices can be compared."""
    figure = style.new_figure(0.3 + 2 * (0.95 + 0.42 * min(max(len(y.values), 3), 9)))
    places = {
        (x.values.index(across), y.values.index(up)): label
        for (across, up), label in part.cells.items()
        if up is not None
    }
    for axes, (measure, found) in zip(figure.subplots(2, 2).flat, estimates.items(), strict=True):
        shape, texts = (len(y.values), len(x.values)), {}
        for label in places.values() if max(shape) <= _MOST_WRITTEN else ():
            mean, margin = found["mean"][label], found.margin[label]
            text = numbers.interval(measure.metric, mean, margin)
            texts[label] = text if shape[1] <= 4 else numbers.shown(measure.metric)(mean)
        heat_panel(axes, measure, found, places, shape, advice, texts)
        _name_ticks(axes.xaxis, x)
        _name_ticks(axes.yaxis, y)
    style.legend_above(figure, heat_legend(list(places.values()), advice, HIGHER))
    return figure


def heat_legend(cells: Sequence[str], advice: Recommendation | None, worse: str) -> dict[str, Any]:
    light, dark = ("better", "worse") if worse else ("lower", "higher")
    handles: dict[str, Any] = {light: Patch(color=_shade(0)), dark: Patch(color=_shade(1))}
    if advice and advice.cell in cells:
        handles["recommended"] = Patch(**_BEST)
    if advice and set(advice.ties) & set(cells):
        tied = "tied with it" if style.paper_width() else "cannot be told from the recommended"
        handles[tied] = Patch(**_TIED)
    if advice and set(advice.misses) & set(cells):
        handles["misses a limit"] = Line2D([], [], color=style.INK, marker="x", ms=4, ls="")
    return handles


def direction(measure: Measure, advice: Recommendation | None) -> str:
    """The way in which the measure gets worse, if it has one."""
    if advice and (objective := parse_objective(advice.objective)).measure == measure:
        return objective.worse
    return metrics.named(measure.metric).worse


def _shade(badness: Any) -> Any:
    return colormaps["Blues"](0.06 + 0.8 * badness)


def heat_panel(
    axes: Axes,
    measure: Measure,
    found: pd.DataFrame,
    places: Mapping[tuple[int, int], str],
    shape: tuple[int, int],
    advice: Recommendation | None,
    texts: Mapping[str, str],
) -> None:
    """Without `texts` to write in the cells, the title gives the range of the colours."""
    costs = found["mean"] * worsening(direction(measure, advice) or HIGHER, 1)
    # Differences within the intervals do not get the whole range of colour.
    reach = np.nanmax([costs.max() - costs.min(), 2 * found.margin.median(), 1e-12])
    badness = (costs - costs.min()) / reach
    image = np.ones((*shape, 4))
    for (column, row), label in places.items():
        mean = found["mean"][label]
        image[row, column] = (1, 1, 1, 1) if np.isnan(mean) else _shade(badness[label])
        ink = "white" if badness[label] > 0.62 else style.INK
        if text := texts.get(label):
            axes.text(column, row, text, ha="center", va="center", size=style.small(), color=ink)
        if advice and label in advice.misses:
            axes.plot(column + 0.4, row + 0.3, "x", ms=3.5, mew=0.9, color=ink)
        if advice and label in (advice.cell, *advice.ties):
            outline = _BEST if label == advice.cell else _TIED
            axes.add_patch(Rectangle((column - 0.47, row - 0.44), 0.94, 0.88, zorder=3, **outline))
    edges = (np.arange(size + 1) - 0.5 for size in reversed(shape))
    axes.pcolormesh(*edges, image, edgecolors="white", lw=1, zorder=0)
    title, show = measure.title, numbers.shown(measure.metric)
    if not texts:
        title += f": {show(found['mean'].min())} to {show(found['mean'].max())}"
    axes.set(title=title, xlim=(-0.5, shape[1] - 0.5), ylim=(-0.5, shape[0] - 0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _name_ticks(side: Any, axis: Axis, room: int = 56) -> None:
    step = -(-len(axis.values) // _MOST_TICKS)
    texts = [style.shortened(value, 18) for value in axis.values[::step]]
    crowded = side.axis_name == "x" and (max(map(len, texts)) + 1) * len(texts) > room
    slant = {"rotation": 40, "ha": "right"} if crowded else {}
    side.set_ticks(range(0, len(axis.values), step), texts, **slant)
    side.set_label_text(axis.key)


def curves(
    estimates: Estimates, part: Slice, x: Axis, lines: Axis | None, references: Sequence[str]
) -> Figure:
    """Three measures along the key `x`. Cells without it, the `references`, are level lines."""
    figure = style.new_figure(3.3)
    colours = _line_colours(part, lines)
    handles: dict[str, Any] = {}
    for axes, (measure, found) in zip(figure.subplots(1, 3), estimates.items(), strict=False):
        scaled, title = _scale(axes.yaxis, measure, found)
        for n, (value, colour) in enumerate(colours.items()):
            own = scaled.reindex([part.cells.get((across, value)) for across in x.values])
            places = np.arange(len(x.values)) + (n - (len(colours) - 1) / 2) * 0.3 / len(colours)
            mark = "o-" if x.is_ordered else "o"
            axes.errorbar(
                places, own["mean"], own.margin, fmt=mark, color=colour, ms=3.5, elinewidth=0.8
            )
            if lines and value is not None:
                name = f"{lines.key.removeprefix('policy.')}={value}"
                handles[style.shortened(name, 48)] = Line2D([], [], color=colour, marker="o", ms=4)
        for label, dashes in zip(references, ("--", ":", "-."), strict=False):
            mean, margin = scaled["mean"][label], scaled.margin[label]
            line = axes.axhline(mean, color=style.INK, lw=1, ls=dashes)
            handles[style.shortened(label, 48)] = line
            axes.axhspan(mean - margin, mean + margin, color=style.INK, alpha=0.05, lw=0, zorder=0)
        _name_ticks(axes.xaxis, x, 34)
        axes.set(title=title, xlim=(-0.4, len(x.values) - 0.6))
        axes.set_ylim(_possible(axes.get_ylim(), found))
        axes.grid(axis="y")
    if handles:
        style.legend_above(figure, handles)
    return figure


def _line_colours(part: Slice, lines: Axis | None) -> Mapping[Any, Any]:
    """A colour for each line to draw. Of many lines, an even sample with both ends is drawn."""
    present = {value for _, value in part.cells}
    values = [value for value in (lines.values if lines else ()) if value in present]
    if not lines or not values:
        return {None: _FRONT}
    picks = np.linspace(0, len(values) - 1, min(len(values), _MOST_LINES)).round().astype(int)
    values = [values[n] for n in picks]
    if not lines.is_ordered:
        return style.colours(values)
    return dict(zip(values, colormaps["viridis"](np.linspace(0, 0.82, len(values))), strict=True))


def _scale(side: Any, measure: Measure, found: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Set the ticks of an axis. Return the estimates in its unit, and its title."""
    style.round_ticks(side, 6)
    size, unit = numbers.unit_of(measure.metric, found["mean"].abs().max())
    return found / size, style.shortened(measure.title, 40) + (f" ({unit})" if unit else "")


def _possible(limits: tuple[float, float], found: pd.DataFrame) -> tuple[float, float]:
    """Cut the axis off near 0 if no mean is negative, though an interval may reach below."""
    low, high = limits
    return (max(low, -0.03 * high) if found["mean"].min() >= 0 else low), high


def front(
    estimates: Estimates, order: Sequence[str], best: Sequence[str], advice: Recommendation | None
) -> Figure:
    """The first measure against each of the other two. Cells are numbered by their `order`."""
    figure = style.new_figure(4.2)
    (wait, waits), *others = estimates.items()
    chosen = [advice.cell] if advice and advice.cell else []
    kinds = {
        "dominated": ([cell for cell in order if cell not in (*best, *chosen)], _GREY, "o", 4.5),
        "on the Pareto front": ([cell for cell in best if cell not in chosen], _FRONT, "o", 6.5),
        "recommended": (chosen, _CHOSEN, "*", 13),
    }
    for axes, (measure, found) in zip(figure.subplots(1, 2), others, strict=True):
        xs, xlabel = _scale(axes.xaxis, wait, waits)
        ys, title = _scale(axes.yaxis, measure, found)
        for cells, colour, marker, size in kinds.values():
            x, y = xs.loc[cells], ys.loc[cells]
            points = x["mean"], y["mean"]
            axes.plot(*points, marker, color=colour, ms=size, mec="white", mew=0.5, zorder=3)
            if colour != _GREY:
                bars = (*points, y.margin, x.margin)
                axes.errorbar(*bars, fmt="none", color=colour, lw=0.8, alpha=0.45)
        axes.set(xlabel=xlabel, title=title)
        axes.set(xlim=_possible(axes.get_xlim(), waits), ylim=_possible(axes.get_ylim(), found))
        axes.grid()
        numbered = order if len(order) <= _MOST_NUMBERED else [*chosen, *best][:_MOST_NUMBERED]
        _number(axes, {order.index(c) + 1: (xs["mean"][c], ys["mean"][c]) for c in numbered})
    handles = {
        name: Line2D([], [], color=colour, marker=marker, ms=size, ls="")
        for name, (cells, colour, marker, size) in kinds.items()
        if cells
    }
    style.legend_above(figure, handles)
    return figure


def _number(axes: Axes, points: Mapping[int, tuple[float, float]]) -> None:
    """Label the points with their numbers. Points that nearly coincide share a label."""
    near = np.abs([np.diff(axes.get_xlim())[0] * 0.035, np.diff(axes.get_ylim())[0] * 0.04])
    labels: dict[tuple[float, float], list[int]] = {}
    for number, point in points.items():
        if not np.isnan(point).any():
            beside = (other for other in labels if (np.abs(np.subtract(other, point)) < near).all())
            labels.setdefault(next(beside, point), []).append(number)
    for point, shared in labels.items():
        text = ", ".join(map(str, shared[:4])) + "…" * (len(shared) > 4)
        axes.annotate(text, point, (4, 4), textcoords="offset points", fontsize=8, zorder=4)
