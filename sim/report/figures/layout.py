"""Panels laid out by arithmetic, in inches. Matplotlib's own layout would draw everything twice."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from sim.report.figures import style

_LETTER, _LINE, _TITLE, _SWATCH = 0.076, 0.22, 0.3, 0.62
"""Inches: the width of a letter, the heights of a line and a title, and the width of a swatch."""
_BELOW = 0.5
"""Inches beneath the last row, for its axis."""
_MOST_LETTERS = 34


def panel_grid(
    shape: tuple[int, int],
    height: float,
    legend: Mapping[str, Any],
    margins: tuple[float, float] = (0.65, 0.25),
    gaps: tuple[float, float] = (0.3, 0.42),
) -> tuple[Figure, list[Axes]]:
    """Rows and columns of panels of this height, row by row, beneath a legend.

    `margins` are at the left and right. `gaps` are between columns and between rows.
    """
    (rows, columns), (left, right), (across, down) = shape, margins, gaps
    labels = [" " * label.startswith("_") + style.shortened(label, 60) for label in legend]
    widths = [width_of(label) + _SWATCH for label in labels]
    in_a_line = len(labels) if sum(widths) < style.WIDTH else int(style.WIDTH / max(widths)) or 1
    top = _TITLE + (0.1 + _LINE * -(-len(labels) // in_a_line) if labels else 0)
    whole = top + rows * height + (rows - 1) * down + _BELOW
    width = (style.WIDTH - left - right - (columns - 1) * across) / columns
    figure = style.HouseFigure(figsize=(style.WIDTH, whole))
    figure.set_layout_engine("none")  # whatever the user's own settings say
    for row, column in product(range(rows), range(columns)):
        x, y = left + column * (width + across), _BELOW + (rows - 1 - row) * (height + down)
        figure.add_axes((x / style.WIDTH, y / whole, width / style.WIDTH, height / whole))
    if labels:
        figure.legend(legend.values(), labels, loc="upper left", ncols=in_a_line, borderaxespad=0)
    return figure, figure.axes


def named_rows(
    names: Sequence[str],
    row_height: float,
    legend: Mapping[str, Any],
    *,
    columns: int = 1,
    right: float = 0.25,
) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with a row for each name, from the top down."""
    texts = [style.shortened(name, _MOST_LETTERS) for name in names]
    left = 0.25 + max([0.9, *map(width_of, texts)])
    height = max(len(names), 1) * row_height
    figure, panels = panel_grid((1, columns), height, legend, margins=(left, right))
    for axes in panels:
        axes.set(ylim=(max(len(names), 1) - 0.5, -0.5), yticks=[])
    for row, text in enumerate(texts):
        beside(panels[0], row, text, left=True)
    return figure, panels


def bars(
    axes: Axes, middles: ArrayLike, lefts: ArrayLike, rights: ArrayLike, height: float, **look: Any
) -> None:
    """Draw horizontal bars as one artist, which is far quicker than `barh`."""
    y, left, right = np.broadcast_arrays(middles, lefts, rights)
    top, bottom = y - height / 2, y + height / 2
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    shapes = list(corners.transpose(2, 0, 1)[right > left])
    axes.add_collection(PolyCollection(shapes, lw=0, **look), autolim=False)


def beside(axes: Axes, y: float, text: str, *, left: bool = False, **look: Any) -> None:
    gap = 0.08 / (axes.get_position().width * style.WIDTH)
    x, side = (-gap, "right") if left else (1 + gap, "left")
    axes.text(x, y, text, ha=side, va="center", transform=axes.get_yaxis_transform(), **look)


def title(axes: Axes, text: str) -> None:
    room = axes.get_position().width * style.WIDTH
    axes.set_title(style.shortened(text, int(room / (1.25 * _LETTER))))


def swatches(colours: Mapping[str, str], only: Iterable[str] | None = None) -> dict[str, Any]:
    return {name: Patch(color=colours[name]) for name in (colours if only is None else only)}


def width_of(text: str) -> float:
    return _LETTER * sum(
        2 if east_asian_width(char) in "WF" or char in "WM@" else 1.2 if char.isupper() else 1
        for char in text
    )
