"""What a figure for a paper needs beyond the report's: a panel for each group, and a last fit."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from sim.analysis.timeline import Floats
from sim.report.figures import layout, style
from sim.report.report_data import MOST_TEAMS_DRAWN

ROW, TITLE_GAP = 0.13, 0.24
"""Inches: the height of a named row, and the room between panels for a title."""
PANELS_HEIGHT = 7.4
"""The inches of a page that a figure's panels may take, beside its legend and caption."""
LEAST_PANEL = 0.74
"""The narrowest that a panel may be, in inches."""
_SHORT = 3.5
"""Panels are put side by side only if one above the other they would be taller than this."""
_AXIS_GAP, _ACROSS, _EDGE, _APART = 0.18, 0.22, 0.03, 0.04


class Slot(NamedTuple):
    """Where one run's bars for some groups go."""

    axes: Axes
    label: str
    groups: list[str]
    middles: Floats
    thickness: float


def slots(
    groups: Sequence[str],
    labels: Sequence[str],
    legend: Mapping[str, Any],
    bar_height: float,
    right: float,
) -> tuple[Figure, list[Slot]]:
    """A figure with a bar for each group and run.

    A report has one panel, in which colours tell the runs apart. A paper may be printed in grey,
    so it has a panel for each group, with a named row for each run.
    """
    if style.paper_width() and len(labels) > 1 and groups:
        legend = {name: handle for name, handle in legend.items() if name not in labels}
        figure, panels = group_panels(groups, labels, legend, right=right)
        return figure, [
            Slot(axes, label, [group], np.array([row], float), 0.85)
            for axes, group in zip(panels, groups, strict=True)
            for row, label in enumerate(labels)
        ]
    height = 0.11 + bar_height * len(labels)
    figure, (axes,) = layout.named_rows(groups, height, legend, right=right)
    rows = np.arange(len(groups), dtype=np.float64)
    thickness, first = bar_height / height, -(len(labels) - 1) / 2
    return figure, [
        Slot(axes, label, list(groups), rows + thickness * (first + n), thickness)
        for n, label in enumerate(labels)
    ]


def brief(labels: Sequence[str]) -> dict[str, str]:
    """Each label without the policy's name, if they are all one policy's under other keys."""
    parts = {label: label.partition(" ") for label in labels}
    is_shared = len({head for head, _, _ in parts.values()}) == 1 < len(parts)
    is_shared = is_shared and all(
        "=" in rest and "=" not in head for head, _, rest in parts.values()
    )
    return {label: rest if is_shared else label for label, (_, _, rest) in parts.items()}


def most_columns(names: Sequence[str]) -> int:
    """How many panels fit side by side, after rows of these names."""
    return max(1, int((style.width() - layout.names_margin(names)) / (LEAST_PANEL + _ACROSS)))


def most_groups(names: Sequence[str], *, own_axes: bool = False) -> int:
    """How many panels with rows of these names fit on a page."""
    height = len(names) * ROW + TITLE_GAP + _AXIS_GAP * own_axes
    return most_columns(names) * max(1, int((PANELS_HEIGHT + TITLE_GAP) / height))


def group_panels(
    titles: Sequence[str],
    names: Sequence[str],
    legend: Mapping[str, Any],
    *,
    right: float = 0.1,
    own_axes: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A panel for each title, with a row for each name. Only the lowest show their x axis' labels.

    With `own_axes`, all do. `right` is the margin of a single column of panels.
    """
    layout.check_apart(names)
    height, down = len(names) * ROW, TITLE_GAP + _AXIS_GAP * own_axes
    columns = min(most_columns(names), len(titles), int(len(titles) * (height + down) / _SHORT) + 1)
    shape = (-(-len(titles) // columns), columns)
    margins = (layout.names_margin(names), right if columns == 1 else 0.1)
    figure, every = layout.panel_grid(shape, height, legend, margins, (_ACROSS, down))
    panels = every[: len(titles)]
    for axes in every[len(titles) :]:
        axes.remove()
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.tick_params(labelbottom=own_axes or number + columns >= len(titles))
        layout.title(axes, title)
        for row, name in enumerate(names if number % columns == 0 else ()):
            layout.beside(axes, row, layout.row_name(name), left=True)
    return figure, panels


def most_teams(labels: Sequence[str]) -> int:
    """How many teams a figure of these runs has room for."""
    is_in_panels = style.paper_width() and len(labels) > 1
    return min(MOST_TEAMS_DRAWN, most_groups(labels)) if is_in_panels else MOST_TEAMS_DRAWN


def left_out(shown: int, every: int, noun: str) -> str:
    """A line of a caption that says how many groups there was room for, if not all."""
    return f"The {shown} largest of {every:,} {noun}s" * (shown < every)


def panel_height(count: int, most: float) -> float:
    """The height of each of `count` panels, one above the other, so that they fit on a page."""
    return min(0.7 * most, PANELS_HEIGHT / count - TITLE_GAP) if style.paper_width() else most


def fit(figure: Figure) -> Figure:
    """Narrow the panels until their labels are inside the figure, and thin out crowded ticks."""
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    for _ in range(2):  # ticks move as the panels narrow
        boxes = [axes.get_tightbbox(renderer, for_layout_only=True) for axes in figure.axes]
        drawn = Bbox.union([box for box in boxes if box]).transformed(figure.transFigure.inverted())
        edge = _EDGE / figure.get_figwidth()
        left, right = max(0, edge - drawn.x0), max(0, drawn.x1 - 1 + edge)
        if not (left or right):
            break
        whole = Bbox.union([axes.get_position() for axes in figure.axes])
        shrink = 1 - (left + right) / whole.width
        for axes in figure.axes:
            x, y, width, height = axes.get_position().bounds
            axes.set_position(
                (whole.x0 + left + (x - whole.x0) * shrink, y, width * shrink, height)
            )
    for axes in figure.axes:
        _thin(axes, axes.xaxis)
        _thin(axes, axes.yaxis)
    return figure


def _thin(axes: Axes, axis: Axis) -> None:
    """Keep every second tick, or every third and so on, until their labels are apart."""
    low, high = sorted(axis.get_view_interval())
    every = axis.get_majorticklocs()
    texts = axis.get_major_formatter().format_ticks(list(every))
    slack = 1e-9 * (high - low)
    ticks = [own for own in zip(every, texts, strict=True) if low - slack <= own[0] <= high + slack]
    side = int(axis is axes.yaxis)

    def reach(tick: tuple[float, str]) -> tuple[float, float]:
        middle = axes.transData.transform((tick[0], tick[0]))[side] / axes.figure.dpi
        half = (0.1 if side else layout.width_of(tick[1])) / 2
        return middle - half, middle + half

    def is_crowded(kept: list[tuple[float, str]]) -> bool:
        return any(a[1] + _APART > b[0] + 1e-6 for a, b in pairwise(sorted(map(reach, kept))))

    if is_crowded(ticks) and not any(text.get_rotation() for text in axis.get_ticklabels()):
        kept = next(
            own for step in range(2, len(ticks) + 1) if not is_crowded(own := ticks[::step])
        )
        axis.set_ticks([place for place, _ in kept], [text for _, text in kept])
