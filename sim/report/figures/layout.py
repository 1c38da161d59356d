"""Panels laid out by arithmetic, in inches. Matplotlib's own layout would draw everything twice."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import east_asian_width

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sim.report.figures import style

_LETTER, _LINE, _TITLE, _SWATCH = 0.076, 0.22, 0.3, 0.62
"""Inches: the width of a letter, the heights of a line and a title, and the width of a swatch."""
_MOST_LETTERS = 34


class Margins(NamedTuple):
    """The space around and between panels, in inches."""

    left: float = 0.65
    right: float = 0.25
    below: float = 0.5
    across: float = 0.3
    """Between columns."""
    down: float = 0.42
    """Between rows, with room for a title."""


_USUAL = Margins()


def panel_grid(
    rows: int, columns: int, height: float, legend: Mapping[str, Any], margins: Margins = _USUAL
) -> tuple[Figure, list[Axes]]:
    """Panels of this height, row by row, beneath a legend."""
    labels = [" " * label.startswith("_") + style.shortened(label, 60) for label in legend]
    widths = [width_of(label) + _SWATCH for label in labels]
    in_a_line = len(labels) if sum(widths) < style.WIDTH else int(style.WIDTH / max(widths)) or 1
    top = _TITLE + (0.1 + _LINE * -(-len(labels) // in_a_line) if labels else 0)
    whole = top + rows * height + (rows - 1) * margins.down + margins.below
    room = style.WIDTH - margins.left - margins.right
    width = (room - (columns - 1) * margins.across) / columns
    figure = style.HouseFigure(figsize=(style.WIDTH, whole))
    figure.set_layout_engine("none")  # whatever the user's own settings say
    panels = [
        figure.add_axes(
            (
                (margins.left + column * (width + margins.across)) / style.WIDTH,
                (margins.below + (rows - 1 - row) * (height + margins.down)) / whole,
                width / style.WIDTH,
                height / whole,
            )
        )
        for row in range(rows)
        for column in range(columns)
    ]
    if labels:
        figure.legend(legend.values(), labels, loc="upper left", ncols=in_a_line, borderaxespad=0)
    return figure, panels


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
    figure, panels = panel_grid(1, columns, height, legend, Margins(left, right))
    for axes in panels:
        axes.set(ylim=(max(len(names), 1) - 0.5, -0.5), yticks=[])
    for row, text in enumerate(texts):
        beside(panels[0], row, text, left=True)
    return figure, panels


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
