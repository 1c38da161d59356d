"""Panels laid out by arithmetic, in inches. Matplotlib's own layout would draw everything twice."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

from sim.model.errors import InputError
from sim.report.figures import style

_LETTER, _LINE, _TITLE, _SWATCH = 0.076, 0.22, 0.3, 0.62
"""Inches: the width of a letter, the heights of a line and a title, and the width of a swatch."""
_BELOW = 0.5
"""Inches beneath the last row, for its axis."""
_MOST_LETTERS = 34
_ON_PAPER = (0.145, 0.2, 0.39, 0.4)
"""The same line, title, swatch and room beneath, for a paper's smaller text."""
_NAMES_SHARE = 0.38
"""How much of a paper figure's width the names of its rows may take."""


def panel_grid(
    shape: tuple[int, int],
    height: float,
    legend: Mapping[str, Any],
    margins: tuple[float, float] = (0.65, 0.25),
    gaps: tuple[float, float] = (0.3, 0.42),
    *,
    below: float = 0,
    above: float = 0,
) -> tuple[Figure, list[Axes]]:
    """Rows and columns of panels of this height, row by row, beneath a legend.

    `margins` are at the left and right. `gaps` are between columns and between rows. `below` and
    `above` are room beyond what an axis and a title need.
    """
    (rows, columns), (left, right), (across, down) = shape, margins, gaps
    line, title, swatch, bottom = (
        _ON_PAPER if style.paper_width() else (_LINE, _TITLE, _SWATCH, _BELOW)
    )
    labels, bottom = [style.shortened(label, 60) for label in legend], bottom + below
    if style.paper_width():
        labels = [fitted(label, style.width() - swatch - 0.1) for label in legend]
    labels = [" " * label.startswith("_") + label for label in labels]
    widths = [width_of(label) + swatch for label in labels]
    in_a_line = (
        len(labels) if sum(widths) < style.width() else int(style.width() / max(widths)) or 1
    )
    if style.paper_width():
        in_a_line = max((n for n in range(1, len(labels) + 1) if _fit(widths, n)), default=1)
    top = above + title + (0.1 + line * -(-len(labels) // in_a_line) if labels else 0)
    whole = top + rows * height + (rows - 1) * down + bottom
    width = (style.width() - left - right - (columns - 1) * across) / columns
    figure = style.HouseFigure(figsize=(style.width(), whole))
    figure.set_layout_engine("none")  # whatever the user's own settings say
    for row, column in product(range(rows), range(columns)):
        x, y = left + column * (width + across), bottom + (rows - 1 - row) * (height + down)
        figure.add_axes((x / style.width(), y / whole, width / style.width(), height / whole))
    if labels:
        figure.legend(legend.values(), labels, loc="upper left", ncols=in_a_line, borderaxespad=0)
    return figure, figure.axes


def _fit(widths: Sequence[float], columns: int) -> bool:
    """Whether a legend of entries this wide fits in so many columns, which are filled in turn."""
    return bool(sum(own.max() for own in np.array_split(widths, columns)) < style.width())


def named_rows(
    names: Sequence[str],
    row_height: float,
    legend: Mapping[str, Any],
    *,
    columns: int = 1,
    right: float = 0.25,
) -> tuple[Figure, list[Axes]]:
    """Panels side by side, with a row for each name, from the top down."""
    texts, left = list(map(row_name, names)), names_margin(names)
    check_apart(names)
    row_height = min(row_height, 0.18) if style.paper_width() else row_height
    height = max(len(names), 1) * row_height
    figure, panels = panel_grid((1, columns), height, legend, margins=(left, right))
    for axes in panels:
        axes.set(ylim=(max(len(names), 1) - 0.5, -0.5), yticks=[])
    for row, text in enumerate(texts):
        beside(panels[0], row, text, left=True)
    return figure, panels


def row_name(name: str) -> str:
    if style.paper_width():
        return fitted(name, _NAMES_SHARE * style.width())
    return style.shortened(name, _MOST_LETTERS)


def check_apart(names: Sequence[str]) -> None:
    """Raise if shortening would give two of a paper's rows the same name."""
    seen: dict[str, str] = {}
    for name in names if style.paper_width() else ():
        if (other := seen.setdefault(row_name(name), name)) != name:
            raise InputError(
                f"{other} and {name} are too long to tell apart in this figure. Give shorter "
                "labels, or a larger width."
            )


def names_margin(names: Iterable[str]) -> float:
    """The inches that rows of these names need at the left."""
    widest = max((width_of(row_name(name)) for name in names), default=0)
    return 0.12 + widest if style.paper_width() else 0.25 + max(0.9, widest)


def fitted(name: str, inches: float, *, bold: bool = False) -> str:
    """The name on paper. If it is too long, its keys and parents are cut, and then its middle."""
    text = whole = style.shortened(name, 200)
    for letters in range(12, 0, -1):
        if width_of(text, bold=bold) > inches:
            text = re.sub(rf"([^ =/]{{{letters}}})[^ =/]{{2,}}(?=[=/])", r"\1…", whole)
    whole, kept = text, len(text)
    while kept > 1 and width_of(text, bold=bold) > inches:
        kept -= 1
        text = f"{whole[: kept // 2]}…{whole[kept // 2 - kept :]}"
    return text


def caption(figure: Figure, *lines: str) -> None:
    """Say what the x axes of a paper's figure show, beneath them all. The figure grows to fit."""
    lines = tuple(fitted(line, style.width() - 0.1) for line in lines if line)
    before, more = figure.get_figheight(), _ON_PAPER[0] * (len(lines) - 1)
    figure.set_figheight(after := before + more)
    for axes in figure.axes:
        x, y, width, height = axes.get_position().bounds
        axes.set_position((x, (y * before + more) / after, width, height * before / after))
    half = (max(map(width_of, lines)) / 2 + 0.05) / style.width()
    middle = (figure.axes[0].get_position().x0 + max(a.get_position().x1 for a in figure.axes)) / 2
    figure.text(min(middle, 1 - half), 0.05 / after, "\n".join(lines), ha="center", va="bottom")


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
    gap = 0.08 / (axes.get_position().width * style.width())
    x, side = (-gap, "right") if left else (1 + gap, "left")
    axes.text(x, y, text, ha=side, va="center", transform=axes.get_yaxis_transform(), **look)


def title(axes: Axes, text: str) -> None:
    room = axes.get_position().width * style.width()
    if style.paper_width():
        axes.set_title(fitted(text, room + 0.05, bold=True))
    else:
        axes.set_title(style.shortened(text, int(room / (1.25 * _LETTER))))


def swatches(colours: Mapping[str, str], only: Iterable[str] | None = None) -> dict[str, Any]:
    return {name: Patch(color=colours[name]) for name in (colours if only is None else only)}


def width_of(text: str, *, bold: bool = False) -> float:
    """In inches: measured for a paper, and estimated for a report, whose font is the browser's."""
    if style.paper_width():
        font = FontProperties(size=style.PAPER_POINTS, weight="bold" if bold else "normal")
        points = text_to_path.get_text_width_height_descent(text, font, False)[0] if text else 0
        return 1.04 * points / 72  # on a screen, hinting widens it a little
    return _LETTER * sum(
        2 if east_asian_width(char) in "WF" or char in "WM@" else 1.2 if char.isupper() else 1
        for char in text
    )
