"""The curve of a search: each limited measure along the key, with the limit and the answers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sim.analysis.metrics import Unit, named
from sim.analysis.objectives import Limit
from sim.config.search import amount_of
from sim.model.units import DAY, FOREVER, HOUR, MINUTE, human_time
from sim.report import numbers
from sim.report.figures import style
from sim.store.study import Search, Study

_MOST_PANELS, _MOST_LINES = 3, 6
_WIDE = 8
"""Times go on a logarithmic scale if some are this many times their limit."""
_TICKS = (0, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY)
_MARKERS = "Ds^vP"

Places = Mapping[str, float]
"""Where each value of the key is along the axis, by its text."""


def curve(
    study: Study, limits: Sequence[Limit], names: Sequence[str], beside: Mapping[str, str]
) -> Figure:
    """`names` are those of the answers, and `beside` names each cell that is on no line."""
    search = study.search
    assert search is not None
    figure, shown = style.new_figure(3.5), limits[:_MOST_PANELS]
    colours = style.colours([*names[:_MOST_LINES], *beside.values()])
    handles: dict[str, Any] = {}
    for axes, limit in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        found, places = limit.nearest(study.tables), _places(axes, search)
        for name, answer in zip(names[:_MOST_LINES], search.answers, strict=False):
            own, x = found.loc[answer.cells], [places[str(value)] for value in answer.tried]
            look = {"color": colours[name], "ms": 4, "elinewidth": 0.7}
            handles[name] = axes.errorbar(x, own["mean"], own.margin, fmt="o-", **look).lines[0]
            if answer.value is not None:
                place = places[str(answer.value)], own["mean"][answer.cell_at(answer.value)]
                axes.plot(*place, "o", ms=11, mfc="none", mec=colours[name], mew=1.5)
        for (cell, name), marker in zip(beside.items(), _MARKERS, strict=False):
            mean = found["mean"][cell]
            if (value := study.varied[cell].get(search.key)) is None:
                handles[name] = axes.axhline(mean, color=colours[name], lw=1, ls=":")
            else:
                (handles[name],) = axes.plot(places[value], mean, marker, color=colours[name])
        handles["The limit"] = axes.axhline(limit.bound, color=style.INK, lw=1, ls="--")
        first = search.answers[0]
        if first.value is not None:
            handles["The answer"] = Line2D(
                [], [], ls="", marker="o", ms=9, mfc="none", mec=style.INK
            )
        if found.margin.notna().any() and first.hopeful not in (None, first.safe):
            ends = (first.hopeful, search.values[-1] if first.safe is None else first.safe)
            handles["The intervals allow"] = axes.axvspan(
                places[str(ends[0])], places[str(ends[1])], color=colours[names[0]], alpha=0.1, lw=0
            )
        _scale(axes, limit, found["mean"].to_numpy())
    style.legend_above(figure, {style.shortened(name, 48): own for name, own in handles.items()})
    return figure


def _places(axes: Axes, search: Search) -> Places:
    """Numbers are to scale. Durations and percentages are evenly spaced, as they were written."""
    axes.set_xlabel(style.shortened(search.key, 60))
    amounts = {str(value): amount_of(search.key, value) for value in search.values}
    if all(isinstance(value, int | float) and value < FOREVER for value in search.values):
        style.round_ticks(axes.xaxis, 10, integer=all(isinstance(v, int) for v in search.values))
        return {"0": 0, **amounts}  # other policies may be at no added nodes
    texts = sorted(amounts, key=amounts.__getitem__)
    step = -(-len(texts) // 8)
    axes.set_xticks(range(0, len(texts), step), texts[::step])
    return {"0": -1} | {text: place for place, text in enumerate(texts)}


def _scale(axes: Axes, limit: Limit, means: Any) -> None:
    metric, title = limit.measure.metric, style.shortened(limit.measure.title, 40)
    most = float(np.nanmax([*means, limit.bound]))
    least = float(np.nanmin([*means, limit.bound]))
    low, high = axes.get_ylim()
    if named(metric).unit is Unit.SECONDS and most > _WIDE * limit.bound > 0:
        linear = max(tick for tick in _TICKS if tick <= max(limit.bound / 4, 10))
        axes.set_yscale("symlog", linthresh=linear, linscale=0.5)
        ticks = [tick for tick in _TICKS if tick == 0 or linear <= tick <= high]
        axes.set_yticks(ticks, [human_time(tick) for tick in ticks])
        axes.set(ylim=(-0.1 * linear, 1.2 * high), title=f"{title}, on a logarithmic scale")
        axes.minorticks_off()
    else:
        size, unit = numbers.unit_of(metric, most)
        low = max(low, -0.03 * high) if least >= 0 else low
        style.round_ticks(axes.yaxis, 6)
        steps = axes.yaxis.get_major_locator().tick_values(low / size, high / size)
        axes.set_yticks([step * size for step in steps], [f"{step:,.6g}" for step in steps])
        axes.set(ylim=(low, high), title=title + f" ({unit})" * bool(unit))
    axes.grid(axis="y")
