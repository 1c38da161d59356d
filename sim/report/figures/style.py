"""What all figures share: colours, axes, and export as bytes."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, MaxNLocator

WIDTH = 9.6
INK, FAINT = "#222222", "#e6e6e6"
GREY, RECOMMENDED = "#777777", "#D55E00"
# Okabe and Ito's palette for policies, and Paul Tol's for the rest: the muted one for teams, and
# the light one for causes and uses. All were designed for colour-blind readers.
_POLICY_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#666666")
TEAM_COLOURS = (
    *("#332288", "#CC6677", "#88CCEE", "#117733"),
    *("#DDCC77", "#882255", "#44AA99", "#999933"),
)
BORROWED_ALPHA = 0.4
OTHER_TEAMS = "#CCCCCC"
CAUSE_COLOURS = {
    "held": "#AAAA00",
    "policy": "#99DDFF",
    "outage": "#FFAABB",
    "cpu_memory": "#CC99DD",
    "fragmentation": "#EE8866",
    "protection": "#77AADD",
    "budget": "#EEDD88",
    "capacity": "#DDDDDD",
}
USE_COLOURS = {
    "useful work": "#44BB99",
    "communication": "#99DDFF",
    "placement": "#77AADD",
    "checkpoints": "#BBCC33",
    "restarts": "#CC88BB",
    "lost work": "#EE8866",
    "idle holding": "#EEDD88",
    "repairs": "#FFAABB",
    "idle": "#DDDDDD",
}
_RC: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#999999",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # finding it automatically takes as long as drawing the axes
    "font.size": 9,
    "grid.color": FAINT,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser draws the text, so every script has its glyphs
    "svg.hashsalt": "schedsim",
    "text.parse_math": False,  # a name with $ in it is not a formula
}


@contextmanager
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class HouseFigure(Figure):
    """A figure that keeps the house style when it is saved or shown, as its ticks are made then."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with house_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return as_bytes(self, "png")


def colours(labels: Iterable[str]) -> dict[str, str]:
    return dict(zip(labels, cycle(_POLICY_COLOURS)))


def new_figure(height: float) -> Figure:
    return HouseFigure(figsize=(WIDTH, height), layout="constrained")


def shortened(name: object, most: int) -> str:
    """The name's printable characters; of a long name, only the end."""
    text = "".join(filter(str.isprintable, str(name)))
    return text if len(text) <= most else "…" + text[1 - most :]


def round_ticks(axis: Axis, most: int, form: str | Formatter = "{x:,.6g}", **locator: Any) -> None:
    """Put up to `most` intervals on the axis, with ticks at round numbers."""
    axis.set_major_locator(MaxNLocator(most, **{"steps": [1, 2, 5, 10]} | locator))
    axis.set_major_formatter(form)


def name_rows(axes: Axes, names: Iterable[object]) -> None:
    """Label the y axis with a row for each name, from the top down."""
    texts = [shortened(name, 32) for name in names]
    axes.set_yticks(range(len(texts)), texts)
    axes.set_ylim(max(len(texts), 1) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def legend_above(figure: Figure, handles: dict[str, Any]) -> None:
    widths = [len(label) + 6 for label in handles]  # in letters, with the swatch
    columns = len(handles) if sum(widths) <= 120 else max(1, 120 // max(widths))
    figure.legend(handles.values(), handles, loc="outside upper left", ncols=columns)


def as_bytes(figure: Figure, form: str) -> bytes:
    """The figure as `svg` or `png`, without metadata, so that the bytes are the same each time."""
    file = io.BytesIO()
    blank = {"Date": None, "Creator": None} if form == "svg" else {"Software": None}
    figure.savefig(file, format=form, metadata=blank, dpi=150)
    return file.getvalue()


def as_data_uri(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_bytes(figure, "svg")).decode()
